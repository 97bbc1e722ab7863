// Package codec holds what the layouts of pages share. The layouts themselves are
// the packages below it, which are pure functions over pages and know no files.
//
// A Span tells a codec where a segment's pages are in memory. A Goal divides a
// filter's false-positive rate among its layers, so that their sum stays under
// the target however far the filter grows.
package codec

import (
	"math"
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// PageSize is the length of a page in bytes.
const PageSize = 4096

// Unready is a lookup's answer for a value whose page may not be read. It has
// every bit but the lowest, so it outlasts being ORed with any other answer.
// A count can reach it too, and is then merely looked up again.
const Unready = math.MaxUint32 - 1

// Span is a segment's pages, and says which of them may be read. The kernels know
// its layout. All calls may run side by side, but for two of Attach.
type Span struct {
	Base  unsafe.Pointer // set before any page is ready
	Pages uint64         // 0 sends every value to page 0
	end   atomic.Pointer[byte]
	ready []atomic.Uint32 // a bit for each page
}

// Zeros is a page without values. Nobody changes it.
var Zeros [PageSize / 8]uint64

var noEnd byte = 1

// Init prepares a span of so many pages, none of them ready. A span of no
// pages is ready at once, and reads as zeros.
func (s *Span) Init(pages int) {
	s.Pages, s.ready = uint64(pages), make([]atomic.Uint32, pages/32+1)
	if s.end.Store(&noEnd); pages == 0 {
		s.Base = unsafe.Pointer(&Zeros)
		s.MarkReady(0)
	}
}

// Attach gives the span its memory: the pages, and then more whose last byte is not 0.
func (s *Span) Attach(memory []byte) {
	s.Base = unsafe.Pointer(&memory[0])
	s.end.Store(&memory[len(memory)-1])
}

// Page returns a page of an attached span.
func (s *Span) Page(n uint64) *[PageSize]byte {
	return (*[PageSize]byte)(unsafe.Add(s.Base, n*PageSize))
}

// IsReady reports whether a page may be read.
func (s *Span) IsReady(page uint64) bool { return s.ready[page/32].Load()>>(page%32)&1 != 0 }

// MarkReady lets lookups read a page.
func (s *Span) MarkReady(page uint64) { s.ready[page/32].Or(1 << (page % 32)) }

// ReadyPages is the number of pages that may be read.
func (s *Span) ReadyPages() (n int) {
	for i := range s.ready {
		n += bits.OnesCount32(s.ready[i].Load())
	}
	return n
}

// Forget withdraws every page.
func (s *Span) Forget() {
	for i := range (s.Pages + 31) / 32 {
		s.ready[i].Store(0)
	}
}

// Whole reports whether the memory still has its full length, and so vouches
// for what was read before. Cutting a mapped file zeroes the rest of a page
// without a fault, and zeros would read as "absent". It may fault.
func (s *Span) Whole() bool { return *s.end.Load() != 0 }

// AllWhole is Whole for many spans, with their cache misses overlapped.
func AllWhole(spans []*Span) bool {
	for _, s := range spans {
		if !s.Whole() {
			return false
		}
	}
	return true
}
