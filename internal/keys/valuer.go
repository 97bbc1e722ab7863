package keys

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"github.com/filterstore/filterstore/internal/keys/keyhash"
)

// Valuer turns keys into the 64-bit values that one filter stores.
type Valuer struct {
	Type *Type
	// Raw says that the value is the hash of the key as it is.
	Raw bool
	// Exact says that the value is the key's number.
	Exact bool
	// PlainNumbers says that a uint64 is its own value.
	PlainNumbers bool
}

// NewValuer returns the valuer of a filter that stores either the numbers of its keys, or their hashes.
func NewValuer(t *Type, exact bool) Valuer {
	return Valuer{Type: t, Raw: t.Raw(), Exact: exact, PlainNumbers: exact && t.form == formInt}
}

// Value returns the value of a key.
func (k *Valuer) Value(key []byte) (uint64, error) {
	switch {
	case k.Raw:
		return keyhash.Sum(key), nil
	case k.Exact:
		return k.Type.Number(key)
	}
	return k.Type.Hash(key)
}

// NumberValue is Value for the decimal text of n.
func (k *Valuer) NumberValue(n uint64) (uint64, error) {
	if k.Exact {
		return k.Type.NumberUint64(n)
	}
	return k.Type.HashUint64(n)
}

// Batch is keys in one of their forms.
type Batch struct {
	Bytes   [][]byte
	Strings []string
	Numbers []uint64
	Values  []uint64 // that a Valuer has made before
}

// Len is the number of keys.
func (b Batch) Len() int { return len(b.Bytes) + len(b.Strings) + len(b.Numbers) + len(b.Values) }

// Texts returns n keys from an index on as bytes.
func (b Batch) Texts(at, n int) [][]byte {
	if b.Bytes != nil {
		return b.Bytes[at : at+n]
	}
	texts := make([][]byte, n)
	for i := range texts {
		if b.Strings != nil {
			texts[i] = BytesOf(b.Strings[at+i])
		} else {
			texts[i] = strconv.AppendUint(nil, b.Numbers[at+i], 10)
		}
	}
	return texts
}

// Fill fills dst from the keys that start at an index.
func (k *Valuer) Fill(dst []uint64, b Batch, at int) (err error) {
	switch end := at + len(dst); {
	case b.Values != nil:
		copy(dst, b.Values[at:end])
	case b.Numbers != nil && k.Exact:
		err = k.Type.NumberUint64Batch(dst, b.Numbers[at:end])
	case b.Numbers != nil:
		err = k.Type.HashUint64Batch(dst, b.Numbers[at:end])
	case b.Strings == nil:
		err = k.ofBytes(dst, b.Bytes[at:end])
	default:
		var lent [256][]byte
		for len(dst) > 0 {
			n := min(len(dst), len(lent))
			for i, key := range b.Strings[at : at+n] {
				lent[i] = BytesOf(key)
			}
			if err = k.ofBytes(dst[:n], lent[:n]); err != nil {
				break
			}
			dst, at = dst[n:], at+n
		}
	}
	if err != nil {
		if bad, ok := errors.AsType[*Error](err); ok {
			bad.Index += at
		}
	}
	return err
}

func (k *Valuer) ofBytes(dst []uint64, keys [][]byte) error {
	if k.Exact {
		return k.Type.NumberBatch(dst, keys)
	}
	return k.Type.HashBatch(dst, keys)
}

// EachChange is EachPiece for adds and removals, in which a key may be a range of addresses.
func (k *Valuer) EachChange(b Batch, use func(values []uint64) error) error {
	passed := false
	err := k.EachPiece(b, func(values []uint64) error {
		passed = true
		return use(values)
	})
	if passed || !k.Type.HasRanges() || b.Numbers != nil {
		return err
	}
	return k.Type.ExpandRanges(b.Texts(0, b.Len()), make([]uint64, PieceLen), func(numbers []uint64) error {
		return k.EachPiece(Batch{Numbers: numbers}, use)
	})
}

const (
	// PieceLen is a number of keys whose values stay in the processor's cache.
	PieceLen = 16 << 10
	// wholeBatch is the most values that are held at once to parse their keys only once.
	wholeBatch = 128 << 10
)

var pieces = sync.Pool{New: func() any { return new([]uint64) }}

// EachPiece passes the values of a batch to use, in order, some at a time.
// If a key is bad it passes none.
func (k *Valuer) EachPiece(b Batch, use func(values []uint64) error) error {
	buffer := pieces.Get().(*[]uint64)
	defer pieces.Put(buffer)
	piece := wholeBatch
	if k.Raw {
		piece = PieceLen // no key is bad, and this much stays in the cache
	}
	pass := func(use func([]uint64) error) (err error) {
		for at := 0; err == nil && (at == 0 || at < b.Len()); at += piece {
			n := min(piece, b.Len()-at)
			*buffer = slices.Grow((*buffer)[:0], n)[:n]
			err = k.Fill(*buffer, b, at)
			if err == nil {
				err = use(*buffer)
			}
		}
		return err
	}
	if !k.Raw && b.Len() > piece {
		if err := pass(func([]uint64) error { return nil }); err != nil {
			return err
		}
	}
	return pass(use)
}

// BytesOf lends a string to a call that only reads it.
func BytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
