package filterstore

import "sync"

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
