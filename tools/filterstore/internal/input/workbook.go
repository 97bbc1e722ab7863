package input

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/filterstore/filterstore/tools/filterstore/internal/xlsx"
)

// workbookFormat reads one sheet as a table. A row's line is its number in Excel, and its text is
// the row in CSV. Batch.TypedCells has the cells as they are stored.
type workbookFormat struct {
	splitter
	stream *stream
	book   *xlsx.Book
	rows   *xlsx.Rows
	ahead  []xlsx.Row // read for the layout, and still to be given out
	merged mergedCells
	cells  [][]byte
	asCSV  rowScanner
}

func newWorkbook(s *stream, archive *zip.Reader, split splitter) (format, error) {
	book, err := xlsx.Open(archive)
	if err != nil {
		return nil, err
	}
	w := &workbookFormat{splitter: split, stream: s, book: book}
	sheet, err := chooseSheet(book, split.opts.Sheet)
	if err == nil {
		w.merged.open = map[int]openMerge{}
		w.merged.ahead, err = book.Merges(sheet)
	}
	if err == nil {
		w.rows, err = book.Rows(sheet)
	}
	if err == nil {
		w.source.Sheet = sheet.Name
		err = w.findHeader()
	}
	if err != nil {
		book.Close()
		return nil, err
	}
	return w, nil
}

// chooseSheet returns the named sheet, or else the only one that is visible and has cells.
// It does not guess among several, since the keys of the others would be absent.
func chooseSheet(book *xlsx.Book, name string) (xlsx.Sheet, error) {
	var filled []xlsx.Sheet
	for _, sheet := range book.Sheets {
		if name != "" && isNamed(name)([]byte(sheet.Name)) {
			return sheet, nil
		}
		if name != "" || sheet.Hidden {
			continue
		}
		empty, err := isEmptySheet(book, sheet)
		if err != nil {
			return sheet, err
		}
		if !empty {
			filled = append(filled, sheet)
		}
	}
	switch {
	case name != "":
		return xlsx.Sheet{}, fmt.Errorf("there is no sheet named %q; the sheets are %s", name, sheetNames(book.Sheets))
	case len(filled) == 1:
		return filled[0], nil
	case len(filled) > 1:
		return xlsx.Sheet{}, fmt.Errorf("this workbook has the sheets %s; choose one with --sheet NAME", sheetNames(filled))
	case len(book.Sheets) == 0, slices.ContainsFunc(book.Sheets, func(s xlsx.Sheet) bool { return s.Hidden }):
		return xlsx.Sheet{}, errors.New("no visible sheet of this workbook has any cells; name a hidden one with --sheet NAME")
	}
	return book.Sheets[0], nil
}

func isEmptySheet(book *xlsx.Book, sheet xlsx.Sheet) (bool, error) {
	rows, err := book.Rows(sheet)
	if err != nil {
		return false, err
	}
	defer rows.Close()
	for {
		row, err := rows.Next()
		if errors.Is(err, io.EOF) {
			return true, nil
		}
		if err != nil || len(row.Cells) > 0 {
			return false, err
		}
	}
}

func sheetNames(sheets []xlsx.Sheet) string {
	var names []string
	for _, sheet := range sheets {
		names = append(names, fmt.Sprintf("%.40q", sheet.Name))
	}
	return strings.Join(names, ", ")
}

// findHeader lays the first rows out as it would those of the sheet saved as CSV.
func (w *workbookFormat) findHeader() (err error) {
	first, width := sample{delimiter: ','}, 0
	for held := 0; len(w.ahead) < sampleRows && held < MaxRecord; {
		row, err := w.rows.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if !isBlankRow(row) {
			w.ahead, width = append(w.ahead, row), max(width, len(row.Cells))
			held += len(appendCSV(nil, row.Cells, 0))
		}
	}
	if len(w.ahead) == 0 {
		return nil
	}
	for _, row := range w.ahead {
		sampled := sampleRow{text: appendCSV(nil, row.Cells, width), cells: make([][]byte, width), line: row.Number - 1, lines: row.Number}
		for i, cell := range row.Cells {
			sampled.cells[i] = AppendField(nil, cell.String(), ',')
		}
		first.rows = append(first.rows, sampled)
	}
	w.layout = &layout{}
	var header *sampleRow
	if names := w.opts.columnNames(); len(names) == 0 {
		header, err = w.layoutByNumber([]sample{first})
	} else {
		header, err = w.layoutByName([]sample{first}, names)
		if header == nil && err == nil {
			err = w.errMissing(errNoColumn(names[0]), first.firstRow(1))
		}
	}
	if err != nil {
		return err
	}
	if err := w.bind([]sample{first}, header); err != nil {
		return err
	}
	w.source.Table = &Table{Delimiter: ',', LineEnd: "\n", titles: w.layout.titles}
	if header != nil {
		at := slices.IndexFunc(w.ahead, func(row xlsx.Row) bool { return row.Number == header.lines })
		w.source.Table.Header, w.source.TypedHeader, w.ahead = string(header.text), w.ahead[at].Cells, w.ahead[at+1:]
		w.line = header.lines + 1
		w.layout.width = max(usedWidth(header.cells), slices.Max(w.layout.picker.used)+1) // its cells were padded
	}
	return nil
}

