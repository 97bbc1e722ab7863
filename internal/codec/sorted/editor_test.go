package sorted

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// model is a multiset: what the pages must agree with.
type model map[uint64]uint32

func (m model) run() Run {
	r := Run{Values: slices.Sorted(maps.Keys(m))}
	for _, v := range r.Values {
		r.Counts = append(r.Counts, m[v])
	}
	if !slices.ContainsFunc(r.Counts, func(c uint32) bool { return c != 1 }) {
		r.Counts = nil
	}
	return r
}

// streamOf yields r in runs of at most step, and spoils each run once it has expired.
func streamOf(r Run, step int) *Stream {
	var buf Run
	return NewStream(func() (Run, error) {
		var head Run
		head, r = r.Cut(min(step, len(r.Values)))
		clear(buf.Values)
		buf.reset(head.Counts != nil)
		buf.Extend(head)
		return buf, nil
	})
}

func collector(out *[]byte, multiset bool) *Editor {
	return &Editor{Multiset: multiset, Emit: func(p *Page) error {
		*out = append(*out, p[:]...)
		return nil
	}}
}

func edit(t testing.TB, old []byte, adds, removes Run, multiset bool) (out []byte) {
	t.Helper()
	e := collector(&out, multiset)
	if err := errors.Join(e.Edit(old, streamOf(adds, 5000), streamOf(removes, 5000), math.MaxUint64), e.Flush()); err != nil {
		t.Fatal(err)
	}
	return out
}

func pageAt(data []byte, i int) *Page { return (*Page)(data[i*PageSize:]) }

func indexOf(data []byte) Index {
	var firsts []uint64
	for i := range len(data) / PageSize {
		firsts = append(firsts, First(pageAt(data, i)))
	}
	return AppendIndex(nil, firsts)
}

func equalRuns(a, b Run) bool {
	if !slices.Equal(a.Values, b.Values) {
		return false
	}
	for i := range a.Values {
		if a.Count(i) != b.Count(i) {
			return false
		}
	}
	return true
}

// checkPage holds Size and every way of counting to what Decode returned.
func checkPage(t testing.TB, p *Page, r Run) {
	t.Helper()
	var total uint64
	var probes []uint64
	for i, v := range r.Values {
		total += uint64(r.Count(i))
		if i < 300 || i > len(r.Values)-300 || i%7 == 0 {
			probes = append(probes, v-1, v, v+1)
		}
	}
	if d, n := Size(p); d != uint64(len(r.Values)) || n != total || First(p) != r.Values[0] {
		t.Fatalf("Size = %d, %d; want %d, %d", d, n, len(r.Values), total)
	}
	probes = append(probes, 0, math.MaxUint64, First(p)+bitmapBits, First(p)-bitmapBits)
	pages := slices.Repeat([]*Page{p}, len(probes))
	fast, plain := make([]uint32, len(probes)), make([]uint32, len(probes))
	layer := readyLayerOf(t, p[:], 1, 0)
	countBatch(pages, probes, fast)
	countBatchGo(pages, probes, plain)
	for i, v := range probes {
		want := uint32(0)
		if at, ok := slices.BinarySearch(r.Values, v); ok {
			want = r.Count(at)
		}
		if got := Count(p, v); got != want || fast[i] != want || plain[i] != want || layer.Count(v) != want ||
			kind(p) == kindSparse && countSparseGo(p, v) != want {
			t.Fatalf("count of %d = %d, batch %d, plain %d; want %d (header %x)", v, got, fast[i], plain[i], want, p[:headerSize])
		}
	}
}

func checkPages(t testing.TB, data []byte, want Run) {
	t.Helper()
	var all, buf Run
	all.reset(true)
	for i := range len(data) / PageSize {
		r, err := Decode(pageAt(data, i), &buf)
		if err != nil {
			t.Fatalf("page %d: %v", i, err)
		}
		checkPage(t, pageAt(data, i), r)
		all.Extend(r)
	}
	// One batch over all the pages mixes their kinds.
	probes := edges(data[:min(len(data), 8*PageSize)])
	for i := range min(len(want.Values), 1000) {
		probes = append(probes, want.Values[i*7919%len(want.Values)]+uint64(i%3/2))
	}
	checkProbe(t, readyLayerOf(t, data, 7, 0), probes, want.countOf)
}

