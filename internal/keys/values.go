package keys

import (
	"math"

	"github.com/filterstore/filterstore/internal/keys/keyhash"
)

// The commonest cases are written out in these methods. The fewer instructions
// a lookup has, the more lookups the processor overlaps while it waits for memory.

// Hash returns the value that Bloom and Counting filters store for key. For a
// numeric type it is keyhash.SumUint64 of the number.
func (t *Type) Hash(key []byte) (uint64, error) {
	if t.Numeric() {
		n, err := t.Number(key)
		return keyhash.SumUint64(n), err
	}
	if t.Raw() {
		return keyhash.Sum(key), nil
	}
	var buf shortText
	if n, ok := t.normalize(buf[:], key); ok {
		return keyhash.Sum(buf[:n]), nil
	}
	return t.hashAnyText(key)
}

// Number returns the value that Exact filters store for key: the integer, the
// phone number's E.164 digits, or the IPv4 address's 32 bits.
func (t *Type) Number(key []byte) (n uint64, err error) {
	var (
		ok     bool
		reason string
	)
	switch t.form {
	case formInt:
		if n, ok = parseDigits(key); ok {
			return n, nil
		}
		n, reason = parseInt(key)
	case formPhone:
		var w written
		digits, plus := cutPlus(key)
		if n, ok = parseDigits(digits); ok {
			w = written{n, len(digits), plus}
		} else {
			w = skim(key)
		}
		if n, ok = t.local.memo.path(w).recall(); ok {
			return t.withoutMobileNine(n), nil
		}
		n, reason = t.local.number(key)
		n = t.withoutMobileNine(n)
	case formIPv4:
		if n, ok = parseDotted(key); ok {
			return n, nil
		}
		n, reason = ipv4Number(key)
	default:
		return 0, t.errNotNumeric()
	}
	if reason != "" {
		return 0, badKey(key, reason)
	}
	return n, nil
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
		return t.hashTexts(dst, keys)
	}
	return nil
}

// NumberBatch sets dst[i] to Number(keys[i]), and stops at the first bad key.
func (t *Type) NumberBatch(dst []uint64, keys [][]byte) (err error) {
	if !t.Numeric() {
		return t.errNotNumeric()
	}
	for i := 0; i < len(keys); i++ {
		switch t.form {
		case formInt:
			i += parseAll(dst[i:], keys[i:])
		case formPhone:
			i += t.local.memo.recallAll(dst[i:], keys[i:])
		case formIPv4:
			i += parseAllDotted(dst[i:], keys[i:])
		}
		if i < len(keys) {
			if dst[i], err = t.Number(keys[i]); err != nil {
				return atIndex(i, err)
			}
		}
	}
	if t.form == formPhone && t.dropsMobileNine() {
		for i, n := range dst[:len(keys)] {
			dst[i] = t.withoutMobileNine(n)
		}
	}
	return nil
}

// parseAll returns how many keys in a row were bare digits.
func parseAll(dst []uint64, keys [][]byte) (done int) {
	for i, key := range keys {
		n, ok := parseDigits(key)
		if !ok {
			return i
		}
		dst[i] = n
	}
	return len(keys)
}

// recallAll returns how many keys in a row were phone numbers of a known kind.
func (m *memo) recallAll(dst []uint64, keys [][]byte) (done int) {
	for i, key := range keys {
		digits, plus := cutPlus(key)
		n, ok := parseDigits(digits)
		w := written{n, len(digits), plus}
		if !ok {
			w = skim(key)
		}
		if dst[i], ok = m.path(w).recall(); !ok {
			return i
		}
	}
	return len(keys)
}

// takesAnyText reports whether all digits are a key, and their own normal form.
func (t *Type) takesAnyText() bool { return t.form == formBytes || t.form == formCaseless }

// HashUint64 is Hash of n's decimal text, or for ipv4 keys of the address whose
// number is n.
func (t *Type) HashUint64(n uint64) (uint64, error) {
	if t.Numeric() {
		n, err := t.NumberUint64(n)
		return keyhash.SumUint64(n), err
	}
	var buf decimalText
	text := buf.spell(n)
	if t.takesAnyText() {
		return keyhash.Sum(text), nil
	}
	return t.Hash(text)
}

// NumberUint64 is Number of n's decimal text, or for ipv4 keys of the address
// whose number is n.
func (t *Type) NumberUint64(n uint64) (uint64, error) {
	switch t.form {
	case formInt:
		return n, nil
	case formIPv4:
		if n <= math.MaxUint32 {
			return n, nil
		}
	case formPhone:
		if number, ok := t.local.memo.path(written{digits: n, count: countDigits(n)}).recall(); ok {
			return t.withoutMobileNine(number), nil
		}
	}
	var buf decimalText
	return t.Number(buf.spell(n))
}

// HashUint64Batch sets dst[i] to HashUint64(numbers[i]), and stops at the first
// bad key.
func (t *Type) HashUint64Batch(dst, numbers []uint64) error {
	switch {
	case t.takesAnyText():
		hashDecimals(dst, numbers)
	case t.Numeric():
		if err := t.NumberUint64Batch(dst, numbers); err != nil {
			return err
		}
		keyhash.SumUint64Batch(dst[:len(numbers)])
	default:
		return convert(dst, numbers, t.HashUint64)
	}
	return nil
}

// NumberUint64Batch sets dst[i] to NumberUint64(numbers[i]), and stops at the
// first bad key.
func (t *Type) NumberUint64Batch(dst, numbers []uint64) error {
	switch t.form {
	case formInt:
		copy(dst[:len(numbers)], numbers)
		return nil
	case formPhone, formIPv4:
		return convert(dst, numbers, t.NumberUint64)
	}
	return t.errNotNumeric()
}

func convert(dst, numbers []uint64, value func(uint64) (uint64, error)) (err error) {
	for i, n := range numbers {
		if dst[i], err = value(n); err != nil {
			return atIndex(i, err)
		}
	}
	return nil
}
