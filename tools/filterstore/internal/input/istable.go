package input

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"github.com/filterstore/filterstore/internal/keys"
	"unicode/utf8"
)

var (
	columnName = regexp.MustCompile(`(?i)^(?:\pL+[ _-])?(?:e-?mail|address|(?:tele)?phone|mobile|number|name|id|uuid|key|url|domain|` +
		`host|ip|hash|md5|sha-?1|sha-?256|date|status|reason|notes?|count)$`)
	plainWords = regexp.MustCompile(`^\pL[\pL\pM _-]*$`)
	webAddress = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]*://[^\s/,;|]+/\S*$`)
	digitsOnly = regexp.MustCompile(`^[0-9]+$`)
)

// refuseTable returns an error if lines, which were to be keys, are the rows of a table.
func (s *splitter) refuseTable(lines [][]byte) error {
	hasSepLine := len(lines) > 1 && sepLine.Match(lines[0])
	if hasSepLine {
		lines = lines[1:]
	}
	text := bytes.Join(lines, []byte{'\n'})
	var tables []sample
	for _, delimiter := range delimiters {
		if delimiter == ':' || bytes.IndexByte(text, delimiter) < 0 { // addresses and times hold colons
			continue
		}
		rows := takeSample(text, true, delimiter, s.opts.NoQuotes)
		if rows.err != nil {
			rows = takeSample(text, true, delimiter, true)
		}
		if rows.tooWide() && len(rows.rows) == 0 {
			return fmt.Errorf("%w; if it is one key, add --lines", errTooWide)
		}
		if len(rows.rows) > 0 && (hasSepLine || rows.isTable() || commentsOf(s.keyType) == noComments && rows.annotatesKeys()) {
			tables = append(tables, rows)
		}
	}
	if len(tables) == 0 {
		return nil
	}
	likely, _ := likeliest(tables)
	return s.errNeedsColumn(likely)
}

// isTable tells a table from a list in which some keys hold the delimiter.
func (s sample) isTable() bool {
	several := func(row sampleRow) bool { return len(row.cells) > 1 }
	first := slices.IndexFunc(s.rows, several)
	if first < 0 {
		return false
	}
	rows, top := s.rows[first:], s.rows[first]
	urls := count(s.rows, func(row sampleRow) bool { return webAddress.Match(row.text) })
	switch {
	case len(s.rows) == 1: // one key, such as "Acme, Inc.", is the commonest query
		return urls == 0 && (s.delimiter != ',' || !bytes.Contains(top.text, []byte(", ")))
	case urls == len(s.rows):
		return s.regularRows() == len(s.rows)
	case 10*count(s.rows, several) >= 9*len(s.rows):
		return true
	case top.namesColumns() && (first == 0 || len(rows) > 1):
		return true
	}
	// A header and its rows, below a title or above a footer.
	const mostTitles = 10
	alike := count(rows, func(row sampleRow) bool { return len(row.cells) == len(top.cells) })
	const longestName = 41
	isName := func(cell []byte) bool {
		return utf8.RuneCount(unquote(cell)) <= longestName && plainWords.Match(unquote(cell))
	}
	isHeader := count(top.cells, isName) == len(top.cells)
	hasData := slices.ContainsFunc(rows[1:], func(row sampleRow) bool {
		return several(row) && bytes.ContainsAny(row.text, "0123456789@")
	})
	return first <= mostTitles && (isHeader && hasData && 2*alike > len(rows) || alike >= 3 && alike == len(rows) && alike > 2*first)
}

// annotatesKeys reports that the rows begin with keys of a known sort, such as e-mail addresses,
// and that some go on after them. Taken as text, those rows would never match their keys.
func (s sample) annotatesKeys() bool {
	var all, annotated [][]byte
	for _, row := range s.rows {
		all = append(all, unquote(row.cells[0]))
		if len(row.cells) > 1 {
			annotated = append(annotated, unquote(row.cells[0]))
		}
	}
	return keys.Detect(annotated) != "" && keys.Detect(all) != ""
}

// namesColumns reports that a cell is a name that columns often have, and that none holds data.
func (row sampleRow) namesColumns() bool {
	return slices.ContainsFunc(row.cells, IsColumnName) && !bytes.ContainsAny(row.text, "@/=")
}

// IsColumnName reports whether text is a name that columns often have, such as "email".
func IsColumnName(text []byte) bool { return columnName.Match(trim(unquote(text))) }

func (s *splitter) errNeedsColumn(rows sample) error {
	err := fmt.Errorf("this is a table with the columns %s; choose the key's with --column NAME or --column N, "+
		"or take whole lines with --lines", rows.firstRow(1).names(s.opts))
	isNumber := func(cell []byte) bool { return digitsOnly.Match(trim(unquote(cell))) }
	if last := rows.rows[len(rows.rows)-1].cells; len(last) > 1 && isNumber(last[0]) && isNumber(last[1]) && len(last[0]) < len(last[1]) {
		err = fmt.Errorf("%w\nIf the first two are an area code and a number, join them with --column 1+2", err)
	}
	return err
}
