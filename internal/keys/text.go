package keys

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/filterstore/filterstore/internal/keys/keyhash"
)

// Keys that are not numbers are hashed as the bytes of their normal form.

// slack is the room that a buffer needs after a normal form, since that is
// written many bytes at a time.
const slack = 24

// shortText is the buffer for keys of a usual length.
type shortText [128]byte

// group is how many texts of a batch are written before they are hashed side by side.
const group = 32

// normalize writes the normal form of key to dst, and returns its length. It
// gives up if dst is short, or the key is bad or unusual. dst is at least as
// long as a shortText.
func (t *Type) normalize(dst, key []byte) (n int, ok bool) {
	if len(key) > len(dst)-slack {
		return 0, false
	}
	switch t.form {
	case formCaseless:
		if lower(dst, key) {
			return len(key), true
		}
		return foldQuickly(dst, key)
	case formHex:
		if len(key) != t.hexDigits {
			key = trimHex(key)
		}
		return t.hexDigits, len(key) == t.hexDigits && lowerHex(dst, key)
	case formUUID:
		return uuidDigits, uuidQuickly(dst, key)
	case formDomain:
		return domainQuickly(dst, key)
	case formIP:
		return ipBytes, ipQuickly(dst, key)
	case formEmail:
		return t.hexDigits / 2, emailQuickly(dst, key, t.hexDigits)
	}
	return 0, false
}

// normalForm defines the normal form of every key, and says why a bad key is
// bad. It is slow, and tests hold normalize equal to it.
func (t *Type) normalForm(key []byte) (normal []byte, reason string) {
	switch t.form {
	case formHex:
		return hexForm(key, t.hexDigits)
	case formUUID:
		return uuidForm(key)
	case formDomain:
		return domainForm(key)
	case formIP:
		return ipForm(key)
	case formEmail:
		return emailForm(key, t.hexDigits)
	}
	return caseless(key)
}

var longTexts = sync.Pool{New: func() any { return new([]byte) }}

// hashAnyText takes the keys that normalize cannot put in a shortText.
func (t *Type) hashAnyText(key []byte) (uint64, error) {
	buf := longTexts.Get().(*[]byte)
	defer longTexts.Put(buf)
	size := len(key) + len(key)/8 + len(shortText{}) // a normal form may be longer than its key
	*buf = slices.Grow((*buf)[:0], size)[:size]
	if n, ok := t.normalize(*buf, key); ok {
		return keyhash.Sum((*buf)[:n]), nil
	}
	normal, reason := t.normalForm(key)
	if reason != "" {
		return 0, badKey(key, reason)
	}
	return keyhash.Sum(normal), nil
}

func (t *Type) hashTexts(dst []uint64, keys [][]byte) (err error) {
	var (
		bufs  [group]shortText
		texts [group][]byte
	)
	for start := 0; start < len(keys); start += group {
		run := keys[start:min(start+group, len(keys))]
		var others uint32 // a bit for each key that is left to hashAnyText
		for i, key := range run {
			n, ok := t.normalize(bufs[i][:], key)
			if !ok {
				n, others = 0, others|1<<i
			}
			texts[i] = bufs[i][:n]
		}
		keyhash.SumBatch(dst[start:], texts[:len(run)])
		for ; others != 0; others &= others - 1 {
			i := start + bits.TrailingZeros32(others)
			if dst[i], err = t.hashAnyText(keys[i]); err != nil {
				return atIndex(i, err)
			}
		}
	}
	return nil
}

// hashDecimals hashes the text of each number.
func hashDecimals(dst, numbers []uint64) {
	var (
		bufs  [group]decimalText
		texts [group][]byte
	)
	for start := 0; start < len(numbers); start += group {
		run := numbers[start:min(start+group, len(numbers))]
		for i, n := range run {
			texts[i] = bufs[i].spell(n)
		}
		keyhash.SumBatch(dst[start:], texts[:len(run)])
	}
}
