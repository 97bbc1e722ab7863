package resp

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	maxTransfers = 16
	// transferPatience is how long a dump or a load waits for its next command.
	transferPatience = 5 * time.Minute

	errTooManyTransfers replyError = "ERR too many dumps and loads are under way; try again later"
)

// An ongoing is a transfer: a dump or a load, which lasts for several commands, from any connections.
type ongoing interface {
	// end releases all that the transfer holds.
	end()
}

// transferKey is how a command finds its transfer.
type transferKey struct {
	name   string
	cursor int64 // that a dump is to go on from; 0 for a load
}

// transfers bounds the number of transfers, and keeps them between their commands.
type transfers struct {
	mu      sync.Mutex
	count   int // of those that are waiting or in use
	waiting map[transferKey]*waitingTransfer
	late    sync.WaitGroup // for timers that are set or running
}

type waitingTransfer struct {
	ongoing
	timer *time.Timer
}

// admit makes room for a new transfer, which must then go to keep or end.
func (ts *transfers) admit() error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.count == maxTransfers {
		return errTooManyTransfers
	}
	ts.count++
	return nil
}

// end ends a transfer that is in use, and frees its room.
func (ts *transfers) end(t ongoing) {
	t.end()
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.count--
}

// keep holds a transfer for its next command, and ends it if that does not come.
func (ts *transfers) keep(key transferKey, t ongoing) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.waiting == nil {
		ts.waiting = map[transferKey]*waitingTransfer{}
	}
	w := &waitingTransfer{ongoing: t}
	ts.waiting[key] = w
	ts.late.Add(1)
	w.timer = time.AfterFunc(transferPatience, func() {
		defer ts.late.Done()
		ts.mu.Lock()
		if ts.waiting[key] == w {
			delete(ts.waiting, key)
		}
		ts.mu.Unlock()
		ts.end(t)
	})
}

// take returns a waiting transfer for the caller's use, or nil if there is none.
func (ts *transfers) take(key transferKey) ongoing {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	w := ts.waiting[key]
	delete(ts.waiting, key)
	if w == nil || !w.timer.Stop() {
		return nil
	}
	ts.late.Done()
	return w.ongoing
}

// cancel ends a waiting transfer, if there is one.
func (ts *transfers) cancel(key transferKey) {
	if t := ts.take(key); t != nil {
		ts.end(t)
	}
}

// close ends all transfers. No command may be running.
func (ts *transfers) close() {
	ts.mu.Lock()
	keys := slices.Collect(maps.Keys(ts.waiting))
	ts.mu.Unlock()
	for _, key := range keys {
		ts.cancel(key)
	}
	ts.late.Wait()
}
