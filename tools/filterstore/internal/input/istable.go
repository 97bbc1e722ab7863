package input

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/tools/filterstore/internal/guess"
)

var (
	plainWords  = regexp.MustCompile(`^\pL[\pL\pM _-]*$`)
	webAddress  = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]*://[^\s/,;|]+/\S*$`)
	adBlockRule = regexp.MustCompile(`^(?:@@)?\|\|[^|\s]+\^`)
	digitsOnly  = regexp.MustCompile(`^[0-9]+$`)
)

// refuseTable returns an error if lines, which were to be keys, are the rows of a table.
func (s *splitter) refuseTable(lines [][]byte) error {
	if 2*count(lines, adBlockRule.Match) > len(lines) { // their bars and commas part no columns
		return nil
	}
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

// errNeedsColumn says how to name the key's column in these rows.
func (s *splitter) errNeedsColumn(rows sample) error {
	first, last := rows.firstRow(1), rows.rows[len(rows.rows)-1].texts()
	isNumber := func(cell []byte) bool { return digitsOnly.Match(trim(cell)) }
	hasAreaCode := len(last) > 1 && isNumber(last[0]) && isNumber(last[1]) && len(last[0]) < len(last[1])
	err := fmt.Errorf("this is a table with the columns %s; choose the key's with --column NAME or --column N, "+
		"or take whole lines with --lines", first.names(s.opts))
	if column := first.dataColumn(); column > 0 && !s.opts.Secret {
		choice := fmt.Sprint("such as --column ", column)
		if hasAreaCode { // the second column alone may be only a part of the key
			choice = "with --column N"
		}
		err = fmt.Errorf("this is a table without a header, and its first row is %s; choose the key's column by its number, "+
			"%s, or take whole lines with --lines", first.names(s.opts), choice)
	}
	switch {
	case hasAreaCode:
		err = fmt.Errorf("%w\nIf the first two are an area code and a number, join them with --column 1+2, "+
			"and create the filter with --keys phone:REGION, such as phone:US", err)
	case len(last) > 1 && guess.IsRange(slices.Concat(trim(last[0]), []byte{'-'}, trim(last[1]))):
		err = fmt.Errorf("%w\nIf the first two are the ends of a range, one column alone misses the addresses between them. "+
			"Write each IPv4 range as FIRST-LAST, as cut -d, -f1,2 | tr , - does, and create the filter with --keys ipv4", err)
	}
	return err
}
