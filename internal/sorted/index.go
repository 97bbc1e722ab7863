package sorted

import (
	"math"
	"math/bits"
	"unsafe"
)

// MaxIndexPages is the most pages that an Index can describe.
const MaxIndexPages = 1 << 16

// Index finds the page for a value. It is used in place, and may be followed by
// padding.
//
// The span of the pages' first values is cut into one equal slot a page, and a
// table gives the pages that each slot can lead to: on even data, at most three.
type Index []byte

const (
	indexHeaderSize   = 12 // scale, pages
	indexPadding      = 2  // first values past the last page, so that Find can read ahead
	indexBytesPerPage = 8 + 2
)

// IndexSize returns the length of the Index of so many pages.
func IndexSize(pages int) int {
	return indexHeaderSize + 8*indexPadding + 2 + indexBytesPerPage*pages
}

// AppendIndex appends to dst the Index of the pages with these first values,
// which must ascend. It panics if there are more than MaxIndexPages.
func AppendIndex(dst []byte, firsts []uint64) []byte {
	n := uint64(len(firsts))
	if n > MaxIndexPages {
		panic("sorted: too many pages for one index")
	}
	scale := uint64(math.MaxUint64)
	if n > 0 && firsts[n-1]-firsts[0] > n {
		scale, _ = bits.Div64(n, 0, firsts[n-1]-firsts[0])
	}
	dst = le.AppendUint32(le.AppendUint64(dst, scale), uint32(n))
	for _, first := range firsts {
		dst = le.AppendUint64(dst, first)
	}
	for range indexPadding {
		dst = le.AppendUint64(dst, math.MaxUint64)
	}
	page := uint64(0)
	for slot := range n + 1 {
		for page+1 < n && slotOf(firsts[page+1], firsts[0], scale, n) < slot {
			page++
		}
		dst = le.AppendUint16(dst, uint16(page))
	}
	return dst
}

func slotOf(v, first, scale, pages uint64) uint64 {
	slot, _ := bits.Mul64(max(v, first)-first, scale)
	return min(slot, pages-1)
}

// Pages returns the number of pages described, or 0 if x is too short for it.
func (x Index) Pages() int {
	if len(x) < indexHeaderSize {
		return 0
	}
	n := le.Uint32(x[8:])
	if n > MaxIndexPages || len(x) < IndexSize(int(n)) {
		return 0
	}
	return int(n)
}

// First returns the first value of a page, which must be less than Pages.
func (x Index) First(page int) uint64 { return le.Uint64(x[indexHeaderSize+8*page:]) }

// Find returns the last page whose first value is at most v, or 0 if there is
// none. Whatever x holds, the result is 0 or less than Pages.
func (x Index) Find(v uint64) int {
	n := uint64(x.Pages())
	if n < 2 {
		return 0
	}
	firsts, slots := x.tables(n)
	lo, hi := slots.pages(slotOf(v, firsts.at(0), le.Uint64(x), n))
	if hi-lo > indexPadding || hi >= n {
		lo, hi = firsts.narrow(v, lo, min(hi, n-1))
	}
	return int(firsts.pick(v, lo, hi))
}

// FindBatch sets pages[i] to Find(values[i]) for each value.
func (x Index) FindBatch(values []uint64, pages []uint32) {
	pages = pages[:len(values)]
	n := x.Pages()
	if n < 2 {
		clear(pages)
		return
	}
	for i := 0; i < len(values); i++ {
		if i += findEasy(x, n, values[i:min(len(values), i+assemblyLen)], pages[i:]); i < len(values) {
			pages[i] = uint32(x.Find(values[i]))
		}
	}
}

// The tables of an Index are read without bounds checks, which would double the
// cost of Find. Pages has checked their lengths.
type (
	firstTable struct{ start unsafe.Pointer }
	slotTable  struct{ start unsafe.Pointer }
)

func (x Index) tables(pages uint64) (firstTable, slotTable) {
	firsts := unsafe.Add(unsafe.Pointer(unsafe.SliceData(x)), indexHeaderSize)
	return firstTable{firsts}, slotTable{unsafe.Add(firsts, 8*(pages+indexPadding))}
}

// pages returns the first and last page that a slot can lead to.
func (t slotTable) pages(slot uint64) (lo, hi uint64) {
	both := uint64(le.Uint32((*[4]byte)(unsafe.Add(t.start, 2*slot))[:]))
	return both & 0xffff, both >> 16
}

func (t firstTable) at(page uint64) uint64 {
	return le.Uint64((*[8]byte)(unsafe.Add(t.start, 8*page))[:])
}

// narrow halves the pages from lo to hi until pick can choose among them.
func (t firstTable) narrow(v, lo, hi uint64) (uint64, uint64) {
	lo = min(lo, hi)
	for hi-lo > indexPadding {
		half := (hi - lo + 1) / 2
		size := hi - lo - half
		_, below := bits.Sub64(v, t.at(lo+half), 0)
		lo += half & (below - 1)
		hi = lo + size
	}
	return lo, hi
}

func (t firstTable) pick(v, lo, hi uint64) uint64 {
	next := (*[16]byte)(unsafe.Add(t.start, 8*lo+8))
	_, a := bits.Sub64(v, le.Uint64(next[:]), 0)
	_, b := bits.Sub64(v, le.Uint64(next[8:]), 0)
	return min(lo+2-a-b, hi)
}
