package keys

import (
	"encoding/binary"
	"math/bits"
)

// Decimal text is read and written eight digits at a time.

const maxUint64Digits = 20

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
	if (high|low|(high+above9)|(low+above9))&highBits != 0 {
		return 0, false
	}
	return joinDigits(high<<(8*uint(16-len(text))))*1e8 + joinDigits(low), true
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

// decimalText has room for any uint64, in whole words.
type decimalText [24]byte

// spell returns the decimal text of n, which it writes in text. It is a few
// times faster than strconv, having no loop. The text starts where a word does,
// since a load that straddled two of these stores would have to wait for both.
func (text *decimalText) spell(n uint64) []byte {
	count := countDigits(n | 1)
	if count <= 16 {
		n *= powersOf10[16-count]
	} else {
		unit := powersOf10[count-16]
		binary.LittleEndian.PutUint64(text[16:], spell8(n%unit*powersOf10[24-count]))
		n /= unit
	}
	binary.LittleEndian.PutUint64(text[:], spell8(n/1e8))
	binary.LittleEndian.PutUint64(text[8:], spell8(n%1e8))
	return text[:count]
}

// spell8 returns the eight digits of n, the first in the low byte.
func spell8(n uint64) uint64 {
	high := n * 109951163 >> 40 // n / 10000, for eight digits
	return uint64(fourDigits[high]) | uint64(fourDigits[n-10000*high])<<32
}

var fourDigits [10000]uint32

func init() {
	var two [100]uint32
	for n := range uint32(100) {
		two[n] = ('0' + n/10) | ('0'+n%10)<<8
	}
	for i, first := range two {
		for j, second := range two {
			fourDigits[100*i+j] = first | second<<16
		}
	}
}
