package sorted

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec"
)

// part is a Segment with what its owner keeps of it.
type part struct {
	Segment
	memory codec.Span
	index  Index
}

func newPart(data []byte, x Index) *part {
	s := &part{index: x}
	s.memory.Init(len(data) / PageSize)
	s.memory.Base = unsafe.Pointer(&data[0])
	return s
}

// verify opens s, and makes the chosen pages ready.
func (s *part) verify(t testing.TB, chosen func(page int) bool) {
	if err := s.Open(&s.memory, s.index); err != nil {
		t.Error(err)
		return
	}
	for page := range int(s.memory.Pages) {
		if chosen(page) {
			s.memory.MarkReady(uint64(page))
			s.Learn(page)
		}
	}
}

func (s *part) withdraw() {
	s.Close()
	s.memory.Forget()
}

func everyPage(int) bool { return true }

// layerOf cuts pages into closed segments of at most so many.
func layerOf(data []byte, most int, universe uint64) (*Probe, []*part) {
	var (
		parts    []*part
		segments []*Segment
		firsts   []uint64
	)
	for pages := range slices.Chunk(data, most*PageSize) {
		s := newPart(pages, indexOf(pages))
		parts, segments, firsts = append(parts, s), append(segments, &s.Segment), append(firsts, First(pageAt(pages, 0)))
	}
	p := NewProbe(segments, firsts, universe)
	return &p, parts
}

func readyLayerOf(t testing.TB, data []byte, most int, universe uint64) *Probe {
	p, parts := layerOf(data, most, universe)
	for _, s := range parts {
		s.verify(t, everyPage)
	}
	return p
}

// answers returns what each way of asking p says of the values.
func answers(t testing.TB, p *Probe, values []uint64) (ways [4][]uint32) {
	for i := range ways {
		ways[i] = slices.Repeat([]uint32{77}, len(values))
	}
	if ready := p.CountBatch(values, ways[0]); ready == slices.Contains(ways[0], unready) {
		t.Errorf("CountBatch = %v, against its counts", ready)
	}
	var left leftovers
	for i, v := range values {
		ways[1][i], ways[2][i] = p.Count(v), probeGo(p, v)
		if locateGo(p, values[i:i+1], ways[3][i:], &left) == 0 {
			continue
		}
		if ways[3][i] = Count(left.pages[0], left.stored[0]); left.pages[0] == &noPage {
			ways[3][i] = unready
		}
	}
	return ways
}

func checkProbe(t testing.TB, p *Probe, values []uint64, want func(v uint64) uint32) {
	t.Helper()
	ways := answers(t, p, values)
	for i, v := range values {
		for way, count := 0, want(v); way < len(ways); way++ {
			if ways[way][i] != count {
				t.Fatalf("way %d counts %d as %d, want %d", way, v, ways[way][i], count)
			}
		}
	}
}

func (r Run) countOf(v uint64) uint32 {
	if at, ok := slices.BinarySearch(r.Values, v); ok {
		return r.Count(at)
	}
	return 0
}

// edges returns values around the ends of each page and its cells, and some between.
func edges(data []byte) []uint64 {
	rng, values := rand.New(rand.NewPCG(17, 18)), []uint64{0, math.MaxUint64}
	for i := range len(data) / PageSize {
		first := First(pageAt(data, i))
		for _, edge := range []uint64{first, first + bitmapBits, first - first%bitmapBits, first - first%bitmapBits + bitmapBits} {
			for d := range uint64(8) {
				values = append(values, edge+d-4, edge+rng.Uint64N(bitmapBits))
			}
		}
	}
	return values
}

