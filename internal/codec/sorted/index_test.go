package sorted

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestFindMatchesSearch(t *testing.T) {
	rng := rand.New(rand.NewPCG(13, 14))
	for name, shape := range shapes {
		for _, n := range []int{0, 1, 2, 3, 4, 50, 4096, maxIndexPages} {
			firsts, probes := make([]uint64, n), []uint64{0, math.MaxUint64}
			for i := range firsts {
				firsts[i] = shape(rng)
				probes = append(probes, firsts[i]-1, firsts[i], shape(rng))
			}
			slices.Sort(firsts)
			firsts = slices.Compact(firsts)
			x := Index(AppendIndex([]byte{1}, firsts)[1:])
			if len(x) != indexSize(len(firsts)) || x.pages() != len(firsts) {
				t.Fatalf("%d bytes and %d pages for %d", len(x), x.pages(), len(firsts))
			}
			probes = probes[:min(len(probes), 20_000)]
			for _, v := range probes {
				if want := max(UpTo(firsts, v)-1, 0); x.Find(v) != want {
					t.Fatalf("%s, %d pages: Find(%d) = %d, want %d", name, n, v, x.Find(v), want)
				}
			}
		}
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(AppendIndex(nil, []uint64{1, 2, 3, 4, 5, 6, 1 << 40}), uint64(4))
	f.Fuzz(func(t *testing.T, data []byte, v uint64) {
		x := Index(data)
		if page := x.Find(v); page < 0 || page >= max(x.pages(), 1) {
			t.Fatalf("page %d of %d", page, x.pages())
		}
	})
}
