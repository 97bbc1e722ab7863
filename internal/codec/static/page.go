// Package static is the codec of Static pages: pure functions over bytes.
//
// Each page is a ribbon filter (Dillinger and Walzer, 2021) of its own. A value
// stands for a linear equation over GF(2), whose unknowns are called slots. The
// page stores several solutions, called columns, each for another bit of the
// values' results. A value is present if its equation holds in every column.
// Slots are grouped in blocks of 64, and an equation involves two adjacent blocks,
// so a lookup reads one short stretch of one page.
//
// Pages are indexed by their first values, as sorted pages are. The layout is
// described in docs/format-static.md.
package static

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec"
)

// Version identifies the layout in stored data.
const Version = 1

// PageSize is the length of a page in bytes.
const PageSize = codec.PageSize

// Page is one page of a layer.
type Page = [PageSize]byte

const (
	atCount    = 8
	headerSize = 10
	blockSlots = 64

	// Starts are drawn from a range that overhangs the real one by this much at
	// both ends, and are then clamped. Otherwise the outermost slots would be in
	// too few equations to be used.
	overhang = 16
)

var le = binary.LittleEndian

// First returns the smallest value that a page was built from.
func First(page *Page) uint64 { return le.Uint64(page[:]) }

// Count returns the number of values that a page was built from.
func Count(page *Page) int { return int(le.Uint16(page[atCount:])) }

// equation says that, in column c, the slots chosen by low and high sum to bit c
// of result. The assembly knows its layout.
type equation struct {
	low, high uint64 // slots of the block, and of the next block
	result    uint64
	start     uint64 // a slot of the block; no slot below it is chosen
}

// The factors that make an equation of a value.
const (
	mix1       = 0xBF58476D1CE4E5B9
	mix2       = 0x94D049BB133111EB
	lowFactor  = 0xD6E8FEB86659FD93
	highFactor = 0xA0761D6478BD642F
)

// equation returns the equation of a value. Its low is never 0.
func (l *layout) equation(v uint64) equation {
	// The values of a page share their top bits, so they are mixed first.
	v = (v ^ v>>30) * mix1
	v = (v ^ v>>27) * mix2
	v ^= v >> 31
	a, b := bits.Mul64(v, lowFactor)
	c, d := bits.Mul64(v, highFactor)
	draw := (b >> 32) * l.draws >> 32
	start := min(l.firstStart+max(draw, overhang)-overhang, l.lastStart)
	return equation{low: (a ^ b | 1) << (start % blockSlots), high: c ^ d, result: v, start: start}
}

// InPage answers 1 if the page may have been built from v, and 0 if it was not.
// Whatever the page holds, it reads nothing outside it.
func (s Shape) InPage(page *Page, v uint64) uint32 {
	l := s.layout()
	return l.holds(page, l.equation(v))
}

// holds answers 1 if the equation is true in all the columns of its block. Where
// it reads depends only on the layout and the block, so it has no bounds checks.
func (l *layout) holds(page *Page, e equation) uint32 {
	at, stride, columns := l.block(e.start / blockSlots)
	next, _, _ := l.block(e.start/blockSlots + 1)
	wrong := e.result
	for c := range columns {
		sum := word(page, at+c*stride)&e.low ^ word(page, next+8*c)&e.high
		wrong ^= uint64(bits.OnesCount64(sum)&1) << (c % 64)
	}
	if wrong<<((64-columns)%64) != 0 {
		return 0
	}
	return 1
}

func word(page *Page, at uint64) uint64 {
	return le.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(page), at))[:])
}
