package static

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// rates cover one column, the fewest that the assembly takes, and the most.
var rates = []float64{0.5, 0.3, 0.1, 0.05, 0.01, 0.004, 0.0039, 1e-3, 1e-6, 1e-9, 1e-14, 5e-16}

// scattered returns n ascending values that are spread like hashes.
func scattered(seed uint64, n int) []uint64 {
	rng, values := rand.New(rand.NewPCG(seed, 1)), make([]uint64, n)
	var v uint64
	for i := range values {
		v += 1 + rng.Uint64N(math.MaxUint64/uint64(n)-1)
		values[i] = v
	}
	return values
}

func series(from, step uint64, n int) []uint64 {
	values := make([]uint64, n)
	for i := range values {
		values[i] = from + step*uint64(i)
	}
	return values
}

// crowded returns n values that all start in the same slot.
func crowded(shape Shape, start uint64, n int) (values []uint64) {
	l := shape.layout()
	for v := uint64(0); len(values) < n; v++ {
		if l.equation(v).start == start {
			values = append(values, v)
		}
	}
	return values
}

func build(shape Shape, values []uint64) []byte { return NewBuilder(shape).Append(nil, values) }

func pageAt(pages []byte, n int) *Page { return (*Page)(pages[n*PageSize:]) }

func eachShape(use func(Shape)) {
	for slots := minSlots; slots <= maxSlots; slots += 8 {
		use(Shape{slots})
	}
}

// checkPages checks that the pages hold the values, in order.
func checkPages(t *testing.T, shape Shape, pages []byte, values []uint64) {
	t.Helper()
	for n := range len(pages) / PageSize {
		page := pageAt(pages, n)
		if Count(page) == 0 || Count(page) > len(values) || First(page) != values[0] {
			t.Fatalf("%v: page %d has %d values from %d, and %d are left", shape, n, Count(page), First(page), len(values))
		}
		for _, v := range values[:Count(page)] {
			if shape.InPage(page, v) != 1 {
				t.Fatalf("%v: page %d lacks %d", shape, n, v)
			}
		}
		values = values[Count(page):]
	}
	if len(values) > 0 {
		t.Fatalf("%v: %d values are in no page", shape, len(values))
	}
}

func TestPagesHoldEveryValue(t *testing.T) {
	for _, rate := range rates {
		shape := ShapeFor(rate)
		l, builder := shape.layout(), NewBuilder(shape)
		for _, values := range [][]uint64{
			nil, {0}, {math.MaxUint64}, {0, math.MaxUint64}, scattered(1, 63),
			scattered(2, shape.Slots), scattered(3, 70_000),
			series(0, 1, 40_000), series(math.MaxUint64-39_999, 1, 40_000), series(0, 1<<48, 40_000),
			crowded(shape, l.firstStart, 300), crowded(shape, l.lastStart, 300),
		} {
			checkPages(t, shape, builder.Append(nil, values), values)
		}
	}
}

func TestEveryShapeHoldsValues(t *testing.T) {
	values := scattered(4, 300)
	eachShape(func(shape Shape) {
		if shape.Slots < 6000 || shape.Slots%56 == 0 {
			checkPages(t, shape, build(shape, values), values)
		}
	})
}

func TestDependentEquationsEndAPage(t *testing.T) {
	// A repeated value is the surest dependency, and counting starts cannot see it.
	shape, values := ShapeFor(0.01), scattered(5, 10_000)
	for _, at := range []int{1, 2, 700, 9_999} {
		values[at] = values[at-1]
	}
	checkPages(t, shape, build(shape, values), values)
}

func TestAppendKeepsEarlierPagesAndIgnoresSpareCapacity(t *testing.T) {
	shape, values := ShapeFor(0.01), scattered(6, 10_000)
	dirty := bytes.Repeat([]byte{0xff}, 8*PageSize)
	got := NewBuilder(shape).Append(dirty[:PageSize], values)
	if want := append(bytes.Repeat([]byte{0xff}, PageSize), build(shape, values)...); !bytes.Equal(got, want) {
		t.Error("the pages depend on what the buffer held")
	}
}

func TestBlocksTileThePage(t *testing.T) {
	eachShape(func(shape Shape) {
		l := shape.layout()
		end, before := uint64(headerSize), l.columns
		for n := range l.blocks {
			at, stride, columns := l.block(n)
			from := at + 8 - stride
			if from < end || n > 1 && from != end || columns < before || columns > maxColumns {
				t.Fatalf("%v: block %d has %d columns at %d, after %d that end at %d", shape, n, columns, from, before, end)
			}
			end, before = from+columns*stride, columns
		}
		if end != PageSize {
			t.Fatalf("%v: the blocks end at %d", shape, end)
		}
	})
}

func TestShapeForIsTheLargestWithinTheRate(t *testing.T) {
	var before float64
	eachShape(func(shape Shape) {
		rate := shape.Rate()
		if !shape.Valid() || rate < before || rate > 0.5 {
			t.Fatalf("%v has the rate %g, after %g", shape, rate, before)
		}
		got := ShapeFor(rate)
		if got.Rate() != rate || got.Slots < shape.Slots {
			t.Fatalf("%v has the rate %g, for which the shape is %v", shape, rate, got)
		}
		if below := math.Nextafter(rate, 0); rate > 5e-16 && ShapeFor(below).Rate() > below {
			t.Fatalf("the shape for %g has a higher rate", below)
		}
		before = rate
	})
	for rate, slots := range map[float64]int{0: minSlots, -1: minSlots, math.NaN(): minSlots, 1: maxSlots} {
		if got := ShapeFor(rate); got.Slots != slots {
			t.Errorf("the shape for %g is %v", rate, got)
		}
	}
	for _, slots := range []int{0, -4064, minSlots - 8, maxSlots + 8, 4063} {
		if (Shape{slots}).Valid() {
			t.Errorf("%d slots are valid", slots)
		}
	}
}

