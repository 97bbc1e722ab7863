package output

import (
	"io"
	"regexp"
	"strconv"

	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
)

// Rejects writes bad records as a table that says where each was and what is wrong with it.
type Rejects struct {
	w    *Writer
	text []byte
}

// NewRejects returns a Rejects that writes to w.
func NewRejects(w io.Writer) *Rejects {
	return &Rejects{w: &Writer{w: w, columns: []string{"file", "line", "reason"}, lossy: true}}
}

// listRejects is the table that the bad lines of a list go into.
var listRejects = &input.Source{Table: &input.Table{Delimiter: ',', LineEnd: "\n", Header: "key"}}

// Write writes the bad records of b, each once. Of a password it writes only where it was.
func (r *Rejects) Write(b *input.Batch) error {
	if len(b.Bad) == 0 {
		return nil
	}
	source := listRejects
	if b.Source.Table != nil && !b.Source.Secret {
		copied, table := *b.Source, *b.Source.Table
		table.Header = string(defused(&table, []byte(table.Header)))
		copied.Table, source = &table, &copied
	}
	r.text = r.text[:0]
	for i, bad := range b.Bad {
		var row []byte
		switch {
		case i > 0 && bad.Line == b.Bad[i-1].Line && (b.Source.Table != nil || b.Source.JSON):
			continue
		case b.Source.Secret:
		case b.Source.JSON:
			row = appendCell(nil, string(bad.Row), ',')
		case b.Source.Table == nil:
			row = appendCell(nil, string(bad.Key), ',')
		default:
			row = defused(source.Table, bad.Row)
		}
		r.text = appendRow(r.text, source.Table, row, b.Source.Name, strconv.FormatInt(bad.Line, 10), bad.Reason)
	}
	return r.w.Write(source, r.text)
}

// defused returns a row as it was written, except for cells that a spreadsheet would run.
func defused(table *input.Table, row []byte) (out []byte) {
	table.Cells(row, func(written, text []byte) {
		if input.IsFormula(string(text)) && !negativeNumber.Match(text) {
			out = appendCell(out, string(text), table.Delimiter)
		} else {
			out = append(out, written...)
		}
		out = append(out, table.Delimiter)
	})
	return out[:len(out)-1]
}

var negativeNumber = regexp.MustCompile(`^-[0-9][0-9.,]*$`)
