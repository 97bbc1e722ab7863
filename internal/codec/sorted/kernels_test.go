package sorted

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// Each kernel must do as its twin in plain Go does, at every width and length.
func TestKernelsMatchPlainGo(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for round := range 2000 {
		width, n := uint(round%(maxWidth+1)), 1+rng.IntN(200)
		values := []uint64{rng.Uint64N(1<<20) | uint64(round%2)<<63}
		for len(values) < n {
			values = append(values, values[len(values)-1]+1+rng.Uint64N(1<<width))
		}

		var got, want [1024]uint64
		m := marks{values[0], uint64(width), rng.Uint64N(500), rng.Uint64N(2)}
		setBits(&got, values, m)
		setBitsGo(&want, values, m)
		listed := appendBits(make([]uint64, 0, n+64), want[:16], values[0])
		if got != want || !slices.Equal(listed, appendBitsGo(nil, want[:16], values[0])) {
			t.Fatalf("round %d: the bits differ", round)
		}

		var p Page
		for i := range p {
			p[i] = byte(rng.Uint32())
		}
		joined, lows := slices.Clone(values), pageBits-uint(n)*width-rng.UintN(2000)
		join(&p, joined, width, lows)
		plain := slices.Clone(values)
		joinGo(&p, plain, 0, width, lows)
		values[rng.IntN(n)] = []uint64{0, math.MaxUint64, values[0]}[round%3]
		if !slices.Equal(joined, plain) || ascending(values) != ascendingGo(values) {
			t.Fatalf("round %d: the values or their order differ", round)
		}
	}
}

func TestSumOfFewAndMany(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	draw := func(n int, most uint32, into model) Run {
		own := model{}
		for range n {
			own[math.MaxInt64-4000+rng.Uint64N(8000)] = 1 + rng.Uint32N(most)
		}
		for v, count := range own {
			into[v] += count
		}
		if most == 1 {
			return Run{Values: own.run().Values}
		}
		return own.run()
	}
	for round := range 600 {
		want := model{}
		a, b := draw(rng.IntN(2000), 1+uint32(round%2), want), draw(rng.IntN(1+round), 1+uint32(round%3), want)
		var counted, plain Run
		counted.reset(true)
		counted.extendBySum(a, b)
		plain.extendBySum(b, a)
		if !equalRuns(counted, want.run()) || !slices.Equal(plain.Values, counted.Values) {
			t.Fatalf("round %d: the sum of %d and %d values is wrong", round, len(a.Values), len(b.Values))
		}
	}
}

func TestAscendingBatchCrossesPagesAndSegments(t *testing.T) {
	all := Run{Values: scattered(60_000, 300).Values}
	var values []uint64
	for i := 0; i < len(all.Values); i += 7 {
		values = append(values, all.Values[i], all.Values[i]+1)
	}
	checkProbe(t, readyLayerOf(t, edit(t, nil, all, Run{}, false), 3, 0), slices.Compact(values), all.countOf)
}
