package filterstore

import (
	"context"
	"errors"

	"github.com/filterstore/filterstore/internal/journal"
	"github.com/filterstore/filterstore/internal/record"
)

// snapshot is a filter at one moment. It stays readable, whatever any process
// does to the filter, until it is released. Only its tables may gain changes.
type snapshot struct {
	*view
	record   *record.Filter // names exactly these layers and journals
	journals []journal.Stretch
	values   []int // in each table
	net      int64
}

func (f *filter) snapshot() (s *snapshot, err error) {
	err = f.reading(func(*view) error {
		if s, err = f.capture(); err != nil || f.head == nil {
			return err
		}
		// Only a mapping outlasts the writer's deleting a file.
		for _, segment := range segmentsOf(s.layers) {
			if err := segment.mapFile(); err != nil {
				s.release()
				return err
			}
		}
		return nil
	})
	return s, err
}

func (f *filter) capture() (*snapshot, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.watch()
	if f.head != nil {
		err = f.follow()
	}
	s := &snapshot{view: f.view.Load(), record: f.record.Load().Clone()}
	if err != nil || s.view == nil {
		return nil, errors.Join(err, context.Cause(f.ctx))
	}
	s.pin()
	// The record runs ahead of the view while a commit is being published.
	s.record.Settings, s.record.Layers, s.record.Journals = f.settings, recordsOf(f.layers), nil
	setAccepted(s.record, f.stored)
	for _, p := range f.pendings {
		s.record.Journals = append(s.record.Journals, record.Journal{File: p.file, Epoch: p.epoch, Words: p.journal.Len()})
		if s.journals, s.net = append(s.journals, p.journal.All()), s.net+p.net; p.index != nil {
			s.values = append(s.values, p.values())
		}
	}
	return s, nil
}
