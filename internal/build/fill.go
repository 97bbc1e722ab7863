package build

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/build/spill"
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// bloomChanges holds the adds to a Bloom filter in a spill, which gives them back a segment at a time.
type bloomChanges struct {
	space   Space
	spill   *spill.Spill
	parts   int
	memory  *budget.Block
	scratch *osfs.Scratch
	isLoad  bool
	stage   *stage // or nil
}

// unknownParts divides a load of unknown size finely enough for billions of keys.
const unknownParts = 256

// partsFor is the most segments that a layer has, or that the first will have.
func (s Space) partsFor(settings format.Settings, layers []format.Layer) int {
	parts := 1
	if settings.Capacity > 0 && len(layers) == 0 {
		parts = FirstBloomLayer(settings.Goal(), s.SegmentPages).Bloom.Segments
	}
	for _, l := range layers {
		parts = max(parts, len(l.Segments))
	}
	return parts
}

func (s Space) newBloomChanges(settings format.Settings, layers []format.Layer, count int) (*bloomChanges, error) {
	c, parts := &bloomChanges{space: s, scratch: s.NewScratch(), isLoad: count == unknownCount}, s.partsFor(settings, layers)
	if c.isLoad && settings.Capacity == 0 {
		parts = max(parts, unknownParts)
	}
	return c, c.newSpill(parts, count)
}

// applyInPlace is Apply for a journal and Bloom layers of one segment. There is
// nothing to partition, so the values are read where they are. It reports false for any other case.
func (j *Job) applyInPlace(layers []format.Layer, set Frozen, epoch int64) (applied []format.Layer, done bool, err error) {
	if _, isRuns := set.(*runSet); isRuns || !j.Kind.Mirrors || j.partsFor(j.Settings, layers) > 1 {
		return nil, false, nil
	}
	err = set.Each(func(values []uint64, _ int32) (err error) {
		c := &bloomChanges{space: j.Space, scratch: j.NewScratch(), parts: 1, spill: spill.Of(values, damage.Faulted(set.Path()))}
		defer c.close()
		layers, err = c.apply(j, layers, epoch)
		return err
	})
	return layers, true, err
}

func (c *bloomChanges) newSpill(parts, count int) error {
	// A buffer is twice its values: it is partitioned from one half into the other.
	budget := c.space.Budget
	buffers := budget.Builders() + 1
	least := max(budget.Total()/64, 256<<10)
	bytes := budget.Spare(min(16*int64(buffers)*int64(spill.RunWords(parts)), max(budget.Total()/4, least)), least)
	if all := 16 * int64(count); count != unknownCount && budget.Spare(all, bytes) == all {
		buffers, bytes = 1, all
	}
	memory, err := budget.Alloc(bytes)
	if err == nil {
		c.parts, c.memory, c.spill = parts, memory, spill.New(parts, osfs.Words(memory.Data), buffers, c.scratch.Open)
	}
	return err
}

// divide spills the values that the layers lack again, in more parts. Each
// segment reads whole parts, so a layer far larger than expected would read
// them over and over.
func (c *bloomChanges) divide(ctx context.Context, parts int, before []Counter) error {
	coarse, memory := c.spill, c.memory
	if err := c.newSpill(parts, unknownCount); err != nil {
		return err
	}
	defer memory.Release()
	err := eachNew(coarse, 0, math.MaxUint64, before, func(values []uint64) error {
		return cmp.Or(context.Cause(ctx), c.spill.Add(values))
	})
	return cmp.Or(err, c.spill.Finish())
}

func (c *bloomChanges) collect(ctx context.Context, values []uint64, _ int32) error {
	if err := c.spill.Add(values); err != nil || c.stage == nil {
		return err
	}
	return c.stage.saveIfDue(ctx)
}

func (c *bloomChanges) close() {
	_ = c.spill.Settle() // collect or apply has reported it, if it matters
	c.stage.close()
	c.scratch.Close()
	c.memory.Release()
}

