package static

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/sorted"
)

// layer is pages cut into open segments, with every page ready.
type layer struct {
	Probe
	segments []*sorted.Segment
	spans    []*codec.Span
	memory   [][]byte // each segment's pages, its index, and a last byte that is not 0
}

func newLayer(t testing.TB, shape Shape, pages []byte, segmentPages int) *layer {
	t.Helper()
	var l layer
	var segmentFirsts []uint64
	for part := range slices.Chunk(pages, segmentPages*PageSize) {
		var firsts []uint64
		for n := range len(part) / PageSize {
			firsts = append(firsts, First(pageAt(part, n)))
		}
		memory := slices.Concat(part, sorted.AppendIndex(nil, firsts), []byte{1})
		segment, span := new(sorted.Segment), new(codec.Span)
		span.Init(len(firsts))
		span.Attach(memory)
		if err := segment.Open(span, memory[len(part):]); err != nil {
			t.Fatal(err)
		}
		for n := range firsts {
			span.MarkReady(uint64(n))
		}
		l.segments, l.spans, l.memory = append(l.segments, segment), append(l.spans, span), append(l.memory, memory)
		segmentFirsts = append(segmentFirsts, firsts[0])
	}
	l.Probe = NewProbe(shape, l.segments, segmentFirsts)
	return &l
}

// check compares the answers for values, singly and in batches of many lengths, with want.
func (l *layer) check(t *testing.T, values []uint64, want func(v uint64) uint32) {
	t.Helper()
	for length := 0; len(values) > 0; length += 1 + length/3 {
		batch := values[:min(length, len(values))]
		counts := slices.Repeat([]uint32{7}, len(batch))
		if ready := l.CountBatch(batch, counts); ready == slices.Contains(counts, codec.Unready) {
			t.Fatalf("ready is %v for %v", ready, counts)
		}
		for i, v := range batch {
			if single := l.Count(v); single != want(v) || counts[i] != want(v) {
				t.Fatalf("%d is answered %d, and %d in a batch, want %d", v, single, counts[i], want(v))
			}
		}
		values = values[len(batch):]
	}
}

// pageNumber returns the last page whose first value is at most v, or 0.
func pageNumber(pages []byte, v uint64) int {
	n := len(pages)/PageSize - 1
	for n > 0 && First(pageAt(pages, n)) > v {
		n--
	}
	return n
}

func always(answer uint32) func(uint64) uint32 { return func(uint64) uint32 { return answer } }

func TestProbeAnswersFromTheRightPage(t *testing.T) {
	for _, rate := range rates {
		shape := ShapeFor(rate)
		n := min(7*shape.Slots, 40_000)
		for _, values := range [][]uint64{scattered(10, n), series(0, 1, n), series(math.MaxUint64-uint64(n-1), 1, n)} {
			pages := build(shape, values)
			for _, segmentPages := range []int{1, 3, 4096} {
				l := newLayer(t, shape, pages, segmentPages)
				l.check(t, values, always(1))
				l.check(t, append(scattered(11, 2000), 0, math.MaxUint64), func(v uint64) uint32 {
					return shape.InPage(pageAt(pages, pageNumber(pages, v)), v)
				})
			}
		}
	}
}

func TestEmptyLayerHoldsNothing(t *testing.T) {
	newLayer(t, ShapeFor(0.5), nil, 1).check(t, series(0, 1, 500), always(0))
}

func TestProbeReadsOnlyWhatIsReady(t *testing.T) {
	for _, rate := range []float64{0.3, 0.001} {
		shape := ShapeFor(rate)
		values := scattered(12, 11*shape.Slots/2)
		pages := build(shape, values)
		l := newLayer(t, shape, pages, 2)
		l.segments[0].Close()
		l.spans[1].Forget()
		l.spans[1].MarkReady(1)
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
		l.check(t, values, func(v uint64) uint32 {
			if pageNumber(pages, v) < 3 {
				return codec.Unready
			}
			return 1
		})
	}
}

func TestCutSegmentIsUnready(t *testing.T) {
	shape, values := ShapeFor(0.01), scattered(13, 100)
	l := newLayer(t, shape, build(shape, values), 1)
	clear(l.memory[0][100:])
	if got := l.Count(values[50]); got != codec.Unready {
		t.Errorf("a cut segment answers %d", got)
	}
}

func TestProbeSurvivesReusedMemory(t *testing.T) {
	shape, values := ShapeFor(0.01), scattered(14, 50_000)
	l := newLayer(t, shape, build(shape, values), 4)
	for _, memory := range l.memory {
		_, _ = rand.NewChaCha8([32]byte{}).Read(memory[:len(memory)-1]) // it cannot fail
	}
	l.check(t, values, func(v uint64) uint32 { return l.Count(v) & 1 })
}

func TestProbeDoesNotAllocate(t *testing.T) {
	shape, values := ShapeFor(0.01), scattered(15, 1000)
	l, counts := newLayer(t, shape, build(shape, values), 1), make([]uint32, len(values))
	if n := testing.AllocsPerRun(5, func() { l.CountBatch(values, counts); l.Count(1) }); n != 0 {
		t.Errorf("lookups allocate %v times", n)
	}
}

// FuzzInPage holds all the ways of reading a page of any bytes to the same answers.
func FuzzInPage(f *testing.F) {
	for size := uint16(0); size < 4000; size += 1 + size/4 {
		f.Add(size, uint64(size), []byte{0})
		f.Add(size, uint64(size), []byte("any bytes at all"))
	}
	f.Fuzz(func(t *testing.T, size uint16, from uint64, data []byte) {
		shape, page := anyShape(size), new(Page)
		for at := 0; at < PageSize && len(data) > 0; at += len(data) {
			copy(page[at:], data)
		}
		l, values := shape.layout(), series(from, 1, batchLen)
		pages := (*[batchLen]*Page)(slices.Repeat([]*Page{page}, batchLen))
		var fast, plain [batchLen]uint32
		if answer(&l, pages, values, fast[:]) != answerGo(&l, pages, values, plain[:]) {
			t.Errorf("%v: the kernels return different results", shape)
		}
		for i, v := range values {
			if got := shape.InPage(page, v); got > 1 || got != fast[i] || got != plain[i] {
				t.Fatalf("%v: %d is answered %d, and %d and %d in batches", shape, v, got, fast[i], plain[i])
			}
		}
	})
}

// BenchmarkLookup uses layers of the size that 100 million values take. A lookup
// does the same work whatever a page holds, so only their first values are set.
func BenchmarkLookup(b *testing.B) {
	rng, values := rand.New(rand.NewPCG(3, 4)), make([]uint64, 1<<20)
	for i := range values {
		values[i] = rng.Uint64()
	}
	for _, rate := range []float64{0.01, 0.0039, 1e-6} {
		b.Run(fmt.Sprint(rate), func(b *testing.B) {
			shape := ShapeFor(rate)
			count := 100_000_000 / shape.Slots
			pages := make([]byte, count*PageSize)
			for n, first := range series(0, math.MaxUint64/uint64(count), count) {
				le.PutUint64(pageAt(pages, n)[:], first)
			}
			l, counts := newLayer(b, shape, pages, 4096), make([]uint32, len(values))
			b.Run("batch", func(b *testing.B) {
				for b.Loop() {
					l.CountBatch(values, counts)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(values)), "ns/value")
			})
			b.Run("single", func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					l.Count(values[i%len(values)])
				}
			})
		})
	}
}
