package bloom

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/filterstore/filterstore/internal/codec"
)

func randomValues(seed uint64, n int) []uint64 {
	r := rand.New(rand.NewPCG(seed, 1))
	values := make([]uint64, n)
	for i := range values {
		values[i] = r.Uint64()
	}
	return values
}

// build returns a layer of the values with all pages ready, and its bytes.
func build(shape Shape, values []uint64) (*Probe, []byte) {
	data := append(make([]byte, shape.Bytes(), shape.Bytes()+1), 1) // the spans' end
	parts := make([][]uint64, shape.Segments)
	for _, v := range values {
		i, _ := shape.Locate(v)
		parts[i] = append(parts[i], v)
	}
	var spans []*codec.Span
	for i, part := range parts {
		pages := data[i*shape.Pages*PageSize:]
		shape.Add(pages, part)
		s := new(codec.Span)
		s.Init(shape.Pages)
		s.Attach(pages)
		for page := range s.Pages {
			s.MarkReady(page)
		}
		spans = append(spans, s)
	}
	p := NewProbe(shape, spans)
	return &p, data[:shape.Bytes()]
}

func eachKernel(f func()) {
	defer func(k kernel) { active = k }(active)
	for _, active = range kernels {
		f()
	}
}

func TestKernelsFollowTheLayout(t *testing.T) {
	for lines := 1; lines <= MaxLines; lines *= 2 {
		for _, n := range []int{0, 1, 5, 47, 49, 20000} {
			shape := Shape{Segments: 4, Pages: 37, Lines: lines}
			values := randomValues(uint64(n), 2*n)
			want := make([]byte, shape.Bytes())
			eachBit := func(v uint64, f func(b *byte, mask byte)) {
				segment, page := shape.Locate(v)
				for line := range lines {
					offset, pattern := shape.Line(v, line)
					for word := range 8 {
						bit := pattern.Bit(word)
						f(&want[(segment*shape.Pages+page)*PageSize+offset+8*word+int(bit/8)], 1<<(bit%8))
					}
				}
			}
			for _, v := range values[:n] {
				eachBit(v, func(b *byte, mask byte) { *b |= mask })
			}
			wantAnswers := make([]uint32, len(values))
			for i, v := range values {
				wantAnswers[i] = present
				eachBit(v, func(b *byte, mask byte) {
					if *b&mask == 0 {
						wantAnswers[i] = 0
					}
				})
				if segment, page := shape.Locate(v); segment == 1 && page >= 32 {
					wantAnswers[i] = unready
				} else if segment == 2 {
					wantAnswers[i] = 0
				}
			}
			eachKernel(func() {
				p, data := build(shape, values[:n])
				if !bytes.Equal(data, want) {
					t.Fatalf("%s, %d lines, %d values: wrong bytes", Kernel(), lines, n)
				}
				p.spans[1].Forget()
				for page := range uint64(32) {
					p.spans[1].MarkReady(page)
				}
				p.spans[2] = new(codec.Span)
				p.spans[2].Init(0)
				answers := make([]uint32, len(values))
				ready := p.HasBatch(values, answers)
				if !slices.Equal(answers, wantAnswers) || ready == slices.Contains(wantAnswers, unready) {
					t.Fatalf("%s, %d lines, %d values: wrong batch answers", Kernel(), lines, n)
				}
				second, _ := build(Shape{Segments: 2, Pages: 50, Lines: 2}, values[n+n/2:])
				one, both := []Probe{*p}, []Probe{*second, *p}
				for i, v := range values {
					if Has(one, v) != wantAnswers[i] || Has(nil, v) != 0 ||
						Has(both, v) != max(wantAnswers[i], Has(both[:1], v)) || i >= n+n/2 && Has(both, v) == 0 {
						t.Fatalf("%s, %d lines: wrong answer for %#x", Kernel(), lines, v)
					}
				}
				if data[:len(data)+1][len(data)] = 0; Has(one, 0) != unready {
					t.Fatalf("%s: answers from a span that lost its end", Kernel())
				}
			})
		}
	}
}

