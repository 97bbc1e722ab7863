package input

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// sampleRows is how far down a header is looked for.
const sampleRows = 100

var (
	delimiters = []byte{'\t', ';', ',', '|', ':'}
	sepLine    = regexp.MustCompile(`(?i)^"?sep=([\t -~])"?[,;\t ]*$`)
	hashCount  = regexp.MustCompile(`^[[:xdigit:]]+:[0-9]+$`)
)

// IsHashCount reports whether line has the form HASH:count, as lists of leaked passwords do.
func IsHashCount(line []byte) bool { return hashCount.Match(line) }

// A Table holds what is needed to write rows back so that they open as the input did.
type Table struct {
	Delimiter byte
	LineEnd   string
	SepLine   string // the line that tells Excel the delimiter, if there is one
	Header    string // as it was written, if there is one
}

// Cells calls use with each cell of a row: as it was written, and as a spreadsheet shows it.
func (t *Table) Cells(row []byte, use func(written, text []byte)) {
	s := rowScanner{lineEnds: newLineEnds(row, true), delimiter: t.Delimiter}
	if whole, _ := s.scan(0); !whole {
		s.fields = [][]byte{row}
	}
	for _, field := range s.fields {
		use(field, unquote(field))
	}
}

// layout says where a table's key is.
type layout struct {
	delimiter byte // 0 in a table of one column
	column    int  // from 0
	width     int  // of the header; 0 without one
}

// A sample is the first rows of a table that are not blank, as one delimiter would cut them.
type sample struct {
	delimiter byte
	rows      []sampleRow
	err       error // what ended it early
}

type sampleRow struct {
	text  []byte
	cells [][]byte
	line  int64 // how many lines come before it
	next  int   // where the row after it begins
	lines int64 // how many lines come before next
}

func (o Options) check() error {
	if n, err := strconv.Atoi(o.Column); err == nil && n < 1 {
		return errors.New("columns are numbered from 1")
	}
	if o.Delimiter != 0 && o.Column == "" {
		return errors.New("--delimiter needs --column NAME or --column N to say where the key is")
	}
	if o.Raw && o.Header && o.Column == "" {
		return errors.New("--raw takes every line as a key; leave out --header, or add --column")
	}
	return nil
}

func extension(name string) string { return strings.ToLower(filepath.Ext(name)) }

