//go:build !purego

package sorted

import (
	"math/bits"

	"golang.org/x/sys/cpu"
)

var (
	hasBMI    = cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT
	hasAVX2   = hasBMI && cpu.X86.HasAVX2
	hasAVX512 = hasBMI && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512CD && cpu.X86.HasAVX512DQ &&
		cpu.X86.HasAVX512VPOPCNTDQ && cpu.X86.HasAVX512VBMI && cpu.X86.HasAVX512VBMI2
)

// assemblyLen bounds the work of one call to assembly, which cannot be preempted.
const assemblyLen = 4096

// declined is the assembly's answer in the rare cases that it leaves to Go:
// crowded buckets, tabled counts, and reads near the end of the page.
const declined = MaxCount

// lanes says, for each width, how to compare many low parts in one word.
//
//nolint:unused // the assembly reads it
var lanes = func() (table [64]struct{ ones, tops, bits, _ uint64 }) {
	for width := uint64(1); width <= maxWidth; width++ {
		t := &table[width]
		for ; t.bits+width <= maxWidth; t.bits += width {
			t.ones |= 1 << t.bits
		}
		t.tops = t.ones << (width - 1)
	}
	return table
}()

func countSparse(p *Page, v uint64) uint32 {
	if hasBMI {
		if n := countBMI(p, v); n != declined {
			return n
		}
	}
	return countSparseGo(p, v)
}

// blockLen is the most values for one call of countBlockAVX512.
const blockLen = 64

func countBatch(pages []*Page, values []uint64, counts []uint32) {
	for hasAVX512 && len(values) >= 8 {
		n := min(len(values), blockLen) &^ 7
		left := countBlockAVX512(&pages[0], &values[0], &counts[0], n, min(len(values)-n, n))
		for ; left != 0; left &= left - 1 {
			i := bits.TrailingZeros64(left)
			counts[i] = Count(pages[i], values[i])
		}
		pages, values, counts = pages[n:], values[n:], counts[n:]
	}
	if !hasBMI || len(values) == 0 {
		countBatchGo(pages, values, counts)
		return
	}
	countBatchBMI(&pages[:len(values)][0], values, &counts[:len(values)][0])
	for i, count := range counts[:len(values)] {
		if count == declined {
			counts[i] = Count(pages[i], values[i])
		}
	}
}

func locate(p *Probe, values []uint64, counts []uint32, left *leftovers) int {
	if hasBMI {
		return locateBMI(p, values, counts, left)
	}
	return locateGo(p, values, counts, left)
}

func setBits(words *[1024]uint64, values []uint64, m marks) {
	if hasAVX512 {
		n := setBitsAVX512(words, values, &m)
		values, m.start = values[n:], m.start+uint64(n)*m.step
	} else if hasAVX2 && len(values) >= 64 {
		last := len(values) - 1
		words := words[: ((values[last]-m.base)>>m.shift+m.start+uint64(last)*m.step)/64+1 : pageBits/64+1]
		setBitsAVX2(&words[0], values, &m, len(words))
		return
	}
	setBitsGo(words, values, m)
}

func packLows(packed *[PageSize + 8]byte, entries []uint64, width, low uint) {
	if hasBMI {
		packLowsBMI(packed, entries, width, low)
	} else {
		packLowsGo(packed, entries, width, low)
	}
}

func appendBits(dst, bitmap []uint64, base uint64) []uint64 {
	// The assembly writes up to 64 values a word, whether it keeps them or not.
	for hasAVX2 && len(bitmap) > 0 && cap(dst)-len(dst) >= 64 {
		words, end := min(len(bitmap), (cap(dst)-len(dst))/64, assemblyLen), &dst[:cap(dst)][len(dst)]
		if hasAVX512 {
			dst = dst[:len(dst)+listBitsAVX512(end, bitmap[:words], base)]
		} else {
			dst = dst[:len(dst)+listBitsAVX2(end, bitmap[:words], base)]
		}
		bitmap, base = bitmap[words:], base+64*uint64(words)
	}
	return appendBitsGo(dst, bitmap, base)
}

