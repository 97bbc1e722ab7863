package keys

import (
	"encoding/binary"

	"github.com/filterstore/filterstore/internal/keyhash"
)

// Inside the package a refusal is a reason: a string, empty on success. The
// methods here add the key and its index.

// Hash returns the value that Bloom and Counting filters store for key. For a
// numeric type it is keyhash.SumUint64 of the number.
func (t *Type) Hash(key []byte) (uint64, error) {
	h, reason := t.hash(key)
	if reason != "" {
		return 0, badKey(0, key, reason)
	}
	return h, nil
}

func (t *Type) hash(key []byte) (h uint64, reason string) {
	switch t.form {
	case formBytes:
		return keyhash.Sum(key), ""
	case formCaseless:
		return hashCaseless(key)
	case formHex:
		return hashHex(key, t.hexDigits)
	}
	n, reason := t.number(key)
	return keyhash.SumUint64(n), reason
}

// Number returns the value that Exact filters store for key: the integer, or
// the phone number's E.164 digits.
func (t *Type) Number(key []byte) (uint64, error) {
	if !t.Numeric() {
		return 0, t.errNotNumeric()
	}
	n, reason := t.number(key)
	if reason != "" {
		return 0, badKey(0, key, reason)
	}
	return n, nil
}

func (t *Type) number(key []byte) (n uint64, reason string) {
	if t.form == formPhone {
		return t.dialler.number(key)
	}
	if n, ok := parseDigits(key); ok {
		return n, ""
	}
	return parseInt(key)
}

// HashBatch sets dst[i] to Hash(keys[i]), and stops at the first bad key.
func (t *Type) HashBatch(dst []uint64, keys [][]byte) error {
	switch {
	case t.Raw():
		keyhash.SumBatch(dst, keys)
	case t.Numeric():
		if err := t.NumberBatch(dst, keys); err != nil {
			return err
		}
		keyhash.SumUint64Batch(dst[:len(keys)])
	default:
		for i, key := range keys {
			var reason string
			if dst[i], reason = t.hash(key); reason != "" {
				return badKey(i, key, reason)
			}
		}
	}
	return nil
}

// NumberBatch sets dst[i] to Number(keys[i]), and stops at the first bad key.
func (t *Type) NumberBatch(dst []uint64, keys [][]byte) error {
	if !t.Numeric() {
		return t.errNotNumeric()
	}
	dst = dst[:len(keys)]
	for i, key := range keys {
		// The common cases of number, spelt out to save a call for each key.
		var n uint64
		var ok bool
		if t.form == formInt {
			n, ok = parseDigits(key)
		} else {
			digits, byCount := t.dialler.shortcutsFor(key)
			if n, ok = parseDigits(digits); ok {
				n, ok = byCount[len(digits)].apply(n)
			}
		}
		if !ok {
			var reason string
			if n, reason = t.number(key); reason != "" {
				return badKey(i, key, reason)
			}
		}
		dst[i] = n
	}
	return nil
}

// HashUint64 is Hash of n's decimal text.
func (t *Type) HashUint64(n uint64) (uint64, error) {
	if t.Numeric() {
		n, err := t.NumberUint64(n)
		if err != nil {
			return 0, err
		}
		return keyhash.SumUint64(n), nil
	}
	var text [24]byte
	return t.Hash(spell(&text, n))
}

// NumberUint64 is Number of n's decimal text.
func (t *Type) NumberUint64(n uint64) (uint64, error) {
	switch t.form {
	case formInt:
		return n, nil
	case formPhone:
		if number, ok := t.dialler.national[countDigits(n)].apply(n); ok {
			return number, nil
		}
	}
	var text [24]byte
	return t.Number(spell(&text, n))
}

// HashUint64Batch sets dst[i] to HashUint64(numbers[i]), and stops at the first
// bad key.
func (t *Type) HashUint64Batch(dst, numbers []uint64) error {
	if t.Raw() {
		hashDecimals(dst, numbers)
		return nil
	}
	if !t.Numeric() {
		return convert(dst, numbers, t.HashUint64)
	}
	if err := t.NumberUint64Batch(dst, numbers); err != nil {
		return err
	}
	keyhash.SumUint64Batch(dst[:len(numbers)])
	return nil
}

// NumberUint64Batch sets dst[i] to NumberUint64(numbers[i]), and stops at the
// first bad key.
func (t *Type) NumberUint64Batch(dst, numbers []uint64) error {
	switch t.form {
	case formInt:
		copy(dst[:len(numbers)], numbers)
		return nil
	case formPhone:
		return convert(dst, numbers, t.NumberUint64)
	}
	return t.errNotNumeric()
}

// hashDecimals spells numbers some at a time, so that they are hashed side by side.
func hashDecimals(dst, numbers []uint64) {
	const group = 32
	var (
		text [group][24]byte
		keys [group][]byte
	)
	for start := 0; start < len(numbers); start += group {
		run := numbers[start:min(start+group, len(numbers))]
		for i, n := range run {
			keys[i] = spell(&text[i], n)
		}
		keyhash.SumBatch(dst[start:], keys[:len(run)])
	}
}

// spell returns the decimal text of n, which it writes in text. It is a few
// times faster than strconv, having no loop.
func spell(text *[24]byte, n uint64) []byte {
	if n >= 1e16 {
		binary.LittleEndian.PutUint64(text[:], spell8(n/1e16))
	}
	binary.LittleEndian.PutUint64(text[8:], spell8(n/1e8%1e8))
	binary.LittleEndian.PutUint64(text[16:], spell8(n%1e8))
	return text[24-max(countDigits(n), 1):]
}

// spell8 returns the eight digits of n, the first in the low byte. It halves the
// number three times, dividing all the parts at once by a multiplication.
func spell8(n uint64) uint64 {
	fours := n/10000 | n%10000<<32
	high := fours * 10486 >> 20 & 0x0000007F0000007F
	twos := high | (fours-100*high)<<16
	high = twos * 103 >> 10 & 0x000F000F000F000F
	return high | (twos-10*high)<<8 | 0x3030303030303030
}

func convert(dst, numbers []uint64, value func(uint64) (uint64, error)) (err error) {
	for i, n := range numbers {
		if dst[i], err = value(n); err != nil {
			return atIndex(i, err)
		}
	}
	return nil
}
