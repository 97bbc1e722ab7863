package input

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// sampleRows is how far down a header is looked for.
	sampleRows = 100
	// mostNames bounds the work on a row that may be the header of a very wide table.
	mostNames = 100
)

var (
	delimiters = []byte{'\t', ';', ',', '|', ':'}
	sepLine    = regexp.MustCompile(`(?i)^"?sep=([\t -~])"?[,;\t ]*$`)
)

// layout says how a table's rows are cut, and where their keys are.
type layout struct {
	delimiter  byte // 0 in a table of one column
	noQuotes   bool
	width      int  // of the header; 0 without one
	usualWidth int  // of the header, or else of most rows
	spaced     bool // a space follows the delimiter in the header, or else in the first row
	picker     *picker
	header     headerNames
	column     int      // picker.onlyCell
	form       listForm // what the first lines would be as a list
	pastBanner bool     // a row of data has come
	afterGap   bool     // an empty row has come, and since then at most the title of another table
	titles     int      // as in Table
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

// findLayout works out s.layout and s.source.Table from the start of a table, and returns
// where its data begins. It leaves the Table nil if it needs more text.
func (s *splitter) findLayout(text []byte, final bool) (start int, err error) {
	ends := newLineEnds(text, final)
	end, next := ends.find(0)
	if next < 0 {
		return 0, nil
	}
	l := s.layout
	l.noQuotes = s.opts.NoQuotes || s.opts.Lines
	table := &Table{LineEnd: cmp.Or(string(text[end:next]), "\n")}
	candidates, lines := delimiters, int64(0)
	if match := sepLine.FindSubmatch(text[:end]); match != nil {
		table.SepLine, candidates, start, lines = string(match[0]), match[1], next, 1
	}
	if s.opts.Delimiter != 0 || s.opts.Lines {
		candidates = []byte{s.opts.Delimiter}
	}
	samples := make([]sample, len(candidates))
	for i, delimiter := range candidates {
		samples[i] = takeSample(text[start:], final, delimiter, l.noQuotes)
	}
	likely, _ := likeliest(samples)
	names := s.opts.columnNames()

	var header *sampleRow
	switch {
	case likely.regularRows() == 0 && slices.ContainsFunc(samples, sample.tooWide):
		return 0, errTooWide
	case len(likely.rows) == 0 && (likely.err != nil || !final):
		return 0, likely.err
	case len(likely.rows) == 0: // an empty table
		s.layout = nil
		return len(text), nil
	case len(names) == 0:
		header, err = s.layoutByNumber(samples)
	default:
		header, err = s.layoutByName(samples, names)
		if header == nil && err == nil {
			if !final && len(likely.rows) < sampleRows && len(text) < MaxRecord/2 && likely.err == nil {
				return 0, nil
			}
			err = s.errMissing(errNoColumn(names[0]), likely.firstRow(1))
		}
	}
	if header != nil && !final && len(likely.rows) > 1 && len(likely.rows) < sampleRows && header.next == len(text)-start {
		return 0, nil // only the rows below it can show whether those above are a title
	}
	if err == nil {
		s.line += lines
		err = s.bind(samples, header)
	}
	if err != nil {
		return 0, err
	}
	if header != nil {
		table.Header = string(header.text)
		start, s.line = start+header.next, s.line+header.lines
	}
	table.Delimiter, table.oneColumn, table.noQuotes = cmp.Or(l.delimiter, ','), l.delimiter == 0, l.noQuotes
	table.titles, s.source.Table = l.titles, table
	return start, nil
}

// bind completes the layout once its delimiter and its header, if any, are known.
func (s *splitter) bind(samples []sample, header *sampleRow) (err error) {
	l := s.layout
	l.usualWidth = 1
	var rows sample
	if at := slices.IndexFunc(samples, func(rows sample) bool { return rows.delimiter == l.delimiter }); at >= 0 && len(samples[at].rows) > 0 {
		first := cmp.Or(header, samples[at].firstRow(0))
		l.usualWidth = len(first.cells)
		l.spaced = l.usualWidth > 1 && bytes.HasPrefix(first.cells[1], []byte{' '})
		rows = samples[at]
	}
	if l.delimiter == 0 && (l.form == hostsFile || l.form == checksumList) {
		return errors.New("this is a hosts file or a list of checksums, which is read without --column and --header")
	}
	var names [][]byte
	if header != nil {
		l.width, names = len(header.cells), header.texts()
		l.header.set(names)
	}
	l.picker, err = newPicker(s.opts, names)
	if missing, ok := errors.AsType[errNoColumn](err); ok && header != nil {
		return s.errMissing(missing, header)
	}
	if err != nil {
		return err
	}
	if err := cmp.Or(s.refuseKeyAsHeader(names), s.refuseRangeTable(rows, header)); err != nil {
		return err
	}
	if header != nil {
		if err := s.checkTitle(samples, header); err != nil {
			return err
		}
	}
	l.column = l.picker.onlyCell()
	// A column that no row has would pass for one that is empty.
	if last := slices.Max(l.picker.used) + 1; l.column < 0 && last > l.usualWidth && !slices.ContainsFunc(samples, func(rows sample) bool {
		return rows.delimiter == l.delimiter && slices.ContainsFunc(rows.rows, func(row sampleRow) bool { return len(row.cells) >= last })
	}) {
		return fmt.Errorf("there is no column %d; the table has %d", last, l.usualWidth)
	}
	return nil
}

// sampleOf returns the sample that holds a row.
func sampleOf(samples []sample, row *sampleRow) sample {
	for _, rows := range samples {
		for i := range rows.rows {
			if &rows.rows[i] == row {
				return rows
			}
		}
	}
	return sample{rows: []sampleRow{*row}}
}

func (s *splitter) errMissing(missing errNoColumn, header *sampleRow) error {
	err := fmt.Errorf("%w; the columns are %s", missing, header.names(s.opts))
	if column := header.dataColumn(); column > 0 && !s.opts.Secret {
		err = fmt.Errorf("%w\nThat row holds data, so choose the column by its number, such as --column %d", err, column)
	}
	if !utf8.Valid(header.text) {
		err = fmt.Errorf("%w\nThe header is not in UTF-8; name the file's encoding, such as --encoding windows-1252, gbk or shift_jis", err)
	}
	return err
}

// columnNames returns what the options may be naming in a header: "A+B" may be one name or two.
func (o *Options) columnNames() (names []string) {
	for _, reference := range o.references() {
		parts := slices.DeleteFunc(strings.Split(reference, "+"), func(part string) bool {
			_, isNumber := columnNumber(part)
			return isNumber || part == ""
		})
		if len(parts) > 0 || reference == "+" {
			names = append(append(names, reference), parts...)
		}
	}
	return names
}

func takeSample(text []byte, final bool, delimiter byte, noQuotes bool) sample {
	out := sample{delimiter: delimiter}
	s := rowScanner{lineEnds: newLineEnds(text, final), delimiter: delimiter, noQuotes: noQuotes}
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

func (s sample) tooWide() bool { return errors.Is(s.err, errTooWide) }

// layoutByName takes as the header the widest row that holds one of the names, since a title may hold it too.
func (s *splitter) layoutByName(samples []sample, names []string) (header *sampleRow, err error) {
	for _, rows := range samples {
		for i, row := range rows.rows {
			if header != nil && !row.wider(header) {
				continue
			}
			texts := row.texts()
			if !slices.ContainsFunc(names, func(name string) bool { return slices.ContainsFunc(texts, isNamed(name)) }) {
				continue
			}
			if header != nil && rows.delimiter == s.layout.delimiter && row.repeats(header) {
				continue
			}
			if rows.delimiter == ':' && len(samples) > 1 && i > 0 { // such as "Sorted by: phone"
				continue
			}
			if rows.isDataAt(i) {
				err = s.errMissing(errNoColumn(names[0]), rows.firstRow(1))
				continue
			}
			if i > 0 && row.continues(rows.rows[i-1]) { // such as a contact who prefers "phone"
				err = fmt.Errorf("%w\nA later row has such a cell; if that row is the header, put an empty line above it",
					s.errMissing(errNoColumn(names[0]), rows.firstRow(1)))
				continue
			}
			header, s.layout.delimiter = &rows.rows[i], rows.delimiter
		}
	}
	if header == nil {
		return nil, err
	}
	if len(header.cells) == 1 && len(samples) > 1 {
		s.layout.delimiter = 0
	}
	return header, nil
}

// texts returns the row's cells without their quotes.
func (row sampleRow) texts() [][]byte {
	texts := make([][]byte, len(row.cells))
	for i, cell := range row.cells {
		texts[i] = unquote(cell)
	}
	return texts
}

func (row sampleRow) wider(other *sampleRow) bool {
	return usedWidth(row.cells) > usedWidth(other.cells)
}

// repeats reports that row is the header of a later file that was joined to the first: it comes some lines
// below header and has two of its names. The first file's rows must not then pass for a title.
func (row sampleRow) repeats(header *sampleRow) bool {
	texts, shared := row.texts(), 0
	for _, name := range header.texts()[:min(len(header.cells), mostNames)] {
		if !blank(name) && slices.ContainsFunc(texts, isNamed(string(name))) {
			shared++
		}
	}
	return shared >= 2 && row.line > header.lines
}

// continues reports that the line right above row is too full to be a title, so that row is data.
func (row sampleRow) continues(above sampleRow) bool {
	const labelAndValue = 2
	return row.line == above.lines && !bytes.HasPrefix(above.text, []byte("# ")) &&
		above.filled() > labelAndValue && above.filled() >= row.filled()
}

func (row sampleRow) filled() (n int) {
	for _, cell := range row.cells {
		if !blank(cell) {
			n++
		}
	}
	return n
}

func (s *splitter) layoutByNumber(samples []sample) (header *sampleRow, err error) {
	for i := range samples {
		samples[i].dropBanner()
	}
	rows, rival := likeliest(samples)
	several, guessing, hasColumn := rows.regularRows() > 0, len(samples) > 1, len(s.opts.Columns) > 0
	if !several && guessing {
		if err := checkOneColumn(samples, hasColumn); err != nil {
			return nil, err
		}
	}
	if several && guessing && rows.delimiter == ':' && !hashCount.Match(trim(rows.rows[len(rows.rows)-1].text)) {
		// Addresses and times hold colons too. URLs and IP addresses leave no doubt of that.
		whole := func(row sampleRow) bool {
			return isAddress(trim(unquote(row.text))) || bytes.Contains(row.text, []byte("://"))
		}
		if hasColumn && 2*count(rows.rows, whole) <= len(rows.rows) {
			return nil, errors.New("is the colon a delimiter? If so add --delimiter :, and if not leave out --column")
		}
		several = false
	}
	numbered, err := newPicker(s.opts, nil)
	if err != nil {
		return nil, err
	}
	switch last := slices.Max(numbered.used) + 1; {
	case several && !hasColumn:
		return nil, s.errNeedsColumn(rows)
	case rival != 0:
		return nil, fmt.Errorf("the delimiter could be %q or %q; say which with --delimiter", rows.delimiter, rival)
	case several || !guessing:
		s.layout.delimiter = rows.delimiter
	case last > 1:
		return nil, fmt.Errorf("there is no column %d, as no delimiter was found; give it with --delimiter", last)
	}
	switch {
	case !s.opts.Header:
		return nil, nil
	case !several:
		return &rows.rows[0], nil
	}
	return rows.firstRow(numbered.keys[0][0]), nil
}

// dropBanner leaves out the comments above a table, which say nothing of its columns.
func (s *sample) dropBanner() {
	for len(s.rows) > 1 && s.rows[0].isRemark() &&
		(len(s.rows[0].cells) == 1 || len(s.rows[0].cells) != len(s.rows[len(s.rows)-1].cells)) {
		s.rows = s.rows[1:]
	}
}

// checkOneColumn refuses what may be a table in which most rows end early: taken
// whole, the others would be keys that never match. Without --column, only the first row counts.
func checkOneColumn(samples []sample, hasColumn bool) error {
	for _, s := range samples {
		i := slices.IndexFunc(s.rows, func(row sampleRow) bool { return len(row.cells) > 1 })
		if s.delimiter != ':' && (i == 0 || i > 0 && hasColumn) {
			return fmt.Errorf("only some rows have %q in them; for a table give --column and --delimiter, "+
				"and for whole lines --lines and no --column", s.delimiter)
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

// names lists the row's cells for a message. The row may be data, so passwords are only numbered.
func (row sampleRow) names(opts *Options) string {
	const most = 20
	if opts.Secret {
		return fmt.Sprint("1 to ", len(row.cells))
	}
	var names []string
	for _, cell := range row.cells[:min(len(row.cells), most)] {
		names = append(names, fmt.Sprintf("%.40q", trim(unquote(cell))))
	}
	if len(row.cells) > most {
		names = append(names, "...")
	}
	return strings.Join(names, ", ")
}
