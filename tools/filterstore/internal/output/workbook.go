package output

import (
	"cmp"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
	"github.com/filterstore/filterstore/tools/filterstore/internal/xlsx"
)

// A workbookWriter writes records as the rows of one sheet. The cells of a workbook keep their types, and all others are text.
type workbookWriter struct {
	w       io.Writer
	columns []string
	writer  *xlsx.Writer
	header  string // the one written last
	cells   []xlsx.Cell
}

func (w *workbookWriter) write(b *input.Batch, s *Selection) (err error) {
	source := b.Source
	if w.writer == nil {
		if w.writer, err = xlsx.NewWriter(w.w, cmp.Or(source.Sheet, "Sheet1")); err != nil {
			return err
		}
	}
	if table := source.Table; table != nil && table.Header != "" && !strings.EqualFold(table.Header, w.header) {
		w.header = table.Header
		if err := w.writeRow(source, w.columns, []byte(table.Header), source.TypedHeader); err != nil {
			return err
		}
	}
	for i, record := range s.records {
		added := s.added[i*len(w.columns):][:len(w.columns)]
		if err := w.writeRow(source, added, record.Text, b.TypedCells(record.Line)); err != nil {
			return &input.Error{Name: source.Name, Line: record.Line, Err: err}
		}
	}
	return nil
}

func (w *workbookWriter) writeRow(source *input.Source, added []string, text []byte, typed []xlsx.Cell) error {
	w.cells = w.cells[:0]
	for _, cell := range added {
		w.cells = append(w.cells, xlsx.Cell{Value: cell})
	}
	switch {
	case source.Sheet != "":
		w.cells = append(w.cells, typed...)
	case !utf8.Valid(text):
		return errors.New("a workbook needs text in a known encoding; name the input's, such as --encoding windows-1252, gbk or shift_jis")
	case source.Table != nil:
		source.Table.ReadCells(text, func(cell []byte) { w.cells = append(w.cells, xlsx.Cell{Value: string(cell)}) })
	default:
		w.cells = append(w.cells, xlsx.Cell{Value: string(text)})
	}
	return w.writer.Write(w.cells)
}

func (w *workbookWriter) close() error { return w.writer.Close() }
