// Package bloom is the codec of Bloom pages: pure functions over bytes.
//
// All bits of a value lie in one page of 64 cache lines. The page is cut into
// Shape.Lines equal groups; the value picks one line in each group, and one bit
// in each of that line's eight 64-bit words.
package bloom

import (
	"math/bits"
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec"
)

// Version identifies the layout in stored data.
const Version = 1

// Sizes in bytes.
const (
	PageSize = codec.PageSize
	LineSize = 64
)

// MaxLines is the most lines that a value has.
const MaxLines = 8

// Line is one cache line of a page.
type Line = [8]uint64

// factors spread a value over its lines. Of the product, the top bits choose
// the line, and eight 6-bit fields from bit 10 up choose the bits.
var factors = [MaxLines]uint64{
	0xD6E8FEB86659FD93, 0xA0761D6478BD642F, 0xE7037ED1A0B428DB, 0x8EBC6AF09C88C6E3,
	0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53,
}

// Shape is the geometry of a layer. Its segments cut the values into equal ranges.
type Shape struct {
	Segments int `json:"segments"` // a power of two
	Pages    int `json:"pages"`    // in each segment
	Lines    int `json:"lines"`    // of each value: 1, 2, 4 or 8
}

// Valid reports whether the other methods may be used.
func (s Shape) Valid() bool {
	return s.Pages > 0 && s.Segments > 0 && bits.OnesCount(uint(s.Segments)) == 1 &&
		s.Lines <= MaxLines && s.Lines > 0 && bits.OnesCount(uint(s.Lines)) == 1
}

// Bytes is the size of all pages.
func (s Shape) Bytes() int64 { return int64(s.Segments) * int64(s.Pages) * PageSize }

// Range returns the first and the last value of a segment.
func (s Shape) Range(segment int) (first, last uint64) {
	width := ^uint64(0) >> bits.TrailingZeros(uint(s.Segments))
	first = uint64(segment) * (width + 1)
	return first, first + width
}

// Locate returns the segment of v, and its page within that segment.
func (s Shape) Locate(v uint64) (segment, page int) {
	i, rest := bits.Mul64(v, uint64(s.Segments))
	p, _ := bits.Mul64(rest, uint64(s.Pages))
	return int(i), int(p)
}

// Pattern holds the eight bit positions of a value within one line.
type Pattern uint64

// Line returns the byte offset, within its page, of v's n-th line, and v's bits there.
func (s Shape) Line(v uint64, n int) (offset int, pattern Pattern) {
	return s.group(n).line(v)
}

// group is the part of a page that holds the n-th line of its values. The kernels know its layout.
type group struct{ factor, shift, offset uint64 }

func (s Shape) group(n int) group {
	log := uint64(bits.TrailingZeros(uint(s.Lines)))
	return group{factor: factors[n], shift: 58 + log, offset: uint64(n) * PageSize >> log}
}

func (g group) line(v uint64) (offset int, pattern Pattern) {
	w := v * g.factor
	return int(g.offset + w>>(g.shift&63)*LineSize), Pattern(w)
}

// Bit returns the position of the pattern's bit in a word of the line.
func (p Pattern) Bit(word int) uint { return uint(p>>(10+6*uint(word))) & 63 }

// In returns 1 if line has all the pattern's bits, else 0.
func (p Pattern) In(line *Line) uint32 { return uint32(p.lowHalf(line)&p.highHalf(line)) & 1 }

// The halves answer in their lowest bit. They are small enough to be inlined, which In is not.

func (p Pattern) lowHalf(line *Line) uint64 {
	return line[0] >> (p >> 10 & 63) & (line[1] >> (p >> 16 & 63)) & (line[2] >> (p >> 22 & 63)) & (line[3] >> (p >> 28 & 63))
}

func (p Pattern) highHalf(line *Line) uint64 {
	return line[4] >> (p >> 34 & 63) & (line[5] >> (p >> 40 & 63)) & (line[6] >> (p >> 46 & 63)) & (line[7] >> (p >> 52 & 63))
}

func (p Pattern) set(line *Line) {
	line[0] |= 1 << (p >> 10 & 63)
	line[1] |= 1 << (p >> 16 & 63)
	line[2] |= 1 << (p >> 22 & 63)
	line[3] |= 1 << (p >> 28 & 63)
	line[4] |= 1 << (p >> 34 & 63)
	line[5] |= 1 << (p >> 40 & 63)
	line[6] |= 1 << (p >> 46 & 63)
	line[7] |= 1 << (p >> 52 & 63)
}

// Add sets the bits of values in the pages of the segment that they all belong to.
func (s Shape) Add(segment []byte, values []uint64) {
	base := unsafe.Pointer(&segment[:s.Pages*PageSize][0])
	for at := 0; at < len(values); at += maxRun {
		run := values[at:min(at+maxRun, len(values))]
		for n := range s.Lines {
			g := s.group(n)
			setLines(base, &s, &g, run)
		}
	}
}

// Or adds all values of src to dst, which has the same shape.
func Or(dst, src []byte) {
	to := words(dst)
	for i, w := range words(src)[:len(to)] {
		to[i] |= w
	}
}

// SetBits counts the ones in pages.
func SetBits(pages []byte) uint64 {
	var a, b, c, d int
	for w := words(pages); len(w) >= 4; w = w[4:] {
		a += bits.OnesCount64(w[0])
		b += bits.OnesCount64(w[1])
		c += bits.OnesCount64(w[2])
		d += bits.OnesCount64(w[3])
	}
	return uint64(a) + uint64(b) + uint64(c) + uint64(d)
}

func words(b []byte) []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/8)
}
