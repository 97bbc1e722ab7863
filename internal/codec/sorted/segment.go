package sorted

import (
	"sync/atomic"
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec"
)

// Segment is a row of pages with their Index, as a Probe sees them. Several
// Probes may share it. The zero value is closed: all its values are unready.
// Calls of Open must not overlap each other; all else may run side by side.
type Segment struct {
	// A value less than reach above origin is first looked for in cells. The
	// first Open sets the plain fields, before reach and open.
	reach  atomic.Uint64
	origin uint64
	cells  []cell
	base   unsafe.Pointer // the span's, one load nearer
	span   *codec.Span
	finder finder
	open   atomic.Uint32
	// usual is where the highs start in one of the sparse pages, in bytes, and
	// 16 bits up where the lows do. The other pages are much the same.
	usual atomic.Uint32
}

// spanFields puts the offsets of a span's fields in go_asm.h.
type spanFields codec.Span //nolint:unused // the assembly uses it

// cell stands for bitmapBits values from a multiple of that, which are the bits
// 0 and on of any bitmap page. It names the verified pages that hold its first
// and its last values, so that a lookup reads neither the Index nor a header,
// and has one cache miss. Each half is a page's number<<16 plus its share.
type cell struct {
	head atomic.Uint32 // the bits below the share
	tail atomic.Uint32 // the bits from cellCarry less the share on
}

const (
	cellCarry = 1 << 15
	// cachedPages is a segment so small that fetching ahead costs more than it saves.
	cachedPages = 512
)

// Open lets lookups use x, which the caller has verified, and the pages that
// are ready. Every call must pass the same memory. It reads x and no page, and
// returns ErrBadPage if x is not of so many pages.
func (s *Segment) Open(pages *codec.Span, x Index) error {
	if s.span == nil {
		f := x.finder()
		if f.pages == 0 || f.pages != pages.Pages {
			return ErrBadPage
		}
		from, to := denseCells(&f)
		s.base, s.span, s.finder = pages.Base, pages, f
		s.origin, s.cells = from*bitmapBits, make([]cell, to-from)
		s.reach.Store((to - from) * bitmapBits)
	}
	s.open.Store(1)
	return nil
}

// denseCells returns the cells that hold most of the pages which look like
// bitmaps, at no more than two cells for each such page of the segment.
func denseCells(f *finder) (from, to uint64) {
	dense := func(page uint64) bool { return f.first(page+1)-f.first(page) < bitmapBits*9/8 }
	var all, inside, most, start uint64
	for page := range f.pages - 1 {
		if dense(page) {
			all++
		}
	}
	for page := uint64(0); all > 0 && page < f.pages-1; page++ {
		if !dense(page) {
			continue
		}
		end := f.first(page+1)/bitmapBits + 2
		for inside++; start < page && (!dense(start) || end-f.first(start)/bitmapBits > 2*all+2); start++ {
			if dense(start) {
				inside--
			}
		}
		if inside > most {
			most, from, to = inside, f.first(start)/bitmapBits, end
		}
	}
	if to-from > 2*all+2 { // the Index has changed under us
		return 0, 0
	}
	return from, to
}

// Learn speeds up the lookups in a page. Call it after Open, each time that the
// span has marked the page ready. It reads the page and the Index.
func (s *Segment) Learn(page int) {
	n, p := uint64(page), s.span.Page(uint64(page))
	isLast := n+1 == s.span.Pages
	if kind(p) == kindSparse && !isLast && s.span.Pages > cachedPages {
		l := layoutOf(p)
		s.usual.Store(uint32(l.highs()/8 | min(l.lows()/8, PageSize)<<16))
	}
	first := First(p)
	if kind(p) != kindBitmap || p[atUnit] != 1 || first != s.finder.first(n) || first-s.origin >= s.reach.Load() {
		return
	}
	// The next segment may begin anywhere after the last value.
	length := min(s.finder.first(n+1)-first, bitmapBits)
	for isLast && length > 0 && countBitmap(p, first+length-1) == 0 {
		length--
	}
	at, start := (first-s.origin)/bitmapBits, first%bitmapBits
	if start+length < bitmapBits || first < s.origin {
		return
	}
	s.cells[at].tail.Store(uint32(n<<16 | (cellCarry - start)))
	if at+1 < uint64(len(s.cells)) {
		s.cells[at+1].head.Store(uint32(n<<16 | (start + length - bitmapBits)))
	}
}

// Close withdraws the Index, until the next Open, and all that was learnt. Call
// it before the span forgets its pages, which alone does not withdraw them.
func (s *Segment) Close() {
	s.open.Store(0)
	if s.reach.Load() > 0 {
		for i := range s.cells {
			s.cells[i].head.Store(0)
			s.cells[i].tail.Store(0)
		}
	}
}

// byteOf returns the byte whose bit v%8 is v's count, or nil if no cell knows it.
func (s *Segment) byteOf(v uint64) *byte {
	if reach := s.reach.Load(); reach == 0 || v-s.origin >= reach {
		return nil
	}
	c, bit := &s.cells[(v-s.origin)/bitmapBits], uint32((v-s.origin)%bitmapBits)
	head, tail := c.head.Load()+(cellCarry-1-bit), c.tail.Load()+bit
	half := head ^ (head^tail)&-(tail/cellCarry&1) // a branch would be mispredicted
	if half&cellCarry == 0 {
		return nil
	}
	return (*byte)(unsafe.Add(s.base, half>>16*PageSize+headerSize+bit/8))
}

// pageOf returns the page for v, or nil if that or the Index is not ready.
func (s *Segment) pageOf(v uint64) *Page {
	if s.open.Load() == 0 {
		return nil
	}
	n := s.finder.find(v)
	if !s.span.IsReady(n) {
		return nil
	}
	return s.span.Page(n)
}
