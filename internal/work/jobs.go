// Package work keeps track of what runs in a store, and of whose turn it is.
//
// [Jobs] is all that a store's Close has to wait for. Each filter has a [Life], which
// cancels its jobs when it ends, a [Token] for each thing that one job at a time may do,
// and a [Merger] for its background work. [Awake] orders the filters that hold files.
//
// A store may have hundreds of thousands of idle filters, so the types that each
// of them embeds allocate nothing that outlasts a job. All calls may run side by side.
package work

import (
	"context"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/filterstore/filterstore/internal/format"
)

// Jobs is the long calls, open loaders and snapshots, and background work of a store.
type Jobs struct {
	// Ctx ends when Stop begins.
	Ctx context.Context

	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	slots   chan struct{} // an element for each background merge
	queue   sync.Mutex    // held by the merge that is next to get a slot

	mu   sync.RWMutex // guards open, and orders the start of a job with the end of Ctx
	open map[io.Closer]bool
}

// NewJobs returns the jobs of a store that has none yet.
func NewJobs() *Jobs {
	j := &Jobs{slots: make(chan struct{}, 4), open: map[io.Closer]bool{}}
	j.Ctx, j.cancel = context.WithCancelCause(context.Background())
	return j
}

// begin registers work that Stop waits for. It fails once Stop has begun.
func (j *Jobs) begin() bool {
	j.mu.RLock()
	defer j.mu.RUnlock()
	if j.Ctx.Err() != nil {
		return false
	}
	j.running.Add(1)
	return true
}

// Do runs a caller's job, which Stop waits for.
func (j *Jobs) Do(job func() error) error {
	if !j.begin() {
		return format.ErrStoreClosed
	}
	defer j.running.Done()
	return job()
}

// Run is Do for a job that Stop also cancels.
func (j *Jobs) Run(ctx context.Context, job func(context.Context) error) error {
	return j.Do(func() error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		stop := context.AfterFunc(j.Ctx, func() { cancel(context.Cause(j.Ctx)) })
		defer stop()
		return job(ctx)
	})
}

// Start runs a job in the background, and reports false if Stop has begun.
func (j *Jobs) Start(job func()) bool {
	if !j.begin() {
		return false
	}
	go func() {
		defer j.running.Done()
		job()
	}()
	return true
}

// Every runs a job in the background after each interval, until Stop.
func (j *Jobs) Every(interval time.Duration, job func()) {
	j.Start(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-j.Ctx.Done():
				return
			case <-ticks:
				job()
			}
		}
	})
}

// TakeSlot keeps thousands of filters from merging at once. Long merges may hold
// every slot, so each waiter goes on without one after a short time.
func (j *Jobs) TakeSlot() (release func()) {
	j.queue.Lock()
	defer j.queue.Unlock()
	select {
	case j.slots <- struct{}{}:
		return func() { <-j.slots }
	case <-time.After(100 * time.Millisecond):
		return func() {}
	}
}

// Enrol has Stop close something, unless it is dismissed before.
func (j *Jobs) Enrol(c io.Closer) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.Ctx.Err() != nil {
		return format.ErrStoreClosed
	}
	j.open[c] = true
	return nil
}

// Dismiss undoes Enrol.
func (j *Jobs) Dismiss(c io.Closer) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.open, c)
}

// Stop refuses new jobs, closes what is enrolled, and waits for all else.
func (j *Jobs) Stop() {
	j.mu.Lock()
	j.cancel(format.ErrStoreClosed)
	open := slices.Collect(maps.Keys(j.open))
	j.mu.Unlock()
	for _, c := range open {
		_ = c.Close()
	}
	j.running.Wait()
}
