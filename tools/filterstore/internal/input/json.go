package input

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/filterstore/filterstore/tools/filterstore/internal/jsonline"
)

// jsonFields reads the fields that the options name from JSON Lines, as the cells of a row.
type jsonFields struct {
	names  [][]byte
	finder *jsonline.Finder
	picker *picker
	cells  [][]byte
	found  []bool // for each name, whether a line has had the field
}

// bind prepares for an input of JSON Lines.
func (f *jsonFields) bind(opts *Options) (err error) {
	for _, reference := range opts.references() {
		for name := range strings.SplitSeq(reference, "+") {
			if _, isNumber := columnNumber(name); isNumber {
				return fmt.Errorf("this is JSON Lines, whose fields have no numbers; name the field in place of %s", name)
			}
			if !slices.ContainsFunc(f.names, isNamed(name)) {
				f.names = append(f.names, trim([]byte(name)))
			}
		}
	}
	f.finder, f.cells, f.found = jsonline.NewFinder(f.names), make([][]byte, len(f.names)), make([]bool, len(f.names))
	f.picker, err = newPicker(opts, f.names)
	return err
}

// checkAllFound refuses a field that no line of this input had. A misspelt or renamed one would otherwise pass for empty cells.
func (f *jsonFields) checkAllFound() error {
	if at := slices.Index(f.found, false); at >= 0 {
		return fmt.Errorf("no line of the JSON has a field named %q; write a.b for the field b within a, "+
			"and give files whose fields differ a run each", f.names[at])
	}
	return nil
}

func (s *splitter) splitJSON(b *Batch, text []byte, final bool) (pos int, err error) {
	ends, only := newLineEnds(text, final), s.fields.picker.onlyCell()
	s.fields.picker.reserve(b, bytes.Count(text, []byte{'\n'})+1)
	for pos < len(text) {
		end, next := ends.find(pos)
		if next < 0 {
			break
		}
		if end-pos > MaxRecord {
			return pos, errTooLong
		}
		row := text[pos:end]
		if object := trim(row); len(object) == 0 {
			b.skip(s.opts, row, s.line)
		} else if err := s.fields.read(object); err != nil {
			b.Bad = append(b.Bad, Bad{Line: s.line, Row: row, Reason: err.Error()})
		} else if only >= 0 && bare(s.fields.cells[only]) {
			b.add(s.fields.cells[only], row, s.line)
		} else {
			s.fields.picker.pick(b, s.line, row, s.fields.cells)
		}
		pos = next
		s.line++
	}
	return pos, nil
}

// read sets f.cells from an object. A field that is missing or null is an empty cell.
func (f *jsonFields) read(object []byte) error {
	values, err := f.finder.Find(object)
	for i := range values {
		f.cells[i] = values[i].Text
		if values[i].Kind != jsonline.Missing {
			f.found[i] = true
		}
		if values[i].Kind == jsonline.Number && err == nil {
			f.cells[i], err = withoutFraction(values[i].Text)
		}
	}
	return err
}

// withoutFraction returns a whole number as digits alone. Data frames write 2025550143.0 if their column has gaps.
func withoutFraction(number []byte) ([]byte, error) {
	if !bytes.ContainsAny(number, ".eE") {
		return number, nil
	}
	const exactBelow = 1 << 53
	value, err := strconv.ParseFloat(string(number), 64)
	switch {
	case err != nil, value >= exactBelow, value <= -exactBelow:
		return nil, fmt.Errorf("%.40s is a floating-point number that may have lost digits; write it as text", number)
	case value == float64(int64(value)):
		return strconv.AppendInt(nil, int64(value), 10), nil
	}
	return number, nil
}
