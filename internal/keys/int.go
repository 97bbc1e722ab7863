package keys

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
)

const (
	maxUint64Digits = 20
	// maxExactFloat is where a float64 starts to lose the last digit.
	maxExactFloat = 1 << 53

	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

var powersOf10 = func() (p [maxUint64Digits]uint64) {
	p[0] = 1
	for i := 1; i < len(p); i++ {
		p[i] = 10 * p[i-1]
	}
	return p
}()

// countDigits returns the length of n in decimal, or 0 for 0.
func countDigits(n uint64) int {
	count := bits.Len64(n) * 1233 >> 12 // 1233/4096 is log10(2)
	if n >= powersOf10[count] {
		count++
	}
	return count
}

// parseDigits reads 1 to 20 ASCII digits that fit a uint64.
func parseDigits(text []byte) (n uint64, ok bool) {
	if len(text) < 8 || len(text) > 16 {
		return parseFewOrManyDigits(text)
	}
	// The two words overlap; the shift trades the overlap for leading zeros.
	high := binary.LittleEndian.Uint64(text) ^ '0'*eachByte
	low := binary.LittleEndian.Uint64(text[len(text)-8:]) ^ '0'*eachByte
	const above9 = (0x80 - 10) * eachByte
	ok = (high|low|(high+above9)|(low+above9))&highBits == 0
	return joinDigits(high<<(8*uint(16-len(text))))*1e8 + joinDigits(low), ok
}

// joinDigits turns eight digit values, first in the low byte, into a number.
func joinDigits(w uint64) uint64 {
	w = w * (10<<8 + 1) >> 8 & 0x00FF00FF00FF00FF
	w = w * (100<<16 + 1) >> 16 & 0x0000FFFF0000FFFF
	return w * (10000<<32 + 1) >> 32
}

func parseFewOrManyDigits(text []byte) (n uint64, ok bool) {
	if len(text) == 0 || len(text) > maxUint64Digits {
		return 0, false
	}
	head := text
	if len(text) > 16 {
		head = text[:len(text)-16]
	}
	for _, c := range head {
		if !isDigit(c) {
			return 0, false
		}
		n = 10*n + uint64(c-'0')
	}
	if len(text) < 8 {
		return n, true
	}
	low, ok := parseDigits(text[len(head):])
	overflow, n := bits.Mul64(n, 1e16)
	n, carry := bits.Add64(n, low, 0)
	return n, ok && overflow|carry == 0
}

// parseInt reads an integer that is more than bare digits.
func parseInt(key []byte) (n uint64, reason string) {
	var buf [maxNumberBytes]byte
	text, reason := tidyNumber(buf[:0], key)
	if reason != "" {
		return 0, reason
	}
	digits, rest := cutDigits(text)
	switch {
	case text[0] == '-':
		return 0, "negative; int keys start at 0"
	case text[0] == '+':
		return 0, "has a plus sign; phone numbers need the key type phone:REGION"
	case len(digits) == 0 || len(rest) > 0 && !isZeroFraction(rest):
		return 0, "not a whole number in plain decimal digits"
	case len(rest) > len(".00"):
		return 0, "ambiguous: the zeros may be a fraction or thousands"
	}
	n, err := strconv.ParseUint(string(digits), 10, 64)
	switch {
	case err != nil:
		return 0, "above 18446744073709551615, the largest int key"
	case len(rest) > 0 && n >= maxExactFloat:
		return 0, "exported as a floating-point number, which has lost its last digits"
	}
	return n, ""
}

// isZeroFraction reports whether text is what a float export puts after an
// integer: a point or comma, and zeros.
func isZeroFraction(text []byte) bool {
	return len(text) > 1 && (text[0] == '.' || text[0] == ',') && len(bytes.TrimLeft(text[1:], "0")) == 0
}
