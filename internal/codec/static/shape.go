package static

import (
	"math"
	"sort"
)

// Shape is the geometry of a layer's pages. More slots hold more values, and
// leave each of them fewer columns.
type Shape struct {
	Slots int `json:"slots"` // unknowns in each column of a page; a multiple of 8
}

const (
	bodySize = PageSize - headerSize
	maxSlots = 8 * bodySize // one column
	minSlots = 8 * 80       // 51 columns
)

// ShapeFor returns the shape with the most slots whose Rate is at most rate.
// The lowest Rate is 2^-51, and any rate below that gets the shape that has it.
func ShapeFor(rate float64) Shape {
	// The rate never falls as slots are added.
	tooMany := sort.Search((maxSlots-minSlots)/8, func(i int) bool {
		withinRate := Shape{minSlots + 8*(i+1)}.Rate() <= rate // false for NaN
		return !withinRate
	})
	return Shape{minSlots + 8*tooMany}
}

// Valid reports whether the other methods may be used.
func (s Shape) Valid() bool { return s.Slots >= minSlots && s.Slots <= maxSlots && s.Slots%8 == 0 }

// Rate returns an upper bound of the chance that a page answers 1 for a value
// that it was not built from. It does not depend on how full the page is.
func (s Shape) Rate() float64 {
	l := s.layout()
	// A value that starts in a wide block has one more column, and so half the rate.
	var wideShare float64
	if l.narrow < l.blocks-1 {
		wideDraws := blockSlots*(l.blocks-1-l.narrow) + overhang
		wideShare = float64(wideDraws)/float64(l.draws) - 0x1p-32 // a draw is made from 32 bits
	}
	return math.Ldexp(1-wideShare/2, -int(l.columns))
}

// BitsPerValue estimates the size of a large layer, for planning. It includes
// the 14 bytes that each page adds to its segment's index and checksums.
func (s Shape) BitsPerValue() float64 {
	// The share of slots left unused is fitted to measurements. It grows with
	// the slots, because the first crowded stretch ends the page.
	slots := float64(s.Slots)
	unused := 0.0089*math.Log(1+slots/500) + 0.0015
	return 8 * (PageSize + 14) / (slots * (1 - unused))
}

// layout is what follows from a Shape: where values start, and where the blocks
// lie in a page. Block 0 may lack some of its lowest slots, so that the number of
// slots can suit the rate closely. The other blocks end with the page.
type layout struct {
	blocks  uint64
	narrow  uint64 // the blocks before this one have `columns` columns, and the rest one more
	columns uint64

	firstStart, lastStart uint64 // slots
	draws                 uint64 // the starts, and the overhang at both ends

	firstStride uint64 // the bytes of a column in block 0
	origin      uint64 // where block 0 would begin if it were whole; it may wrap below 0
}

func (s Shape) layout() layout {
	slots := uint64(s.Slots)
	l := layout{blocks: (slots + blockSlots - 1) / blockSlots, columns: maxSlots / slots}
	spareWords := (maxSlots - l.columns*slots) / blockSlots
	wide := min(spareWords, l.blocks-1)
	l.narrow = l.blocks - wide
	l.firstStart, l.lastStart = l.blocks*blockSlots-slots, (l.blocks-1)*blockSlots-1
	l.draws = slots - blockSlots + 2*overhang
	l.firstStride = 8 - l.firstStart/8
	l.origin = PageSize - 8*(l.blocks*l.columns+wide)
	return l
}

// block says where a block's columns are. Column c is the 8 bytes from at + c*stride.
// In block 0 the bits of the missing slots belong to whatever lies before the column.
func (l *layout) block(n uint64) (at, stride, columns uint64) {
	if n == 0 {
		return headerSize + l.firstStride - 8, l.firstStride, l.columns
	}
	wideBefore := max(n, l.narrow) - l.narrow
	return l.origin + 8*(n*l.columns+wideBefore), 8, l.columns + min(max(n+1, l.narrow)-l.narrow, 1)
}
