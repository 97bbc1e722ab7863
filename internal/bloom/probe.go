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
	Unready = 2 // the value's page may not be read yet
)

// Span is where a segment's pages are in memory. The kernels know its layout.
type Span struct {
	Base  unsafe.Pointer  // set before the first bit of Ready is
	Pages uint64          // 0 sends every value to page 0
	Ready []atomic.Uint32 // a bit for each page that may be read
}

var zeroPage [PageSize / 8]uint64

// EmptySpan returns the span of a segment without values.
func EmptySpan() Span {
	s := Span{Base: unsafe.Pointer(&zeroPage), Ready: make([]atomic.Uint32, 1)}
	s.Ready[0].Store(1)
	return s
}

// IsReady reports whether a page may be read.
func (s *Span) IsReady(page uint64) bool { return s.Ready[page/32].Load()>>(page%32)&1 != 0 }

// Probe looks values up in a layer.
type Probe struct {
	Spans []*Span // one for each segment
	Shape Shape
}

// Has answers for one value.
func (p *Probe) Has(v uint64) uint32 { return has(p, v) }

// HasBatch sets answers[i] for values[i], and reports whether all pages were ready.
func (p *Probe) HasBatch(values []uint64, answers []uint32) bool {
	return hasBatch(p, values, answers[:len(values)])&Unready == 0
}

// InPage answers for a value whose page the caller has found.
func (s Shape) InPage(page *[PageSize]byte, v uint64) uint32 {
	answer := uint32(Present)
	for n := range s.Lines {
		offset, pattern := s.Line(v, n)
		answer &= pattern.In((*Line)(unsafe.Add(unsafe.Pointer(page), offset)))
	}
	return answer
}

// page returns the page of v, or nil if it is not ready.
func (p *Probe) page(v uint64) *[PageSize]byte {
	i, rest := bits.Mul64(v, uint64(len(p.Spans)))
	span := p.Spans[i]
	page, _ := bits.Mul64(rest, span.Pages)
	if !span.IsReady(page) {
		return nil
	}
	return (*[PageSize]byte)(unsafe.Add(span.Base, page*PageSize))
}

func hasPlain(p *Probe, v uint64) uint32 {
	page := p.page(v)
	if page == nil {
		return Unready
	}
	return p.Shape.InPage(page, v)
}

// stride is how many lines the plain kernels fetch before they use any.
const stride = 64

// hasBatchPlain returns all answers ORed together, as every kernel does.
func hasBatchPlain(p *Probe, values []uint64, answers []uint32) (all uint32) {
	var (
		lines    [stride]*byte
		patterns [stride]Pattern
	)
	shape := p.Shape
	for n := range shape.Lines {
		for start := 0; start < len(values); start += stride {
			group := values[start:min(start+stride, len(values))]
			out := answers[start:][:len(group)]
			for i, v := range group {
				if n == 0 {
					out[i] = Present
				}
				page := p.page(v)
				if page == nil {
					page, out[i], all = (*[PageSize]byte)(unsafe.Pointer(&zeroPage)), Unready, Unready
				}
				offset, pattern := shape.Line(v, n)
				lines[i], patterns[i] = &page[offset&(PageSize-1)], pattern
			}
			prefetch.Lines(lines[:len(group)])
			for i := range out {
				out[i] &= patterns[i].In((*Line)(unsafe.Pointer(lines[i]))) | Unready
			}
		}
	}
	return all
}

func addPlain(shape Shape, span *Span, values []uint64) {
	var (
		lines    [stride]*byte
		patterns [stride]Pattern
	)
	for start := 0; start < len(values); start += stride {
		group := values[start:min(start+stride, len(values))]
		for n := range shape.Lines {
			for i, v := range group {
				_, page := shape.Locate(v)
				offset, pattern := shape.Line(v, n)
				lines[i], patterns[i] = (*byte)(unsafe.Add(span.Base, page*PageSize+offset)), pattern
			}
			prefetch.Lines(lines[:len(group)])
			for i := range group {
				patterns[i].set((*Line)(unsafe.Pointer(lines[i])))
			}
		}
	}
}
