package input

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// A picker takes the keys out of rows, as the options ask. It works for any format that has columns.
type picker struct {
	opts     *Options
	keys     [][]int // for each of Options.Columns, the cells that are joined
	where    [][]test
	removeIf []test

	used   []int // every cell that pick reads, in ascending order
	needed int   // a row with fewer cells is bad
}

// A test is a Condition whose column has been found.
type test struct {
	cell  int
	value []byte
}

// errNoColumn says that a name is not in the header.
type errNoColumn string

func (e errNoColumn) Error() string { return fmt.Sprintf("there is no column named %q", string(e)) }

// newPicker finds the options' columns among names, which is nil without a header.
func newPicker(opts *Options, names [][]byte) (*picker, error) {
	p := &picker{opts: opts}
	for _, reference := range opts.Columns {
		cells, err := findJoined(reference, names)
		if err != nil {
			return nil, err
		}
		p.keys, p.used = append(p.keys, cells), append(p.used, cells...)
		// Some programs leave out a row's last cells if they are empty, so only one key need be there.
		if last := slices.Max(cells) + 1; p.needed == 0 || last < p.needed {
			p.needed = last
		}
	}
	if len(p.keys) == 0 {
		p.keys, p.used, p.needed = [][]int{{0}}, []int{0}, 1
	}
	where, err := p.findTests(opts.Where, names)
	if err != nil {
		return nil, err
	}
	for _, t := range where {
		at := slices.IndexFunc(p.where, func(group []test) bool { return group[0].cell == t.cell })
		if at < 0 {
			at, p.where = len(p.where), append(p.where, nil)
		}
		p.where[at] = append(p.where[at], t)
	}
	p.removeIf, err = p.findTests(opts.RemoveIf, names)
	slices.Sort(p.used)
	p.used = slices.Compact(p.used)
	return p, err
}

func (p *picker) findTests(conditions []Condition, names [][]byte) (tests []test, err error) {
	for _, c := range conditions {
		cell, err := findColumn(c.Column, names)
		if err != nil {
			return nil, err
		}
		tests = append(tests, test{cell, norm.NFC.Bytes(trim([]byte(c.Value)))})
		p.used, p.needed = append(p.used, cell), max(p.needed, cell+1)
	}
	return tests, nil
}

// findJoined finds the columns of "A+B", unless one column has that very name.
func findJoined(reference string, names [][]byte) (cells []int, err error) {
	parts := strings.Split(reference, "+")
	if slices.Contains(parts, "") || slices.ContainsFunc(names, isNamed(reference)) {
		parts = []string{reference}
	}
	for _, part := range parts {
		cell, err := findColumn(part, names)
		if err != nil {
			return nil, err
		}
		cells = append(cells, cell)
	}
	return cells, nil
}

func findColumn(reference string, names [][]byte) (int, error) {
	if number, ok := columnNumber(reference); ok {
		return number - 1, nil
	}
	cell := slices.IndexFunc(names, isNamed(reference))
	if cell < 0 {
		return 0, errNoColumn(reference)
	}
	if slices.ContainsFunc(names[cell+1:], isNamed(reference)) {
		return 0, fmt.Errorf("two columns are named %q; choose one with --column N --header, or give that for each", reference)
	}
	return cell, nil
}

// isNamed returns a test of a header's cell. It ignores letter case, and the "# " of a header that is written as a comment.
func isNamed(name string) func(cell []byte) bool {
	want := norm.NFC.Bytes(trim([]byte(name)))
	return func(cell []byte) bool {
		cell = norm.NFC.Bytes(trim(cell))
		return bytes.EqualFold(cell, want) || bytes.EqualFold(bytes.TrimPrefix(cell, []byte("# ")), want)
	}
}

// onlyCell returns the key's cell if nothing else in a row matters, and otherwise -1.
func (p *picker) onlyCell() int {
	if len(p.keys) == 1 && len(p.keys[0]) == 1 && len(p.where)+len(p.removeIf) == 0 && !p.opts.Optional {
		return p.keys[0][0]
	}
	return -1
}

