package bloom

import (
	"math/bits"
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec"

	"github.com/filterstore/filterstore/internal/cpu"
)

// This file is the kernels in plain Go. Each loop is a function of its own,
// small enough for its variables to stay in registers.

// find returns the span of v, and the number of its page there.
func find(spans []*codec.Span, v uint64) (s *codec.Span, page uint64) {
	i, rest := bits.Mul64(v, uint64(len(spans)))
	s = spans[i]
	page, _ = bits.Mul64(rest, s.Pages)
	return s, page
}

func hasPlain(layers []Probe, v uint64) (answer uint32) {
	for i := range layers {
		s, page := find(layers[i].spans, v)
		if !s.IsReady(page) {
			return unready
		}
		if answer |= layers[i].InPage(s.Page(page), v); !s.Whole() {
			return unready
		}
	}
	return answer
}

// stride is how many lines are fetched before any is used.
const stride = 256

// cachedPages is a layer so small that fetching ahead costs more than it saves.
const cachedPages = 128

// noLine stands for the line of a value that is decided, or whose page is not ready.
var noLine = (*byte)(unsafe.Pointer(&codec.Zeros))

// testLinesPlain tests one line of each value: of all at first, and later of
// those that are still present. It returns unready if any answer became that.
func testLinesPlain(spans []*codec.Span, g *group, values []uint64, answers []uint32, first bool) (all uint32) {
	var buffer [stride]*byte
	for start := 0; start < len(values); start += stride {
		run := values[start:min(start+stride, len(values))]
		out, lines := answers[start:][:len(run)], buffer[:len(run)]
		if first {
			for i := range out {
				out[i] = present
			}
		}
		for i := locate(lines, run, spans, g); i < len(run); i += 1 + locate(lines[i+1:], run[i+1:], spans, g) {
			lines[i], out[i], all = noLine, unready, unready
		}
		if !first {
			skipDecided(lines, out)
		}
		if len(spans) > 1 || spans[0].Pages > cachedPages {
			cpu.Prefetch(lines)
		}
		test(out, run, lines, g.factor)
	}
	return all
}

// locate finds the values' lines up to the first whose page is not ready, and returns its index.
func locate(lines []*byte, values []uint64, spans []*codec.Span, g *group) int {
	lines = lines[:len(values)]
	for i, v := range values {
		s, page := find(spans, v)
		if !s.IsReady(page) {
			return i
		}
		offset, _ := g.line(v)
		lines[i] = (*byte)(unsafe.Add(s.Base, int(page)*PageSize+offset))
	}
	return len(values)
}

func skipDecided(lines []*byte, answers []uint32) {
	for i, answer := range answers {
		lines[i] = [2]*byte{noLine, lines[i]}[answer&present]
	}
}

func test(answers []uint32, values []uint64, lines []*byte, factor uint64) {
	answers, lines = answers[:len(values)], lines[:len(values)]
	for i, v := range values {
		p, line := Pattern(v*factor), (*Line)(unsafe.Pointer(lines[i]))
		answers[i] &= uint32(p.lowHalf(line)&p.highHalf(line)) | unready
	}
}

// setLinesPlain sets one line of each value in the segment at base.
func setLinesPlain(base unsafe.Pointer, shape *Shape, g *group, values []uint64) {
	var lines [stride]*byte
	for start := 0; start < len(values); start += stride {
		run := values[start:min(start+stride, len(values))]
		for i, v := range run {
			_, page := shape.Locate(v)
			offset, _ := g.line(v)
			lines[i] = (*byte)(unsafe.Add(base, page*PageSize+offset))
		}
		cpu.Prefetch(lines[:len(run)])
		for i, v := range run {
			Pattern(v * g.factor).set((*Line)(unsafe.Pointer(lines[i])))
		}
	}
}
