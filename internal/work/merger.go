package work

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// retryDelay is how long background work rests after a failure.
const retryDelay = 30 * time.Second

// Lane is one kind of background work, of which a filter runs one at a time.
type Lane int

// The lanes run side by side, so that a long fold does not hold up the flushes.
const (
	Flush Lane = iota
	Compaction
)

// Merger is the state of one filter's background work. The zero value is idle.
type Merger struct {
	// Merges and Stalls are counted for the filter's statistics.
	Merges, Stalls atomic.Uint64

	synced   atomic.Int64  // in Unix nanoseconds
	progress atomic.Uint32 // of the running flush: a float32 from 0 to 1
	words    atomic.Uint32 // as HasPaused last saw them

	mu    sync.Mutex // guards the rest
	lanes [2]struct {
		running bool
		again   bool // there is more for it to look at
	}
	failure  error // until a call has returned it
	failedAt int64 // in Unix nanoseconds
}

// Start has a step run in the background, again and again while it is asked for
// or reports more to do. An error ends the steps; the step reports it itself.
func (m *Merger) Start(jobs *Jobs, lane Lane, step func() (more bool, err error)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := &m.lanes[lane]
	if l.running {
		l.again = true
		return
	}
	l.running = jobs.Start(func() {
		for going := true; going; {
			more, err := step()
			m.mu.Lock()
			going = (more || l.again) && err == nil && jobs.Ctx.Err() == nil
			l.running, l.again = going, false
			m.mu.Unlock()
		}
	})
}

// Fail keeps an error of background work for TakeFailure.
func (m *Merger) Fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failure, m.failedAt = err, time.Now().UnixNano()
}

// TakeFailure returns, once, the last error of background work.
func (m *Merger) TakeFailure() (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	err, m.failure = m.failure, nil
	return err
}

// ForgetFailure drops that error if it matches another.
func (m *Merger) ForgetFailure(match error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if errors.Is(m.failure, match) {
		m.failure = nil
	}
}

// IsBusy reports whether work is running, or has failed without a caller hearing of it.
func (m *Merger) IsBusy() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lanes[Flush].running || m.lanes[Compaction].running || m.failure != nil
}

// MayStart reports whether background work may start unasked, which it does not soon after a failure.
func (m *Merger) MayStart() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failedAt == 0 || time.Since(time.Unix(0, m.failedAt)).Abs() > retryDelay
}

// NoteFlushed says how far the running flush is.
func (m *Merger) NoteFlushed(done, total int64) {
	m.progress.Store(math.Float32bits(float32(done) / float32(max(total, 1))))
}

// FlushedShare is how far the running flush is, or 1 if none runs.
func (m *Merger) FlushedShare() float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.lanes[Flush].running {
		return 1
	}
	return float64(math.Float32frombits(m.progress.Load()))
}

// HasPaused reports whether the journals have as many words as at the last call.
func (m *Merger) HasPaused(words int) bool { return m.words.Swap(uint32(words)) == uint32(words) }

// NoteSync says that all changes from before a time are durable.
func (m *Merger) NoteSync(began time.Time) { m.synced.Store(began.UnixNano()) }

// Synced returns the time of the last NoteSync in Unix nanoseconds, or 0.
func (m *Merger) Synced() int64 { return m.synced.Load() }
