package filterstore

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/build/spill"
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

// bloomChanges is changes for Bloom pages. Values fill each layer up to its
// limit, and the rest go on to the next.
type bloomChanges struct {
	filter  *filter
	spill   *spill.Spill
	parts   int
	memory  *budget.Block
	scratch *folder.Scratch
	isLoad  bool
	stage   *stage // or nil
}

// unknownParts divides a load of unknown size finely enough for billions of keys.
const unknownParts = 256

func (f *filter) firstLayer(settings record.Settings) bloom.Layer {
	return bloom.Next(settings.Goal(), nil, codec.Growth{}, f.store.options.segmentPages)
}

// partsFor is the most segments that a layer has, or that the first will have.
func (f *filter) partsFor(settings record.Settings, layers []*layer) int {
	parts := 1
	if settings.Capacity > 0 && len(layers) == 0 {
		parts = f.firstLayer(settings).Segments
	}
	for _, l := range layers {
		parts = max(parts, len(l.segments))
	}
	return parts
}

func (f *filter) bloomChangesOf(onePart *spill.Spill) *bloomChanges {
	return &bloomChanges{filter: f, spill: onePart, parts: 1, scratch: f.store.folder.Scratch(f.id)}
}

func (f *filter) newBloomChanges(settings record.Settings, layers []*layer, count int) (*bloomChanges, error) {
	c, parts := f.bloomChangesOf(nil), f.partsFor(settings, layers)
	if c.isLoad = count == unknownCount; c.isLoad && settings.Capacity == 0 {
		parts = max(parts, unknownParts)
	}
	return c, c.newSpill(parts, count)
}

