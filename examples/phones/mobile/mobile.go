// Package mobile makes up distinct 11-digit mobile numbers in shuffled order,
// without storing them.
package mobile

import "math/bits"

const (
	// First is the lowest number.
	First = 13_000_000_000
	// Span is how many numbers there are, up to 19,999,999,999.
	Span = 7_000_000_000
)

// Shuffle is a fixed, random-looking order of a range of numbers. It lays the
// range out as a grid, and in turn rotates each column and reorders each row.
// Each step can be undone, so no number comes twice.
type Shuffle struct {
	rows       uint64
	columnBits uint
}

// NewShuffle shuffles the first span numbers, rounded up to fill the grid.
func NewShuffle(span uint64) Shuffle {
	columnBits := uint(bits.Len64(span) / 2)
	return Shuffle{min((span-1)>>columnBits+1, Span>>columnBits), columnBits}
}

// Len returns how many numbers the shuffle has.
func (s Shuffle) Len() uint64 { return s.rows << s.columnBits }

// At returns the number at position i, which is below Len.
func (s Shuffle) At(i uint64) uint64 {
	shift := s.columnBits & 63
	mask := uint64(1)<<shift - 1
	row, column := i>>shift, i&mask
	row = s.rotate(row, column)
	column ^= scramble(row) & mask
	row = s.rotate(row, column)
	column ^= scramble(row) & mask
	return First + row<<shift + column
}

// Fill sets dst to the numbers from position i on.
func (s Shuffle) Fill(dst []uint64, i uint64) {
	for j := range dst {
		dst[j] = s.At(i + uint64(j))
	}
}

func (s Shuffle) rotate(row, column uint64) uint64 {
	row += scramble(column) * s.rows >> 32
	return min(row, row-s.rows) // modulo rows, as the difference wraps when negative
}

// scramble returns 32 bits that look unrelated to x.
func scramble(x uint64) uint64 {
	return (x + 0x2545f491) * (x ^ 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9 >> 32
}
