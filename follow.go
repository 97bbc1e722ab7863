package filterstore

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/head"
	"github.com/filterstore/filterstore/internal/journal"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

// This file brings a filter's view up to date with its files: at opening, and
// in a read-only store whenever the writer has moved.

// catchUp returns once the view has every change whose call has returned.
func (f *filter) catchUp() error {
	if f.head != nil {
		if !f.outdated() {
			return nil
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.follow()
	}
	// Whoever holds the lock catches up before anything slow, so queueing for it is the last resort.
	for lag, tries := f.lag.Load(), 0; lag&1 != 0 && f.lag.Load() == lag; tries++ {
		switch {
		case tries == 1000 || !f.watched.Load():
			f.mu.Lock()
			defer f.mu.Unlock()
		case f.mu.TryEnter():
			defer f.mu.Leave()
		default:
			runtime.Gosched()
			continue
		}
		f.eager = eagerAdds
		return f.watch()
	}
	return nil
}

// behind reports whether the writer has moved past a read-only filter's current view. It may fault.
func (f *filter) behind(v *view) bool {
	return f.committed() || v.tail != nil && v.tail.Moved()
}

// committed reports whether the catalog may have changed since the view was made. It may fault.
func (f *filter) committed() bool {
	now := f.head.Generation()
	return now != f.generation.Load() || now == 0 // as in a head that was zeroed or cut
}

// outdated reports whether a read-only filter may be behind the writer.
func (f *filter) outdated() bool {
	if f.head == nil {
		return false
	}
	v, moved := f.view.Load(), true
	if v != nil && v.pin() {
		osfs.Guard(func() { moved = f.behind(v) || f.view.Load() != v })
		v.releaseSoon()
	}
	return moved
}

// checkReplaced returns an error if the store's directory now holds another store, or none.
func (s *Store) checkReplaced() error {
	if !s.options.ReadOnly {
		s.catalog.mu.RLock()
		defer s.catalog.mu.RUnlock()
		now, writer, err := s.catalog.head.ReadAll() // a head that is only damaged is written anew at the next commit
		if s.lock.Moved() || err == nil && (now != s.catalog.written || writer == head.Closed) && s.failed() == nil {
			return s.catalog.head.ErrReplaced()
		}
		return nil
	}
	reopen, err := s.catalog.head.CheckWatched()
	if reopen {
		for _, f := range s.openFilters() {
			f.mu.Lock()
			f.generation.Store(0)
			f.pendings = nil
			f.mu.Unlock()
		}
	}
	return err
}

// dropIfReplaced ends a store whose directory or head was removed or replaced. A
// reader would miss every later key, and a writer's keys would go nowhere.
func (s *Store) dropIfReplaced() {
	err := s.checkReplaced()
	if err == nil {
		return
	}
	s.stopped.CompareAndSwap(nil, &err)
	s.admin.Lock()
	defer s.admin.Unlock()
	s.failure.Store(&err)
	for _, f := range s.openFilters() {
		f.retire(err, false)
	}
}

// dropDeleted has a read-only store let go of files that the writer has deleted,
// and of filters that are gone.
func (s *Store) dropDeleted() {
	missing := func(path string) bool {
		_, err := s.options.fs.Stat(path)
		return err != nil
	}
	for _, f := range s.openFilters() {
		paths := s.folder.Paths(f.record.Load())
		if f.outdated() && (len(paths) == 0 || slices.ContainsFunc(paths, missing)) {
			_ = f.catchUp() // the next lookup would meet the same error
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.byID, func(_ uint64, f *filter) bool { return f.ctx.Err() != nil })
	maps.DeleteFunc(s.names, func(name string, f *filter) bool { return f.ctx.Err() != nil || f.name() != name })
}

// follow needs f.mu.
func (f *filter) follow() error {
	if f.ctx.Err() != nil {
		return context.Cause(f.ctx)
	}
	committed := true
	if osfs.Guard(func() { committed = f.committed() }); !committed && f.readJournals() == nil {
		return nil
	}
	// Until this succeeds, lookups keep coming here.
	f.generation.Store(0)
	var failed error
	for attempt, last := 0, uint64(0); attempt < maxRereads; attempt++ {
		now, err := f.head.Read()
		if err != nil {
			return err
		}
		if now.Generation == last {
			break // no file was deleted under the last attempt: the damage is real
		}
		last = now.Generation
		r, err := f.store.findByID(now, f.name(), f.id)
		if errors.Is(err, ErrNotFound) {
			f.cancel(err)
			f.vacate().release()
		}
		if err != nil {
			return err
		}
		if failed = f.adopt(r); failed == nil {
			f.generation.Store(now.Generation)
		}
		if !errors.Is(failed, ErrCorrupt) {
			break
		}
	}
	return failed
}

// adopt makes a record the filter's state, and keeps what it already has open. It needs f.mu.
func (f *filter) adopt(r *record.Filter) error {
	var pendings []*pending
	for _, j := range r.Journals {
		i := slices.IndexFunc(f.pendings, func(p *pending) bool { return p.file == j.File })
		if i >= 0 {
			pendings = append(pendings, f.pendings[i])
			continue
		}
		p, err := f.openJournal(j)
		if err != nil {
			return err
		}
		p.Hold()
		defer p.Release()
		pendings = append(pendings, p)
	}
	f.record.Store(r)
	f.setContents(f.layersOf(r, segmentsOf(f.layers)), pendings)
	if err := f.readJournals(); err != nil {
		return err
	}
	for i, j := range r.Journals {
		if err := checkLength(pendings[i].journal, j); err != nil {
			return err
		}
	}
	return nil
}

func (f *filter) openJournal(j record.Journal) (*pending, error) {
	d := f.store.folder
	if d.ReadOnly {
		osfs.CopyUp(d.JournalPath(f.id, j.File))
	}
	file, err := d.OpenJournal(f.id, j.File, !d.ReadOnly)
	if err != nil {
		return nil, err
	}
	return f.newPending(j, file), nil
}

// layersOf returns the layers of a record, with those of its segments that are known already.
func (f *filter) layersOf(r *record.Filter, known map[uint64]*segment) (layers []*layer) {
	for _, l := range r.Layers {
		segments := make([]*segment, len(l.Segments))
		for i, s := range l.Segments {
			if segments[i] = known[s.File]; segments[i] == nil {
				segments[i] = newSegment(f.store.folder, f.id, s)
			}
		}
		layers = append(layers, newLayer(layoutOf(l), segments))
	}
	return layers
}

func checkLength(file *journal.File, r record.Journal) error {
	if file.Len() < r.Words {
		return damage.In(file.Path(), "it has %d words, and once had %d", file.Len(), r.Words)
	}
	return nil
}

// segmentsOf maps file numbers to the segments that have a file.
func segmentsOf(layers []*layer) map[uint64]*segment {
	segments := map[uint64]*segment{}
	for _, l := range layers {
		for _, s := range l.segments {
			if s.File != 0 {
				segments[s.File] = s
			}
		}
	}
	return segments
}

func (f *filter) readJournals() error {
	for i, p := range f.pendings {
		if err := f.readJournal(p); err != nil {
			f.generation.Store(0)
			f.pendings = f.pendings[:i:i] // half read, so not to be kept
			return err
		}
	}
	return nil
}

// load opens the filter's journals, and in the writer resumes the last.
func (f *filter) load() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer func() {
		if err != nil {
			f.vacate().release()
		}
	}()
	if f.head != nil {
		return f.follow()
	}
	if err := f.adopt(f.record.Load()); err != nil {
		return err
	}
	for i, p := range f.pendings {
		torn, err := p.journal.Recover()
		if err != nil {
			return err
		}
		if !torn && i == len(f.pendings)-1 {
			// Words that outlived a power loss above the watermark would go with the next torn tail.
			if err := f.store.syncJournal(p); err != nil {
				return err
			}
			f.active = p
		}
	}
	return nil
}
