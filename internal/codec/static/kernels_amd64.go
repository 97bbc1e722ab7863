//go:build !purego

package static

import "golang.org/x/sys/cpu"

var hasAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT

// eliminate does what eliminateGo does. With the assembly, a build takes 52 ns a
// value in place of 90 (Zen 3, a rate of 0.0039).
func eliminate(rows, pending []equation) bool {
	if hasAVX2 {
		return eliminateAVX2(rows, pending)
	}
	return eliminateGo(rows, pending)
}

// answer does what answerGo does. With the assembly, a lookup in a batch takes 17 ns
// in place of 39 at a million values, and 47 in place of 115 at 100 million (Zen 3).
func answer(l *layout, pages *[batchLen]*Page, values []uint64, answers []uint32) (all uint32) {
	if hasAVX2 && l.columns >= 4 {
		return answerAVX2(l, pages, values, answers)
	}
	return answerGo(l, pages, values, answers)
}

//go:noescape
func eliminateAVX2(rows, pending []equation) bool

// answerAVX2 reads four columns at a time, so it needs a shape with as many.
//
//go:noescape
func answerAVX2(l *layout, pages *[batchLen]*Page, values []uint64, answers []uint32) (all uint32)
