// Package keys turns keys, as people write them, into the 64-bit values that
// filters store.
package keys

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/filterstore/filterstore/internal/keyhash"
)

// Type is a key type. It is immutable and safe for concurrent use.
type Type struct{ spec string }

// New returns the type that spec names.
func New(spec string) (*Type, error) {
	spec = strings.ToLower(spec)
	if spec != "bytes" && spec != "int" {
		return nil, fmt.Errorf("unknown key type %q: choose bytes or int", spec)
	}
	return &Type{spec}, nil
}

// Restore returns the type whose Spec and Rule were stored.
func Restore(spec string, rule []byte) (*Type, error) {
	if len(rule) > 0 && rule[0] > 1 {
		return nil, ErrVersion
	}
	return New(spec)
}

// Spec returns the canonical spelling.
func (t *Type) Spec() string { return t.spec }

// Rule returns what must be stored beside Spec.
func (t *Type) Rule() []byte { return []byte{1} }

// InRegion returns a phone type that reads region's national numbers.
func (t *Type) InRegion(region string) (*Type, error) {
	return nil, fmt.Errorf("region %q needs phone keys, not %s", region, t.spec)
}

// Raw reports whether Hash is keyhash.Sum.
func (t *Type) Raw() bool { return t.spec == "bytes" }

// Numeric reports whether keys are numbers.
func (t *Type) Numeric() bool { return t.spec == "int" }

// Hash returns the value that hashed filters store for key.
func (t *Type) Hash(key []byte) (uint64, error) {
	if t.Raw() {
		return keyhash.Sum(key), nil
	}
	n, err := t.Number(key)
	return keyhash.SumUint64(n), err
}

// Number returns the number that key spells.
func (t *Type) Number(key []byte) (uint64, error) {
	n, err := strconv.ParseUint(string(key), 10, 64)
	if err != nil {
		return 0, badKey(0, key, "not a whole number")
	}
	return n, nil
}

// HashUint64 is Hash of n's decimal text.
func (t *Type) HashUint64(n uint64) (uint64, error) {
	var text [20]byte
	return t.Hash(strconv.AppendUint(text[:0], n, 10))
}

// NumberUint64 is Number of n's decimal text.
func (t *Type) NumberUint64(n uint64) (uint64, error) { return n, nil }

func each[K any](dst []uint64, keys []K, value func(K) (uint64, error)) (err error) {
	for i, key := range keys {
		if dst[i], err = value(key); err != nil {
			if bad, ok := errors.AsType[*Error](err); ok {
				bad.Index = i
			}
			return err
		}
	}
	return nil
}

// HashBatch sets dst[i] to Hash(keys[i]).
func (t *Type) HashBatch(dst []uint64, keys [][]byte) error { return each(dst, keys, t.Hash) }

// NumberBatch sets dst[i] to Number(keys[i]).
func (t *Type) NumberBatch(dst []uint64, keys [][]byte) error { return each(dst, keys, t.Number) }

// HashUint64Batch sets dst[i] to HashUint64(numbers[i]).
func (t *Type) HashUint64Batch(dst, numbers []uint64) error { return each(dst, numbers, t.HashUint64) }

// NumberUint64Batch sets dst[i] to NumberUint64(numbers[i]).
func (t *Type) NumberUint64Batch(dst, numbers []uint64) error {
	return each(dst, numbers, t.NumberUint64)
}
