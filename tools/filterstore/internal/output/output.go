package output

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
)

// An Output writes the chosen records of a run. It writes a workbook if its name ends in .xlsx.
// Otherwise the rows of Parquet come out as Parquet, those of a workbook as CSV, and text as it was written.
//
// Choose, Mark and Add may run beside any call, each on a Selection of its own.
type Output struct {
	w       io.Writer
	name    string
	columns []string // put before the input's own

	text     *Writer
	workbook *workbookWriter // nil unless the output is a workbook
	parquet  *parquetWriter  // nil until an input is Parquet
}

// A Selection is the records of one batch that go to one Output.
type Selection struct {
	text []byte // for an output of text

	// For the others:
	records []input.Record
	added   []string // the cells of the added columns, record after record
}

// Reset empties the selection and keeps its memory.
func (s *Selection) Reset() { s.text, s.records, s.added = s.text[:0], s.records[:0], s.added[:0] }

// New returns an Output to w, which has a name if it is a file. Its records begin with the given extra columns.
func New(w io.Writer, name string, columns ...string) *Output {
	o := &Output{w: w, name: name, columns: columns, text: NewWriter(w, columns...)}
	if o.isNamed(".xlsx") {
		o.workbook = &workbookWriter{w: w, columns: columns}
	}
	return o
}

func (o *Output) isNamed(extensions ...string) bool {
	for _, extension := range extensions {
		if strings.EqualFold(filepath.Ext(o.name), extension) {
			return true
		}
	}
	return false
}

func (o *Output) isText(b *input.Batch) bool { return o.workbook == nil && b.Source.Parquet == nil }

// Choose takes the answers for b's keys, and selects its records that are present if want is true, and else those that are absent.
func (o *Output) Choose(s *Selection, b *input.Batch, answers []bool, want bool) {
	s.Reset()
	switch {
	case o.isText(b):
		s.text = AppendChosen(s.text, b, answers, want)
	case b.OneKeyEach():
		for i, answer := range answers {
			if answer == want {
				s.records = append(s.records, input.Record{Line: b.Line(i), Text: b.Texts()[i]})
			}
		}
	default:
		for record := range b.Records() {
			if isChosen(record, answers, want) {
				s.records = append(s.records, record)
			}
		}
	}
}

// Mark selects every record of b, with its answer as the one added cell.
func (o *Output) Mark(s *Selection, b *input.Batch, answers []bool) {
	s.Reset()
	if o.isText(b) {
		s.text = AppendMarked(s.text, b, answers)
		return
	}
	for record := range b.Records() {
		o.Add(s, b, record, answerFor(record, answers))
	}
}

// Add selects one more record of b, with a cell for each added column. In JSON the cells become the first fields.
func (o *Output) Add(s *Selection, b *input.Batch, record input.Record, cells ...string) {
	switch {
	case !o.isText(b):
		s.records, s.added = append(s.records, record), append(s.added, cells...)
	case b.Source.Table != nil:
		s.text = appendRow(s.text, b.Source.Table, record.Text, cells...)
	default:
		s.text = append(appendWithFields(s.text, record.Text, o.columns, cells), '\n')
	}
}

// Write writes a selection from b. Call it for every batch, in order. It may go on reading a Parquet
// file in the background, but not after the call for that file's last batch.
func (o *Output) Write(b *input.Batch, s *Selection) error {
	if err := o.checkFormat(b, s); err != nil {
		return fmt.Errorf("%s: %w", b.Source.Name, err)
	}
	switch {
	case o.workbook != nil:
		return o.workbook.write(b, s)
	case b.Source.Parquet == nil && o.parquet != nil: // it has selected nothing
		return nil
	case b.Source.Parquet == nil:
		return o.text.Write(b.Source, s.text)
	case o.parquet == nil:
		o.parquet = &parquetWriter{w: o.w, columns: o.columns}
	}
	return o.parquet.write(b, s)
}

// checkFormat refuses to write a file whose name would mislead, or that would hold two formats.
func (o *Output) checkFormat(b *input.Batch, s *Selection) error {
	isParquet := b.Source.Parquet != nil
	switch {
	case isParquet && o.isNamed(".xlsx", ".csv", ".tsv", ".txt", ".json", ".jsonl"):
		return fmt.Errorf("the rows of a Parquet file come out as Parquet; name a .parquet file in place of %s", o.name)
	case isParquet && o.text.started, !isParquet && o.parquet != nil && len(s.text) > 0:
		return errors.New("rows of Parquet and of other files cannot go into one output; give the files one at a time")
	case !isParquet && o.isNamed(".parquet") && (len(s.text) > 0 || b.Source.Table != nil):
		return fmt.Errorf("only the rows of a Parquet file come out as Parquet; choose another name for %s", o.name)
	case b.Source.JSON && o.workbook != nil:
		return fmt.Errorf("JSON Lines come out as they were written; name a .jsonl file in place of %s", o.name)
	case o.isNamed(".xls", ".xlsm", ".xlsb", ".ods"):
		return fmt.Errorf("rows come out as .xlsx or CSV, and in no other format of a spreadsheet; choose another name for %s", o.name)
	case o.isNamed(".gz", ".zst", ".zip", ".bz2", ".xz", ".7z"):
		return fmt.Errorf("the output is not compressed; choose another name for %s, and compress the file afterwards", o.name)
	}
	return nil
}

// Close completes the output, and leaves its io.Writer open.
func (o *Output) Close() error {
	switch {
	case o.workbook != nil:
		return o.workbook.close()
	case o.parquet != nil:
		return o.parquet.close()
	}
	return nil
}
