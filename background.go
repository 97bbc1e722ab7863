package filterstore

import (
	"container/list"
	"context"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/tuning"
)

// This file keeps track of the work that Close must wait for, and does what the store does by itself.

// jobs is the long calls, open loaders and snapshots, and background work of a store.
type jobs struct {
	ctx     context.Context // ends when Close begins
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	slots   chan struct{} // a token for each background merge
	queue   sync.Mutex    // held by the merge that is next to get a token

	mu   sync.RWMutex // guards open, and orders the start of a job with the end of ctx
	open map[io.Closer]bool
}

func (j *jobs) init() {
	j.ctx, j.cancel = context.WithCancelCause(context.Background())
	j.slots, j.open = make(chan struct{}, 4), map[io.Closer]bool{}
}

// begin registers work that Close waits for. It fails once Close has begun.
func (j *jobs) begin() bool {
	j.mu.RLock()
	defer j.mu.RUnlock()
	if j.ctx.Err() != nil {
		return false
	}
	j.running.Add(1)
	return true
}

// run runs a caller's job, which Close cancels and waits for.
func (j *jobs) run(ctx context.Context, job func(context.Context) error) error {
	if !j.begin() {
		return errStoreClosed
	}
	defer j.running.Done()
	ctx, cancel := endingWith(ctx, j.ctx)
	defer cancel()
	return job(ctx)
}

// start runs a job in the background, and reports false if the store is closing.
func (j *jobs) start(job func()) bool {
	if !j.begin() {
		return false
	}
	go func() {
		defer j.running.Done()
		job()
	}()
	return true
}

// takeSlot keeps thousands of filters from merging at once. Long merges may hold
// every slot, so each waiter goes on without one after a short time.
func (j *jobs) takeSlot() (release func()) {
	j.queue.Lock()
	defer j.queue.Unlock()
	select {
	case j.slots <- struct{}{}:
		return func() { <-j.slots }
	case <-time.After(100 * time.Millisecond):
		return func() {}
	}
}

func (j *jobs) enrol(l io.Closer) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ctx.Err() != nil {
		return errStoreClosed
	}
	j.open[l] = true
	return nil
}

func (j *jobs) dismiss(l io.Closer) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.open, l)
}

// stop refuses new jobs, closes the loaders and snapshots, and waits for all else.
func (j *jobs) stop() {
	j.mu.Lock()
	j.cancel(errStoreClosed)
	open := slices.Collect(maps.Keys(j.open))
	j.mu.Unlock()
	for _, l := range open {
		_ = l.Close()
	}
	j.running.Wait()
}

