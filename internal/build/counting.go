package build

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/format"
)

// Counting keeps a prefix of a key's hash for each add. Its layers are tiers of
// sorted pages; see [sorted.Tier]. Removing a false positive takes another key's
// prefix, so its default rate is low.
var Counting = &Kind{
	Name: "counting", Removes: true, Counts: true,
	defaultRate: LowRate, codecVersion: sorted.Version, foldBytes: 26, layering: countingLayering{},
}

type countingLayering struct{}

func (countingLayering) check(r *format.Filter) error {
	for i, l := range r.Layers {
		if l.Codec() != format.SortedPages || l.Tier.Universe == 0 || i > 0 && !r.Layers[i-1].Tier.Nests(l.Tier) {
			return errLayer(i)
		}
	}
	return nil
}

type countingChanges struct{ *sortedChanges }

func (countingLayering) collect(s Space, _ format.Settings, _ []format.Layer, count int) (changes, error) {
	return countingChanges{s.newSortedChanges(count)}, nil
}

// apply puts all adds in one tier, and takes each removal from the longest tier that matches it.
func (c countingChanges) apply(j *Job, tiers []format.Layer, _ int64) ([]format.Layer, error) {
	if c.len() == 0 {
		return tiers, nil
	}
	left, err := c.netRemoves(j)
	if err != nil {
		return nil, err
	}
	defer func() { left.close() }()
	removals, target := left.len(), -1
	tiers = slices.Clone(tiers)
	if c.adds.len() > 0 {
		if tiers, target, err = c.chooseTier(j, tiers); err != nil {
			return nil, err
		}
	}
	for i := len(tiers) - 1; i >= 0; i-- {
		t := tiers[i].Tier
		if i != target && left.len() == 0 {
			continue
		}
		var adds sorted.Source
		if i == target {
			adds = sorted.Map(sorted.NewStream(j.tracked(c.netAdds(), c.adds.len())), t.Universe)
		}
		// Left holds whole hashes at first, and then the prefixes of the tier above.
		rest := sorted.NewStream(j.tracked(left.source(), left.len()))
		removes := sorted.Map(rest, t.Universe)
		if i+1 < len(tiers) {
			removes = sorted.Shift(rest, t.Shift(tiers[i+1].Tier))
		}
		unmatched := j.newSorter(int64(left.len()))
		tiers[i], err = j.edit(tiers[i], adds, removes, unmatched.addCopies)
		left.close()
		left = unmatched
		if err != nil {
			return nil, err
		}
	}
	j.Removed, j.Missing = j.Removed+removals-left.len(), j.Missing+left.len()
	return tiers, nil
}

// chooseTier returns the first tier with room for the adds, which may be a new one.
func (c countingChanges) chooseTier(j *Job, tiers []format.Layer) ([]format.Layer, int, error) {
	withRoom := func(n uint64) int {
		return slices.IndexFunc(tiers, func(l format.Layer) bool { return format.SizeOf(l).Distinct+n <= l.Tier.Limit })
	}
	growth := codec.Growth{Incoming: c.adds.len(), Complete: c.isLoad}
	if len(tiers) == 0 && j.Settings.Capacity > 0 {
		first, _ := sorted.NextTier(j.Settings.Goal(), nil, growth)
		tiers = append(tiers, format.Layer{Tier: first})
	}
	if withRoom(growth.Incoming) != 0 && !j.folding {
		distinct, err := estimateDistinct(c.netAdds())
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
		plans = append(plans, l.Tier)
	}
	if next, ok := sorted.NextTier(j.Settings.Goal(), plans, growth); ok {
		tiers = append(tiers, format.Layer{Tier: next})
	}
	return tiers, len(tiers) - 1, nil
}

// estimateDistinct judges the number of sorted hashes by how far the first ones reach.
func estimateDistinct(hashes sorted.Source) (uint64, error) {
	for n := 0; ; {
		batch, err := hashes()
		if err != nil || len(batch.Values) == 0 {
			return uint64(n), err
		}
		n += len(batch.Values)
		if n >= sampleSize {
			return uint64(min(float64(n)/float64(batch.Values[len(batch.Values)-1])*math.MaxUint64, 1<<62)), nil
		}
	}
}

func (countingLayering) join(j *Job, tiers []format.Layer, source Contents) (_ []format.Layer, err error) {
	for _, from := range source.Layers {
		if tiers, err = j.pruned(j.joinTier(tiers, from)); err != nil {
			return nil, err
		}
	}
	promised := func() (sum float64) {
		for _, l := range tiers {
			sum += l.Tier.Rate(max(l.Tier.Limit, format.SizeOf(l).Distinct))
		}
		return sum
	}
	overfull := slices.ContainsFunc(tiers, func(l format.Layer) bool { return format.SizeOf(l).Distinct > l.Tier.Limit })
	if overfull || promised() >= j.Settings.Goal().Budget() {
		for i, l := range tiers {
			tiers[i].Tier.Limit = format.SizeOf(l).Distinct // closes the tier, which frees the rate that it has not used
		}
		if err := j.checkJoinedRate(promised()); err != nil {
			return nil, err
		}
	}
	return j.ApplyRest(tiers, source)
}

// joinTier adds a tier's entries to the one with its prefixes, which may be new.
func (j *Job) joinTier(tiers []format.Layer, from format.Layer) (_ []format.Layer, err error) {
	i, found := slices.BinarySearchFunc(tiers, from.Tier.Universe, func(l format.Layer, universe uint64) int {
		return cmp.Compare(l.Tier.Universe, universe)
	})
	if !found {
		if i > 0 && !tiers[i-1].Tier.Nests(from.Tier) || i < len(tiers) && !from.Tier.Nests(tiers[i].Tier) {
			return nil, fmt.Errorf("%w: the filters were sized by different releases", format.ErrMismatch)
		}
		tiers = slices.Insert(tiers, i, from.With(nil))
	}
	tiers[i], err = j.edit(tiers[i], j.tracked(entries(j.Files, from, 0), format.SizeOf(from).Distinct), nil, nil)
	return tiers, err
}

// checkJoinedRate refuses joined layers whose rates leave next to nothing for later growth.
func (j *Job) checkJoinedRate(sum float64) error {
	const forGrowth = 0.03
	if sum <= (1-forGrowth)*j.Settings.Goal().Budget() {
		return nil
	}
	return fmt.Errorf("%w: the union would pass the false-positive rate of %g; build the filters with the capacity of the whole", ErrFull, j.Settings.FPRate)
}

func (countingLayering) foldEnd(layers []format.Layer, from uint64, bytes int64) uint64 {
	return evenFoldEnd(from, format.SizeOf(layers...).Bytes/bytes)
}

func (countingLayering) Measure(l format.Layer) (uint64, float64) {
	return l.Tier.Limit, l.Tier.Rate(format.SizeOf(l).Distinct)
}

// Predict fills one tier after another, as merges would.
func (countingLayering) Predict(goal codec.Goal, keys uint64) (pageBytes, rate float64) {
	var tiers []sorted.Tier
	for left := keys; left > 0; {
		n := left
		if t, ok := sorted.NextTier(goal, tiers, codec.Growth{}); ok {
			tiers, n = append(tiers, t), min(left, t.Limit)
		}
		t := tiers[len(tiers)-1]
		pageBytes, rate, left = pageBytes+SortedBytes(n, t.Universe), rate+t.Rate(n), left-n
	}
	return pageBytes, rate
}

func (countingLayering) PlannedBytes(codec.Goal, int) int64 { return 0 }

func (countingLayering) maxKeys(goal codec.Goal) uint64 { return sorted.MaxTierKeys(goal) }
