//go:build !purego

package extsort

import "golang.org/x/sys/cpu"

// assemblyLen bounds the work of one call to assembly, which cannot be preempted.
// The assembly takes a multiple of eight values, and the plain twins the rest.
const assemblyLen = 1 << 15

func nextLen(values []uint64) int { return min(len(values), assemblyLen) &^ 7 }

func (t *tally) count(values []uint64, d digit) {
	for n := nextLen(values); n > 0 && cpu.X86.HasBMI2; n = nextLen(values) {
		countBMI(t, values[:n], d.base, d.mask<<d.shift)
		values = values[n:]
	}
	t.countGo(values, d)
}

func (t *tally) scatter(dst, values []uint64, d digit) {
	for n := nextLen(values); n > 0 && cpu.X86.HasBMI2; n = nextLen(values) {
		scatterBMI(t, values[:n], d.base, d.mask<<d.shift, dst)
		values = values[n:]
	}
	t.scatterGo(dst, values, d)
}

func extremes(values []uint64) (lo, hi uint64) {
	lo, hi = extremesGo(values[len(values)-1:])
	for n := nextLen(values); n > 0 && cpu.X86.HasAVX512F; n = nextLen(values) {
		var lanes [16]uint64
		extremesAVX512(values[:n], &lanes)
		l, h := extremesGo(lanes[:])
		lo, hi, values = min(lo, l), max(hi, h), values[n:]
	}
	if len(values) > 0 {
		l, h := extremesGo(values)
		lo, hi = min(lo, l), max(hi, h)
	}
	return lo, hi
}

//go:noescape
func countBMI(t *tally, values []uint64, base, mask uint64)

//go:noescape
func scatterBMI(t *tally, values []uint64, base, mask uint64, dst []uint64)

// extremesAVX512 stores the least value of each of eight lanes, then the greatest.
//
//go:noescape
func extremesAVX512(values []uint64, lanes *[16]uint64)