// patchwork returns pages of all kinds from a value on, some of them short, with gaps between.
func patchwork(t testing.TB, rng *rand.Rand, from uint64) (data []byte, all Run) {
	for range 8 {
		var r Run
		sevenths := []int{5, 5, 5, 3, 7, 1}[rng.IntN(6)]
		for end := from + 1 + rng.Uint64N(4*bitmapBits); from < end; from++ {
			if len(r.Values) == 0 || rng.IntN(7) < sevenths {
				r.Values = append(r.Values, from)
			}
		}
		data = append(data, edit(t, nil, r, Run{}, false)...)
		all.Extend(r)
		from += []uint64{0, 0, 3, bitmapBits, 1 << 30}[rng.IntN(5)]
	}
	return data, all
}

func TestProbeCountsWhatIsReady(t *testing.T) {
	rng := rand.New(rand.NewPCG(19, 20))
	for round := range 12 {
		data, all := patchwork(t, rng, []uint64{0, 1e10, math.MaxUint64 - 1<<34}[round%3])
		x, values, most := indexOf(data), edges(data), []int{1, 2, 5, 100}[round%4]
		p, parts := layerOf(data, most, 0)
		checkProbe(t, p, values, func(uint64) uint32 { return unready })
		for _, every := range []int{2, 1, 3} {
			for _, s := range parts {
				s.withdraw()
				s.verify(t, func(page int) bool { return page%every == 0 })
			}
			checkProbe(t, p, values, func(v uint64) uint32 {
				if x.Find(v)%most%every != 0 {
					return unready
				}
				return all.countOf(v)
			})
		}
		for _, s := range parts {
			s.Close()
		}
		checkProbe(t, p, values, func(uint64) uint32 { return unready })
	}
}

func TestProbeAtTheLastValues(t *testing.T) {
	r := fiveOfSeven(100_000)
	for i, by := 0, math.MaxUint64-r.last(); i < len(r.Values); i++ {
		r.Values[i] += by
	}
	data := edit(t, nil, r, Run{}, false)
	checkProbe(t, readyLayerOf(t, data, 100, 0), edges(data), r.countOf)
}

func TestProbeOfPrefixes(t *testing.T) {
	const universe = 1e10 + 400_000<<40
	r := scattered(400_000, 1<<40) // enough pages to fetch ahead
	data, rng := edit(t, nil, r, Run{}, true), rand.New(rand.NewPCG(21, 22))
	var hashes []uint64
	for range 2000 {
		hash, _ := bits.Div64(r.Values[rng.IntN(len(r.Values)/2)], universe-1, universe)
		hashes = append(hashes, hash, rng.Uint64())
	}
	checkProbe(t, readyLayerOf(t, data, cachedPages+1, universe), hashes, func(hash uint64) uint32 {
		prefix, _ := bits.Mul64(hash, universe)
		return r.countOf(prefix)
	})
	checkProbe(t, readyLayerOf(t, nil, 1, universe), hashes, func(uint64) uint32 { return 0 })
}

func TestSegmentOfMatchesSearch(t *testing.T) {
	rng := rand.New(rand.NewPCG(23, 24))
	for name, shape := range shapes {
		for _, n := range []int{2, 3, 4, 9, 300} {
			var firsts, values []uint64
			for range n {
				first := shape(rng)
				firsts, values = append(firsts, first), append(values, first-1, first, first+1, shape(rng))
			}
			slices.Sort(firsts)
			r := Run{Values: slices.Compact(firsts)}
			var data []byte
			for i := range r.Values {
				data = append(data, edit(t, nil, Run{Values: r.Values[i : i+1]}, Run{}, false)...)
			}
			p := readyLayerOf(t, data, 1, 0)
			checkProbe(t, p, append(values, 0, math.MaxUint64), r.countOf)
			for _, v := range values {
				if got, want := p.SegmentOf(v), max(UpTo(r.Values, v)-1, 0); got != want {
					t.Fatalf("%s, %d segments: SegmentOf(%d) = %d, want %d", name, n, v, got, want)
				}
			}
		}
	}
}