func (c *bloomChanges) apply(j *Job, layers []format.Layer, epoch int64) (_ []format.Layer, err error) {
	if err := c.spill.Finish(); err != nil {
		return nil, err
	}
	layers = slices.Clone(layers)
	if c.stage.holdsAny() && !c.stage.fits(j, layers) {
		if layers, err = c.stage.joinInto(j, layers); err != nil {
			return nil, err
		}
	}
	if c.spill.Len() == 0 && !c.stage.holdsAny() {
		return layers, nil
	}
	var (
		plans  []bloom.Layer // of the layers of this epoch so far
		before []Counter     // of the same, as they are filled
	)
	for at, overflowed := 0, true; overflowed; at++ {
		if at < len(layers) && layers[at].Epoch != epoch {
			continue
		}
		if at == len(layers) {
			next, err := c.plan(j, plans, before)
			if err != nil {
				return nil, err
			}
			layers = append(layers, emptyBloomLayer(next, epoch))
		}
		hasNext := slices.ContainsFunc(layers[at+1:], func(l format.Layer) bool { return l.Epoch == epoch })
		if layers[at], overflowed, err = c.fillLayer(j, layers[at], before, hasNext); err != nil {
			return nil, err
		}
		plans, before = append(plans, layers[at].Bloom), append(before, j.Files.Counter(layers[at]))
	}
	if last := len(layers) - 1; len(plans) > 1 && format.SizeOf(layers[last]).Bytes == 0 {
		layers = layers[:last] // the values were all repeats
	}
	return layers, nil
}

// plan returns the layer for the values that the layers before lack.
func (c *bloomChanges) plan(j *Job, plans []bloom.Layer, before []Counter) (_ bloom.Layer, err error) {
	growth := codec.Growth{Complete: c.isLoad, Incoming: c.spill.Len()}
	if !j.folding && (len(before) > 0 || j.Settings.Capacity == 0) {
		growth.Incoming, err = c.estimate(before)
	}
	return bloom.Next(j.Settings.Goal(), plans, growth, j.SegmentPages), err
}

// sampleSize gives estimates of distinct values to 0.4%.
const sampleSize = 64 << 10

// estimate counts the distinct values that the layers lack, in a slice of the hash range.
func (c *bloomChanges) estimate(before []Counter) (uint64, error) {
	slice := max(c.spill.Len()/sampleSize, 1)
	var sample []uint64
	distinct := func() int {
		slices.Sort(sample)
		sample = slices.Compact(sample)
		return len(sample)
	}
	err := eachNew(c.spill, 0, math.MaxUint64/slice, before, func(values []uint64) error {
		sample = append(sample, values...)
		if len(sample) > 4*sampleSize {
			sample = sample[:min(distinct(), 3*sampleSize)]
		}
		return nil
	})
	return min(uint64(distinct())*slice, c.spill.Len()), err
}

const (
	// readValues takes what one buffer of a spill has of one part.
	readValues = 144 << 10
	// lookupValues is a batch of lookups that stays in the processor's cache.
	lookupValues = 16 << 10
)

// buffers is the scratch memory of one goroutine.
type buffers struct {
	values []uint64
	counts [lookupValues]uint32
}

var bufferPool = sync.Pool{New: func() any { return new(buffers) }}

func (b *buffers) words(n int) []uint64 {
	b.values = slices.Grow(b.values[:0], n)[:n]
	return b.values
}

// eachNew passes the values of a range that the layers before lack. Their bits never go away.
func eachNew(from *spill.Spill, first, last uint64, before []Counter, use func(values []uint64) error) error {
	b := bufferPool.Get().(*buffers)
	defer bufferPool.Put(b)
	return from.Each(first, last, b.words(int(min(readValues, from.Len()+1))), func(values []uint64) error {
		for batch := range slices.Chunk(values, lookupValues) {
			for _, count := range before {
				if err := count(batch, b.counts[:len(batch)]); err != nil {
					return err
				}
				n := 0
				for i, v := range batch {
					batch[n] = v
					n += int((uint64(b.counts[i]) - 1) >> 63) // a branch would be mispredicted
				}
				batch = batch[:n]
			}
			if err := use(batch); err != nil {
				return err
			}
		}
		return nil
	})
}

