package input

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
)

// maxColumns is four times what a spreadsheet holds.
const maxColumns = 1 << 16

var (
	errOpenQuote  = errors.New("a quote that opens in this row is never closed; if a quote is just a character here, add --no-quotes")
	errRowTooLong = errors.New("the row is longer than 16 MiB; if a quote in it is just a character, add --no-quotes")
	errTooWide    = fmt.Errorf("the row has more than %d columns", maxColumns)
)

// rowScanner cuts text into rows and fields as a spreadsheet does: a quote
// counts only at the start of a field. Unlike encoding/csv it copies nothing,
// and it leaves each row as it was written.
type rowScanner struct {
	lineEnds
	delimiter byte // 0 in a table of one column
	noQuotes  bool

	// The row that scan found last.
	fields    [][]byte // still quoted
	row       []byte
	next      int // where the row after it begins
	lineCount int64
}

// scan reads the row at pos, and reports false if the text does not hold all of it.
func (s *rowScanner) scan(pos int) (bool, error) {
	text, start := s.text, pos
	end, next := s.find(pos)
	s.fields, s.lineCount = s.fields[:0], 1
	for next >= 0 {
		field := pos
		for pos < end && text[pos] == ' ' && s.delimiter != ' ' {
			pos++
		}
		spansLines := false
		if pos < end && text[pos] == '"' && !s.noQuotes {
			if pos = afterClosingQuote(text, pos+1); pos < 0 {
				if s.final {
					return false, errOpenQuote
				}
				return false, nil
			}
			for spansLines = pos > end; pos > end; s.lineCount++ {
				end, next = s.find(next)
			}
		}
		stop := end
		if s.delimiter != 0 {
			stop = indexFrom(text[:end], pos, s.delimiter)
		}
		if next >= 0 && spansLines && len(trim(text[pos:stop])) > 0 {
			// The quote that seemed to close the field opens another: rows were swallowed.
			return false, errOpenQuote
		}
		if len(s.fields) == maxColumns {
			return false, errTooWide
		}
		s.fields = append(s.fields, text[field:stop])
		if pos = stop + 1; stop == end && next >= 0 {
			if end-start > MaxRecord {
				return false, errRowTooLong
			}
			s.row, s.next = text[start:end], next
			return true, nil
		}
	}
	return false, nil
}

// afterClosingQuote returns the position after the first quote that is not doubled, or -1.
func afterClosingQuote(text []byte, pos int) int {
	for {
		pos = indexFrom(text, pos, '"') + 1
		if pos > len(text) {
			return -1
		}
		if pos == len(text) || text[pos] != '"' {
			return pos
		}
		pos++
	}
}

// unquote returns a field's text. One that only begins with a quoted word is left as it is.
func unquote(field []byte) []byte {
	quoted := trim(field)
	if len(quoted) < 2 || quoted[0] != '"' || afterClosingQuote(quoted, 1) != len(quoted) {
		return field
	}
	text := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(text, '"') >= 0 {
		return bytes.ReplaceAll(text, []byte(`""`), []byte(`"`))
	}
	return text
}

func blank(field []byte) bool { return len(trim(unquote(field))) == 0 }

// usedWidth is the number of fields up to the last that holds anything.
func usedWidth(fields [][]byte) int {
	n := len(fields)
	for n > 0 && blank(fields[n-1]) {
		n--
	}
	return n
}

func (s *splitter) splitRows(b *Batch, text []byte, final bool) (pos int, err error) {
	if s.source.Table == nil {
		if pos, err = s.findLayout(text, final); err != nil || s.source.Table == nil {
			return 0, err
		}
		s.judged = true
	}
	l := s.layout
	rows := rowScanner{lineEnds: newLineEnds(text, final), delimiter: l.delimiter, noQuotes: l.noQuotes}
	l.picker.reserve(b, bytes.Count(text, []byte{'\n'})+1)
	for quote := -1; pos < len(text); pos, s.line = rows.next, s.line+rows.lineCount {
		if quote < pos {
			quote = indexFrom(text, pos, '"')
		}
		if end, next := rows.find(pos); l.column >= 0 && next >= 0 && end <= quote && end-pos <= MaxRecord && text[pos] > '#' {
			if key := l.plainKey(text[pos:end]); bare(key) && (l.column > 0 || l.pastBanner) && !l.afterGap && !l.header.mayHave(key) {
				b.add(key, text[pos:end], s.line)
				rows.next, rows.lineCount = next, 1
				continue
			}
		}
		if whole, err := rows.scan(pos); !whole {
			return pos, err
		}
		if rows.lineCount > 1 && !s.opts.Multiline && l.swallowsRows(rows.row) {
			return pos, errSwallowed
		}
		if l.isLaterHeader(rows.fields) {
			return pos, errLaterHeader
		}
		s.addRow(b, rows.row, rows.fields)
	}
	return pos, nil
}

// addRow adds a row whose fields are still quoted, and changes them.
func (s *splitter) addRow(b *Batch, row []byte, fields [][]byte) {
	l := s.layout
	switch width := usedWidth(fields); {
	case width == 0:
		b.skip(s.opts, row, s.line)
	case s.isComment(row, fields):
		b.Tally.Comments++
		b.skip(s.opts, row, s.line)
	case l.width > 0 && width > l.width:
		b.Bad = append(b.Bad, Bad{Line: s.line, Row: row, Reason: fmt.Sprintf(
			"the row has %d columns and the header %d, so a cell with %q in it lacks its quotes", width, l.width, l.delimiter)})
	default:
		for _, cell := range l.picker.used {
			if cell < len(fields) && !l.noQuotes {
				fields[cell] = unquote(fields[cell])
			}
		}
		l.picker.pick(b, s.line, row, fields)
		l.pastBanner = true
	}
}

// isComment knows a comment by its being too short for a row, or by a first cell that cannot be the key.
func (s *splitter) isComment(row []byte, fields [][]byte) bool {
	l := s.layout
	begins := func(rule commentRule) bool { return len(rule.strip(trim(row))) == 0 }
	switch {
	case s.opts.Secret, s.opts.Raw:
		return false
	case len(fields) == 1 && l.usualWidth > 1 && begins(spacedComments):
		return true
	case len(fields) < l.picker.needed:
		return begins(allComments)
	case l.column != 0:
		return false
	case s.keyType == "" && !l.pastBanner, blank(fields[0]): // the second is a comment that begins with the delimiter
		return begins(spacedComments)
	}
	return begins(commentsOf(s.keyType))
}

// plainKey returns the key's cell in a row without quotes, and spares cutting up
// the rest. It returns nil if the row has too few columns or too many.
func (l *layout) plainKey(row []byte) []byte {
	if l.delimiter == 0 {
		return row
	}
	start, end := 0, indexFrom(row, 0, l.delimiter)
	for range l.column {
		if end == len(row) {
			return nil
		}
		start, end = end+1, indexFrom(row, end+1, l.delimiter)
	}
	if l.column+bytes.Count(row[end:], []byte{l.delimiter}) >= cmp.Or(l.width, maxColumns) {
		return nil
	}
	return row[start:end]
}