// endingWith returns a context that also ends when other does.
func endingWith(ctx, other context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// inParallel runs a job that waits for the disk on every item, several at a time.
func inParallel[T any](s *Store, items []T, job func(T) error) error {
	var group errgroup.Group
	group.SetLimit(32)
	if s.tuning.Manual {
		group.SetLimit(1)
	}
	for _, item := range items {
		group.Go(func() error { return job(item) })
	}
	return group.Wait()
}

// awakeSet is the filters that have their files open, in the order in which they
// woke. Any other is asleep: it holds only its record, and wakes when it is used.
type awakeSet struct {
	mu      sync.Mutex // guards the rest
	order   list.List
	entries map[*filter]*list.Element
}

func (a *awakeSet) add(f *filter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.entries == nil {
		a.entries = map[*filter]*list.Element{}
	}
	if a.entries[f] == nil {
		a.entries[f] = a.order.PushBack(f)
	}
}

func (a *awakeSet) remove(f *filter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if entry := a.entries[f]; entry != nil {
		a.order.Remove(entry)
		delete(a.entries, f)
	}
}

func (a *awakeSet) all() []*filter {
	a.mu.Lock()
	defer a.mu.Unlock()
	filters := make([]*filter, 0, a.order.Len())
	for entry := a.order.Front(); entry != nil; entry = entry.Next() {
		filters = append(filters, entry.Value.(*filter))
	}
	return filters
}

// oldestPast returns the filter that has been awake for longest, if there are more than so many, and moves it to the end.
func (a *awakeSet) oldestPast(most int) *filter {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.order.Len() <= most {
		return nil
	}
	a.order.MoveToBack(a.order.Front())
	return a.order.Back().Value.(*filter)
}

// makeRoomToWake puts filters to sleep while too many are awake. The caller holds no filter's log.
func (s *Store) makeRoomToWake() {
	const bytesPerAwake, leastAwake, tries = 16 << 10, 256, 16
	for range tries {
		most := int(max(s.budget.Total()/bytesPerAwake, leastAwake))
		if osfs.MappingsRunLow() {
			most = leastAwake
		}
		f := s.awake.oldestPast(most)
		if f == nil {
			return
		}
		f.sleep()
	}
}

const (
	tickInterval = time.Second
	// A reader looks this often for files that only its idle handles keep on the disk.
	deletedFileTicks = 10
	// Filters that are asleep are looked at this often.
	sleeperTicks = 60
)

// ticker is the state of a store's background work.
type ticker struct {
	store *Store
	ticks int
	trust trust
}

func (s *Store) startTicking() {
	t := &ticker{store: s}
	if s.tuning.Opened != nil {
		s.tuning.Opened(tuning.Insides{Budget: s.budget, Ctx: s.jobs.ctx, Commits: &s.commitMu, Tick: t.tick})
	}
	if s.tuning.Manual {
		return
	}
	s.jobs.start(func() {
		for ticks := time.Tick(tickInterval); ; {
			select {
			case <-s.jobs.ctx.Done():
				return
			case <-ticks:
				t.tick()
			}
		}
	})
}

// tick is the work of one second.
func (t *ticker) tick() {
	s := t.store
	t.ticks++
	s.clock.Tick()
	s.checkReplaced()
	awake := s.awake.all()
	switch {
	case s.writable() == nil:
		s.deleteExpired()
		if t.ticks%sleeperTicks == 0 {
			s.wakeExpiring()
		}
		// Most filters have nothing to do, and are not worth a goroutine.
		busy := slices.DeleteFunc(slices.Clone(awake), func(f *filter) bool { return !f.needsTick() })
		_ = inParallel(s, busy, func(f *filter) error {
			f.tick() // which reports its own failure
			return nil
		})
	case s.readOnly.Load() && s.export == nil && t.ticks%deletedFileTicks == 0:
		s.dropDeleted(awake, t.ticks%(10*sleeperTicks) == 0)
	}
	for _, f := range awake {
		f.dropIdleMirror()
		f.sleepIfIdle()
	}
	t.trust.tick(mappedSegments(awake))
}

// checkReplaced ends a store whose directory or head was removed or replaced. A
// reader would miss every later key, and a writer's keys would go nowhere.
func (s *Store) checkReplaced() {
	if s.Err() != nil {
		return
	}
	check := s.catalog.CheckReplaced
	if s.export != nil {
		check = s.export.checkReplaced
	}
	reopen, err := check()
	if lock := s.lock.Load(); err == nil && lock != nil && lock.Moved() {
		err = damage.In(s.dir, "it was removed or replaced while the store was open; open the store again")
	}
	if reopen {
		for _, f := range s.awake.all() {
			f.distrustFiles()
		}
	}
	if err == nil {
		return
	}
	s.stopped.CompareAndSwap(nil, &err)
	s.admin.Lock()
	defer s.admin.Unlock()
	s.failure.Store(&err)
	for _, f := range s.names.all() {
		f.retire(err, false)
	}
}

// wakeExpiring wakes the filters that have expired keys on disk, so that their next tick deletes those.
func (s *Store) wakeExpiring() {
	for _, f := range s.names.all() {
		if f.window != nil && f.view.Load() == nil && f.withoutExpired(f.record.Load()) != nil && f.lock() == nil {
			f.log.Unlock()
		}
	}
}

// dropDeleted has a read-only store let go of files that the writer has deleted,
// and of filters that are gone. Finding those among the ones that are asleep takes a read of the whole catalog.
func (s *Store) dropDeleted(awake []*filter, asleepToo bool) {
	missing := func(path string) bool {
		_, err := s.folder.FS.Stat(path)
		return err != nil
	}
	for _, f := range awake {
		if f.outdated() && slices.ContainsFunc(s.folder.Paths(f.record.Load()), missing) {
			_ = f.catchUp() // the next lookup would meet the same error
		}
	}
	if asleepToo {
		known := s.names.all()
		records, err := s.catalog.Records()
		listed := map[uint64]bool{}
		for _, r := range records {
			listed[r.ID] = true
		}
		for _, f := range known {
			if err == nil && !listed[f.id] {
				_ = f.catchUp() // which looks once more, and then ends it
			}
		}
	}
}
