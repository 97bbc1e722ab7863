package sorted

import (
	"math/bits"
	"slices"
)

// A bitmap page covers bitmapBits values from its first. Value v is bit
// v mod bitmapBits, wherever the page starts, so that a lookup can fetch the
// header and the bit at the same time.
const (
	bitmapBits  = pageBits - 8*headerSize
	bitmapWords = bitmapBits / 64
)

// bitOf returns the byte of a bitmap page that holds v, and v's place in it.
func bitOf(v uint64) (at, shift uint) {
	return headerSize + uint(v%bitmapBits)/8, uint(v % 8)
}

func countBitmap(p *Page, v uint64) uint32 {
	at, shift := bitOf(v)
	bit := p[at] >> shift & 1
	if first := First(p); v < first || v-first >= bitmapBits {
		return 0
	}
	return uint32(bit * p[atUnit])
}

func encodeBitmap(p *Page, values []uint64, unit uint32) {
	startPage(p, values[0], kindBitmap, unit, len(values))
	var words [1024]uint64 // bitmapWords+1 are used; this size needs no bounds checks
	setBits(&words, values, values[0]&^63)
	// The first and last word can be two ends of the same word of the page.
	words[0] |= words[bitmapWords]
	at := values[0] / 64 % bitmapWords
	for _, w := range words[:bitmapWords] {
		le.PutUint64(p[headerSize+8*at:], w)
		if at++; at == bitmapWords {
			at = 0
		}
	}
}

// setBits sets bit v-base for each value. It works on four distant parts at
// once, because neighbours would wait for each other's stores.
func setBits(words *[1024]uint64, values []uint64, base uint64) {
	n := len(values) / 4
	a, b, c, d := values[:n], values[n:][:n], values[2*n:][:n], values[3*n:][:n]
	set := func(v uint64) { words[(v-base)/64%1024] |= 1 << (v % 64) }
	for i := range a {
		set(a[i])
		set(b[i])
		set(c[i])
		set(d[i])
	}
	for _, v := range values[4*n:] {
		set(v)
	}
}

func decodeBitmap(p *Page, buf *Run) bool {
	first := First(p)
	var words [bitmapWords + 1]uint64
	at := first / 64 % bitmapWords
	for i := range words {
		words[i] = le.Uint64(p[headerSize+8*at:])
		if at++; at == bitmapWords {
			at = 0
		}
	}
	below := uint64(1)<<(first%64) - 1
	words[0] &^= below
	words[bitmapWords] &= below
	n := int(field(p, atEntries))
	values := AppendBits(slices.Grow(buf.Values[:0], n), words[:], first&^63)
	buf.Values = values
	return n > 0 && n == len(values) && values[0] == first && values[n-1] >= first
}

// AppendBits appends base+i to dst for each bit i that is set in bitmap. It may
// overwrite any of dst's spare capacity.
func AppendBits(dst, bitmap []uint64, base uint64) []uint64 { return appendBitsGo(dst, bitmap, base) }

func appendBitsGo(dst, bitmap []uint64, base uint64) []uint64 {
	for _, word := range bitmap {
		for ; word != 0; word &= word - 1 {
			dst = append(dst, base+uint64(bits.TrailingZeros64(word)))
		}
		base += 64
	}
	return dst
}
