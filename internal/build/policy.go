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
	// FullBytes is their size at the filter's capacity, or 0 if that is not known.
	FullBytes int64
	// Memory is the store's budget, and FreeDisk the space on its volume.
	Memory, FreeDisk int64
	SegmentPages     int
}

// Plan is what a filter's settings alone say about its policy. It is slow to compute, and so worth keeping.
type Plan struct {
	kind                  *Kind
	firstBytes, fullBytes int64
	segmentPages          int
}

// NewPlan returns the plan of a filter of this kind.
func (k *Kind) NewPlan(s format.Settings, segmentPages int) *Plan {
	p := &Plan{kind: k, firstBytes: k.PlannedBytes(s.Goal(), segmentPages), segmentPages: segmentPages}
	if k.Counts { // the layers of the other kinds have their size from the start, or no capacity to grow to
		bytes, _ := k.Predict(s.Goal(), s.Capacity)
		p.fullBytes = int64(min(bytes, 1<<60))
	}
	return p
}

// Policy returns the rules for those of a filter's layers that belong to an epoch.
func (p *Plan) Policy(layers []format.Layer, epoch, memory, freeDisk int64) Policy {
	var bytes int64
	for _, l := range layers {
		if l.Epoch == epoch && !l.IsFinal() {
			bytes += format.SizeOf(l).Bytes
		}
	}
	return Policy{Kind: p.kind, LayerBytes: max(bytes, p.firstBytes), FullBytes: p.fullBytes, Memory: memory, FreeDisk: freeDisk, SegmentPages: p.segmentPages}
}

// basis is the size against which runs are measured. While changes go on, a filter
// that is still far below its capacity may use some of the disk that it will need anyway.
func (p Policy) basis(paused bool) int64 {
	if paused {
		return p.LayerBytes
	}
	return max(p.LayerBytes, min(p.FullBytes, 5*p.LayerBytes))
}

// pausedBytes takes the place of Kind.foldBytes once changes have paused, if the
// layers are small enough for that to be quick. Lookups are then at their fastest.
const pausedBytes = 512

// IsSmall reports whether a rewrite of the layers is quick, and their second copy takes little disk.
func (p Policy) IsSmall() bool { return p.LayerBytes <= p.Memory }

// WorthRewrite is the number of changes from which it pays to rewrite the layers.
func (p Policy) WorthRewrite(paused bool) uint64 {
	perChange := p.Kind.foldBytes
	if paused && p.IsSmall() {
		perChange = pausedBytes
	}
	return uint64((p.basis(paused) + perChange - 1) / perChange)
}

// SkipsRun reports whether so many changes go straight into the layers. Somewhat
// fewer than WorthRewrite do, since their run would have to be written and read too.
func (p Policy) SkipsRun(changes uint64, paused bool) bool {
	return changes+changes/3 >= p.WorthRewrite(paused)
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

// fullness is 1 for runs that are just worth a fold, by their values or by the disk that they take.
func (p Policy) fullness(runs []format.Run, paused bool) float64 {
	var all format.Size
	for _, r := range runs {
		all.Distinct += r.Values()
		all.Bytes += format.SizeOf(r.Adds, r.Removes, r.Screen).Bytes
	}
	mostBytes := min(p.basis(paused)/4, p.FreeDisk/2) + 1
	return max(float64(all.Distinct+1)/float64(p.WorthRewrite(paused)+1), float64(all.Bytes)/float64(mostBytes))
}

// FoldIsDue reports whether it is time to fold runs.
func (p Policy) FoldIsDue(runs []format.Run, paused bool) bool { return p.fullness(runs, paused) >= 1 }

// IsFarBehind reports whether new runs come faster than they are joined and folded. It
// counts what is left of a fold under way, so new runs come at the pace at which that frees the disk.
func (p Policy) IsFarBehind(runs []format.Run) bool {
	runs = slices.DeleteFunc(slices.Clone(runs), func(r format.Run) bool { return !r.Folding && r.Epoch != runs[len(runs)-1].Epoch })
	if len(runs) < 2 {
		return false
	}
	waiting := slices.DeleteFunc(slices.Clone(runs), func(r format.Run) bool { return r.Folding })
	return len(waiting) > mostRuns || p.FoldIsDue(runs[:len(runs)-1], false)
}

// mostRuns is how many runs of one epoch may wait before they are joined whatever their sizes.
const mostRuns = 8

// largestJoin is the most values that are worth joining among some runs. A larger run would soon be folded anyway,
// and until then take the disk twice. Runs of numbers have no screen, so there every run costs lookups more than a join does.
func (p Policy) largestJoin(runs []format.Run) uint64 {
	if p.Kind.Exact {
		return math.MaxUint64
	}
	untilFold := max(1-p.fullness(runs, false), 0)
	return uint64(min(untilFold, 1.0/3) * float64(p.WorthRewrite(false)))
}

// FoldStepBytes is how much of the layers one step of a fold rewrites, and so the free disk that it needs.
func (p Policy) FoldStepBytes() int64 {
	segment := int64(p.SegmentPages) * pageSize
	return max(min(p.LayerBytes/16, p.FreeDisk/8, 4*segment), segment/2)
}

// ToJoin returns how many of the newest runs are to be joined into one of at most so many values, or 0.
// Joining four or more of like size keeps the runs few, and rewrites a value once or twice.
func ToJoin(runs []format.Run, most uint64) int {
	const least = 4
	n, newer := 0, uint64(0)
	for _, r := range slices.Backward(runs) {
		unfit := r.Values() > newer+newer/4 || newer+r.Values() > most
		if n >= 1 && unfit && (len(runs) <= mostRuns || n >= least) {
			break
		}
		n, newer = n+1, newer+r.Values()
	}
	if n < least {
		return 0
	}
	return n
}