// reserve makes room in b for the keys of so many more rows.
func (p *picker) reserve(b *Batch, rows int) {
	if p.several() {
		rows = min(rows*len(p.keys), max(rows, p.opts.BatchKeys)) // most cells of a wide table may be empty
		b.Columns = slices.Grow(b.Columns, rows)
	}
	b.reserve(rows)
}

// several reports that each key column gives a key of its own.
func (p *picker) several() bool { return len(p.keys) > 1 && !p.opts.OneKey || p.opts.Optional }

// pick adds a row to b. The cells that p.used names hold their text, without any quotes or escapes.
func (p *picker) pick(b *Batch, line int64, row []byte, cells [][]byte) {
	if len(cells) < p.needed {
		b.Bad = append(b.Bad, Bad{Line: line, Row: row, Reason: fmt.Sprintf("the row ends before column %d", p.needed)})
		return
	}
	if !p.selects(cells) {
		b.Tally.LeftOut++
		b.skip(p.opts, row, line)
		return
	}
	before, several := len(b.Keys), p.several()
	switch {
	case several:
		b.shared = true
		for column, joined := range p.keys {
			if key := p.join(b, joined, cells); len(key) > 0 {
				b.add(key, row, line)
				b.Columns = append(b.Columns, column)
			}
		}
	default:
		if key := p.combine(b, cells); len(key) > 0 {
			b.add(key, row, line)
		}
	}
	switch {
	case len(b.Keys) == before && several:
		b.Keyless = append(b.Keyless, Keyless{Line: line, Row: row})
	case len(b.Keys) == before:
		b.Bad = append(b.Bad, Bad{Line: line, Row: row, Reason: "the key's cell is empty"})
	case len(p.removeIf) > 0:
		for remove := meetsAny(p.removeIf, cells); len(b.Removes) < len(b.Keys); {
			b.Removes = append(b.Removes, remove)
		}
	}
}

// selects reports whether a row meets Options.Where.
func (p *picker) selects(cells [][]byte) bool {
	for _, group := range p.where {
		if !meetsAny(group, cells) {
			return false
		}
	}
	return true
}

func meetsAny(tests []test, cells [][]byte) bool {
	return slices.ContainsFunc(tests, func(t test) bool { return bytes.EqualFold(norm.NFC.Bytes(trim(cells[t.cell])), t.value) })
}

func (p *picker) cell(cells [][]byte, index int) []byte {
	switch {
	case index >= len(cells):
		return nil
	case p.opts.Raw, p.opts.Secret:
		return cells[index]
	}
	return trim(cells[index])
}

// join returns the text of some cells, one right after the other.
func (p *picker) join(b *Batch, joined []int, cells [][]byte) []byte {
	if len(joined) == 1 {
		return p.cell(cells, joined[0])
	}
	start := len(b.made)
	for _, index := range joined {
		b.made = append(b.made, p.cell(cells, index)...)
	}
	return b.made[start:]
}

// combine returns one key for all key columns, or nil if all are empty. Stored filters depend on its
// form: a separator comes between columns, and an escape before each separator or escape within one.
func (p *picker) combine(b *Batch, cells [][]byte) []byte {
	const separator, escape = 0x1f, 0x1b
	if len(p.keys) == 1 {
		return p.join(b, p.keys[0], cells)
	}
	start := len(b.made)
	for column, joined := range p.keys {
		if column > 0 {
			b.made = append(b.made, separator)
		}
		for _, index := range joined {
			for _, c := range p.cell(cells, index) {
				if c == separator || c == escape {
					b.made = append(b.made, escape)
				}
				b.made = append(b.made, c)
			}
		}
	}
	if len(b.made)-start < len(p.keys) {
		return nil
	}
	return b.made[start:]
}