func (c *bloomChanges) newSpill(parts, count int) error {
	// A buffer is twice its values: it is partitioned from one half into the other.
	budget := c.filter.store.budget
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
func (c *bloomChanges) divide(ctx context.Context, parts int, layers []*layer) error {
	coarse, memory := c.spill, c.memory
	if err := c.newSpill(parts, unknownCount); err != nil {
		return err
	}
	defer memory.Release()
	err := eachNew(coarse, 0, math.MaxUint64, layers, func(values []uint64) error {
		return cmp.Or(context.Cause(ctx), c.spill.Add(values))
	})
	return cmp.Or(err, c.spill.Finish())
}

func (c *bloomChanges) collect(ctx context.Context, values []uint64, _ int32) error {
	if err := c.spill.Add(values); err != nil || c.stage == nil {
		return err
	}
	return c.stage.foldIfDue(ctx)
}

func (c *bloomChanges) close() {
	_ = c.spill.Settle() // collect or apply has reported it, if it matters
	c.stage.close()
	c.scratch.Close()
	c.memory.Release()
}

func (c *bloomChanges) apply(b *build, layers []*layer, epoch int64) ([]*layer, error) {
	if err := c.spill.Finish(); err != nil || c.spill.Len() == 0 && !c.stage.holdsAny() {
		return layers, err
	}
	var before []*layer // of this epoch, as filled
	layers = slices.Clone(layers)
	for at, overflowed := 0, true; overflowed; at++ {
		if at < len(layers) && layers[at].epoch != epoch {
			continue
		}
		if at == len(layers) {
			next, err := c.plan(b, before, epoch)
			if err != nil {
				return layers, err
			}
			layers = append(layers, next)
		}
		hasNext := slices.ContainsFunc(layers[at+1:], func(l *layer) bool { return l.epoch == epoch })
		var err error
		if layers[at], overflowed, err = c.fillLayer(b, layers[at], before, hasNext); err != nil {
			return nil, err
		}
		before = append(before, layers[at])
	}
	if last := len(layers) - 1; len(before) > 1 && sizeOf(layers[last]).bytes == 0 {
		layers = layers[:last] // the values were all repeats
	}
	return layers, nil
}

// plan returns an empty layer for the values that the layers before lack.
func (c *bloomChanges) plan(b *build, before []*layer, epoch int64) (*layer, error) {
	growth := codec.Growth{Complete: c.isLoad, Incoming: c.spill.Len()}
	if len(before) > 0 || b.settings.Capacity == 0 {
		var err error
		if growth.Incoming, err = c.estimate(before); err != nil {
			return nil, err
		}
	}
	var plans []bloom.Layer
	for _, l := range before {
		plans = append(plans, l.bloom)
	}
	return b.emptyLayer(layout{epoch: epoch, bloom: bloom.Next(b.settings.Goal(), plans, growth, c.filter.store.options.segmentPages)}), nil
}

func (b *build) emptyLayer(of layout) *layer {
	return newLayer(of, slices.Repeat([]*segment{newSegment(b.folder, b.filter.id, record.Segment{})}, of.bloom.Segments))
}

// sampleSize gives estimates of distinct values to 0.4%.
const sampleSize = 64 << 10

// estimate counts the distinct values that the layers lack, in a slice of the hash range.
func (c *bloomChanges) estimate(before []*layer) (uint64, error) {
	slice := max(c.spill.Len()/sampleSize, 1)
	var sample []uint64
	distinct := func() int {
		slices.Sort(sample)
		sample = slices.Compact(sample)
		return len(sample)
	}
	err := eachNew(c.spill, 0, math.MaxUint64/slice, before, func(values []uint64) error {
		if sample = append(sample, values...); len(sample) > 4*sampleSize {
			sample = sample[:min(distinct(), 3*sampleSize)]
		}
		return nil
	})
	return min(uint64(distinct())*slice, c.spill.Len()), err
}

// lotSize takes a piece of a spilled run whole.
const lotSize = 144 << 10

// eachNew passes the values of a range that the layers lack. Their bits never go away.
func eachNew(from *spill.Spill, first, last uint64, layers []*layer, use func(values []uint64) error) error {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	return from.Each(first, last, sized(&w.values, int(min(lotSize, from.Len()+1))), func(values []uint64) error {
		for lot := range slices.Chunk(values, pieceLen) {
			for _, l := range layers {
				counts := sized(&w.counts, len(lot))
				if err := l.count(lot, counts, &w.cold); err != nil {
					return err
				}
				lot, _ = w.undecided(lot, counts)
			}
			if err := use(lot); err != nil {
				return err
			}
		}
		return nil
	})
}

// fillLayer returns l with as many values as fit, and reports whether some did not.
func (c *bloomChanges) fillLayer(b *build, l *layer, before []*layer, hasNext bool) (*layer, bool, error) {
	fill := filling{bloomChanges: c, build: b, layer: l, before: before, limit: l.bloom.Limit}
	switch {
	case len(before) > 0:
	case c.stage.holdsAny():
		fill.staged = c.stage
	default:
		fill.limit -= min(fill.limit, c.filter.claimedByOthers(c.stage)/uint64(len(l.segments)))
	}
	if len(l.segments) > 4*c.parts {
		if err := c.divide(b.ctx, len(l.segments), before); err != nil {
			return nil, false, err
		}
	}
	segments := slices.Clone(l.segments)
	b.progress.expect(l.bloom.Bytes())
	err := c.filter.store.budget.InParallel(b.ctx, len(segments), func(ctx context.Context, i int) (err error) {
		defer b.progress.step(int64(l.bloom.Pages) * pageSize)
		if hasNext && fill.staged == nil && segments[i].Distinct >= fill.limit-fill.limit/50 {
			fill.overflowed.Store(true) // not worth rewriting for the last few
			return nil
		}
		return c.filter.store.budget.Building(ctx, l.bloom.Pages*pageSize, func(pages []byte) error {
			segments[i], err = fill.segment(i, pages)
			return err
		})
	})
	if err != nil {
		return nil, false, err
	}
	return newLayer(l.layout, segments), fill.overflowed.Load(), nil
}

// filling is the work on one layer.
type filling struct {
	*bloomChanges
	build      *build
	layer      *layer
	before     []*layer
	staged     *stage
	limit      uint64
	overflowed atomic.Bool
}

// segment returns the new version of a segment, or the old one if no bit changes.
// Bits cannot be taken back, so it tries all values first, which costs nothing
// for repeats; if they overfill the pages, it starts again with a share of them.
func (f *filling) segment(i int, pages []byte) (*segment, error) {
	old, shape := f.layer.segments[i], f.layer.bloom.Shape
	first, last := shape.Range(i)
	for share := 1.0; ; {
		var oldBits, baseBits, offered uint64
		loaded := false
		load := func() (err error) {
			if loaded = true; old.File == 0 {
				clear(pages)
			} else {
				err = old.read(0, pages)
				oldBits = bloom.SetBits(pages)
			}
			if baseBits = oldBits; err == nil && f.staged != nil {
				err = f.staged.orInto(pages, i)
				baseBits = bloom.SetBits(pages)
			}
			return err
		}
		err := eachNew(f.spill, first, last, f.before, func(values []uint64) (err error) {
			if offered += uint64(len(values)); !loaded && offered > 0 {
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
		if f.staged.done(i); bits == oldBits {
			return old, nil
		}
		return f.build.write(pages, nil, record.Segment{Distinct: keys})
	}
}

// shareOf keeps a share of values, chosen by bits that say nothing of their pages.
func shareOf(values []uint64, share float64) []uint64 {
	if share >= 1 {
		return values
	}
	below := uint32(share * (1 << 32))
	return slices.DeleteFunc(values, func(v uint64) bool { return uint32(v) >= below })
}
