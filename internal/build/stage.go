package build

import (
	"context"
	"errors"
	"sync"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/build/spill"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// stage is a load's private copy of a Bloom filter's first layer. A value takes
// eight bytes and its bits about one, so turning values into bits early saves
// memory, scratch disk and time. As many segments as fit stay in memory; the
// spilled values of the others are saved as bits in scratch files now and then.
//
// Bits cannot move on to another layer, so values are staged only while the
// filter's capacity is known to have room for them. The rest stay in the spill.
type stage struct {
	changes  *bloomChanges
	plan     bloom.Layer
	claims   *Claims
	settings format.Settings
	target   Target
	open     bool // every spilled value was claimed
	used     bool

	memory   *budget.Block
	resident []sync.Mutex // one for each of the first segments, which guards its pages
	saved    []savedSegment
}

type savedSegment struct {
	path string // or empty
	sum  uint32
}

// Claims is the room in a filter's first layer that merges must leave to the one
// load that stages for it. The zero value has none. All calls may run side by side.
type Claims struct {
	mu      sync.Mutex // guards the rest
	owner   *stage
	claimed uint64
	stale   bool
}

// Outdate notes that a job which does not heed the claims has changed the layers, so that the
// first may no longer have the shape or the room that a load stages for. It does nothing on nil.
func (c *Claims) Outdate() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stale = true
}

func (c *Claims) outdated() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stale
}

// handOver changes the owner from one stage to another, either of which may be nil. It reports whether from was the owner.
func (c *Claims) handOver(from, to *stage) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.owner != from {
		return false
	}
	c.owner, c.claimed, c.stale = to, 0, false
	return true
}

func (c *Claims) claim(values uint64, target Target) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, _, room := target(); c.stale || c.claimed+values > room {
		return false
	}
	c.claimed += values
	return true
}

func (c *Claims) ofOthers(own *stage) uint64 {
	if c == nil {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.owner == own {
		return 0
	}
	return c.claimed
}

// startStage has values staged, if the layer that they will go to is known and no other load stages for it.
func (c *bloomChanges) startStage(settings format.Settings, layers []format.Layer, target Target) {
	if c.space.Claims == nil || settings.Capacity == 0 || settings.TTL > 0 || len(layers) > 1 {
		return
	}
	first := FirstBloomLayer(settings.Goal(), c.space.SegmentPages).Bloom
	if len(layers) == 1 && layers[0].Bloom != first {
		return
	}
	s := &stage{changes: c, plan: first, claims: c.space.Claims, settings: settings, target: target, open: true, saved: make([]savedSegment, first.Segments)}
	if s.claims.handOver(nil, s) {
		c.stage, c.spill.Admit = s, s.admit
	}
}

func (s *stage) segmentBytes() int { return s.plan.Pages * pageSize }

func (s *stage) holdsAny() bool { return s != nil && s.used }

// fits reports whether the staged bits can go straight into the first of the layers.
func (s *stage) fits(j *Job, layers []format.Layer) bool {
	return !s.claims.outdated() && j.Settings.Same(s.settings) == nil && (len(layers) == 0 || layers[0].Bloom == s.plan)
}

func (s *stage) admit(values int) spill.Absorber {
	s.open = s.open && s.claims.claim(uint64(values), s.target)
	if !s.open {
		return nil
	}
	if !s.used {
		s.used = true
		budget, size := s.changes.space.Budget, int64(s.segmentBytes())
		n := budget.Spare(s.plan.Bytes(), 0) / size
		if memory, err := budget.Alloc(n * size); err == nil { // without it, all segments go to scratch files
			s.memory, s.resident = memory, make([]sync.Mutex, n)
		}
	}
	return func(part int, values []uint64) bool {
		if part >= len(s.resident) {
			return false
		}
		s.resident[part].Lock()
		defer s.resident[part].Unlock()
		s.plan.Add(s.pages(part), values)
		return true
	}
}

func (s *stage) pages(segment int) []byte {
	return s.memory.Data[segment*s.segmentBytes():][:s.segmentBytes()]
}

// saveIfDue keeps the spill and the scratch files together under three times the layer's size.
func (s *stage) saveIfDue(ctx context.Context) error {
	c := s.changes
	if !s.open || 8*float64(c.spill.Len()) < 1.7*float64(s.plan.Bytes()) {
		return nil
	}
	if err := c.spill.Settle(); err != nil {
		return err
	}
	budget := c.space.Budget
	err := budget.InParallel(ctx, s.plan.Segments-len(s.resident), func(ctx context.Context, i int) error {
		return budget.Building(ctx, s.segmentBytes(), func(pages []byte) error { return s.save(len(s.resident)+i, pages) })
	})
	c.spill.Forget()
	return err
}

// save moves a segment's spilled values into its scratch file.
func (s *stage) save(segment int, pages []byte) error {
	c, to := s.changes, &s.saved[segment]
	clear(pages)
	if err := s.orInto(pages, segment); err != nil {
		return err
	}
	first, last := s.plan.Range(segment)
	err := eachNew(c.spill, first, last, nil, func(values []uint64) error {
		s.plan.Add(pages, values)
		return nil
	})
	if err != nil {
		return err
	}
	if to.path == "" {
		to.path = c.scratch.NewPath()
	}
	file, err := c.scratch.FS.Create(to.path)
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
	from := s.saved[segment]
	if from.path == "" {
		return nil
	}
	file, err := s.changes.scratch.FS.Open(from.path)
	if err != nil {
		return damage.Classify(from.path, err)
	}
	defer file.Close()
	b := bufferPool.Get().(*buffers)
	defer bufferPool.Put(b)
	buffer, sum := osfs.Bytes(b.words(min(len(pages), 256<<10)/8)), uint32(0)
	for at := 0; at < len(pages); at += len(buffer) {
		read := buffer[:min(len(buffer), len(pages)-at)]
		if _, err := file.ReadAt(read, int64(at)); err != nil {
			return damage.Classify(from.path, err)
		}
		sum = damage.Extend(sum, read)
		bloom.Or(pages[at:at+len(read)], read)
	}
	if sum != from.sum {
		return damage.In(from.path, "staged pages fail their checksum")
	}
	return nil
}

// joinInto takes the staged bits out as a layer of their own, and joins that with the layers as a union would.
func (s *stage) joinInto(j *Job, layers []format.Layer) ([]format.Layer, error) {
	staged := emptyBloomLayer(s.plan, 0)
	err := j.Budget.InParallel(j.Ctx, len(staged.Segments), func(ctx context.Context, i int) error {
		return j.Budget.Building(ctx, s.segmentBytes(), func(pages []byte) (err error) {
			clear(pages)
			if err := s.orInto(pages, i); err != nil {
				return err
			}
			staged.Segments[i], err = j.writeBloom(s.plan.Shape, pages)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	s.used = false
	return j.joinBloomLayers(layers, staged)
}

// done frees a segment's scratch file.
func (s *stage) done(segment int) {
	if s != nil && s.saved[segment].path != "" {
		_ = s.changes.scratch.FS.Remove(s.saved[segment].path) // the store's next writer deletes one that stays
		s.saved[segment].path = ""
	}
}

func (s *stage) close() {
	if s == nil {
		return
	}
	for i := range s.saved {
		s.done(i)
	}
	s.memory.Release()
	s.claims.handOver(s, nil)
}
