package bloom

import (
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/filterstore/filterstore/internal/prefetch"
)

// The answers of a probe.
const (
	Absent  = 0
	Present = 1
	Unready = 2 // the value's page may not be read
)

// Span is where a segment's pages are in memory. The kernels know its layout.
// Base and End are set before the first bit of Ready is.
type Span struct {
	Base  unsafe.Pointer
	Pages uint64          // 0 sends every value to page 0
	End   *byte           // not 0 for as long as the pages are all there
	Ready []atomic.Uint32 // a bit for each page that may be read
}

var (
	zeroPage [PageSize / 8]uint64
	one      byte = 1
)

// EmptySpan returns the span of a segment without values.
func EmptySpan() Span {
	s := Span{Base: unsafe.Pointer(&zeroPage), End: &one, Ready: make([]atomic.Uint32, 1)}
	s.Ready[0].Store(1)
	return s
}

// IsReady reports whether a page may be read.
func (s *Span) IsReady(page uint64) bool { return s.Ready[page/32].Load()>>(page%32)&1 != 0 }

// Probe looks values up in a layer.
type Probe struct {
	Spans  []*Span // one for each segment
	groups []group
}

// NewProbe returns the probe of a layer.
func NewProbe(shape Shape, spans []*Span) Probe {
	p := Probe{Spans: spans, groups: make([]group, shape.Lines)}
	for n := range p.groups {
		p.groups[n] = shape.group(n)
	}
	return p
}

// maxRun bounds a call into assembly, which the scheduler cannot interrupt,
// and keeps a run's pages in the TLB from one group to the next.
const maxRun = 2048

// HasBatch sets answers[i] for values[i], and reports whether all pages were
// ready. It leaves the spans' ends to the caller. A value's later lines are
// fetched only while it may still be present.
func (p *Probe) HasBatch(values []uint64, answers []uint32) bool {
	var all uint32
	for at := 0; at < len(values); at += maxRun {
		run := values[at:min(at+maxRun, len(values))]
		out := answers[at:][:len(run)]
		for n := range p.groups {
			all |= testLines(p.Spans, &p.groups[n], run, out, n == 0)
		}
	}
	return all&Unready == 0
}

// InPage answers for a value whose page the caller has found.
func (p *Probe) InPage(page *[PageSize]byte, v uint64) uint32 {
	answer := uint32(Present)
	for _, g := range p.groups {
		offset, pattern := g.line(v)
		answer &= pattern.In((*Line)(unsafe.Add(unsafe.Pointer(page), offset)))
	}
	return answer
}

// find returns the span of v, and the number of its page there.
func find(spans []*Span, v uint64) (span *Span, page uint64) {
	i, rest := bits.Mul64(v, uint64(len(spans)))
	page, _ = bits.Mul64(rest, spans[i].Pages)
	return spans[i], page
}

func hasPlain(p *Probe, v uint64) uint32 {
	span, page := find(p.Spans, v)
	if !span.IsReady(page) {
		return Unready
	}
	answer := p.InPage((*[PageSize]byte)(unsafe.Add(span.Base, page*PageSize)), v)
	if *span.End == 0 {
		return Unready
	}
	return answer
}

// stride is how many lines the plain kernels fetch before they use any.
const stride = 128

// cachedPages is a layer so small that fetching ahead costs more than it saves.
const cachedPages = 1024

// testLinesPlain tests one line of each value: of all at first, and later of
// those that are still Present. It returns Unready if any answer became that.
func testLinesPlain(spans []*Span, g *group, values []uint64, answers []uint32, first bool) (all uint32) {
	var lines [stride]*byte
	own := *g // stays in registers
	for start := 0; start < len(values); start += stride {
		run := values[start:min(start+stride, len(values))]
		out := answers[start:][:len(run)]
		for i, v := range run {
			span, page := find(spans, v)
			offset, _ := own.line(v)
			switch {
			case !span.IsReady(page):
				lines[i%stride], out[i], all = (*byte)(unsafe.Pointer(&zeroPage)), Unready, Unready
			case first || out[i] == Present:
				lines[i%stride], out[i] = (*byte)(unsafe.Add(span.Base, int(page)*PageSize+offset)), Present
			default:
				lines[i%stride] = (*byte)(unsafe.Pointer(&zeroPage))
			}
		}
		if len(spans) > 1 || spans[0].Pages > cachedPages {
			prefetch.Lines(lines[:len(run)])
		}
		for i, v := range run {
			out[i] &= Pattern(v*own.factor).In((*Line)(unsafe.Pointer(lines[i%stride]))) | Unready
		}
	}
	return all
}

// setLinesPlain sets one line of each value in the segment at base.
func setLinesPlain(base unsafe.Pointer, shape *Shape, g *group, values []uint64) {
	var lines [stride]*byte
	for start := 0; start < len(values); start += stride {
		run := values[start:min(start+stride, len(values))]
		for i, v := range run {
			_, page := shape.Locate(v)
			offset, _ := g.line(v)
			lines[i] = (*byte)(unsafe.Add(base, page*PageSize+offset))
		}
		prefetch.Lines(lines[:len(run)])
		for i, v := range run {
			Pattern(v * g.factor).set((*Line)(unsafe.Pointer(lines[i])))
		}
	}
}
