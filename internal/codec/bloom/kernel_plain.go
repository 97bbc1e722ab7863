//go:build !(amd64 || arm64) || purego

package bloom

import (
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec"
)

var kernels = []kernel{plain}

// Has ORs the answers of layers for one value. It checks that their spans are whole.
func Has(layers []Probe, v uint64) uint32 { return hasPlain(layers, v) }

// HasFlat answers 0 or 1 for a value.
func HasFlat(f *Flat, v uint64) uint32 { return hasFlatPlain(f, v) }

func testLines(spans []*codec.Span, g *group, values []uint64, answers []uint32, first bool) uint32 {
	return testLinesPlain(spans, g, values, answers, first)
}

func setLines(base unsafe.Pointer, shape *Shape, g *group, values []uint64) {
	setLinesPlain(base, shape, g, values)
}

// HasInOneLine is Has for one layer whose values have one line.
func HasInOneLine(p *Probe, v uint64) uint32 { return Has(unsafe.Slice(p, 1), v) }