func isBlankRow(row xlsx.Row) bool {
	return !slices.ContainsFunc(row.Cells, func(c xlsx.Cell) bool { return c.Type != xlsx.Text || strings.TrimSpace(c.Value) != "" })
}

func (w *workbookFormat) next() (row xlsx.Row, err error) {
	if len(w.ahead) == 0 {
		return w.rows.Next()
	}
	row, w.ahead = w.ahead[0], w.ahead[1:]
	return row, nil
}

func (w *workbookFormat) read(b *Batch) (end bool, err error) {
	const cellSize = 32 // of an xlsx.Cell
	for held := 0; b.size() < w.opts.BatchKeys && held+3*len(b.buf) < w.opts.BatchBytes; {
		row, err := w.next()
		if errors.Is(err, io.EOF) {
			return true, w.stream.awaitDigest()
		}
		if err != nil {
			return false, &Error{w.source.Name, w.line, err}
		}
		if isBlankRow(row) {
			continue
		}
		w.layout.afterGap = w.layout.afterGap || w.layout.width > 1 && w.line < row.Number
		// A sheet leaves out its empty rows, which --mark must answer to line up with a data frame.
		for ; w.opts.EveryLine && w.line < row.Number && b.size() < w.opts.BatchKeys; w.line++ {
			b.skip(w.opts, nil, w.line)
		}
		if w.opts.EveryLine && w.line < row.Number {
			w.ahead = slices.Insert(w.ahead, 0, row)
			break
		}
		if err := w.addTypedRow(b, row); err != nil {
			return false, &Error{w.source.Name, row.Number, err}
		}
		w.line, held = row.Number+1, held+cellSize*len(row.Cells)
	}
	return false, nil
}

func (w *workbookFormat) addTypedRow(b *Batch, row xlsx.Row) error {
	l, p, start := w.layout, w.layout.picker, len(b.buf)
	b.buf = appendCSV(b.buf, row.Cells, l.usualWidth)
	text := b.buf[start:]
	b.typed = append(b.typed, row)

	w.asCSV.lineEnds, w.asCSV.delimiter = newLineEnds(text, true), ','
	if _, err := w.asCSV.scan(0); err != nil {
		return err
	}
	if l.isLaterHeader(w.asCSV.fields) {
		return errLaterHeader
	}
	fault := ""
	if width := usedWidth(w.asCSV.fields); l.width > 0 && width > l.width {
		fault = fmt.Sprintf("the row has a cell in column %d and the header ends at %d; move the cell, or give its column a name", width, l.width)
	}
	for index, cell := range row.Cells {
		if cell.Type == xlsx.Unknown && !slices.Contains(p.used, index) {
			b.Tally.Formulas++
		}
	}
	w.merged.enter(row, p.used)
	w.cells = append(w.cells[:0], make([][]byte, min(slices.Max(p.used)+1, maxColumns))...)
	for _, index := range p.used {
		if index < len(w.cells) {
			cell, start := w.merged.cell(row, index), len(b.buf)
			b.buf = append(b.buf, cell.String()...)
			w.cells[index], fault = b.buf[start:], cmp.Or(fault, cell.Fault())
		}
	}
	// A row that --where leaves out may hold anything.
	if fault != "" && len(w.cells) >= p.needed && p.selects(w.cells) {
		b.Bad = append(b.Bad, Bad{Line: row.Number, Row: text, Reason: fault})
	} else {
		p.pick(b, row.Number, text, w.cells)
	}
	return nil
}

func (w *workbookFormat) close() {
	w.rows.Close()
	w.book.Close()
	w.stream.release()
}

// signedNumber matches text such as +1 (202) 555-0143, which a spreadsheet may work out but cannot be harmed by.
var signedNumber = regexp.MustCompile(`^[+-][0-9 ().,/-]*$`)

// appendCSV appends a row with at least so many cells. Text that a spreadsheet would run as a formula gets a ' in front.
func appendCSV(dst []byte, cells []xlsx.Cell, width int) []byte {
	for i, cell := range cells {
		if i > 0 {
			dst = append(dst, ',')
		}
		text := cell.String()
		if IsFormula(text) && !signedNumber.MatchString(text) {
			text = "'" + text
		}
		dst = AppendField(dst, text, ',')
	}
	return append(dst, bytes.Repeat([]byte{','}, max(width-max(len(cells), 1), 0))...)
}
