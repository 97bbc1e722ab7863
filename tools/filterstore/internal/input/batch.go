package input

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/filterstore/filterstore/tools/filterstore/internal/xlsx"
)

// A Batch holds consecutive records of one input. A record is a list's line or a table's row,
// and may have several keys or none. The slices are valid until the batch is read into again.
type Batch struct {
	Source *Source
	Keys   [][]byte

	// Each of these is empty, or has an element for every key.
	Rows     [][]byte // the key's record as it was written, without the line end; empty if each key is its record
	Columns  []int    // the key's position in Options.Columns; empty unless a record gives a key for each of several
	Removes  []bool   // whether the key's row meets Options.RemoveIf
	Unhashed [][]byte // the key as it was before Hash.Apply

	Bad     []Bad     // keys and records that cannot be used, in order
	Keyless []Keyless // other records that have no key, in order

	First    bool // it is the first of its input
	Last     bool // it is the last of its input
	Oversize bool // a long record has taken it well past Options.BatchBytes
	Tally    Tally

	lines  []int64    // for each key, the line at which its record begins
	typed  []xlsx.Row // of a workbook, in order
	shared bool       // some keys may belong to one record
	buf    []byte     // the text that was read
	made   []byte     // the keys that are not a piece of that text
}

// A Tally counts what a user should hear of, although it is no error.
type Tally struct {
	NotUTF8  uint64 // keys that are not valid UTF-8; not counted with Options.Raw
	Comments uint64 // lines that were skipped as comments
	LeftOut  uint64 // rows that Options.Where did not select
	Titles   uint64 // rows that were skipped above a header
	Formulas uint64 // a workbook's formulas that have no stored result, outside the columns that are read
}

// Add adds other's counts to t's.
func (t *Tally) Add(other Tally) {
	t.NotUTF8 += other.NotUTF8
	t.Comments += other.Comments
	t.LeftOut += other.LeftOut
	t.Titles += other.Titles
	t.Formulas += other.Formulas
}

// Bad is a key that was refused, or a record whose key is missing.
type Bad struct {
	Line   int64
	Key    []byte // nil if it is missing
	Row    []byte // nil if the key is its record
	Column int    // as in Batch.Columns
	Reason string
}

// Keyless is a record that has no key and is not bad.
type Keyless struct {
	Line int64
	Row  []byte
	// Skipped marks a blank line, a comment or a row that Options.Where left out.
	// Any other is a row whose several key cells are all empty.
	Skipped bool
}

// A Record is one line or row of a batch.
type Record struct {
	Line       int64
	Text       []byte // as it was written
	First, End int    // its good keys are Keys[First:End]
	Bad        bool   // it has an entry in Batch.Bad
	Skipped    bool   // as in Keyless
}

// A Refusal says why the key at Index cannot be used.
type Refusal struct {
	Index  int
	Reason string
}

// Line returns the number of the line at which the record of the key at index begins.
func (b *Batch) Line(index int) int64 { return b.lines[index] }

// Texts returns, for each key, its record as it was written.
func (b *Batch) Texts() [][]byte {
	if len(b.Rows) > 0 {
		return b.Rows
	}
	return b.Keys
}

// TypedCells returns the cells of a workbook's row as they are stored. It returns nil for an empty row, and for any other input.
func (b *Batch) TypedCells(line int64) []xlsx.Cell {
	at, found := slices.BinarySearchFunc(b.typed, line, func(row xlsx.Row, line int64) int { return cmp.Compare(row.Number, line) })
	if !found {
		return nil
	}
	return b.typed[at].Cells
}

// Done says that the batch's records are no longer needed. For the last of a Parquet file, it closes Source.Parquet.
func (b *Batch) Done() {
	if b.Last && b.Source.release != nil {
		b.Source.release()
	}
}

// OneKeyEach reports that every record that is not bad has exactly one key.
// A loop over Keys then does the work of Records, and is faster.
func (b *Batch) OneKeyEach() bool { return !b.shared && len(b.Keyless) == 0 }

