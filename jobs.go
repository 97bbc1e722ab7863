package filterstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// This file keeps track of the work that Close must wait for, and starts that of the background.

const (
	syncInterval = time.Second
	// A reader looks this often for files that only its idle handles keep on the disk.
	sweepTicks = 10
)

// begin registers work that Close waits for. It fails once Close has begun.
func (s *Store) begin() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.jobs.Add(1)
	return true
}

// running runs a caller's job, which Close cancels and waits for.
func (s *Store) running(ctx context.Context, job func(context.Context) error) error {
	if !s.begin() {
		return errStoreClosed
	}
	defer s.jobs.Done()
	ctx, cancel := endingWith(ctx, s.ctx)
	defer cancel()
	return job(ctx)
}

// endingWith returns a context that also ends when other does.
func endingWith(ctx, other context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() { stop(); cancel(nil) }
}

func (s *Store) inBackground(merge func()) bool {
	if !s.begin() {
		return false
	}
	go func() {
		defer s.jobs.Done()
		merge()
	}()
	return true
}

// takeMergeSlot keeps thousands of filters from merging at once. Long merges
// may hold every slot, so each waiter goes on without one after a short time.
func (s *Store) takeMergeSlot() (release func()) {
	s.mergeQueue.Lock()
	defer s.mergeQueue.Unlock()
	select {
	case s.merges <- struct{}{}:
		return func() { <-s.merges }
	case <-time.After(100 * time.Millisecond):
		return func() {}
	}
}

func (s *Store) enrol(l *Loader) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return errStoreClosed
	}
	s.loaders[l] = true
	return nil
}

func (s *Store) dismiss(l *Loader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.loaders, l)
}

func (s *Store) openFilters() []*filter {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.byID))
}

// eachFilter runs a job that waits for the disk on every open filter, several at a time.
func (s *Store) eachFilter(job func(*filter) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	var first error
	for _, f := range s.openFilters() {
		if s.options.manual {
			first = cmp.Or(first, job(f))
		} else {
			group.Go(func() error { return job(f) })
		}
	}
	return cmp.Or(first, group.Wait())
}

func (s *Store) keepTime() {
	ticker := time.NewTicker(syncInterval)
	defer ticker.Stop()
	for ticks := 1; ; ticks++ {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		s.clock.Tick()
		s.dropIfReplaced()
		if s.writable() == nil {
			_ = s.eachFilter(func(f *filter) error { f.tick(); return nil })
		}
		if s.options.ReadOnly && ticks%sweepTicks == 0 {
			s.dropDeleted()
		}
		s.trust.tick(s.mappedSegments())
	}
}

// mappedSegments returns the segments that lookups have read.
func (s *Store) mappedSegments() (segments []*segment) {
	for _, f := range s.openFilters() {
		if v := f.view.Load(); v != nil {
			for _, segment := range segmentsOf(v.layers) {
				if segment.isMapped() {
					segments = append(segments, segment)
				}
			}
		}
	}
	return segments
}