func namedLikeTable(name string) bool {
	if namedLikeArchive(name) {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	return extension(name) == ".csv" || extension(name) == ".tsv"
}

// findLayout works out r.layout and r.source.Table from the start of a table, and returns
// where its data begins. It leaves the Table nil if it needs more text.
func (r *Reader) findLayout(text []byte, final bool) (start int, err error) {
	ends := newLineEnds(text, final)
	end, next := ends.find(0)
	if next < 0 {
		return 0, nil
	}
	table := &Table{LineEnd: cmp.Or(string(text[end:next]), "\n")}
	candidates, lines := delimiters, int64(0)
	if match := sepLine.FindSubmatch(text[:end]); match != nil {
		table.SepLine, candidates, start, lines = string(match[0]), match[1], next, 1
	}
	if r.opts.Delimiter != 0 {
		candidates = []byte{r.opts.Delimiter}
	}
	samples := make([]sample, len(candidates))
	for i, delimiter := range candidates {
		samples[i] = takeSample(text[start:], final, delimiter)
	}
	likely, _ := likeliest(samples)
	tooWide := func(s sample) bool { return errors.Is(s.err, errTooWide) }
	if likely.regularRows() == 0 && slices.ContainsFunc(samples, tooWide) {
		return 0, errTooWide
	}

	var header *sampleRow
	number, err := strconv.Atoi(cmp.Or(r.opts.Column, "1"))
	switch {
	case len(likely.rows) == 0 && (likely.err != nil || !final):
		return 0, likely.err
	case len(likely.rows) == 0: // an empty table
		err = nil
	case err == nil:
		header, err = r.layoutByNumber(samples, number)
	default:
		if header, err = r.layoutByName(samples); header == nil && err == nil {
			if !final && len(likely.rows) < sampleRows && len(text) < MaxRecord/2 && likely.err == nil {
				return 0, nil
			}
			err = fmt.Errorf("there is no column named %q; the columns are %s", r.opts.Column, likely.columnNames())
			if !utf8.Valid(likely.firstRow(1).text) {
				err = fmt.Errorf("%w\nThe header is not in UTF-8; save the file as CSV UTF-8, or use --column N --header", err)
			}
		}
	}
	if err != nil {
		return 0, err
	}
	if header != nil {
		table.Header, r.layout.width = string(header.text), len(header.cells)
		start, lines = start+header.next, lines+header.lines
	}
	table.Delimiter = cmp.Or(r.layout.delimiter, ',')
	r.source.Table, r.line = table, r.line+lines
	return start, nil
}

func takeSample(text []byte, final bool, delimiter byte) sample {
	out := sample{delimiter: delimiter}
	s := rowScanner{lineEnds: newLineEnds(text, final), delimiter: delimiter}
	var lines int64
	for pos, cells := 0, 0; pos < len(text) && len(out.rows) < sampleRows && cells < 4*maxColumns; pos = s.next {
		var whole bool
		if whole, out.err = s.scan(pos); !whole {
			break
		}
		if lines += s.lineCount; usedWidth(s.fields) > 0 {
			out.rows = append(out.rows, sampleRow{s.row, slices.Clone(s.fields), lines - s.lineCount, s.next, lines})
			cells += len(s.fields)
		}
	}
	return out
}

// layoutByName takes as the header the widest row that holds the name, since a title may hold it too.
func (r *Reader) layoutByName(samples []sample) (header *sampleRow, err error) {
	name := norm.NFC.Bytes(trim([]byte(r.opts.Column)))
	isName := func(cell []byte) bool { return bytes.EqualFold(norm.NFC.Bytes(trim(unquote(cell))), name) }
	for _, s := range samples {
		for i, row := range s.rows {
			column := slices.IndexFunc(row.cells, isName)
			if column < 0 || header != nil && !row.wider(header) {
				continue
			}
			if s.delimiter == ':' && len(samples) > 1 && i > 0 { // such as "Sorted by: phone"
				continue
			}
			if i > 0 && row.continues(s.rows[i-1]) { // such as a contact who prefers "phone"
				err = fmt.Errorf("there is no column named %q; the columns are %s\nA later row has such a cell; "+
					"if that row is the header, put an empty line above it", r.opts.Column, s.columnNames())
				continue
			}
			header, r.layout.column, r.layout.delimiter = &s.rows[i], column, s.delimiter
		}
	}
	if header == nil {
		return nil, err
	}
	if slices.ContainsFunc(header.cells[r.layout.column+1:], isName) {
		return nil, fmt.Errorf("two columns are named %q; choose one with --column N --header", r.opts.Column)
	}
	if len(header.cells) == 1 && len(samples) > 1 {
		r.layout.delimiter = 0
	}
	return header, nil
}

func (row sampleRow) wider(other *sampleRow) bool {
	return usedWidth(row.cells) > usedWidth(other.cells)
}

// continues reports that the line right above row is too full to be a title, so that row is data.
func (row sampleRow) continues(above sampleRow) bool {
	const labelAndValue = 2
	return row.line == above.lines && above.filled() > labelAndValue && above.filled() >= row.filled()
}

func (row sampleRow) filled() (n int) {
	for _, cell := range row.cells {
		if !blank(cell) {
			n++
		}
	}
	return n
}

func (r *Reader) layoutByNumber(samples []sample, number int) (header *sampleRow, err error) {
	s, rival := likeliest(samples)
	several := s.regularRows() > 0
	if !several && len(samples) > 1 {
		if err := r.checkOneColumn(samples); err != nil {
			return nil, err
		}
	}
	if several && s.delimiter == ':' && len(samples) > 1 && !IsHashCount(trim(s.rows[len(s.rows)-1].text)) {
		// Addresses and times hold colons too.
		if r.opts.Column != "" && !namedLikeTable(r.source.Name) {
			return nil, errors.New("is the colon a delimiter? If so add --delimiter :, and if not leave out --column")
		}
		several = false
	}
	switch {
	case several && r.opts.Column == "":
		return nil, fmt.Errorf("this is a table with the columns %s; choose the key's with --column NAME or --column N, "+
			"or take whole lines with --raw", s.columnNames())
	case rival != 0:
		return nil, fmt.Errorf("the delimiter could be %q or %q; say which with --delimiter", s.delimiter, rival)
	case several || len(samples) == 1:
		r.layout.delimiter = s.delimiter
	case number > 1:
		return nil, fmt.Errorf("there is no column %d, as no delimiter was found; give it with --delimiter", number)
	}
	r.layout.column = number - 1
	switch {
	case !r.opts.Header:
		return nil, nil
	case !several:
		return &s.rows[0], nil
	}
	return s.firstRow(r.layout.column), nil
}

// checkOneColumn refuses what may be a table in which most rows end early: taken
// whole, the others would be keys that never match. Without --column, only the first row counts.
func (r *Reader) checkOneColumn(samples []sample) error {
	for _, s := range samples {
		i := slices.IndexFunc(s.rows, func(row sampleRow) bool { return len(row.cells) > 1 })
		if s.delimiter != ':' && (i == 0 || i > 0 && r.opts.Column != "") {
			return fmt.Errorf("only some rows have %q in them; for a table give --column and --delimiter, "+
				"and for whole lines --raw alone", s.delimiter)
		}
	}
	return nil
}

// likeliest returns the sample whose rows are most alike, and another delimiter that does as well, if any.
func likeliest(samples []sample) (best sample, rival byte) {
	best = samples[0]
	for _, s := range samples[1:] {
		switch have, got := best.regularRows(), s.regularRows(); {
		case have > 0 && s.delimiter == ':': // more often within cells than between them
		case got > have, len(best.rows) == 0 && len(s.rows) > 0:
			best, rival = s, 0
		case got == have && have > 0 && best.delimiter != '\t':
			rival = s.delimiter
		}
	}
	return best, rival
}

// regularRows counts the rows of the commonest width. It is 0 if most rows have one cell.
func (s sample) regularRows() int {
	widths, most := map[int]int{}, 0
	for _, row := range s.rows {
		if widths[len(row.cells)]++; len(row.cells) > 1 {
			most = max(most, widths[len(row.cells)])
		}
	}
	if 2*widths[1] > len(s.rows) {
		return 0
	}
	return most
}

// firstRow returns the first row that is not a title, for a key in the given column.
func (s sample) firstRow(column int) *sampleRow {
	if s.regularRows() == 0 {
		return &s.rows[0]
	}
	first := slices.IndexFunc(s.rows, func(row sampleRow) bool { return len(row.cells) > 1 })
	// A spreadsheet pads a title with empty cells. "key," right above "1,x" may still be a header.
	if full := slices.IndexFunc(s.rows, func(row sampleRow) bool { return usedWidth(row.cells) > 1 }); full > first {
		if column > 0 || len(s.rows[first].cells) > 2 || s.rows[full].line > s.rows[full-1].lines {
			first = full
		}
	}
	return &s.rows[first]
}

func (s sample) columnNames() string {
	const most = 20
	cells := s.firstRow(1).cells
	var names []string
	for _, cell := range cells[:min(len(cells), most)] {
		names = append(names, fmt.Sprintf("%.40q", trim(unquote(cell))))
	}
	if len(cells) > most {
		names = append(names, "...")
	}
	return strings.Join(names, ", ")
}
