package output

import (
	"bytes"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
)

// A Writer writes records under their table's header, in the encoding of the first table.
type Writer struct {
	w       io.Writer
	columns []string      // put before the table's own
	first   *input.Source // decides the encoding
	started bool
	header  string // the one written last
}

// NewWriter returns a Writer for records that begin with the given extra columns.
func NewWriter(w io.Writer, columns ...string) *Writer { return &Writer{w: w, columns: columns} }

// Write writes text, which holds records of source, and buffers nothing.
// The header comes first, unless an earlier input had the same.
func (w *Writer) Write(source *input.Source, text []byte) error {
	if w.first == nil {
		w.first = source
	}
	if table := source.Table; table != nil {
		var head []byte
		if table.SepLine != "" && !w.started {
			head = append(head, table.SepLine+table.LineEnd...)
		}
		if table.Header != "" && !strings.EqualFold(table.Header, w.header) {
			w.header = table.Header
			head = appendRow(head, table, []byte(table.Header), w.columns...)
		}
		if len(head) > 0 {
			text = append(head, text...)
		}
	}
	return w.encode(text)
}

func (w *Writer) encode(text []byte) (err error) {
	if len(text) == 0 {
		return nil
	}
	if w.first.Table != nil {
		if w.first.Encoding != nil {
			if text, err = w.first.Encoding.NewEncoder().Bytes(text); err != nil {
				return err
			}
		}
		if !w.started {
			text = append([]byte(w.first.Mark), text...)
		}
	}
	w.started = true
	_, err = w.w.Write(text)
	return err
}

// Delivered takes the answers from which AppendChosen made the text of the last Write, with
// want false. It returns how many records come before the last so many bytes of that Write.
func (w *Writer) Delivered(b *input.Batch, seen []bool, lost int) int {
	n := len(seen)
	for lost > 0 && n > 0 {
		n--
		if seen[n] {
			continue
		}
		text := append([]byte{'\n'}, b.Keys[n]...)
		if table := b.Source.Table; table != nil {
			text = appendRow(nil, table, b.Rows[n])
		}
		if w.first.Table != nil && w.first.Encoding != nil {
			text, _ = w.first.Encoding.NewEncoder().Bytes(text) // Write has encoded it before
		}
		lost -= len(text)
	}
	return n
}

// AppendChosen appends the records of b whose answer is want: a list's keys, or a table's rows.
func AppendChosen(dst []byte, b *input.Batch, answers []bool, want bool) []byte {
	if table := b.Source.Table; table != nil {
		for i, answer := range answers {
			if answer == want {
				dst = appendRow(dst, table, b.Rows[i])
			}
		}
		return dst
	}
	for i, answer := range answers {
		if answer == want {
			dst = append(append(dst, b.Keys[i]...), '\n')
		}
	}
	return dst
}

// AppendMarked appends every record of b after its answer. The answer comes
// first because nothing in a record can then move it or stand in for it.
func AppendMarked(dst []byte, b *input.Batch, answers []bool) []byte {
	records, delimiter, lineEnd := b.Keys, byte('\t'), "\n"
	if table := b.Source.Table; table != nil {
		records, delimiter, lineEnd = b.Rows, table.Delimiter, table.LineEnd
	}
	for i, present := range answers {
		answer := "absent"
		if present {
			answer = "present"
		}
		dst = append(append(dst, answer...), delimiter)
		dst = append(append(dst, records[i]...), lineEnd...)
	}
	return dst
}

// Rejects writes bad records as a table that says where each was and what is wrong with it.
type Rejects struct {
	w    *Writer
	text []byte
}

// NewRejects returns a Rejects that writes to w.
func NewRejects(w io.Writer) *Rejects { return &Rejects{w: NewWriter(w, "file", "line", "reason")} }

// listRejects is the table that the bad lines of a list go into.
var listRejects = &input.Source{Table: &input.Table{Delimiter: ',', LineEnd: "\n", Header: "key"}}

// Write writes the bad records of b.
func (r *Rejects) Write(b *input.Batch) error {
	if len(b.Bad) == 0 {
		return nil
	}
	source := listRejects
	if b.Source.Table != nil {
		copied, table := *b.Source, *b.Source.Table
		table.Header = string(defused(&table, []byte(table.Header)))
		copied.Table, source = &table, &copied
	}
	r.text = r.text[:0]
	for _, bad := range b.Bad {
		var row []byte
		if b.Source.Table == nil {
			row = appendCell(nil, string(bad.Key), ',')
		} else {
			row = defused(source.Table, bad.Row)
		}
		r.text = appendRow(r.text, source.Table, row, b.Source.Name, strconv.FormatInt(bad.Line, 10), bad.Reason)
	}
	return r.w.Write(source, r.text)
}

// defused returns a row as it was written, except for cells that a spreadsheet would run.
func defused(table *input.Table, row []byte) (out []byte) {
	table.Cells(row, func(written, text []byte) {
		if isFormula(string(text)) && !negativeNumber.Match(text) {
			out = appendCell(out, string(text), table.Delimiter)
		} else {
			out = append(out, written...)
		}
		out = append(out, table.Delimiter)
	})
	return out[:len(out)-1]
}

var negativeNumber = regexp.MustCompile(`^-[0-9][0-9.,]*$`)

func isFormula(text string) bool {
	return strings.IndexAny(strings.TrimLeft(text, " \t\r\n\""), "=+-@") == 0
}

// appendRow appends new cells and then a row as it was written.
func appendRow(dst []byte, table *input.Table, row []byte, cells ...string) []byte {
	for _, cell := range cells {
		dst = append(appendCell(dst, cell, table.Delimiter), table.Delimiter)
	}
	return append(append(dst, row...), table.LineEnd...)
}

// appendCell appends text so that a spreadsheet shows it in one cell and does not run it as a formula.
func appendCell(dst []byte, text string, delimiter byte) []byte {
	if isFormula(text) {
		text = "'" + text
	}
	if !strings.ContainsAny(text, "\"\r\n\t,;") && strings.IndexByte(text, delimiter) < 0 {
		return append(dst, text...)
	}
	dst = append(dst, '"')
	dst = append(dst, bytes.ReplaceAll([]byte(text), []byte(`"`), []byte(`""`))...)
	return append(dst, '"')
}
