//go:build !(amd64 || arm64) || purego

package bloom

var kernels = []kernel{plain}

func has(p *Probe, v uint64) uint32 { return hasPlain(p, v) }

func hasBatch(p *Probe, values []uint64, answers []uint32) uint32 {
	return hasBatchPlain(p, values, answers)
}

func add(shape Shape, span *Span, values []uint64) { addPlain(shape, span, values) }
