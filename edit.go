package filterstore

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/record"
)

// edit returns a layer of sorted pages less removes and plus adds. It rewrites
// only the segments that they touch, and small ones beside those.
func (b *build) edit(l *layer, adds, removes sorted.Source, unmatched func(sorted.Run) error) (*layer, error) {
	// Half of a builder's memory takes the old pages, and half the new.
	most := max(b.filter.store.options.segmentPages/2, 4)
	oldPages := 0
	for _, s := range l.segments {
		oldPages = max(oldPages, s.Pages)
	}
	out := &segmentCutter{build: b}
	err := b.withPages((most+oldPages)*pageSize, func(memory []byte) error {
		out.pages = memory[: 0 : most*pageSize]
		editor := &sorted.Editor{Multiset: b.filter.kind == Counting, Emit: out.add, Unmatched: unmatched}
		return out.rewrite(editor, l.segments, sorted.NewStream(adds), sorted.NewStream(removes), memory[most*pageSize:])
	})
	return newLayer(l.layout, out.segments), err
}

// withPages lends memory for a whole edit. A merge queues for a builder's; a
// load may take minutes, and must not keep other filters' merges waiting.
func (b *build) withPages(size int, use func(memory []byte) error) error {
	budget := b.filter.store.budget
	if b.isMerge {
		return budget.Building(b.ctx, size, use)
	}
	memory, err := budget.Alloc(int64(size))
	if err != nil {
		return err
	}
	defer memory.Release()
	return use(memory.Data)
}

// segmentCutter cuts a stream of sorted pages into segments.
type segmentCutter struct {
	build    *build
	pages    []byte
	segments []*segment
}

func (c *segmentCutter) rewrite(editor *sorted.Editor, old []*segment, adds, removes *sorted.Stream, buffer []byte) error {
	finish := func() error {
		if err := editor.Flush(); err != nil {
			return err
		}
		return c.cut(len(c.pages))
	}
	if len(old) == 0 {
		if err := editor.Edit(nil, adds, removes, math.MaxUint64); err != nil {
			return err
		}
	}
	editing := false
	for i, s := range old {
		last := uint64(math.MaxUint64)
		if i+1 < len(old) {
			last = old[i+1].First - 1
		}
		nextAdd, anyAdd, addErr := adds.Peek()
		nextRemove, anyRemove, removeErr := removes.Peek()
		if err := errors.Join(addErr, removeErr, context.Cause(c.build.ctx)); err != nil {
			return err
		}
		editing = anyAdd && nextAdd <= last || anyRemove && nextRemove <= last || editing && s.pageBytes() < cap(c.pages)/4
		var err error
		if !editing {
			err = finish()
			c.segments = append(c.segments, s)
		} else if err = s.read(0, buffer[:s.pageBytes()]); err == nil {
			err = s.blame(editor.Edit(buffer[:s.pageBytes()], adds, removes, last))
		}
		if err != nil {
			return err
		}
	}
	return finish()
}

// blame names the segment if the codec could not read one of its pages.
func (s *segment) blame(err error) error {
	if errors.Is(err, sorted.ErrBadPage) {
		return damage.In(s.path, "%v", err)
	}
	return err
}

func (c *segmentCutter) add(page *sorted.Page) error {
	if len(c.pages) == cap(c.pages) {
		// Cutting short of the limit keeps a last piece from being tiny.
		if err := c.cut(len(c.pages) / pageSize * 3 / 4 * pageSize); err != nil {
			return err
		}
	}
	c.pages = append(c.pages, page[:]...)
	return nil
}

// cut writes the first n bytes as a segment.
func (c *segmentCutter) cut(n int) error {
	if n == 0 {
		return nil
	}
	s, err := c.build.writeSorted(c.pages[:n])
	if err != nil {
		return err
	}
	c.segments, c.pages = append(c.segments, s), slices.Delete(c.pages, 0, n)
	return context.Cause(c.build.ctx)
}

func (b *build) writeSorted(pages []byte) (*segment, error) {
	var (
		r      record.Segment
		firsts []uint64
	)
	for page := range slices.Chunk(pages, pageSize) {
		distinct, total := sorted.Size((*sorted.Page)(page))
		r.Distinct, r.Repeats = r.Distinct+distinct, r.Repeats+total-distinct
		firsts = append(firsts, sorted.First((*sorted.Page)(page)))
	}
	if r.First = firsts[0]; !slices.IsSorted(firsts) {
		return nil, sorted.ErrBadPage
	}
	return b.write(pages, sorted.AppendIndex(nil, firsts), r)
}

// entries reads a layer's values from a given one on, verifying each page.
func (l *layer) entries(from uint64) sorted.Source {
	const readPages = 256
	var (
		segments      = l.segments
		next          int // page of segments[0]
		buffer, pages []byte
		decoded       sorted.Run
	)
	for len(segments) > 1 && segments[1].First <= from {
		segments = segments[1:]
	}
	return func() (sorted.Run, error) {
		for {
			if len(pages) == 0 {
				if len(segments) > 0 && next == segments[0].Pages {
					segments, next = segments[1:], 0
				}
				if len(segments) == 0 {
					return sorted.Run{}, nil
				}
				n := min(readPages, segments[0].Pages-next)
				pages = sized(&buffer, n*pageSize)
				if err := segments[0].read(next, pages); err != nil {
					pages = nil
					return sorted.Run{}, err
				}
				next += n
			}
			page := (*sorted.Page)(pages)
			if pages = pages[pageSize:]; len(pages) > 0 && sorted.First((*sorted.Page)(pages)) <= from {
				continue
			}
			run, err := sorted.Decode(page, &decoded)
			if from > 0 {
				_, run = run.Cut(sorted.UpTo(run.Values, from-1))
			}
			if err != nil || len(run.Values) > 0 {
				return run, segments[0].blame(err)
			}
		}
	}
}
