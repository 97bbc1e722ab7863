package filterstore

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/build/spill"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

// stage is a load's private copy of a Bloom filter's first layer. A value takes
// eight bytes and its bits about one, so turning values into bits early saves
// memory, scratch disk and time. As many segments as fit stay in memory; the
// spilled values of the others are folded into scratch files now and then.
//
// Bits cannot move on to another layer, so values are staged only while the
// filter's capacity is known to have room for them. The rest stay in the spill.
type stage struct {
	changes *bloomChanges
	folder  *folder.Folder
	shape   bloom.Layer
	claim   func(values uint64) bool
	open    bool // every spilled value was claimed
	used    bool

	memory   *budget.Block
	resident []sync.Mutex // one for each of the first segments
	folded   []foldedSegment
}

type foldedSegment struct {
	path string // or empty
	sum  uint32
}

// startStage has the values that claim admits staged for the first layer.
func (c *bloomChanges) startStage(shape bloom.Layer, claim func(values uint64) bool) {
	if c.parts != shape.Segments {
		return // the layers changed since the spill was made; a part must be a segment
	}
	s := &stage{changes: c, folder: c.filter.store.folder, shape: shape, claim: claim, open: true, folded: make([]foldedSegment, shape.Segments)}
	c.stage, c.spill.Admit = s, s.admit
}

func (s *stage) segmentBytes() int { return s.shape.Pages * pageSize }

func (s *stage) holdsAny() bool { return s != nil && s.used }

func (s *stage) admit(values int) spill.Absorber {
	if s.open = s.open && s.claim(uint64(values)); !s.open {
		return nil
	}
	if !s.used {
		s.used = true
		budget, size := s.changes.filter.store.budget, int64(s.segmentBytes())
		n := budget.Spare(s.shape.Bytes(), 0) / size
		if memory, err := budget.Alloc(n * size); err == nil { // without it, all are folded
			s.memory, s.resident = memory, make([]sync.Mutex, n)
		}
	}
	return func(part int, values []uint64) bool {
		if part >= len(s.resident) {
			return false
		}
		s.resident[part].Lock()
		defer s.resident[part].Unlock()
		s.shape.Add(s.pages(part), values)
		return true
	}
}

func (s *stage) pages(segment int) []byte {
	return s.memory.Data[segment*s.segmentBytes():][:s.segmentBytes()]
}

// foldIfDue keeps the spill and the scratch files together under three times the layer's size.
func (s *stage) foldIfDue(ctx context.Context) error {
	c := s.changes
	if !s.open || 8*float64(c.spill.Len()) < 1.7*float64(s.shape.Bytes()) {
		return nil
	}
	if err := c.spill.Settle(); err != nil {
		return err
	}
	budget := c.filter.store.budget
	err := budget.InParallel(ctx, s.shape.Segments-len(s.resident), func(ctx context.Context, i int) error {
		return budget.Building(ctx, s.segmentBytes(), func(pages []byte) error { return s.fold(len(s.resident)+i, pages) })
	})
	c.spill.Forget()
	return err
}

func (s *stage) fold(segment int, pages []byte) error {
	c, to := s.changes, &s.folded[segment]
	clear(pages)
	if err := s.orInto(pages, segment); err != nil {
		return err
	}
	first, last := s.shape.Range(segment)
	err := eachNew(c.spill, first, last, nil, func(values []uint64) error {
		s.shape.Add(pages, values)
		return nil
	})
	if err != nil {
		return err
	}
	if to.path == "" {
		to.path = s.folder.ScratchPath(c.filter.id)
	}
	file, err := s.folder.FS.Create(to.path)
	if err != nil {
		return err
	}
	to.sum = damage.Sum(pages)
	_, err = file.WriteAt(pages, 0)
	return errors.Join(err, file.Close())
}

// orInto adds a segment's staged bits to pages.
func (s *stage) orInto(pages []byte, segment int) error {
	if segment < len(s.resident) {
		bloom.Or(pages, s.pages(segment))
		return nil
	}
	from := s.folded[segment]
	if from.path == "" {
		return nil
	}
	file, err := s.folder.FS.Open(from.path)
	if err != nil {
		return damage.Classify(from.path, err)
	}
	defer file.Close()
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	buffer, sum := osfs.Bytes(sized(&w.values, min(len(pages), 256<<10)/8)), uint32(0)
	for at := 0; at < len(pages); at += len(buffer) {
		piece := buffer[:min(len(buffer), len(pages)-at)]
		if _, err := file.ReadAt(piece, int64(at)); err != nil {
			return damage.Classify(from.path, err)
		}
		sum = damage.Extend(sum, piece)
		bloom.Or(pages[at:at+len(piece)], piece)
	}
	if sum != from.sum {
		return damage.In(from.path, "staged pages fail their checksum")
	}
	return nil
}

// done frees a segment's scratch file.
func (s *stage) done(segment int) {
	if s != nil && s.folded[segment].path != "" {
		s.folder.Remove(s.folded[segment].path)
		s.folded[segment].path = ""
	}
}

func (s *stage) close() {
	if s == nil {
		return
	}
	for i := range s.folded {
		s.done(i)
	}
	s.memory.Release()
}

// offerStage lets a load stage its values, if the filter is a first layer with
// a stated capacity and no other load does. It needs f.mu.
func (f *filter) offerStage(c *bloomChanges, settings record.Settings) {
	first := f.firstLayer(settings)
	if f.stager != nil || f.rebuild != nil || f.settings.Same(settings) != nil || len(f.layers) > 1 || len(f.layers) == 1 && f.layers[0].bloom != first {
		return
	}
	c.startStage(first, func(values uint64) bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.stager != c.stage || f.stageStale || f.rebuild != nil || f.committing || len(f.layers) > 1 || f.held()+f.claimed+values > settings.Capacity {
			return false
		}
		f.claimed += values
		return true
	})
	f.stager, f.stageStale = c.stage, false
}

// claimedByOthers is the room in the first layer that a merge must leave free.
func (f *filter) claimedByOthers(own *stage) uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stager == own {
		return 0
	}
	return f.claimed
}

// outdateStage notes that the first layer may no longer have the shape or the room that a load stages for.
func (f *filter) outdateStage() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stageStale = true
}

// joinInto takes the staged bits out as a layer of their own, and joins that with the layers as a union would.
func (s *stage) joinInto(b *build, layers []*layer) ([]*layer, error) {
	if err := s.changes.spill.Settle(); err != nil {
		return nil, err
	}
	segments := make([]*segment, s.shape.Segments)
	budget := b.filter.store.budget
	err := budget.InParallel(b.ctx, len(segments), func(ctx context.Context, i int) error {
		return budget.Building(ctx, s.segmentBytes(), func(pages []byte) (err error) {
			clear(pages)
			if err := s.orInto(pages, i); err != nil {
				return err
			}
			segments[i], err = b.write(pages, nil, record.Segment{Distinct: s.shape.Keys(bloom.SetBits(pages))})
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	s.used = false
	layers, err = b.joinBloom(slices.Clone(layers), newLayer(layout{bloom: s.shape}, segments))
	if err != nil {
		return nil, err
	}
	return layers, b.keepRate(layers)
}
