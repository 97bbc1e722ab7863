package input

import (
	"cmp"
	"slices"
)

// A Batch holds consecutive records of one input. Its slices are valid until it is read into again.
type Batch struct {
	Source *Source
	Keys   [][]byte
	Rows   [][]byte // in a table, each key's row as it was written, without the line end
	Bad    []Bad    // records that have no usable key, in order

	First    bool // it is the first of its input
	NotUTF8  int  // how many keys are not valid UTF-8; not counted with Options.Raw
	Oversize bool // a long record has taken it well past Options.BatchBytes

	lines []int64
	buf   []byte
}

// A Bad record is one whose key is missing or was refused.
type Bad struct {
	Line   int64
	Key    []byte
	Row    []byte // nil in a list
	Reason string
}

// A Refusal says why the key at Index cannot be used.
type Refusal struct {
	Index  int
	Reason string
}

// Line returns the number of the line at which the key at index begins.
func (b *Batch) Line(index int) int64 { return b.lines[index] }

// Refuse moves keys to Bad and closes the gaps. The refusals must be in order.
func (b *Batch) Refuse(refusals []Refusal) {
	if len(refusals) == 0 {
		return
	}
	for _, r := range refusals {
		bad := Bad{Line: b.lines[r.Index], Key: b.Keys[r.Index], Reason: r.Reason}
		if b.Source.Table != nil {
			bad.Row = b.Rows[r.Index]
		}
		b.Bad = append(b.Bad, bad)
	}
	slices.SortFunc(b.Bad, func(x, y Bad) int { return cmp.Compare(x.Line, y.Line) })
	b.Keys, b.Rows, b.lines = without(b.Keys, refusals), without(b.Rows, refusals), without(b.lines, refusals)
}

func without[T []byte | int64](values []T, refusals []Refusal) []T {
	kept := values[:0]
	for i, v := range values {
		if len(refusals) > 0 && refusals[0].Index == i {
			refusals = refusals[1:]
		} else {
			kept = append(kept, v)
		}
	}
	return kept
}

func (b *Batch) reset(source *Source) {
	b.Source, b.Keys, b.Rows, b.Bad, b.lines = source, b.Keys[:0], b.Rows[:0], b.Bad[:0], b.lines[:0]
	b.NotUTF8 = 0
}

func (b *Batch) add(key, row []byte, line int64) {
	b.Keys, b.Rows, b.lines = append(b.Keys, key), append(b.Rows, row), append(b.lines, line)
}

// reserve makes room for n more keys in one step; append alone would copy them many times over.
func (b *Batch) reserve(n int) {
	if cap(b.Keys)-len(b.Keys) >= n {
		return
	}
	n = max(n, 2*len(b.Keys))
	b.Keys, b.lines = slices.Grow(b.Keys, n), slices.Grow(b.lines, n)
	if b.Source.Table != nil {
		b.Rows = slices.Grow(b.Rows, n)
	}
}

func (b *Batch) empty() bool { return len(b.Keys)+len(b.Bad) == 0 }