func TestFlatEqualsSegments(t *testing.T) {
	values := randomValues(4, 20_000)
	for lines := 1; lines <= MaxLines; lines *= 2 {
		shape := Shape{Segments: 4, Pages: 3, Lines: lines}
		eachKernel(func() {
			added := values[:len(values)/2/lines]
			p, want := build(shape, added)
			memory := make([]byte, shape.Bytes())
			flat := NewFlat(shape, memory)
			flat.Add(added[100:])
			for i := range 100 {
				flat.Add(added[i : i+1])
			}
			if !bytes.Equal(memory, want) {
				t.Fatalf("%s, %d lines: wrong bytes", Kernel(), lines)
			}
			for _, v := range values {
				if HasFlat(&flat, v) != Has([]Probe{*p}, v) {
					t.Fatalf("%s, %d lines: wrong answer for %#x", Kernel(), lines, v)
				}
			}
		})
	}
}

func TestSpaceIsNearClassic(t *testing.T) {
	for _, capacity := range []uint64{1e6, 2e8} {
		for p := 3e-2; p > 0.99e-9; p /= 1.15 {
			l := Next(codec.Goal{Capacity: capacity, Rate: p}, nil, codec.Growth{}, 4096)
			classic := -float64(capacity) * math.Log(p) / (math.Ln2 * math.Ln2) / 8
			if over := float64(l.Bytes())*1.001/classic - 1; over > 0.13 || l.Capacity() < capacity {
				t.Errorf("%d keys at %.2g: %+v is %.1f%% over classic", capacity, p, l, 100*over)
			}
		}
	}
}

func TestModelMatchesMeasurement(t *testing.T) {
	strangers := randomValues(2, 2_000_000)
	answers := make([]uint32, len(strangers))
	for lines := 1; lines <= MaxLines; lines *= 2 {
		shape := Shape{Segments: 1, Pages: 200, Lines: lines}
		n := int(200 * keysPerPage(lines, 0.003))
		p, data := build(shape, randomValues(1, n))
		p.HasBatch(strangers, answers)
		hits := 0.0
		for _, a := range answers {
			hits += float64(a)
		}
		if got := hits / float64(len(strangers)); math.Abs(got/0.003-1) > 0.15 {
			t.Errorf("%d lines: measured %g, predicted 0.003", lines, got)
		}
		if got := shape.Keys(SetBits(data)); math.Abs(float64(got)/float64(n)-1) > 0.003 {
			t.Errorf("%d lines: estimated %d keys of %d", lines, got, n)
		}
	}
}

func TestHugeFilterIsUsedEvenly(t *testing.T) {
	shape := Shape{Segments: 512, Pages: 4096, Lines: 1} // 2^36 bits
	var sixteenths [16]int
	for _, v := range randomValues(3, 1_000_000) {
		segment, page := shape.Locate(v)
		if first, last := shape.Range(segment); v < first || v > last {
			t.Fatalf("%#x is outside segment %d", v, segment)
		}
		sixteenths[(segment*shape.Pages+page)/(512*4096/16)]++
	}
	if slices.Min(sixteenths[:]) < 61000 || slices.Max(sixteenths[:]) > 64000 {
		t.Errorf("uneven: %v", sixteenths)
	}
}

func TestLayerRatesStayUnderTheGoal(t *testing.T) {
	for _, goal := range []codec.Goal{{Capacity: 100, Rate: 0.01}, {Rate: 1e-9}, {Capacity: 3, Rate: 0.99}} {
		var layers []Layer
		var held uint64
		for spent := 0.0; held < min(goal.MaxKeys(), 1e10); {
			l := Next(goal, layers, codec.Growth{Incoming: 1}, 4096)
			layers, held = append(layers, l), held+l.Capacity()
			spent += l.SegmentRate(float64(l.Limit))
			if spent+codec.CollisionRate(min(held, goal.MaxKeys())) > goal.Rate {
				t.Fatalf("%+v: rate %g after %d layers", goal, spent, len(layers))
			}
		}
	}
}

func BenchmarkHasBatch(b *testing.B) {
	values := randomValues(1, 1<<22)
	answers := make([]uint32, 1024)
	for _, shape := range []Shape{{1, 310, 1}, {16, 3900, 1}, {16, 3900, 2}} {
		p, _ := build(shape, values[:1<<20])
		eachKernel(func() {
			b.Run(fmt.Sprint(shape, Kernel()), func(b *testing.B) {
				for i := 0; i < b.N; i += len(answers) {
					p.HasBatch(values[i%len(values):][:len(answers)], answers)
				}
			})
		})
	}
}
