package filterstore

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/pending"
)

// Snapshot is a filter that never changes: a [Filter] as it was at one moment, or
// an export. All its answers, its Stats and its History describe the same
// contents. Calls that would change it give [ErrReadOnly]. Keys with a TTL still expire.
type Snapshot struct {
	*Filter
	ownStore bool
	closed   sync.Once
}

// Snapshot returns the filter as it is now. Until the snapshot or the store is
// closed, it keeps the filter's present files on the disk, and a table of its pending keys in memory.
func (f *Filter) Snapshot() (*Snapshot, error) {
	s, err := f.snapshot()
	if err != nil {
		return nil, err
	}
	frozen, err := f.store.freeze(f.store.catalog.Path, s, s.view.contents.segments)
	if err != nil {
		return nil, err
	}
	snapshot := &Snapshot{Filter: &Filter{frozen, f.valuer}}
	if err := f.store.jobs.enrol(snapshot); err != nil {
		return nil, errors.Join(err, snapshot.Close())
	}
	return snapshot, nil
}

// freeze returns a filter that always holds what a snapshot does, which it takes over.
func (s *Store) freeze(path string, of *snapshot, segments map[uint64]*segment) (f *filter, err error) {
	defer func() {
		if err != nil {
			of.release()
		}
	}()
	if f, err = s.newFilter(path, of.record); err != nil {
		return nil, err
	}
	for _, set := range of.pending[len(of.tables):] {
		t, net, err := set.NewTable()
		if err != nil {
			return nil, err
		}
		of.tables, of.values, set.Net = append(of.tables, t), append(of.values, t.Len()), cmp.Or(set.Net, net)
	}
	f.frozen = of
	f.setContents(of.record, segments)
	return f, nil
}

// Close releases the snapshot's files and memory. Calls that are running end first,
// and later ones give [ErrClosed]. A second Close does nothing.
func (s *Snapshot) Close() (err error) {
	s.closed.Do(func() {
		if s.ownStore {
			err = s.store.Close()
			return
		}
		s.retire(fmt.Errorf("the snapshot is %w", ErrClosed), false)
		s.store.jobs.dismiss(s)
	})
	return err
}

// snapshot is a filter at one moment. It stays readable, whatever this process
// does to the filter, until it is released.
type snapshot struct {
	view    *view
	record  *format.Filter // names exactly these layers, runs and journals
	pending pending.FrozenSets
	// These are set only if they were asked for. The newest table may gain changes.
	tables []*pending.Table
	values []int // in each table

	journalBytes int64
}

// capture returns the filter as it is now.
func (f *filter) capture(withTables bool) (*snapshot, error) {
	if err := f.lock(); err != nil {
		return nil, err
	}
	defer f.log.Unlock()
	if f.frozen != nil {
		return f.frozen.again(f.view.Load()), nil
	}
	if withTables {
		if err := f.log.FillTables(); err != nil {
			return nil, err
		}
	}
	s := &snapshot{view: f.view.Load(), record: f.record.Load().Clone(), pending: f.log.Freeze(f.log.Parts()...)}
	s.view.pin()
	// The record runs ahead of the contents while a commit is being published.
	r, shown := s.record, f.contents.record
	r.Settings, r.History, r.Accepted = shown.Settings, shown.History, shown.Accepted
	r.Layers, r.Adopted, r.Runs, r.Journals = shown.Layers, shown.Adopted, shown.Runs, nil
	for _, set := range s.pending {
		r.Journals, r.Updated = append(r.Journals, set.Record), max(r.Updated, set.ChangedAt())
	}
	if f.log.Unsynced() {
		r.Updated = f.store.clock.Now().UnixNano()
	}
	for _, p := range f.log.Parts() {
		s.journalBytes += p.JournalBytes()
		if t := p.Table(); t != nil && withTables {
			t.Hold()
			s.tables, s.values = append(s.tables, t), append(s.values, p.Values())
		}
	}
	return s, nil
}

// snapshot is capture for a caller that reads all files. They stay readable even if another process deletes them.
func (f *filter) snapshot() (s *snapshot, err error) {
	for attempt := 0; ; attempt++ {
		if s, err = f.capture(false); err != nil || s.view.head == nil {
			return s, err
		}
		// Only a mapping outlasts the writer's deleting a file.
		for _, segment := range s.view.contents.segments {
			err = cmp.Or(err, segment.mapFile())
		}
		if err == nil {
			return s, nil
		}
		outdated := f.view.Load() != s.view || f.outdated()
		s.release()
		if !errors.Is(err, ErrCorrupt) || !outdated || attempt == maxRereads {
			return nil, err
		}
	}
}

// again returns a copy of a snapshot, on a view of the same contents, to be released by itself.
func (s *snapshot) again(v *view) *snapshot {
	copied := *s
	copied.view, copied.record = v, s.record.Clone()
	v.pin()
	for _, t := range s.tables {
		t.Hold()
	}
	for _, set := range s.pending {
		set.Hold()
	}
	return &copied
}

func (s *snapshot) release() {
	for _, t := range s.tables {
		t.Release()
	}
	s.pending.Release()
	s.view.release()
}

// contentsFrom returns what the snapshot holds from an epoch on, as builders take it.
func (s *snapshot) contentsFrom(oldest int64) build.Contents {
	c := build.Contents{
		Layers: slices.DeleteFunc(slices.Clone(s.record.Layers), func(l format.Layer) bool { return l.Epoch < oldest }),
		Runs:   slices.DeleteFunc(slices.Clone(s.record.Runs), func(r format.Run) bool { return r.Epoch < oldest }),
	}
	for _, set := range s.pending {
		if set.Epoch() >= oldest {
			c.Pending = append(c.Pending, set)
		}
	}
	return c
}
