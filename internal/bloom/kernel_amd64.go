//go:build !purego

package bloom

import "golang.org/x/sys/cpu"

var kernels = func() []kernel {
	switch x := &cpu.X86; {
	case !x.HasAVX2 || !x.HasBMI1 || !x.HasBMI2:
		return []kernel{plain}
	case !x.HasAVX512F:
		return []kernel{plain, avx2}
	}
	return []kernel{plain, avx2, avx512}
}()

func has(p *Probe, v uint64) uint32 { return hasPlain(p, v) }

func hasBatch(p *Probe, values []uint64, answers []uint32) uint32 {
	switch active {
	case avx512:
		return hasBatchAVX512(p, values, answers)
	case avx2:
		return hasBatchAVX2(p, values, answers)
	}
	return hasBatchPlain(p, values, answers)
}

func add(shape Shape, span *Span, values []uint64) {
	switch active {
	case avx512:
		addAVX512(&shape, span, values)
	case avx2:
		addAVX2(&shape, span, values)
	default:
		addPlain(shape, span, values)
	}
}

//go:noescape
func hasBatchAVX512(p *Probe, values []uint64, answers []uint32) uint32

//go:noescape
func hasBatchAVX2(p *Probe, values []uint64, answers []uint32) uint32

//go:noescape
func addAVX512(shape *Shape, span *Span, values []uint64)

//go:noescape
func addAVX2(shape *Shape, span *Span, values []uint64)
