//go:build !purego

package bloom

import (
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec"

	"golang.org/x/sys/cpu"
)

var kernels = func() []kernel {
	switch x := &cpu.X86; {
	case !x.HasAVX2 || !x.HasBMI2:
		return []kernel{plain}
	case !x.HasAVX512F:
		return []kernel{plain, avx2}
	}
	return []kernel{plain, avx2, avx512}
}()

// Has ORs the answers of layers for one value. It checks that their spans are
// whole. The assembly chooses the kernel itself: every instruction saved lets
// the processor overlap more of successive calls.
//
//go:noescape
func Has(layers []Probe, v uint64) uint32

// HasInOneLine is Has for one layer whose values have one line.
//
//go:noescape
func HasInOneLine(p *Probe, v uint64) uint32

func hasOnePlain(p *Probe, v uint64) uint32 { return hasPlain(unsafe.Slice(p, 1), v) }

// HasFlat answers 0 or 1 for a value.
//
//go:noescape
func HasFlat(f *Flat, v uint64) uint32

var _, _, _ = hasPlain, hasOnePlain, hasFlatPlain // the assembly jumps to them

func testLines(spans []*codec.Span, g *group, values []uint64, answers []uint32, first bool) uint32 {
	switch active {
	case avx512:
		return testLinesAVX512(spans, g, values, answers, first)
	case avx2:
		return testLinesAVX2(spans, g, values, answers, first)
	}
	return testLinesPlain(spans, g, values, answers, first)
}

func setLines(base unsafe.Pointer, shape *Shape, g *group, values []uint64) {
	switch active {
	case avx512:
		setLinesAVX512(base, shape, g, values)
	case avx2:
		setLinesAVX2(base, shape, g, values)
	default:
		setLinesPlain(base, shape, g, values)
	}
}

//go:noescape
func testLinesAVX512(spans []*codec.Span, in *group, values []uint64, answers []uint32, first bool) uint32

//go:noescape
func testLinesAVX2(spans []*codec.Span, in *group, values []uint64, answers []uint32, first bool) uint32

//go:noescape
func setLinesAVX512(base unsafe.Pointer, shape *Shape, in *group, values []uint64)

//go:noescape
func setLinesAVX2(base unsafe.Pointer, shape *Shape, in *group, values []uint64)
