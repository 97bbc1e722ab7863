package bloom

import (
	"sync/atomic"
	"unsafe"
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

