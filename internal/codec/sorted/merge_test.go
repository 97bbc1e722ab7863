package sorted

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"
)

func checkMerge(t *testing.T, a, b model, stepA, stepB int) {
	t.Helper()
	sum, set := model{}, model{}
	for _, side := range []model{a, b} {
		for v, count := range side {
			sum[v], set[v] = AddCounts(sum[v], count), 1
		}
	}
	for multiset, want := range map[bool]model{true: sum, false: set} {
		if !multiset && (a.run().Counts != nil || b.run().Counts != nil) {
			continue // a set has no counts
		}
		got, err := readAll(Merge(streamOf(a.run(), stepA), streamOf(b.run(), stepB), multiset))
		if err != nil || !equalRuns(got, want.run()) {
			t.Fatalf("%d and %d values, multiset %v: got %d values, want %d; %v", len(a), len(b), multiset, len(got.Values), len(want), err)
		}
	}
}

func TestMergeMatchesModel(t *testing.T) {
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(21, 22))
			once := func(*rand.Rand) uint32 { return 1 }
			for _, count := range []func(*rand.Rand) uint32{once, counters["heavy"]} {
				a, b := model{}, model{}
				for range pieceLen + 1000 {
					v := shape(rng)
					a[v], b[shape(rng)] = count(rng), 1
					if rng.IntN(3) == 0 {
						b[v] = 1
					}
				}
				checkMerge(t, a, b, 30_000, 30_000)
				checkMerge(t, b, a, 7, 333)
			}
		})
	}
}

// Short lists reach every way in which the two ends of a merge can meet.
func TestMergeOfAllShortLists(t *testing.T) {
	values := []uint64{0, 1, 2, 1 << 63, math.MaxUint64 - 1, math.MaxUint64}
	subset := func(mask int) model {
		m := model{}
		for i, v := range values {
			if mask>>i&1 == 1 {
				m[v] = 1
			}
		}
		return m
	}
	for a := range 1 << len(values) {
		for b := range 1 << len(values) {
			checkMerge(t, subset(a), subset(b), len(values), len(values))
		}
	}
}

func TestMergePassesErrorsOn(t *testing.T) {
	broken := errors.New("broken")
	for _, other := range []Run{{}, {Values: []uint64{1, 9}}} {
		for side := range 2 {
			first := Run{Values: []uint64{2, 3}}.Source()
			streams := [2]*Stream{NewStream(other.Source()), NewStream(func() (Run, error) {
				if r, _ := first(); len(r.Values) > 0 {
					return r, nil
				}
				return Run{}, broken
			})}
			if _, err := readAll(Merge(streams[side], streams[1-side], false)); !errors.Is(err, broken) {
				t.Errorf("beside %v: got error %v", other.Values, err)
			}
		}
	}
}
