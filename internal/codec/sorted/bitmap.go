package sorted

import "math/bits"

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
	setBits(&words, values, marks{base: values[0] &^ 63})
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

// marks gives value number i, v, the bit (v-base)>>shift + start + i*step.
type marks struct{ base, shift, start, step uint64 }

// setBitsGo sets the values' bits, which must ascend. The word in hand stays in
// a register, since neighbours would otherwise wait for each other's stores.
func setBitsGo(words *[1024]uint64, values []uint64, m marks) {
	var word, at uint64
	for i, v := range values {
		pos := (v-m.base)>>(m.shift%64) + m.start + uint64(i)*m.step
		if pos/64 != at || i == 0 {
			word = words[pos/64%1024]
		}
		at, word = pos/64, word|1<<(pos%64)
		words[at%1024] = word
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
	values := AppendBits(resize(buf.Values, n+64)[:0], words[:], first&^63)
	buf.Values = values
	return n > 0 && n == len(values) && values[0] == first && values[n-1] >= first
}

// AppendBits appends base+i to dst for each bit i that is set in bitmap. It may
// overwrite any of dst's spare capacity.
func AppendBits(dst, bitmap []uint64, base uint64) []uint64 { return appendBits(dst, bitmap, base) }

func appendBitsGo(dst, bitmap []uint64, base uint64) []uint64 {
	for _, word := range bitmap {
		for ; word != 0; word &= word - 1 {
			dst = append(dst, base+uint64(bits.TrailingZeros64(word)))
		}
		base += 64
	}
	return dst
}