// Records yields every record, in order.
func (b *Batch) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		texts, bad, keyless := b.Texts(), b.Bad, b.Keyless
		for key := 0; key < len(b.Keys) || len(bad) > 0 || len(keyless) > 0; {
			line := int64(math.MaxInt64)
			if key < len(b.Keys) {
				line = b.lines[key]
			}
			if len(bad) > 0 {
				line = min(line, bad[0].Line)
			}
			record := Record{First: key}
			if len(keyless) > 0 && keyless[0].Line < line {
				line, record.Text, record.Skipped = keyless[0].Line, keyless[0].Row, keyless[0].Skipped
				keyless = keyless[1:]
			}
			for ; len(bad) > 0 && bad[0].Line == line; bad = bad[1:] {
				record.Text, record.Bad = bad[0].Row, true
				if record.Text == nil {
					record.Text = bad[0].Key
				}
			}
			for ; key < len(b.Keys) && b.lines[key] == line; key++ {
				record.Text = texts[key]
			}
			record.Line, record.End = line, key
			if !yield(record) {
				return
			}
		}
	}
}

// CopyColumn fills dst with the keys of b that came from one of Options.Columns.
func (b *Batch) CopyColumn(dst *Batch, column int) {
	dst.reset(b.Source)
	n := 0
	for _, from := range b.Columns {
		if from == column {
			n++
		}
	}
	keys, lines := slices.Grow(dst.Keys, n), slices.Grow(dst.lines, n)
	for i, from := range b.Columns {
		if from == column {
			keys, lines = append(keys, b.Keys[i]), append(lines, b.lines[i])
			if len(b.Unhashed) > 0 {
				dst.Unhashed = append(dst.Unhashed, b.Unhashed[i])
			}
		}
	}
	dst.First, dst.Keys, dst.lines = b.First, keys, lines
}

// Refuse moves keys to Bad and closes the gaps. The refusals must be in order.
func (b *Batch) Refuse(refusals []Refusal) {
	if len(refusals) == 0 {
		return
	}
	for _, r := range refusals {
		bad := Bad{Line: b.lines[r.Index], Key: b.Keys[r.Index], Reason: r.Reason}
		if len(b.Rows) > 0 {
			bad.Row = b.Rows[r.Index]
		}
		if len(b.Columns) > 0 {
			bad.Column = b.Columns[r.Index]
		}
		b.Bad = append(b.Bad, bad)
	}
	slices.SortStableFunc(b.Bad, func(x, y Bad) int { return cmp.Compare(x.Line, y.Line) })
	b.Keys, b.Rows, b.lines = without(b.Keys, refusals), without(b.Rows, refusals), without(b.lines, refusals)
	b.Columns, b.Removes, b.Unhashed = without(b.Columns, refusals), without(b.Removes, refusals), without(b.Unhashed, refusals)
}

func without[T []byte | int64 | int | bool](values []T, refusals []Refusal) []T {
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
	*b = Batch{
		Source: source, Keys: b.Keys[:0], Rows: b.Rows[:0], Columns: b.Columns[:0], Removes: b.Removes[:0], Unhashed: b.Unhashed[:0],
		Bad: b.Bad[:0], Keyless: b.Keyless[:0], lines: b.lines[:0], buf: b.buf[:0], made: b.made[:0], typed: b.typed[:0],
	}
}

func (b *Batch) add(key, row []byte, line int64) {
	b.Keys, b.Rows, b.lines = append(b.Keys, key), append(b.Rows, row), append(b.lines, line)
}

// skip passes over a record.
func (b *Batch) skip(opts *Options, row []byte, line int64) {
	if opts.EveryLine {
		b.Keyless = append(b.Keyless, Keyless{Line: line, Row: row, Skipped: true})
	}
}

// fillRows gives a row to each of a list's keys that has none yet.
func (b *Batch) fillRows() { b.Rows = append(b.Rows, b.Keys[len(b.Rows):]...) }

// reserve makes room for n more keys in one step; append alone would copy them many times over.
func (b *Batch) reserve(n int) {
	if cap(b.Keys)-len(b.Keys) >= n {
		return
	}
	n = max(n, 2*len(b.Keys))
	b.Keys, b.lines = slices.Grow(b.Keys, n), slices.Grow(b.lines, n)
	if b.Source.Table != nil || b.Source.JSON || b.Source.Parquet != nil {
		b.Rows = slices.Grow(b.Rows, n)
	}
}

func (b *Batch) size() int { return len(b.Keys) + len(b.Bad) + len(b.Keyless) }
