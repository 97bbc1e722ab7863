package resp

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/filterstore/filterstore"
)

const (
	maxTransfers = 16
	// transferPatience is how long a dump or a load waits for its next command.
	transferPatience = 5 * time.Minute
	// closingCheck is how often it looks meanwhile whether its store is closing, since Close waits for it.
	closingCheck = 50 * time.Millisecond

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
	mu       sync.Mutex
	count    int // of those that are waiting or in use
	waiting  map[transferKey]*waitingTransfer
	watchers sync.WaitGroup // one for each transfer that waits
}

type waitingTransfer struct {
	ongoing
	taken chan struct{}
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

// keep holds a transfer of a store's filter for its next command, and ends it if that does not come.
func (ts *transfers) keep(store *filterstore.Store, key transferKey, t ongoing) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.waiting == nil {
		ts.waiting = map[transferKey]*waitingTransfer{}
	}
	w := &waitingTransfer{ongoing: t, taken: make(chan struct{})}
	ts.waiting[key] = w
	ts.watchers.Go(func() {
		w.wait(store, key.name)
		ts.mu.Lock()
		isAbandoned := ts.waiting[key] == w
		if isAbandoned {
			delete(ts.waiting, key)
		}
		ts.mu.Unlock()
		if isAbandoned {
			ts.end(t)
		}
	})
}

// wait returns once the transfer is taken, has waited too long, or holds up the closing of its store.
func (w *waitingTransfer) wait(store *filterstore.Store, name string) {
	late, checks := time.After(transferPatience), time.Tick(closingCheck)
	for {
		select {
		case <-w.taken:
			return
		case <-late:
			return
		case <-checks:
			if _, err := store.Filter(name); errors.Is(err, filterstore.ErrClosed) {
				return
			}
		}
	}
}

// take returns a waiting transfer for the caller's use, or nil if there is none.
func (ts *transfers) take(key transferKey) ongoing {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	w := ts.waiting[key]
	if w == nil {
		return nil
	}
	delete(ts.waiting, key)
	close(w.taken)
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
	ts.watchers.Wait()
}
