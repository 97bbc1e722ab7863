//go:build !purego

package bloom

import (
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec"
)

// Every arm64 processor has NEON.
var kernels = []kernel{plain, neon}

// Has ORs the answers of layers for one value. It checks that their spans are whole.
func Has(layers []Probe, v uint64) uint32 { return hasPlain(layers, v) }

// HasFlat answers 0 or 1 for a value.
func HasFlat(f *Flat, v uint64) uint32 { return hasFlatPlain(f, v) }

func testLines(spans []*codec.Span, g *group, values []uint64, answers []uint32, first bool) uint32 {
	if active == neon {
		return testLinesNEON(spans, g, values, answers, first)
	}
	return testLinesPlain(spans, g, values, answers, first)
}

func setLines(base unsafe.Pointer, shape *Shape, g *group, values []uint64) {
	if active == neon {
		setLinesNEON(base, shape, g, values)
		return
	}
	setLinesPlain(base, shape, g, values)
}

//go:noescape
func testLinesNEON(spans []*codec.Span, in *group, values []uint64, answers []uint32, first bool) uint32

//go:noescape
func setLinesNEON(base unsafe.Pointer, shape *Shape, in *group, values []uint64)

// HasInOneLine is Has for one layer whose values have one line.
func HasInOneLine(p *Probe, v uint64) uint32 { return Has(unsafe.Slice(p, 1), v) }
