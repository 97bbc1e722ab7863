package build

import (
	"math"
	"slices"

	"github.com/filterstore/filterstore/internal/format"
)

// Policy decides how changes reach the layers of one epoch. Rewriting the layers
// costs as much for one change as for millions, so changes gather in runs until
// they are many against the layers.
type Policy struct {
	Kind *Kind
	// LayerBytes is what a rewrite of the layers writes.
	LayerBytes int64
	// Memory is the store's budget, and FreeDisk the space on its volume.
	Memory, FreeDisk int64
	SegmentPages     int
}

// pausedBytes takes the place of Kind.foldBytes once changes have paused, if the
// layers are small enough for that to be quick. Lookups are then at their fastest.
const pausedBytes = 512

// WorthRewrite is the number of changes from which it pays to rewrite the layers.
func (p Policy) WorthRewrite(paused bool) uint64 {
	perChange := p.Kind.foldBytes
	if paused && p.LayerBytes <= p.Memory {
		perChange = pausedBytes
	}
	return uint64((p.LayerBytes + perChange - 1) / perChange)
}

// CanRewriteAtOnce reports whether the disk takes a second copy of the layers.
// If it does not, changes go through a run, which is folded in steps.
func (p Policy) CanRewriteAtOnce() bool {
	return p.LayerBytes <= int64(p.SegmentPages)*pageSize || p.LayerBytes+p.LayerBytes/4 < p.FreeDisk
}

// RunLimit is the most changes of a load that become a run.
func (p Policy) RunLimit() uint64 {
	if !p.CanRewriteAtOnce() {
		return math.MaxInt64
	}
	return max(p.WorthRewrite(true), 1) - 1
}

// FoldIsDue reports whether it is time to fold runs.
func (p Policy) FoldIsDue(runs []format.Run, paused bool) bool {
	var all format.Size
	for _, r := range runs {
		all.Distinct += r.Values()
		all.Bytes += format.SizeOf(r.Adds, r.Removes, r.Screen).Bytes
	}
	return all.Distinct >= p.WorthRewrite(paused) || all.Bytes > min(p.LayerBytes/3, p.FreeDisk/2)
}

// IsFarBehind reports whether new runs come faster than they are joined and folded.
func (p Policy) IsFarBehind(runs []format.Run) bool {
	waiting := slices.DeleteFunc(slices.Clone(runs), func(r format.Run) bool { return r.Folding || r.Epoch != runs[len(runs)-1].Epoch })
	if len(waiting) == len(runs) {
		return len(waiting) > mostRuns || len(waiting) > 1 && p.FoldIsDue(waiting[:len(waiting)-1], false)
	}
	// A fold is under way. The runs behind it are too many once twice as much would call for the next.
	return len(waiting) > mostRuns || p.FoldIsDue(slices.Concat(waiting, waiting), false)
}

// mostRuns is how many runs of one epoch may wait before they are joined whatever their sizes.
const mostRuns = 8

// FoldStepBytes is how much of the layers one step of a fold rewrites, and so the free disk that it needs.
func (p Policy) FoldStepBytes() int64 {
	segment := int64(p.SegmentPages) * pageSize
	return max(min(p.LayerBytes/16, p.FreeDisk/8, 4*segment), segment/2)
}

// ToJoin returns how many of the newest runs are to be joined into one, or 0.
// Joining four or more of like size keeps the runs few, and rewrites a value once or twice.
func ToJoin(runs []format.Run) int {
	const least = 4
	n, newer := 0, uint64(0)
	for _, r := range slices.Backward(runs) {
		if n >= 1 && r.Values() > newer+newer/4 && (len(runs) <= mostRuns || n >= least) {
			break
		}
		n, newer = n+1, newer+r.Values()
	}
	if n < least {
		return 0
	}
	return n
}
