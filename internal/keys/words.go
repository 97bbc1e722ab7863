package keys

import (
	"encoding/binary"
)

// Text is handled eight bytes at a time, the first in a word's low byte.

const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
	caseBits = 0x20 * eachByte // set in lower-case letters, and in digits
)

// within sets the high bit of each byte of w that lies in [first, last]. It is
// meaningful up to the first byte that is not ASCII.
func within(w, first, last uint64) uint64 {
	return ((w + (0x80-first)*eachByte) ^ (w + (0x7F-last)*eachByte)) & highBits
}

// notHex sets the high bit of some byte, unless all of w is hex digits.
func notHex(w uint64) uint64 { return w | ^(within(w, '0', '9') | within(w|caseBits, 'a', 'f')) }

func lowerWord(w uint64) uint64 { return w | within(w, 'A', 'Z')>>2 }

// wordAt returns the eight bytes from text[i] on, with zeros past the end.
func wordAt(text []byte, i int) (w uint64) {
	last := len(text) - 8
	if i <= last {
		return binary.LittleEndian.Uint64(text[i : i+8])
	}
	if last >= 0 {
		return binary.LittleEndian.Uint64(text[last:]) >> (8 * uint(i-last))
	}
	for j := len(text) - 1; j >= i; j-- {
		w = w<<8 | uint64(text[j])
	}
	return w
}

// shortRune decodes the character that a word starts with, if that takes two or
// three bytes, or returns 0. Unlike utf8.DecodeRune it needs no call. It lets
// surrogates pass.
func shortRune(w uint64) (r uint16, size int) {
	// The second tests refuse a long spelling of a lower character.
	if w&0xC0E0 == 0x80C0 && w&0x1E != 0 {
		return uint16(w&0x1F<<6 | w>>8&0x3F), 2
	}
	if w&0xC0C0F0 == 0x8080E0 && w&0x200F != 0 {
		return uint16(w<<12 | w>>2&0xFC0 | w>>16&0x3F), 3
	}
	return 0, 0
}

// lowerWords copies key to dst in lower case, if it is ASCII. dst has room for
// a word more than key.
func lowerWords(dst, key []byte) (ascii bool) {
	var all uint64
	for i := 0; i < len(key); i += 8 {
		w := wordAt(key, i)
		all |= w
		binary.LittleEndian.PutUint64(dst[i:i+8], lowerWord(w))
	}
	return all&highBits == 0
}

// lowerHexWords is lowerWords for a key that must be hex digits.
func lowerHexWords(dst, key []byte) (hex bool) {
	var bad uint64
	for i := 0; i < len(key); i += 8 {
		w := wordAt(key, i)
		if left := len(key) - i; left < 8 {
			w |= '0' * eachByte << (8 * left & 63)
		}
		bad |= notHex(w)
		binary.LittleEndian.PutUint64(dst[i:i+8], w|caseBits)
	}
	return bad&highBits == 0
}