func TestMeasuredRateIsTheStatedOne(t *testing.T) {
	const trials = 500_000
	for _, rate := range []float64{0.5, 0.3, 0.1, 0.01, 0.0039, 1e-4, 1e-9} {
		shape := ShapeFor(rate)
		for _, values := range [][]uint64{{0}, series(0, 2, shape.Slots), series(0, 1<<40, shape.Slots)} {
			page, present := pageAt(build(shape, values), 0), 0.0
			for _, v := range series(1, 2, trials) {
				present += float64(shape.InPage(page, v))
			}
			if want := trials * shape.Rate(); math.Abs(present-want) > 4*math.Sqrt(want)+0.5 {
				t.Errorf("%v, %d values: %.0f false positives, want about %.0f", shape, len(values), present, want)
			}
		}
	}
}

// Rates too low to measure depend on every column being checked.
func TestEveryColumnIsChecked(t *testing.T) {
	for _, rate := range rates {
		shape := ShapeFor(rate)
		l := shape.layout()
		for _, v := range scattered(7, 100) {
			e := l.equation(v)
			page := pageAt(build(shape, []uint64{v}), 0)
			at, stride, columns := l.block(e.start / blockSlots)
			for c := range columns {
				spoilt := *page
				spoilt[at+c*stride+e.start%blockSlots/8] ^= 1 << (e.start % 8)
				var batch [1]uint32
				answer(&l, &[batchLen]*Page{&spoilt}, []uint64{v}, batch[:])
				if shape.InPage(&spoilt, v) != 0 || batch[0] != 0 {
					t.Fatalf("%v: column %d of %d is not checked for %d", shape, c, columns, v)
				}
			}
		}
	}
}

func TestBitsPerValue(t *testing.T) {
	values := scattered(8, 600_000)
	for rate, most := range map[float64]float64{0.5: 1.07, 0.1: 3.55, 0.01: 7, 0.0039: 8.28, 1e-6: 20.5, 1e-14: 48} {
		shape := ShapeFor(rate)
		pages := build(shape, values)
		full := len(pages)/PageSize - 1
		got := float64(full*8*(PageSize+14)) / float64(len(values)-Count(pageAt(pages, full)))
		t.Logf("rate %g: %v, %.3f bits a value, %.3f planned", rate, shape, got, shape.BitsPerValue())
		if got > most || math.Abs(got/shape.BitsPerValue()-1) > 0.01 {
			t.Errorf("rate %g takes %.3f bits a value, want about %.3f and at most %g", rate, got, shape.BitsPerValue(), most)
		}
	}
}

func TestEliminateMatchesItsPlainTwin(t *testing.T) {
	shape := ShapeFor(0.0039)
	b := NewBuilder(shape)
	outcomes := map[bool]int{}
	for seed := range uint64(100) {
		values := scattered(seed, 3900+int(seed))
		var pages [2]Page
		var fits [2]bool
		for i, kernel := range []func(rows, pending []equation) bool{eliminate, eliminateGo} {
			b.choose(values)
			clear(b.rows)
			if fits[i] = kernel(b.rows, b.pending[:len(values)]); fits[i] {
				b.solve(&pages[i])
			}
		}
		if fits[0] != fits[1] || pages[0] != pages[1] {
			t.Fatalf("seed %d: the kernels differ; the values fit: %v", seed, fits)
		}
		outcomes[fits[0]]++
	}
	if len(outcomes) != 2 {
		t.Errorf("only one outcome was tried: %v", outcomes)
	}
}

// A change to these bytes would lose keys from stored filters. Each input fits in
// one page, so that the bytes do not depend on where the builder cuts pages.
func TestStoredBytes(t *testing.T) {
	for slots, want := range map[int]string{
		minSlots: "2f2b6132fa5e2932",
		1632:     "e29011f22c47b077",
		4064:     "646ace8298ddeec7",
		4848:     "e4a74e563a7523b0",
		maxSlots: "63f0356032cd384b",
	} {
		sum := sha256.Sum256(build(Shape{slots}, series(5, 1<<40+1, slots*9/10)))
		if got := fmt.Sprintf("%x", sum[:8]); got != want {
			t.Errorf("%d slots: the page's digest is %s, want %s", slots, got, want)
		}
	}
	if text, err := json.Marshal(ShapeFor(0.0039)); err != nil || string(text) != `{"slots":4064}` {
		t.Errorf("a shape is stored as %s, %v", text, err)
	}
}

func FuzzBuild(f *testing.F) {
	f.Add(uint16(428), []byte("sixteen bytes or a few more"))
	f.Fuzz(func(t *testing.T, size uint16, data []byte) {
		var values []uint64
		for ; len(data) >= 8; data = data[8:] {
			values = append(values, le.Uint64(data))
		}
		slices.Sort(values)
		values = slices.Compact(values)
		shape := anyShape(size)
		checkPages(t, shape, build(shape, values), values)
	})
}

func anyShape(size uint16) Shape { return Shape{minSlots + 8*(int(size)%((maxSlots-minSlots)/8+1))} }

func BenchmarkAppend(b *testing.B) {
	values := scattered(9, 1<<18)
	for _, rate := range []float64{0.01, 0.0039, 1e-6} {
		b.Run(fmt.Sprint(rate), func(b *testing.B) {
			builder := NewBuilder(ShapeFor(rate))
			var pages []byte
			for b.Loop() {
				pages = builder.Append(pages[:0], values)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(values)), "ns/value")
		})
	}
}
