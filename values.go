package filterstore

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/internal/keys/keyhash"
)

// valuer turns keys into the 64-bit values that a filter stores.
type valuer struct {
	keyType *keys.Type
	raw     bool // the value is the hash of the key as it is
	exact   bool // the value is the key's number
	// plainNumbers says that a uint64 is its own value.
	plainNumbers bool
}

func newValuer(keyType *keys.Type, kind Kind) valuer {
	return valuer{keyType: keyType, raw: keyType.Raw(), exact: kind == Exact, plainNumbers: kind == Exact && keyType.Spec() == "int"}
}

func (k *valuer) value(key []byte) (uint64, error) {
	switch {
	case k.raw:
		return keyhash.Sum(key), nil
	case k.exact:
		return k.keyType.Number(key)
	}
	return k.keyType.Hash(key)
}

func (k *valuer) numberValue(n uint64) (uint64, error) {
	if k.exact {
		return k.keyType.NumberUint64(n)
	}
	return k.keyType.HashUint64(n)
}

// batch is keys in one of their three forms.
type batch struct {
	keys    [][]byte
	strings []string
	numbers []uint64
}

func (b batch) len() int { return len(b.keys) + len(b.strings) + len(b.numbers) }

// values fills dst from the keys that start at an index.
func (k *valuer) values(dst []uint64, b batch, at int) (err error) {
	switch end := at + len(dst); {
	case b.numbers != nil && k.exact:
		err = k.keyType.NumberUint64Batch(dst, b.numbers[at:end])
	case b.numbers != nil:
		err = k.keyType.HashUint64Batch(dst, b.numbers[at:end])
	case b.strings == nil:
		err = k.ofBytes(dst, b.keys[at:end])
	default:
		var lent [256][]byte
		for len(dst) > 0 {
			n := min(len(dst), len(lent))
			for i, key := range b.strings[at : at+n] {
				lent[i] = bytesOf(key)
			}
			if err = k.ofBytes(dst[:n], lent[:n]); err != nil {
				break
			}
			dst, at = dst[n:], at+n
		}
	}
	if err != nil {
		if bad, ok := errors.AsType[*KeyError](err); ok {
			bad.Index += at
		}
	}
	return err
}

func (k *valuer) ofBytes(dst []uint64, keys [][]byte) error {
	if k.exact {
		return k.keyType.NumberBatch(dst, keys)
	}
	return k.keyType.HashBatch(dst, keys)
}

// eachChange is eachLot for adds and removals, in which a key may be a range of addresses.
func (k *valuer) eachChange(b batch, use func(values []uint64) error) error {
	passed := false
	err := k.eachLot(b, func(values []uint64) error {
		passed = true
		return use(values)
	})
	if passed || !k.keyType.HasRanges() || b.numbers != nil {
		return err
	}
	for _, key := range b.strings {
		b.keys = append(b.keys, bytesOf(key))
	}
	return k.keyType.ExpandRanges(b.keys, make([]uint64, pieceLen), func(numbers []uint64) error {
		return k.eachLot(batch{numbers: numbers}, use)
	})
}

// wholeBatch is the most values that are held at once to parse their keys only once.
const wholeBatch = 128 << 10

// eachLot passes the values of a batch to use, in order, some at a time.
// If a key is bad it passes none.
func (k *valuer) eachLot(b batch, use func(values []uint64) error) error {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	lot := wholeBatch
	if k.raw {
		lot = pieceLen // no key is bad, and this much stays in the cache
	}
	pass := func(use func([]uint64) error) (err error) {
		for at := 0; err == nil && (at == 0 || at < b.len()); at += lot {
			values := sized(&w.values, min(lot, b.len()-at))
			if err = k.values(values, b, at); err == nil {
				err = use(values)
			}
		}
		return err
	}
	if !k.raw && b.len() > lot {
		if err := pass(func([]uint64) error { return nil }); err != nil {
			return err
		}
	}
	return pass(use)
}

// Normalize appends to dst[:0] the 64-bit value that stands for each key: its
// number in an Exact filter, else a hash of its normal form. Two keys with one
// value are the same key to the filter. It reads nothing of the filter's contents.
func (f *Filter) Normalize(dst []uint64, keys [][]byte) ([]uint64, error) {
	dst = slices.Grow(dst[:0], len(keys))[:len(keys)]
	if err := f.values(dst, batch{keys: keys}, 0); err != nil {
		return dst[:0], err
	}
	return dst, nil
}

// bytesOf lends a string to a call that only reads it.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
