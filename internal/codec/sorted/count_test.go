package sorted

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// checkArbitrary requires that answers depend on nothing outside the page, and
// that a page which decodes is counted as it decodes.
func checkArbitrary(t *testing.T, p *Page, offset uint64) {
	values := []uint64{First(p), First(p) + offset, offset}
	for shift := range 64 {
		values = append(values, First(p)+offset>>shift)
	}
	var answers [2][]uint32
	for i, fill := range []byte{0, 0xff} {
		framed := pageAt(slices.Repeat([]byte{fill}, 3*PageSize), 1)
		*framed = *p
		answers[i] = make([]uint32, len(values))
		countBatch(slices.Repeat([]*Page{framed}, len(values)), values, answers[i])
		layer := readyLayerOf(t, framed[:], 1, 0)
		for _, v := range values {
			answers[i] = append(answers[i], Count(framed, v), countSparseGo(framed, v), layer.Count(v))
			likelyBytes(framed, v)
		}
	}
	if !slices.Equal(answers[0], answers[1]) {
		t.Fatalf("bytes outside the page changed an answer (header %x)", p[:headerSize])
	}
	Size(p)
	if r, err := Decode(p, new(Run)); err == nil {
		checkPage(t, p, r)
	}
}

func FuzzPage(f *testing.F) {
	for page := range slices.Chunk(samplePages(f), PageSize) {
		f.Add(page[:600], page[PageSize-40:], uint64(70_000))
	}
	f.Fuzz(func(t *testing.T, head, tail []byte, offset uint64) {
		var p Page
		copy(p[max(PageSize-len(tail), 0):], tail)
		copy(p[:], head)
		checkArbitrary(t, &p, offset)
	})
}

func TestSpoiledPages(t *testing.T) {
	rng := rand.New(rand.NewPCG(15, 16))
	data := append(samplePages(t), edit(t, nil, scattered(9000, 3), Run{}, true)...)
	for range 3000 {
		p := *pageAt(data, rng.IntN(len(data)/PageSize))
		for range 1 + rng.IntN(3) {
			p[[]int{8 + rng.IntN(12), PageSize - 1 - rng.IntN(16), rng.IntN(PageSize)}[rng.IntN(3)]] = byte(rng.Uint32())
		}
		checkArbitrary(t, &p, rng.Uint64())
	}
}

// eachDataSet runs a benchmark on the sets that the filters are measured by.
func eachDataSet(b *testing.B, sizes []int, run func(b *testing.B, r Run, multiset bool)) {
	for _, n := range sizes {
		name := func(s string) string { return fmt.Sprintf("%s/%dM", s, n/1e6) }
		b.Run(name("dense"), func(b *testing.B) { run(b, fiveOfSeven(n), false) })
		b.Run(name("sparse"), func(b *testing.B) { run(b, scattered(n, 7e9/float64(n)), false) })
		b.Run(name("counting1e-2"), func(b *testing.B) { run(b, scattered(n, 1e2/0.9), true) })
		b.Run(name("counting1e-6"), func(b *testing.B) { run(b, scattered(n, 1e6/0.9), true) })
	}
}

func perKey(b *testing.B, keys int) {
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(keys), "ns/key")
}

// BenchmarkLookup asks for present and random values in equal parts.
func BenchmarkLookup(b *testing.B) {
	eachDataSet(b, []int{1e6, 50e6}, func(b *testing.B, r Run, multiset bool) {
		data := edit(b, nil, r, Run{}, multiset)
		p, rng, probes := readyLayerOf(b, data, 3072, 0), rand.New(rand.NewPCG(1, 1)), make([]uint64, 1<<20)
		for i := range probes {
			if probes[i] = r.Values[0] + rng.Uint64N(r.last()-r.Values[0]); rng.IntN(2) == 0 {
				probes[i] = r.Values[rng.IntN(len(r.Values))]
			}
		}
		const batch = 512
		counts := make([]uint32, batch)
		b.Run("single", func(b *testing.B) {
			for b.Loop() {
				for _, v := range probes {
					p.Count(v)
				}
			}
			perKey(b, len(probes))
		})
		b.Run("batch", func(b *testing.B) {
			for b.Loop() {
				for values := range slices.Chunk(probes, batch) {
					p.CountBatch(values, counts)
				}
			}
			perKey(b, len(probes))
		})
	})
}

// BenchmarkEdit builds a set, decodes it, and adds one value in 5,000 to it.
func BenchmarkEdit(b *testing.B) {
	eachDataSet(b, []int{4e6}, func(b *testing.B, r Run, multiset bool) {
		data := edit(b, nil, r, Run{}, multiset)
		var few, buf Run
		for i := 0; i < len(r.Values); i += 5000 {
			few.Values = append(few.Values, r.Values[i]+1)
		}
		out := make([]byte, 0, 2*len(data))
		apply := func(old []byte, adds Run) func(*testing.B) {
			return func(b *testing.B) {
				for b.Loop() {
					out = out[:0]
					if err := collector(&out, multiset).Edit(old, NewStream(adds.Source()), nil, math.MaxUint64); err != nil {
						b.Fatal(err)
					}
				}
				perKey(b, len(r.Values))
			}
		}
		b.Run("build", apply(nil, r))
		b.Run("scatter", apply(data, few))
		b.Run("decode", func(b *testing.B) {
			for b.Loop() {
				for i := range len(data) / PageSize {
					if _, err := Decode(pageAt(data, i), &buf); err != nil {
						b.Fatal(err)
					}
				}
			}
			perKey(b, len(r.Values))
		})
	})
}
