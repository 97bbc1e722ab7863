package extsort

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec/sorted"
)

const (
	leafLen     = 1 << 15 // this many values and their spare stay in a core's cache
	maxPartBits = 10      // more streams than this overwhelm the cache
	maxLeafBits = 11
	workerLen   = 1 << 16 // the fewest values that are worth a goroutine
)

// sortRun sorts values with the help of spare, which is as long. Both are
// overwritten, and the result lives in them. idle is the one that holds none of
// the result's values; its front holds the counts, if there are any.
func sortRun(values, spare []uint64, multiset bool, workers int) (r sorted.Run, idle []uint64) {
	if len(values) == 0 {
		return sorted.Run{}, spare
	}
	workers = workersFor(len(values), workers)
	lo, hi, ascending := survey(values, workers)
	switch {
	case ascending:
	case !multiset && (hi-lo)/64 < uint64(len(values)/2/workers):
		return sorted.Run{Values: sortByBitmap(values, spare, lo, hi, workers)}, spare
	case radixSort(values, spare, lo, hi, workers):
		values, spare = spare, values
	}
	if sorted.Ascending(values) == len(values) {
		return sorted.Run{Values: values}, spare
	}
	var counts []uint32
	if multiset {
		counts = sorted.AppendOnes(asCounts(spare)[:0], len(values))
	}
	return sorted.JoinEqual(values, counts), spare
}

func asCounts(words []uint64) []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(words))), 2*len(words))
}

func workersFor(values, most int) int { return max(1, min(most, values/workerLen)) }

// inParallel runs work for each worker's number, and waits.
func inParallel(workers int, work func(worker int)) {
	var group sync.WaitGroup
	for w := 1; w < workers; w++ {
		group.Go(func() { work(w) })
	}
	work(0)
	group.Wait()
}

// share returns a worker's part of values.
func share(values []uint64, worker, workers int) []uint64 {
	n := (len(values) + workers - 1) / workers
	return values[worker*n : min((worker+1)*n, len(values))]
}

// survey returns the least and greatest value, and whether they are in order.
func survey(values []uint64, workers int) (lo, hi uint64, ascending bool) {
	if slices.IsSorted(values[sorted.Ascending(values)-1:]) {
		return values[0], values[len(values)-1], true
	}
	if workers == 1 {
		lo, hi = extremes(values)
		return lo, hi, false
	}
	found := make([]uint64, 2*workers)
	inParallel(workers, func(w int) { found[2*w], found[2*w+1] = extremes(share(values, w, workers)) })
	lo, hi = extremes(found)
	return lo, hi, false
}

func extremesGo(values []uint64) (lo, hi uint64) {
	lo, hi = values[0], values[0]
	for ; len(values) >= 4; values = values[4:] {
		a, b, c, d := values[0], values[1], values[2], values[3]
		lo, hi = min(lo, min(min(a, b), min(c, d))), max(hi, max(max(a, b), max(c, d)))
	}
	for _, v := range values {
		lo, hi = min(lo, v), max(hi, v)
	}
	return lo, hi
}

// sortByBitmap sorts values in place and drops repeats. Each worker marks its
// share in a bitmap of its own, in spare.
func sortByBitmap(values, spare []uint64, lo, hi uint64, workers int) []uint64 {
	lo &^= 63
	words := int((hi-lo)/64) + 1
	inParallel(workers, func(w int) {
		bitmap := spare[w*words:][:words]
		clear(bitmap)
		mark(bitmap, share(values, w, workers), lo)
	})
	for w := 1; w < workers; w++ {
		for i, word := range spare[w*words:][:words] {
			spare[i] |= word
		}
	}
	return sorted.AppendBits(values[:0:len(values)], spare[:words], lo)
}

func mark(bitmap, values []uint64, base uint64) {
	for _, v := range values {
		bitmap[(v-base)/64] |= 1 << (v % 64)
	}
}

// sortInPlace sorts values, about which nothing is known.
func sortInPlace(values, spare []uint64, workers int) {
	workers = workersFor(len(values), workers)
	if lo, hi, ascending := survey(values, workers); !ascending && radixSort(values, spare, lo, hi, workers) {
		copy(values, spare)
	}
}

// digit picks some bits of a value's distance from base.
type digit struct {
	base  uint64
	shift uint
	mask  uint64
}