func join(p *Page, values []uint64, width, lows uint) {
	done := 0
	if hasAVX512 {
		done = joinAVX512(p, values, width, lows)
	} else if hasAVX2 {
		var places lowPlaces
		for i := range uint(8) {
			at := lows%8 + i*width
			places.bytes[i], places.bits[i] = at/8, at%8
		}
		done = joinAVX2(p, values, width, lows, &places)
	}
	joinGo(p, values, done, width, lows)
}

// lowPlaces says where each of eight low parts starts, from the byte of the first.
type lowPlaces struct{ bytes, bits [8]uint }

// lane is a Run as spliceAVX2 takes it. One without counts has a step of 0.
type lane struct {
	values []uint64
	counts *uint32
	step   int
}

func laneOf(r Run, otherwise *[17]uint32) lane {
	if r.Counts == nil {
		return lane{r.Values, &otherwise[0], 0}
	}
	return lane{r.Values, &r.Counts[:len(r.Values)][0], 4}
}

var ones = [17]uint32(AppendOnes(nil, 17))

// splice starts what mergeRuns does, for some values among many more, and returns how many of each it has taken.
func splice(dst, many, few Run) (fromMany, fromFew int) {
	if !hasAVX2 || len(few.Values) == 0 {
		return 0, 0
	}
	var unused [17]uint32
	to, a, b := laneOf(dst, &unused), laneOf(many, &ones), laneOf(few, &ones)
	return spliceAVX2(&to, &a, &b)
}

func ascending(values []uint64) int {
	done := 0
	for hasAVX2 && len(values)-done > 16 {
		n := min(len(values)-done-1, assemblyLen) &^ 15
		var pairs int
		if hasAVX512 {
			pairs = ascendingAVX512(&values[done], n)
		} else {
			pairs = ascendingAVX2(&values[done], n)
		}
		done += pairs
		if pairs < n {
			return done + 1
		}
	}
	return done + ascendingGo(values[done:])
}

//go:noescape
func countBMI(p *Page, v uint64) uint32

// countBlockAVX512 answers a multiple of eight values, and returns a bit for each
// that it declines. It prefetches the n headers from pages[ahead] on.
//
//go:noescape
func countBlockAVX512(pages **Page, values *uint64, counts *uint32, n, ahead int) uint64

// probe chooses the kernel itself, so that Probe.Count is inlined: every
// instruction saved lets the processor overlap more of successive calls.
//
//go:noescape
func probe(p *Probe, v uint64) uint32

var _ = probeGo // probe jumps to it

//go:noescape
func locateBMI(p *Probe, values []uint64, counts []uint32, left *leftovers) int

//go:noescape
func packLowsBMI(packed *[PageSize + 8]byte, entries []uint64, width, low uint)

// setBitsAVX512 and joinAVX512 return how many values they dealt with.
//
//go:noescape
func setBitsAVX512(words *[1024]uint64, values []uint64, m *marks) int

//go:noescape
func joinAVX512(p *Page, values []uint64, width, lows uint) int

//go:noescape
func listBitsAVX512(dst *uint64, bitmap []uint64, base uint64) int

// ascendingAVX512 returns how many of n pairs of neighbours ascend before one does not.
//
//go:noescape
func ascendingAVX512(values *uint64, n int) int

// The kernels for AVX2 do the same as those for AVX-512. setBitsAVX2 takes all
// the values, whose bits lie in so many words.
//
//go:noescape
func setBitsAVX2(words *uint64, values []uint64, m *marks, used int)

//go:noescape
func joinAVX2(p *Page, values []uint64, width, lows uint, places *lowPlaces) int

//go:noescape
func listBitsAVX2(dst *uint64, bitmap []uint64, base uint64) int

//go:noescape
func ascendingAVX2(values *uint64, n int) int

//go:noescape
func spliceAVX2(dst, many, few *lane) (fromMany, fromFew int)

// countBatchBMI is countBatchGo, but leaves some counts declined.
//
//go:noescape
func countBatchBMI(pages **Page, values []uint64, counts *uint32)
