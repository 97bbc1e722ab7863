package sorted

import (
	"math"
	"math/bits"
	"unsafe"
)

// maxIndexPages is the most pages that an Index can describe.
const maxIndexPages = 1 << 16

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

// indexSize returns the length of the Index of so many pages.
func indexSize(pages int) int {
	return indexHeaderSize + 8*indexPadding + 2 + indexBytesPerPage*pages
}

// AppendIndex appends to dst the Index of the pages with these first values,
// which must ascend. It panics if there are more than 65,536.
func AppendIndex(dst []byte, firsts []uint64) []byte {
	n := uint64(len(firsts))
	if n > maxIndexPages {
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

// pages returns the number of pages described, or 0 if x is too short for it.
func (x Index) pages() int {
	if len(x) < indexHeaderSize {
		return 0
	}
	n := le.Uint32(x[8:])
	if n > maxIndexPages || len(x) < indexSize(int(n)) {
		return 0
	}
	return int(n)
}

// Find returns the last page whose first value is at most v, or 0 if there is
// none. Whatever x holds, the result is 0 or less than the number of pages.
func (x Index) Find(v uint64) int {
	f := x.finder()
	if f.pages == 0 {
		return 0
	}
	return int(f.find(v))
}

// finder is an Index whose length has been checked. Its tables are read without
// bounds checks, which would double the cost of find.
type finder struct {
	pages, low, scale uint64
	firsts, slots     unsafe.Pointer
}

func (x Index) finder() finder {
	n := uint64(x.pages())
	if n == 0 {
		return finder{}
	}
	firsts := x[indexHeaderSize:]
	return finder{n, le.Uint64(firsts), le.Uint64(x), unsafe.Pointer(&firsts[0]), unsafe.Pointer(&firsts[8*(n+indexPadding)])}
}

func (f *finder) first(page uint64) uint64 {
	return le.Uint64((*[8]byte)(unsafe.Add(f.firsts, 8*page))[:])
}

func (f *finder) find(v uint64) uint64 {
	both := uint64(le.Uint32((*[4]byte)(unsafe.Add(f.slots, 2*slotOf(v, f.low, f.scale, f.pages)))[:]))
	hi := min(both>>16, f.pages-1)
	lo := min(both&0xffff, hi)
	for hi-lo > indexPadding {
		half := (hi - lo + 1) / 2
		size := hi - lo - half
		_, below := bits.Sub64(v, f.first(lo+half), 0)
		lo += half & (below - 1)
		hi = lo + size
	}
	_, a := bits.Sub64(v, f.first(lo+1), 0)
	_, b := bits.Sub64(v, f.first(lo+2), 0)
	return min(lo+2-a-b, hi)
}

// IndexSize is the length in bytes of the Index of so many pages.
func IndexSize(pages int) int { return 30 + 10*pages }
