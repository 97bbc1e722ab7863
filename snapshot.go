package filterstore

import (
	"cmp"
	"errors"
	"slices"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/pending"
)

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
	if withTables {
		if err := f.log.FillTables(); err != nil {
			return nil, err
		}
	}
	s := &snapshot{view: f.view.Load(), record: f.record.Load().Clone(), pending: f.log.Freeze(f.log.Parts()...)}
	s.view.pin()
	// The record runs ahead of the contents while a commit is being published.
	r, shown := s.record, f.contents.record
	r.Settings, r.History, r.Accepted, r.Layers, r.Runs, r.Journals = shown.Settings, shown.History, shown.Accepted, shown.Layers, shown.Runs, nil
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