// fillLayer returns l with as many values as fit, and reports whether some did not.
func (c *bloomChanges) fillLayer(j *Job, l format.Layer, before []Counter, hasNext bool) (format.Layer, bool, error) {
	fill := filling{bloomChanges: c, job: j, layer: l, before: before, limit: l.Bloom.Limit}
	switch {
	case len(before) > 0:
	case c.stage.holdsAny():
		fill.staged = c.stage
	default:
		fill.limit -= min(fill.limit, j.Claims.ofOthers(c.stage)/uint64(len(l.Segments)))
	}
	if len(l.Segments) > 4*c.parts {
		if err := c.divide(j.Ctx, len(l.Segments), before); err != nil {
			return l, false, err
		}
	}
	segments := slices.Clone(l.Segments)
	j.Progress.Expect(l.Bloom.Bytes())
	err := j.Budget.InParallel(j.Ctx, len(segments), func(ctx context.Context, i int) (err error) {
		defer j.Progress.Step(int64(l.Bloom.Pages) * pageSize)
		if hasNext && fill.staged == nil && segments[i].Distinct >= fill.limit-fill.limit/50 {
			fill.overflowed.Store(true) // it is not worth rewriting for the last few
			return nil
		}
		if fill.staged == nil && !c.spill.MayHave(l.Bloom.Range(i)) {
			return nil
		}
		return j.Budget.Building(ctx, l.Bloom.Pages*pageSize, func(pages []byte) error {
			segments[i], err = fill.segment(i, pages)
			return err
		})
	})
	return l.With(segments), fill.overflowed.Load(), err
}

// filling is the work on one layer.
type filling struct {
	*bloomChanges
	job        *Job
	layer      format.Layer
	before     []Counter
	staged     *stage
	limit      uint64
	overflowed atomic.Bool
}

// segment returns the new version of a segment, or the old one if no bit changes.
// Bits cannot be taken back, so it tries all values first, which costs nothing
// for repeats; if they overfill the pages, it starts again with a share of them.
func (f *filling) segment(i int, pages []byte) (format.Segment, error) {
	old, shape := f.layer.Segments[i], f.layer.Bloom.Shape
	first, last := shape.Range(i)
	for share := 1.0; ; {
		var oldBits, baseBits, offered uint64
		loaded := false
		load := func() (err error) {
			loaded = true
			oldBits, baseBits, err = f.load(i, pages)
			return err
		}
		err := eachNew(f.spill, first, last, f.before, func(values []uint64) (err error) {
			offered += uint64(len(values))
			if !loaded && offered > 0 {
				err = load()
			}
			shape.Add(pages, shareOf(values, share))
			return err
		})
		if err == nil && !loaded && f.staged != nil {
			err = load()
		}
		if err != nil || !loaded {
			return old, err
		}
		bits := bloom.SetBits(pages)
		keys, base := shape.Keys(bits), shape.Keys(baseBits)
		if keys > f.limit && bits > baseBits {
			f.overflowed.Store(true)
			// Shrinking by a fifth at least brings the share to nothing in the end.
			fits := float64(f.limit-min(base, f.limit)) / max(min(float64(keys-base), share*float64(offered)), 1)
			if share < 1 {
				fits = min(fits, 0.8)
			}
			share *= 0.98 * min(fits, 1)
			continue
		}
		f.staged.done(i)
		if bits == oldBits {
			return old, nil
		}
		return f.job.Files.Write(format.BloomPages, format.Segment{Distinct: keys}, pages, nil)
	}
}

// load fills pages with a segment and its staged bits. It counts the set bits without those and with them.
func (f *filling) load(i int, pages []byte) (oldBits, baseBits uint64, err error) {
	if old := f.layer.Segments[i]; old.File == 0 {
		clear(pages)
	} else {
		err = f.job.Files.Read(old, 0, pages)
		oldBits = bloom.SetBits(pages)
	}
	if err != nil || f.staged == nil {
		return oldBits, oldBits, err
	}
	err = f.staged.orInto(pages, i)
	return oldBits, bloom.SetBits(pages), err
}

// shareOf keeps a share of values, chosen by bits that say nothing of their pages.
func shareOf(values []uint64, share float64) []uint64 {
	if share >= 1 {
		return values
	}
	below := uint32(share * (1 << 32))
	return slices.DeleteFunc(values, func(v uint64) bool { return uint32(v) >= below })
}
