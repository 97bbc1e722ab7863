package build

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/codec/static"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
)

// edit returns a layer of sorted pages less removes and plus adds. It rewrites
// only the segments that they touch, and small ones beside those. unmatched, if
// not nil, gets the removals that the layer lacks.
func (j *Job) edit(l format.Layer, adds, removes sorted.Source, unmatched func(sorted.Run) error) (format.Layer, error) {
	// Half of a builder's memory takes the old pages, and half the new.
	most, oldPages := max(j.SegmentPages/2, 4), 0
	for _, s := range l.Segments {
		oldPages = max(oldPages, s.Pages)
	}
	out := &segmentCutter{job: j, write: j.writeSorted}
	err := j.withPages((most+oldPages)*pageSize, func(memory []byte) error {
		out.pages = memory[: 0 : most*pageSize]
		editor := &sorted.Editor{Multiset: j.Kind.Counts, Emit: out.add, Unmatched: unmatched}
		return out.rewrite(editor, l.Segments, sorted.NewStream(adds), sorted.NewStream(removes), memory[most*pageSize:])
	})
	return l.With(out.segments), err
}

// withPages lends memory for a whole edit. A merge queues for a builder's; a
// load may take minutes, and must not keep other filters' merges waiting.
func (j *Job) withPages(size int, use func(memory []byte) error) error {
	if j.IsMerge {
		return j.Budget.Building(j.Ctx, size, use)
	}
	memory, err := j.Budget.Alloc(int64(size))
	if err != nil {
		return err
	}
	defer memory.Release()
	return use(memory.Data)
}

// segmentCutter cuts a stream of pages that are in the order of their values into segments.
type segmentCutter struct {
	job      *Job
	write    func(pages []byte) (format.Segment, error)
	pages    []byte
	segments []format.Segment
}

// rewrite passes the old segments that need it through an editor, and keeps the others.
func (c *segmentCutter) rewrite(editor *sorted.Editor, old []format.Segment, adds, removes *sorted.Stream, buffer []byte) error {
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
		if err := errors.Join(addErr, removeErr, context.Cause(c.job.Ctx)); err != nil {
			return err
		}
		pages := buffer[:s.Pages*pageSize]
		editing = anyAdd && nextAdd <= last || anyRemove && nextRemove <= last || editing && len(pages) < cap(c.pages)/4
		var err error
		if !editing {
			err = finish()
			c.segments = append(c.segments, s)
		} else if err = c.job.Files.Read(s, 0, pages); err == nil {
			err = blame(c.job.Files, s, editor.Edit(pages, adds, removes, last))
		}
		if err != nil {
			return err
		}
	}
	return finish()
}

// blame names the segment if the codec could not read one of its pages.
func blame(files Reader, s format.Segment, err error) error {
	if errors.Is(err, sorted.ErrBadPage) {
		return damage.In(files.Path(s), "%v", err)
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
	s, err := c.write(c.pages[:n])
	if err != nil {
		return err
	}
	c.segments, c.pages = append(c.segments, s), slices.Delete(c.pages, 0, n)
	return context.Cause(c.job.Ctx)
}

func (j *Job) writeSorted(pages []byte) (format.Segment, error) {
	return j.writeIndexed(format.SortedPages, pages, func(page *sorted.Page) (first, distinct, total uint64) {
		distinct, total = sorted.Size(page)
		return sorted.First(page), distinct, total
	})
}

// writeIndexed stores pages with the index of their first values.
func (j *Job) writeIndexed(codec format.Codec, pages []byte, describe func(*sorted.Page) (first, distinct, total uint64)) (format.Segment, error) {
	var (
		s      format.Segment
		firsts []uint64
	)
	for page := range slices.Chunk(pages, pageSize) {
		first, distinct, total := describe((*sorted.Page)(page))
		s.Distinct, s.Repeats = s.Distinct+distinct, s.Repeats+total-distinct
		firsts = append(firsts, first)
	}
	if !slices.IsSorted(firsts) {
		return s, sorted.ErrBadPage
	}
	s.First = firsts[0]
	return j.Files.Write(codec, s, pages, sorted.AppendIndex(nil, firsts))
}

// IndexOf returns the index of some of a layer's pages, or nil if the layer has none.
func IndexOf(l *format.Layer, pages []byte) sorted.Index {
	if !l.IsIndexed() {
		return nil
	}
	first := sorted.First
	if l.Codec() == format.StaticPages {
		first = static.First
	}
	var firsts []uint64
	for page := range slices.Chunk(pages, pageSize) {
		firsts = append(firsts, first((*sorted.Page)(page)))
	}
	return sorted.AppendIndex(nil, firsts)
}

// dropBelow returns the segments of sorted pages that may hold values from a given one on.
func dropBelow(segments []format.Segment, from uint64) []format.Segment {
	for len(segments) > 1 && segments[1].First <= from {
		segments = segments[1:]
	}
	return segments
}

// entries reads a layer of sorted pages from a given value on, verifying each page.
func entries(files Reader, l format.Layer, from uint64) sorted.Source {
	const readPages = 128
	var (
		segments      = dropBelow(l.Segments, from)
		next          int // page of segments[0]
		buffer, pages []byte
		decoded       sorted.Run
	)
	return func() (_ sorted.Run, err error) {
		if buffer == nil && len(segments) > 0 && segments[0].First < from {
			next, err = files.PageOf(segments[0], from)
			if err != nil {
				return sorted.Run{}, err
			}
		}
		for {
			if len(pages) == 0 {
				if len(segments) > 0 && next == segments[0].Pages {
					segments, next = segments[1:], 0
				}
				if len(segments) == 0 {
					return sorted.Run{}, nil
				}
				n := min(readPages, segments[0].Pages-next)
				buffer = slices.Grow(buffer[:0], n*pageSize)[:n*pageSize]
				if err := files.Read(segments[0], next, buffer); err != nil {
					return sorted.Run{}, err
				}
				pages, next = buffer, next+n
			}
			page := (*sorted.Page)(pages)
			pages = pages[pageSize:]
			batch, err := sorted.Decode(page, &decoded)
			if from > 0 {
				_, batch = batch.Cut(sorted.UpTo(batch.Values, from-1))
			}
			if err != nil || len(batch.Values) > 0 {
				return batch, blame(files, segments[0], err)
			}
		}
	}
}
