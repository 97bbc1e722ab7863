package build

import (
	"math"
	"slices"
	"testing"

	"github.com/filterstore/filterstore/internal/format"
)

// runsOf describes runs of so many values each.
func runsOf(values ...uint64) (runs []format.Run) {
	for _, n := range values {
		runs = append(runs, format.Run{Adds: format.Layer{Segments: []format.Segment{{Distinct: n, Pages: 1}}}})
	}
	return runs
}

func TestJoinsKeepRunsFewAndRewriteLittle(t *testing.T) {
	const flushes = 200
	var sizes []uint64
	var rewritten uint64
	for range flushes {
		sizes = append(sizes, 1)
		for n := ToJoin(runsOf(sizes...), math.MaxUint64); n > 0; n = ToJoin(runsOf(sizes...), math.MaxUint64) {
			var joined uint64
			for _, size := range sizes[len(sizes)-n:] {
				joined += size
			}
			sizes, rewritten = append(sizes[:len(sizes)-n], joined), rewritten+joined
		}
		if len(sizes) > mostRuns {
			t.Fatalf("the runs have %v values", sizes)
		}
	}
	if rewritten > 5*flushes {
		t.Errorf("%d values were rewritten for %d", rewritten, flushes)
	}
	if n := ToJoin(runsOf(1000, 1, 1, 1, 1), math.MaxUint64); n != 4 {
		t.Errorf("%d runs are joined, where four are of like size", n)
	}
}

func TestPolicy(t *testing.T) {
	p := Policy{Kind: Bloom, LayerBytes: 64 << 20, Memory: 256 << 20, FreeDisk: 1 << 40, SegmentPages: 256}
	busy, paused := p.WorthRewrite(false), p.WorthRewrite(true)
	if paused >= busy || p.RunLimit() != paused-1 {
		t.Errorf("a rewrite pays from %d changes, and from %d in a pause; a run takes %d", busy, paused, p.RunLimit())
	}
	if p.FoldIsDue(runsOf(busy-1), false) || !p.FoldIsDue(runsOf(busy-1, 1), false) || !p.FoldIsDue(runsOf(paused), true) {
		t.Error("a fold is not due exactly when it pays")
	}
	if p.IsFarBehind(nil) || p.IsFarBehind(runsOf(busy)) || !p.IsFarBehind(runsOf(busy, 1)) || !p.IsFarBehind(slices.Repeat(runsOf(1), mostRuns+1)) {
		t.Error("IsFarBehind misjudges the runs")
	}
	p.FreeDisk = p.LayerBytes / 2
	if p.CanRewriteAtOnce() || p.RunLimit() != math.MaxInt64 || p.FoldStepBytes() > p.FreeDisk/8 {
		t.Errorf("on a tight disk a run takes %d changes, and a step %d bytes", p.RunLimit(), p.FoldStepBytes())
	}
}

func TestRunsThatWillSoonBeFoldedAreNotJoined(t *testing.T) {
	p := Policy{Kind: Bloom, LayerBytes: 1 << 30, Memory: 256 << 20, FreeDisk: 1 << 40, SegmentPages: 256}
	step := func(n int, share uint64) (int, []int) {
		runs := slices.Repeat(runsOf(p.WorthRewrite(false)/share+1), n)
		return NextStep(runs, false, func(int64) Policy { return p })
	}
	if join, fold := step(4, 100); join != 4 || fold != nil {
		t.Errorf("of small runs, %d are joined and %v folded", join, fold)
	}
	if join, fold := step(4, 5); join != 0 || fold != nil {
		t.Errorf("of large runs, %d are joined and %v folded", join, fold)
	}
	if join, fold := step(5, 5); join != 0 || len(fold) != 5 {
		t.Errorf("of enough runs, %d are joined and %v folded", join, fold)
	}
}
