package filterstore

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/format"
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

func newValuer(keyType *keys.Type, kind *build.Kind) valuer {
	return valuer{keyType: keyType, raw: keyType.Raw(), exact: kind.Exact, plainNumbers: kind.Exact && keyType.Spec() == "int"}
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

// batch is keys in one of their forms.
type batch struct {
	keys    [][]byte
	strings []string
	numbers []uint64
	values  []uint64 // from Normalize
}

func (b batch) len() int { return len(b.keys) + len(b.strings) + len(b.numbers) + len(b.values) }

// texts returns n keys from an index on as bytes.
func (b batch) texts(at, n int) [][]byte {
	if b.keys != nil {
		return b.keys[at : at+n]
	}
	texts := make([][]byte, n)
	for i := range texts {
		if b.strings != nil {
			texts[i] = bytesOf(b.strings[at+i])
		} else {
			texts[i] = strconv.AppendUint(nil, b.numbers[at+i], 10)
		}
	}
	return texts
}

// values fills dst from the keys that start at an index.
func (k *valuer) values(dst []uint64, b batch, at int) (err error) {
	switch end := at + len(dst); {
	case b.values != nil:
		copy(dst, b.values[at:end])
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

// eachChange is eachPiece for adds and removals, in which a key may be a range of addresses.
func (k *valuer) eachChange(b batch, use func(values []uint64) error) error {
	passed := false
	err := k.eachPiece(b, func(values []uint64) error {
		passed = true
		return use(values)
	})
	if passed || !k.keyType.HasRanges() || b.numbers != nil {
		return err
	}
	return k.keyType.ExpandRanges(b.texts(0, b.len()), make([]uint64, pieceLen), func(numbers []uint64) error {
		return k.eachPiece(batch{numbers: numbers}, use)
	})
}

// wholeBatch is the most values that are held at once to parse their keys only once.
const wholeBatch = 128 << 10

// eachPiece passes the values of a batch to use, in order, some at a time.
// If a key is bad it passes none.
func (k *valuer) eachPiece(b batch, use func(values []uint64) error) error {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	piece := wholeBatch
	if k.raw {
		piece = pieceLen // no key is bad, and this much stays in the cache
	}
	pass := func(use func([]uint64) error) (err error) {
		for at := 0; err == nil && (at == 0 || at < b.len()); at += piece {
			values := sized(&w.values, min(piece, b.len()-at))
			if err = k.values(values, b, at); err == nil {
				err = use(values)
			}
		}
		return err
	}
	if !k.raw && b.len() > piece {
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

// HasNormalized is [Filter.HasBatch] for values that [Filter.Normalize] of this filter has
// returned, which saves hashing the keys again. Adopted bits can only be asked
// with the keys themselves, so a filter that has them gives [errors.ErrUnsupported].
func (f *Filter) HasNormalized(dst []bool, values []uint64) ([]bool, error) {
	return f.hasBatch(dst, batch{values: values})
}

// AddNormalized is [Filter.AddBatch] for values that [Filter.Normalize] of this filter has returned.
func (f *Filter) AddNormalized(values []uint64) error { return f.changeValues(values, format.Add) }

// bytesOf lends a string to a call that only reads it.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// Typed is a [Filter] whose keys are values of the caller's own type. Each
// method is as durable and as safe for concurrent use as the filter's own.
type Typed[T any] struct {
	filter    *Filter
	appendKey func(dst []byte, value T) []byte
}

// NewTyped wraps a filter. appendKey appends a value's key to dst. It must give
// equal values the same bytes, in every version of the program, and different
// values different bytes: put a length or a separator between fields.
func NewTyped[T any](f *Filter, appendKey func(dst []byte, value T) []byte) *Typed[T] {
	return &Typed[T]{filter: f, appendKey: appendKey}
}

type encoded struct {
	bytes []byte
	ends  []int
	keys  [][]byte
}

var encodings = sync.Pool{New: func() any { return new(encoded) }}

func (t *Typed[T]) encode(values ...T) *encoded {
	e := encodings.Get().(*encoded)
	e.bytes, e.ends, e.keys = e.bytes[:0], e.ends[:0], e.keys[:0]
	for _, v := range values {
		e.bytes = t.appendKey(e.bytes, v)
		e.ends = append(e.ends, len(e.bytes))
	}
	start := 0
	for _, end := range e.ends {
		e.keys, start = append(e.keys, e.bytes[start:end]), end
	}
	return e
}

// Add is [Filter.Add].
func (t *Typed[T]) Add(value T) error {
	e := t.encode(value)
	defer encodings.Put(e)
	return t.filter.Add(e.bytes)
}

// Has is [Filter.Has].
func (t *Typed[T]) Has(value T) (bool, error) {
	e := t.encode(value)
	defer encodings.Put(e)
	return t.filter.Has(e.bytes)
}

// AddIfNew is [Filter.AddIfNew].
func (t *Typed[T]) AddIfNew(value T) (added bool, err error) {
	e := t.encode(value)
	defer encodings.Put(e)
	return t.filter.AddIfNew(e.bytes)
}

// Remove is [Filter.Remove].
func (t *Typed[T]) Remove(value T) error {
	e := t.encode(value)
	defer encodings.Put(e)
	return t.filter.Remove(e.bytes)
}

// AddBatch is [Filter.AddBatch].
func (t *Typed[T]) AddBatch(values []T) error {
	e := t.encode(values...)
	defer encodings.Put(e)
	return t.filter.AddBatch(e.keys)
}

// HasBatch is [Filter.HasBatch].
func (t *Typed[T]) HasBatch(dst []bool, values []T) ([]bool, error) {
	e := t.encode(values...)
	defer encodings.Put(e)
	return t.filter.HasBatch(dst, e.keys)
}
