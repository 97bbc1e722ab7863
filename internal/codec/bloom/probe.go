package bloom

import (
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec"
)

// The answers of a probe.
const (
	present = 1
	unready = codec.Unready
)

// Probe looks values up in a layer. Its answers are 0, 1 or codec.Unready.
type Probe struct {
	spans  []*codec.Span // one for each segment
	groups []group
}

// spanFields puts the offsets of a span's fields in go_asm.h.
type spanFields codec.Span //nolint:unused // the assembly uses it

// NewProbe returns the probe of a layer.
func NewProbe(shape Shape, spans []*codec.Span) Probe {
	p := Probe{spans: spans, groups: make([]group, shape.Lines)}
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
			all |= testLines(p.spans, &p.groups[n], run, out, n == 0)
		}
	}
	return all&unready == 0
}

// InPage answers for a value whose page the caller has found.
func (p *Probe) InPage(page *[PageSize]byte, v uint64) uint32 {
	answer := uint32(present)
	for _, g := range p.groups {
		offset, pattern := g.line(v)
		answer &= pattern.In((*Line)(unsafe.Add(unsafe.Pointer(page), offset)))
	}
	return answer
}
