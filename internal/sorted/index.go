package sorted

import (
	"math"
	"math/bits"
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
	n := x.Pages()
	if n == 0 {
		return 0
	}
	slot := int(slotOf(v, x.First(0), le.Uint64(x), uint64(n)))
	at := indexHeaderSize + 8*(n+indexPadding) + 2*slot
	bounds := le.Uint32(x[at : at+4])
	hi := min(int(bounds>>16), n-1)
	lo := min(int(bounds&0xffff), hi)
	for hi-lo > indexPadding {
		half := (hi - lo + 1) / 2
		_, below := bits.Sub64(v, x.First(lo+half), 0)
		size := hi - lo - half
		lo += half & int(below-1)
		hi = lo + size
	}
	at = indexHeaderSize + 8*(lo+1)
	next := x[at : at+16]
	_, a := bits.Sub64(v, le.Uint64(next), 0)
	_, b := bits.Sub64(v, le.Uint64(next[8:]), 0)
	return min(lo+2-int(a+b), hi)
}

// FindBatch sets pages[i] to Find(values[i]) for each value.
func (x Index) FindBatch(values []uint64, pages []uint32) {
	pages = pages[:len(values)]
	for i, v := range values {
		pages[i] = uint32(x.Find(v))
	}
}
