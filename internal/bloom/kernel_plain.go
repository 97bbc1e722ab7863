//go:build !(amd64 || arm64) || purego

package bloom

import "unsafe"

var kernels = []kernel{plain}

// Has answers for one value.
func (p *Probe) Has(v uint64) uint32 { return hasPlain(p, v) }

func testLines(spans []*Span, g *group, values []uint64, answers []uint32, first bool) uint32 {
	return testLinesPlain(spans, g, values, answers, first)
}

func setLines(base unsafe.Pointer, shape *Shape, g *group, values []uint64) {
	setLinesPlain(base, shape, g, values)
}
