package input

import "strings"

// A Table holds what is needed to write rows back so that they open as the input did.
type Table struct {
	Delimiter byte
	LineEnd   string
	SepLine   string // the line that tells Excel the delimiter, if there is one
	Header    string // as it was written, if there is one

	oneColumn, noQuotes bool // how its rows were cut
	titles              int  // how many rows stand above the header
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

// ReadCells calls use with the text of each cell of a row, cut as it was for its keys.
func (t *Table) ReadCells(row []byte, use func(text []byte)) {
	s := rowScanner{lineEnds: newLineEnds(row, true), delimiter: t.Delimiter, noQuotes: t.noQuotes}
	if whole, _ := s.scan(0); !whole || t.oneColumn {
		s.fields = [][]byte{row}
	}
	for _, field := range s.fields {
		if !t.noQuotes {
			field = unquote(field)
		}
		use(field)
	}
}

// AppendField appends text as one cell of a table, in quotes if it needs them.
func AppendField(dst []byte, text string, delimiter byte) []byte {
	if !strings.ContainsAny(text, "\"\r\n\t,;") && strings.IndexByte(text, delimiter) < 0 {
		return append(dst, text...)
	}
	dst = append(dst, '"')
	dst = append(dst, strings.ReplaceAll(text, `"`, `""`)...)
	return append(dst, '"')
}

// IsFormula reports whether a spreadsheet would run a cell with this text.
func IsFormula(text string) bool {
	text = strings.TrimLeft(text, " \t\r\n\"")
	return text != "" && strings.IndexByte("=+-@", text[0]) >= 0
}
