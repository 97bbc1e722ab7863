package filterstore

import (
	"context"
	"math"
	"slices"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/sorted"
)

// sortedChanges is changes for sorted pages: the one layer of an Exact filter,
// or the tiers of a Counting filter.
type sortedChanges struct {
	filter        *filter
	adds, removes *sorter
	isLoad        bool
}

func (f *filter) newSortedChanges(count int) *sortedChanges {
	return &sortedChanges{filter: f, adds: f.newSorter(int64(count)), removes: f.newSorter(int64(count)), isLoad: count == unknownCount}
}

func (c *sortedChanges) collect(_ context.Context, values []uint64, by int32) error {
	if by == remove {
		return c.removes.add(values)
	}
	return c.adds.add(values)
}

func (c *sortedChanges) close() {
	c.adds.close()
	c.removes.close()
}

// tracked reports a source's progress, and ends it with the build's context.
func (b *build) tracked(source sorted.Source, values uint64) sorted.Source {
	b.progress.expect(int64(values))
	left := int64(values)
	return func() (sorted.Run, error) {
		if err := context.Cause(b.ctx); err != nil {
			return sorted.Run{}, err
		}
		run, err := source()
		done := min(int64(len(run.Values)), left)
		if done == 0 {
			done = left // repeats made the values fewer
		}
		left -= done
		b.progress.step(done)
		return run, err
	}
}

func (c *sortedChanges) apply(b *build, layers []*layer, _ int64) ([]*layer, error) {
	switch {
	case c.adds.len()+c.removes.len() == 0:
		return layers, nil
	case c.filter.kind == Counting:
		return c.applyToTiers(b, slices.Clone(layers))
	}
	removes, count := c.removes.source(), c.removes.len()
	if c.adds.len() > 0 && count > 0 {
		left, err := c.netRemoves(b)
		if err != nil {
			return nil, err
		}
		defer left.close()
		removes, count = left.source(), left.len()
	}
	counted := func() (sorted.Run, error) {
		run, err := removes()
		b.outcome.Removed += uint64(len(run.Values))
		return run, err
	}
	l, err := b.edit(onlyLayer(layers), b.tracked(c.adds.source(), c.adds.len()), b.tracked(counted, count), func(run sorted.Run) error {
		b.outcome.Missing += uint64(len(run.Values))
		return nil
	})
	b.outcome.Removed -= b.outcome.Missing
	return []*layer{l}, err
}

// netRemoves returns the removals that no add cancels.
func (c *sortedChanges) netRemoves(b *build) (*sorter, error) {
	left := c.filter.newSorter(int64(c.removes.len()))
	if c.removes.len() == 0 {
		return left, nil
	}
	if err := drain(b.tracked(subtract(c.removes.source(), c.adds.source()), c.removes.len()), left.addRun); err != nil {
		left.close()
		return nil, err
	}
	return left, nil
}

func (b *build) editExact(layers []*layer, adds, removes sorted.Source) ([]*layer, error) {
	l, err := b.edit(onlyLayer(layers), adds, removes, nil)
	return []*layer{l}, err
}

func onlyLayer(layers []*layer) *layer {
	if len(layers) == 0 {
		return newLayer(layout{}, nil)
	}
	return layers[0]
}

// applyToTiers puts all adds in one tier, and takes each removal from the
// longest tier that matches it. An add and a removal of one hash cancel first,
// while it is still whole.
func (c *sortedChanges) applyToTiers(b *build, tiers []*layer) ([]*layer, error) {
	netAdds := func() sorted.Source { return subtract(c.adds.source(), c.removes.source()) }
	left, err := c.netRemoves(b)
	if err != nil {
		return nil, err
	}
	defer func() { left.close() }()
	removals := left.len()
	target := -1
	if c.adds.len() > 0 {
		if tiers, target, err = c.chooseTier(b, tiers, netAdds); err != nil {
			return nil, err
		}
	}
	for i := len(tiers) - 1; i >= 0; i-- {
		t := tiers[i].tier
		if i != target && left.len() == 0 {
			continue
		}
		var adds sorted.Source
		if i == target {
			adds = sorted.Map(sorted.NewStream(b.tracked(netAdds(), c.adds.len())), t.Universe)
		}
		// Left holds whole hashes at first, and then the prefixes of the tier above.
		removes := sorted.Map(sorted.NewStream(left.source()), t.Universe)
		if i+1 < len(tiers) {
			removes = sorted.Shift(sorted.NewStream(left.source()), t.Shift(tiers[i+1].tier))
		}
		unmatched := c.filter.newSorter(int64(left.len()))
		tiers[i], err = b.edit(tiers[i], adds, removes, unmatched.addRun)
		left.close()
		if left = unmatched; err != nil {
			return nil, err
		}
	}
	b.outcome.Removed, b.outcome.Missing = removals-left.len(), left.len()
	return tiers, nil
}

// chooseTier returns the first tier with room for the adds, which may be a new one.
func (c *sortedChanges) chooseTier(b *build, tiers []*layer, adds func() sorted.Source) ([]*layer, int, error) {
	withRoom := func(n uint64) int {
		return slices.IndexFunc(tiers, func(l *layer) bool { return sizeOf(l).distinct+n <= l.tier.Limit })
	}
	growth := codec.Growth{Incoming: c.adds.len(), Complete: c.isLoad}
	if len(tiers) == 0 && b.settings.Capacity > 0 {
		first, _ := sorted.NextTier(b.settings.Goal(), nil, growth)
		tiers = append(tiers, newLayer(layout{tier: first}, nil))
	}
	if withRoom(growth.Incoming) != 0 {
		distinct, err := estimateDistinct(adds())
		if err != nil {
			return nil, 0, err
		}
		growth.Incoming = min(growth.Incoming, distinct)
	}
	if i := withRoom(growth.Incoming); i >= 0 {
		return tiers, i, nil
	}
	var plans []sorted.Tier
	for _, l := range tiers {
		plans = append(plans, l.tier)
	}
	if next, ok := sorted.NextTier(b.settings.Goal(), plans, growth); ok {
		tiers = append(tiers, newLayer(layout{tier: next}, nil))
	}
	return tiers, len(tiers) - 1, nil
}

// estimateDistinct judges the number of sorted hashes by how far the first ones reach.
func estimateDistinct(hashes sorted.Source) (uint64, error) {
	for n := 0; ; {
		run, err := hashes()
		if err != nil || len(run.Values) == 0 {
			return uint64(n), err
		}
		if n += len(run.Values); n >= sampleSize {
			return uint64(min(float64(n)/float64(run.Values[len(run.Values)-1])*math.MaxUint64, 1<<62)), nil
		}
	}
}
