package keys

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
)

// These parsers take the usual spellings of addresses without allocating. They
// give up on all others, which net/netip then reads.

// ipQuickly writes the normal form of an address to dst.
func ipQuickly(dst, key []byte) (ok bool) {
	const mappedPrefix = 0xFFFF << 32
	n, ok := parseDotted(key)
	if !ok {
		if parseGroups((*[ipBytes]byte)(dst), cutAround(bytes.TrimSpace(key), '[', ']')) {
			return len(key) <= maxAddressBytes
		}
		n, ok = ipv4Quickly(key)
	}
	binary.BigEndian.PutUint64(dst, 0)
	binary.BigEndian.PutUint64(dst[8:], mappedPrefix|n)
	return ok
}

// ipv4Quickly reads the spellings of an IPv4 address that fill whole files:
// plain, padded, mapped, with a port or /32, or as a number.
func ipv4Quickly(key []byte) (n uint64, ok bool) {
	if len(key) > maxAddressBytes {
		return 0, false
	}
	key = bytes.TrimSpace(key)
	if n, ok := addressNumber(key); ok {
		return n, true
	}
	if rest, isMapped := bytes.CutPrefix(key, []byte("::ffff:")); isMapped {
		key = rest
	} else if colon := bytes.IndexByte(key, ':'); colon >= 0 && isPort(key[colon+1:]) {
		key = key[:colon]
	} else {
		key = bytes.TrimSuffix(key, []byte("/32"))
	}
	if len(key) == len("000.000.000.000") {
		return parsePadded(key)
	}
	return parseDotted(key)
}

// parsePadded reads the 15 bytes of an IPv4 address whose parts have three digits.
func parsePadded(text []byte) (n uint64, ok bool) {
	ok = text[3] == '.' && text[7] == '.' && text[11] == '.'
	for i := 0; i < len(text); i += 4 {
		octet, size := leadingOctet(wordAt(text, i))
		ok = ok && size == 3 && octet <= math.MaxUint8
		n = n<<8 | uint64(octet)
	}
	return n, ok
}

// parseAllDotted returns how many keys in a row were plain IPv4 addresses.
func parseAllDotted(dst []uint64, keys [][]byte) (done int) {
	for i, key := range keys {
		n, ok := parseDotted(key)
		if !ok {
			return i
		}
		dst[i] = n
	}
	return len(keys)
}

// parseDotted reads an IPv4 address that has no leading zeros. It does not
// branch on the lengths of the parts, which no processor could predict.
func parseDotted(text []byte) (n uint64, ok bool) {
	if len(text) < len("0.0.0.0") || len(text) > len("255.255.255.255") {
		return 0, false
	}
	// A word holds two parts and their dots.
	front := wordAt(text, 0)
	a, sizeA := leadingOctet(front)
	front >>= 8 * sizeA & 63
	b, sizeB := leadingOctet(front >> 8)
	middle := sizeA + sizeB + 2
	back := wordAt(text, int(middle))
	c, sizeC := leadingOctet(back)
	back >>= 8 * sizeC & 63
	d, sizeD := leadingOctet(back >> 8)

	notDots := (front ^ '.') | (front>>(8*(sizeB+1)&63) ^ '.') | (back ^ '.')
	tooLow := (a - lowestOctet[sizeA&7]) | (b - lowestOctet[sizeB&7]) | (c - lowestOctet[sizeC&7]) | (d - lowestOctet[sizeD&7])
	ok = byte(notDots) == 0 && a|b|c|d|tooLow <= math.MaxUint8 && int(middle+sizeC+1+sizeD) == len(text)
	return uint64(a<<24 | b<<16 | c<<8 | d), ok
}

// lowestOctet has the lowest part that is written with each number of digits.
// No part has none or four.
var lowestOctet = [8]uint32{0: 1 << 16, 1: 0, 2: 10, 3: 100, 4: 1 << 16}

// leadingOctet returns the value of the digits that w starts with, and counts
// them up to four.
func leadingOctet(w uint64) (value uint32, size uint) {
	digits := uint32(w) ^ 0x30303030
	size = uint(bits.TrailingZeros32((digits|(digits+0x76767676))&0x80808080)) / 8
	digits <<= (32 - 8*size) & 31
	return (digits * (10<<8 + 1) >> 8 & 0x00FF00FF) * (100<<16 + 1) >> 16, size
}

// hexValues has the value of each hex digit, and notHexDigit for other bytes.
var hexValues = func() (values [256]uint8) {
	for c := range values {
		values[c] = notHexDigit
	}
	for value := range uint8(16) {
		values["0123456789abcdef"[value]] = value
		values["0123456789ABCDEF"[value]] = value
	}
	return values
}()

const notHexDigit = 0xFF

// parseGroups reads an IPv6 address that has no zone.
func parseGroups(dst *[ipBytes]byte, text []byte) (ok bool) {
	filled, gap := 0, -1 // gap is where in dst the "::" stands
	i := 0
	if len(text) >= 2 && text[0] == ':' && text[1] == ':' {
		i, gap = 2, 0
	}
	for i < len(text) {
		start, group := i, uint16(0)
		for ; i < len(text) && hexValues[text[i]] != notHexDigit; i++ {
			group = group<<4 | uint16(hexValues[text[i]])
		}
		if i == start || i-start > 4 || filled == ipBytes {
			return false
		}
		if i < len(text) && text[i] == '.' { // an IPv4 address ends the text
			n, ok := parseDotted(text[start:])
			if !ok || filled > ipBytes-4 {
				return false
			}
			binary.BigEndian.PutUint32(dst[filled:], uint32(n))
			filled += 4
			break
		}
		binary.BigEndian.PutUint16(dst[filled:], group)
		filled += 2
		if i == len(text) {
			break
		}
		if text[i] != ':' || i+1 == len(text) {
			return false
		}
		i++
		if text[i] == ':' && gap < 0 {
			i, gap = i+1, filled
		}
	}
	if gap < 0 {
		return filled == ipBytes
	}
	missing := ipBytes - filled
	copy(dst[gap+missing:], dst[gap:filled])
	clear(dst[gap : gap+missing])
	return missing > 0
}