// Outliers and edits must not cost a dense set its cells.
func TestCellsKnowDenseSets(t *testing.T) {
	r := fiveOfSeven(1e6)
	data := edit(t, nil, r, Run{}, false)
	odd := append([]uint64{7}, edges(data)[2:]...)
	slices.Sort(odd)
	data = edit(t, data, Run{Values: append(slices.Compact(odd), 1<<50)}, Run{}, false)
	s, known := readyLayerOf(t, data, maxIndexPages, 0).only, 0
	for _, v := range r.Values {
		if s.byteOf(v) != nil {
			known++
		}
	}
	if size := len(s.cells) * int(unsafe.Sizeof(cell{})); known < len(r.Values)*9/10 || size > len(data)/400 {
		t.Errorf("%d bytes of cells for %d of pages know %d of %d values", size, len(data), known, len(r.Values))
	}
	if s := readyLayerOf(t, edit(t, nil, scattered(1e5, 140), Run{}, false), maxIndexPages, 0).only; len(s.cells) > 0 {
		t.Errorf("%d cells for sparse pages", len(s.cells))
	}
}

func TestCutSegmentIsunready(t *testing.T) {
	data, all := patchwork(t, rand.New(rand.NewPCG(25, 26)), 1e10)
	data = append(data, 0)
	p := readyLayerOf(t, data[:len(data)-1], maxIndexPages, 0)
	p.only.span.Attach(data)
	for _, v := range append(edges(data), all.Values[0]) {
		if p.Count(v) != unready || probeGo(p, v) != unready {
			t.Fatalf("%d has a count", v)
		}
	}
}

func TestWithdrawalBesideLookups(t *testing.T) {
	r := fiveOfSeven(300_000)
	data := edit(t, nil, r, Run{}, false)
	p, parts := layerOf(data, 5, 0)
	var group sync.WaitGroup
	defer group.Wait()
	for _, s := range parts {
		group.Go(func() {
			for range 300 {
				s.withdraw()
				s.verify(t, everyPage)
			}
		})
	}
	values := edges(data)
	for range 20 {
		for _, way := range answers(t, p, values) {
			for i, count := range way {
				if count != unready && count != r.countOf(values[i]) {
					t.Fatalf("count of %d = %d", values[i], count)
				}
			}
		}
	}
}

func TestProbeDoesNotAllocate(t *testing.T) {
	data, _ := patchwork(t, rand.New(rand.NewPCG(27, 28)), 1e10)
	p, values := readyLayerOf(t, data, 5, 0), edges(data)
	counts := make([]uint32, len(values))
	if n := testing.AllocsPerRun(10, func() { p.CountBatch(values, counts); p.Count(values[9]) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// FuzzSegment spoils an Index before or after Open. The answers may be wrong,
// but must come from the segment's own memory.
func FuzzSegment(f *testing.F) {
	data := edit(f, nil, fiveOfSeven(150_000), Run{}, false)
	values, size := edges(data), len(indexOf(data))
	for at := 0; at < size; at += 5 {
		f.Add([]byte{0xff, 0xff, 0xff}, uint(at), at%2 == 0)
		f.Add(make([]byte, 20), uint(at), at%2 == 1)
	}
	f.Fuzz(func(t *testing.T, junk []byte, at uint, early bool) {
		var got [2][4][]uint32
		for i, fill := range []byte{0, 0xff} {
			frame := slices.Repeat([]byte{fill}, 2*PageSize)
			pages, x := slices.Concat(frame, data, frame)[len(frame):][:len(data)], slices.Concat(frame, indexOf(data), frame)[len(frame):][:size]
			s := newPart(pages, x)
			if early {
				copy(x[at%uint(size):], junk)
			}
			if s.Open(&s.memory, x) != nil {
				return
			}
			copy(x[at%uint(size):], junk)
			s.verify(t, everyPage)
			p := NewProbe([]*Segment{&s.Segment}, []uint64{0}, 0)
			got[i] = answers(t, &p, values)
		}
		for way := range got[0] {
			if !slices.Equal(got[0][way], got[1][way]) {
				t.Fatalf("bytes outside the segment changed an answer of way %d", way)
			}
		}
	})
}
