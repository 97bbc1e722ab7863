package filterstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/filterstore/filterstore/internal/archive"
	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/journal"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

// This file copies a filter's contents block by block, for exports, imports and backups.

// eachBlock passes buffers the size of each block of a record's contents, in
// the order of package archive: the segments with a file, then the journals.
func eachBlock(ctx context.Context, budget *budget.Budget, r *record.Filter, progress *progress,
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
	buffer, err := budget.Alloc(int64(largest))
	if err != nil {
		return err
	}
	defer buffer.Release()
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
			j.File = record.NewID()
			if file, err = b.folder.CreateJournal(r.ID, j.File); err != nil {
				return err
			}
			r.Journals, b.journals = append(r.Journals, j), append(b.journals, file.Path())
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
