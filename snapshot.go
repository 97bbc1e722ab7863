package filterstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/filterstore/filterstore/internal/archive"
	"github.com/filterstore/filterstore/internal/bloom"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/journal"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
	"github.com/filterstore/filterstore/internal/sorted"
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

// eachBlock passes buffers the size of each block of a record's contents, in
// the order of package archive: the segments with a file, then the journals.
func eachBlock(ctx context.Context, budget *budget, r *record.Filter, progress *progress,
	onSegment func(layer, segment int, pages []byte) error, onJournal func(journal, at int, words []uint64) error,
) error {
	largest := 0
	for _, l := range r.Layers {
		for _, s := range l.Segments {
			largest = max(largest, s.Pages*pageSize)
			progress.expect(int64(s.Pages) * pageSize)
		}
	}
	for _, j := range r.Journals {
		largest = max(largest, 8*min(j.Words, archive.BlockWords))
		progress.expect(8 * int64(j.Words))
	}
	buffer, err := budget.alloc(int64(largest))
	if err != nil {
		return err
	}
	defer buffer.release()
	for i, l := range r.Layers {
		for n, s := range l.Segments {
			if err = context.Cause(ctx); err == nil && s.File != 0 {
				err = onSegment(i, n, buffer.Data[:s.Pages*pageSize])
			}
			if err != nil {
				return err
			}
			progress.step(int64(s.Pages) * pageSize)
		}
	}
	for i, j := range r.Journals {
		for at := 0; at < j.Words; at += archive.BlockWords {
			words := osfs.Words(buffer.Data)[:min(j.Words-at, archive.BlockWords)]
			if err := errors.Join(context.Cause(ctx), onJournal(i, at, words)); err != nil {
				return err
			}
			progress.step(8 * int64(len(words)))
		}
	}
	return context.Cause(ctx)
}

// blockSource fills the blocks of a record's contents.
type blockSource interface {
	readSegment(layer, segment int, pages []byte) error
	readJournal(journal, at int, words []uint64) error
}

func (s *snapshot) readSegment(layer, segment int, pages []byte) error {
	return s.layers[layer].segments[segment].read(0, pages)
}

func (s *snapshot) readJournal(journal, at int, words []uint64) error {
	return s.journals[journal].CopyTo(words, at)
}

// copyIn writes the contents of a record as new files, and returns the record of those.
func (b *build) copyIn(from *record.Filter, source blockSource) (*record.Filter, error) {
	r := from.Clone()
	r.ID = b.filter.id
	for i, l := range r.Layers {
		r.Layers[i].Segments = make([]record.Segment, len(l.Segments))
	}
	r.Journals = nil
	var file *journal.File
	defer func() { file.Close() }()
	err := eachBlock(b.ctx, b.filter.store.budget, from, b.progress, func(i, n int, pages []byte) (err error) {
		if err := source.readSegment(i, n, pages); err != nil {
			return err
		}
		var s *segment
		if shape := r.Layers[i].Bloom.Shape; r.Kind == record.Bloom {
			s, err = b.write(pages, nil, record.Segment{Distinct: shape.Keys(bloom.SetBits(pages))})
		} else if s, err = b.writeSorted(pages); errors.Is(err, sorted.ErrBadPage) || err == nil && s.First != from.Layers[i].Segments[n].First {
			err = damage.In(archive.Name, "its pages are out of order")
		}
		if err == nil {
			r.Layers[i].Segments[n] = s.Segment
		}
		return err
	}, func(i, at int, words []uint64) (err error) {
		j := from.Journals[i]
		if at == 0 {
			file.Close()
			j.File = newID()
			path := b.folder.path(r.ID, j.File, journalSuffix)
			r.Journals, b.journals = append(r.Journals, j), append(b.journals, path)
			if file, err = journal.Create(b.folder.fs, path, journal.ID{Filter: r.ID, File: j.File}); err != nil {
				return err
			}
		}
		if err := errors.Join(source.readJournal(i, at, words), file.Grow(len(words))); err != nil {
			return err
		}
		if err := file.Append(words...); err != nil || file.Len() < j.Words {
			return err
		}
		return file.Sync()
	})
	if err != nil {
		return nil, fmt.Errorf("copying filter %q: %w", from.Name, err)
	}
	return r, nil
}