// tally has a counter or a position for each value of a digit.
type tally [1 << maxLeafBits]uint32

func (d digit) of(v uint64) uint64 {
	return (v - d.base) >> (d.shift % 64) & d.mask % (1 << maxLeafBits)
}

func (t *tally) countGo(values []uint64, d digit) {
	for _, v := range values {
		t[d.of(v)]++
	}
}

// scatterGo moves each value to the position for its digit, and advances that.
func (t *tally) scatterGo(dst, values []uint64, d digit) {
	for _, v := range values {
		at := &t[d.of(v)]
		dst[*at] = v
		*at++
	}
}

// radixSort sorts values, which lie from lo to hi, and reports whether the
// result is in spare. It cuts them by their top bits into parts that fit the cache.
func radixSort(values, spare []uint64, lo, hi uint64, workers int) (moved bool) {
	width := uint(bits.Len64(hi - lo))
	if len(values) <= leafLen {
		sortLeaf(values, spare, lo, width)
		return false
	}
	partBits := min(uint(bits.Len(uint(len(values)/(leafLen/8)))), maxPartBits, width)
	d := digit{lo, width - partBits, 1<<partBits - 1}
	tallies := make([]tally, workers)
	inParallel(workers, func(w int) { tallies[w].count(share(values, w, workers), d) })
	starts := make([]uint32, d.mask+2)
	for part := range d.mask + 1 {
		at := starts[part]
		for w := range tallies {
			tallies[w][part], at = at, at+tallies[w][part]
		}
		starts[part+1] = at
	}
	inParallel(workers, func(w int) { tallies[w].scatter(spare, share(values, w, workers), d) })
	if d.shift == 0 {
		return true
	}

	// Leaves share a small spare for each worker, which stays in its cache.
	// Parts too large for that go first, while all of values is free.
	part := func(i uint64) []uint64 { return spare[starts[i]:starts[i+1]] }
	room := min(len(values)/workers, 2*leafLen)
	for i := range d.mask + 1 {
		if p := part(i); len(p) > room {
			sortInPlace(p, values[:len(p)], workers)
		}
	}
	var next atomic.Uint64
	inParallel(workers, func(w int) {
		for i := next.Add(1) - 1; i <= d.mask; i = next.Add(1) - 1 {
			if p := part(i); len(p) <= room {
				sortLeaf(p, values[w*room:][:len(p)], lo+i<<d.shift, d.shift)
			}
		}
	})
	return true
}

// sortLeaf sorts in place values that are less than 2^width above base. Two
// passes order them by enough top bits to tell nearly all apart, however wide
// they are; the few that tie are put right afterwards.
func sortLeaf(values, spare []uint64, base uint64, width uint) {
	if len(values) <= 24 {
		insertionSort(values)
		return
	}
	digitBits := min(uint(bits.Len(uint(len(values))))/2+3, maxLeafBits, (width+1)/2)
	shift := width - min(width, 2*digitBits)
	low := digit{base, shift, 1<<digitBits - 1}
	high := digit{base, shift + digitBits, low.mask}
	pass(spare, values, low)
	pass(values, spare, high)
	if shift == 0 {
		return
	}
	prefix := func(i int) uint64 { return (values[i] - base) >> (shift % 64) }
	for i := 0; ; {
		if i += sorted.Ascending(values[i:]); i == len(values) {
			return
		}
		from, tie := i-1, prefix(i)
		for from > 0 && prefix(from-1) == tie {
			from--
		}
		for i < len(values) && prefix(i) == tie {
			i++
		}
		if i-from <= 24 {
			insertionSort(values[from:i])
		} else {
			sortInPlace(values[from:i], spare[from:i], 1)
		}
	}
}

// pass copies values to dst in the order of one digit, keeping the order of ties.
func pass(dst, values []uint64, d digit) {
	var t tally
	t.count(values, d)
	at := uint32(0)
	for i, n := range t[:d.mask+1] {
		t[i], at = at, at+n
	}
	t.scatter(dst, values, d)
}

func insertionSort(values []uint64) {
	for i, v := range values {
		for ; i > 0 && values[i-1] > v; i-- {
			values[i] = values[i-1]
		}
		values[i] = v
	}
}
