package output

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding"

	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
)

// A Writer writes records under their table's header, in the encoding of the first table.
type Writer struct {
	w       io.Writer
	columns []string      // put before the table's own
	first   *input.Source // decides the encoding
	started bool
	lossy   bool   // a character that the encoding lacks is replaced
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

// encoded returns text in the encoding of the output. A list with a byte-order mark is written in UTF-8.
func (w *Writer) encoded(text []byte) ([]byte, error) {
	if w.first.Encoding == nil || w.first.Table == nil && w.first.Mark != "" {
		return text, nil
	}
	encoder := w.first.Encoding.NewEncoder()
	if w.lossy {
		encoder = encoding.ReplaceUnsupported(encoder)
	}
	return encoder.Bytes(text)
}

func (w *Writer) encode(text []byte) (err error) {
	if len(text) == 0 {
		return nil
	}
	if text, err = w.encoded(text); err != nil {
		return fmt.Errorf("a line cannot be written in the encoding of %s; give the files one at a time: %w", w.first.Name, err)
	}
	if w.first.Table != nil && !w.started {
		text = append([]byte(w.first.Mark), text...)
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
		if !seen[n] {
			text, _ := w.encoded(slices.Concat(b.Texts()[n], []byte(lineEnd(b)))) // Write has encoded it before
			lost -= len(text)
		}
	}
	return n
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
	if input.IsFormula(text) {
		text = "'" + text
	}
	return input.AppendField(dst, text, delimiter)
}