var shapes = map[string]func(*rand.Rand) uint64{
	"dense":     func(r *rand.Rand) uint64 { return 1e10 + r.Uint64N(70_000) },
	"tiny":      func(r *rand.Rand) uint64 { return r.Uint64N(50) },
	"top":       func(r *rand.Rand) uint64 { return math.MaxUint64 - r.Uint64N(40_000) },
	"both ends": func(r *rand.Rand) uint64 { return r.Uint64N(40_000) - 20_000 },
	"sparse":    func(r *rand.Rand) uint64 { return r.Uint64N(3_000_000) },
	"wide":      func(r *rand.Rand) uint64 { return r.Uint64() },
	"clustered": func(r *rand.Rand) uint64 { return r.Uint64N(20)<<50 + r.Uint64N(900) },
	"mixed":     func(r *rand.Rand) uint64 { return r.Uint64N(30_000) << (r.UintN(5) / 4 * 20) },
	"any scale": func(r *rand.Rand) uint64 { return r.Uint64() >> r.UintN(64) },
}

var counters = map[string]func(*rand.Rand) uint32{
	"set":   nil,
	"once":  func(*rand.Rand) uint32 { return 1 },
	"twice": func(*rand.Rand) uint32 { return 2 },
	"heavy": func(r *rand.Rand) uint32 { return max(1, uint32(MaxCount)>>r.UintN(200)) },
}

func TestEditMatchesModel(t *testing.T) {
	for shapeName, shape := range shapes {
		for counterName, counter := range counters {
			t.Run(shapeName+"/"+counterName, func(t *testing.T) {
				rng := rand.New(rand.NewPCG(1, 2))
				draw := func(n int, from []uint64) model {
					m := model{}
					for range n {
						v := shape(rng)
						if len(from) > 0 && rng.IntN(4) > 0 {
							v = from[rng.IntN(len(from))]
						}
						if counter == nil {
							m[v] = 1
						} else {
							m[v] = AddCounts(m[v], counter(rng))
						}
					}
					return m
				}
				have, held := model{}, Run{}
				var data []byte
				for _, size := range [][2]int{{1, 1}, {20_000, 0}, {3, 3}, {4000, 300}, {0, 15_000}} {
					adds, removes, missed := draw(size[0], nil), draw(size[1], held.Values), model{}
					for v, c := range removes {
						switch h := have[v]; {
						case h == MaxCount:
						case h > c:
							have[v] -= c
						default:
							delete(have, v)
							if h < c {
								missed[v] = c - h
							}
						}
					}
					for v, c := range adds {
						if have[v] = AddCounts(have[v], c); counter == nil {
							have[v] = 1
						}
					}

					var out []byte
					var gotMissed Run
					gotMissed.reset(true)
					e := collector(&out, counter != nil)
					e.Unmatched = func(r Run) error { gotMissed.Extend(r); return nil }
					a, r := streamOf(adds.run(), 1+rng.IntN(3000)), streamOf(removes.run(), 1+rng.IntN(300))
					if half := len(data) / PageSize / 2; half > 0 {
						if err := e.Edit(data[:half*PageSize], a, r, First(pageAt(data, half))-1); err != nil {
							t.Fatal(err)
						}
						data = data[half*PageSize:]
					}
					if err := errors.Join(e.Edit(data, a, r, math.MaxUint64), e.Flush()); err != nil {
						t.Fatal(err)
					}
					data, held = out, have.run()
					checkPages(t, data, held)
					if !equalRuns(gotMissed, missed.run()) {
						t.Fatalf("%d unmatched, want %d", len(gotMissed.Values), len(missed))
					}
				}
			})
		}
	}
}
