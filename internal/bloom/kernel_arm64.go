//go:build !purego

package bloom

// Every arm64 processor has NEON.
var kernels = []kernel{plain, neon}

func has(p *Probe, v uint64) uint32 { return hasPlain(p, v) }

func hasBatch(p *Probe, values []uint64, answers []uint32) uint32 {
	if active == neon {
		return hasBatchNEON(p, values, answers)
	}
	return hasBatchPlain(p, values, answers)
}

func add(shape Shape, span *Span, values []uint64) {
	if active == neon {
		addNEON(&shape, span, values)
		return
	}
	addPlain(shape, span, values)
}

//go:noescape
func hasBatchNEON(p *Probe, values []uint64, answers []uint32) uint32

//go:noescape
func addNEON(shape *Shape, span *Span, values []uint64)
