package input

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/filterstore/filterstore/tools/filterstore/internal/guess"
)

// This file tells the title above a header from rows of data, whose keys would be lost if they were skipped with it.

// mostTitleRows is how many lines that are shaped like rows a title may have.
const mostTitleRows = 10

// A keyLook says how surely a cell is a key and no part of a title.
type keyLook int

const (
	anyText keyLook = iota
	shortNumber
	knownKey // such as an e-mail address or a phone number
)

// look returns the look of the row's cell in a column, and reports whether it holds anything.
func (row sampleRow) look(column int) (look keyLook, filled bool) {
	if column >= len(row.cells) {
		return anyText, false
	}
	cell := trim(unquote(row.cells[column]))
	switch {
	case guess.IsData(cell):
		return knownKey, true
	case digitsOnly.Match(cell):
		return shortNumber, true
	}
	return anyText, len(cell) > 0
}

func (row sampleRow) hasKeyIn(column int) bool {
	look, _ := row.look(column)
	return look == knownKey
}

// around returns the rows above a header, and those below it.
func (s sample) around(header *sampleRow) (above, below []sampleRow) {
	at := slices.IndexFunc(s.rows, func(row sampleRow) bool { return row.line == header.line })
	return s.rows[:at], s.rows[at+1:]
}

// isDataAt reports that a row cannot be a header, whatever names it holds: it has a
// key of a known sort, and so has the row above or below it in the same column.
func (s sample) isDataAt(i int) bool {
	for column := range s.rows[i].cells[:min(len(s.rows[i].cells), mostNames)] {
		if s.rows[i].hasKeyIn(column) && (i > 0 && s.rows[i-1].hasKeyIn(column) || i+1 < len(s.rows) && s.rows[i+1].hasKeyIn(column)) {
			return true
		}
	}
	return false
}

// checkTitle returns an error unless the header is the only one, and all that stands above it is a title.
func (s *splitter) checkTitle(samples []sample, header *sampleRow) error {
	above, below := sampleOf(samples, header).around(header)
	s.layout.titles = len(above)
	data := tableAbove(samples, header)
	for _, column := range slices.Concat(s.layout.picker.keys...) {
		if row := rivalHeader(header, below, column); row != nil {
			return fmt.Errorf("the header could be line %d or line %d, which has the key's name in another column\n"+
				"If the lines above the second are a title, delete them. If these are two tables, give each a file or a sheet of its own",
				s.line+header.line, s.line+row.line)
		}
		data = cmp.Or(firstDataAbove(header, above, below, column), data)
	}
	if data == nil {
		return nil
	}
	return fmt.Errorf("the header is in line %d, and line %d could be a row of data, which would be lost above it\n"+
		"If the file was sorted, move the header back to the top. If files were joined, name them one by one. "+
		"If the lines above the header are a title, delete them", s.line+header.line, s.line+data.line)
}

// tableAbove returns a row above the header that is of another table, whatever its columns and its delimiter, or nil.
// Such a row has a key of a known sort right below another, or below the name of a column.
func tableAbove(samples []sample, header *sampleRow) *sampleRow {
	for _, s := range samples {
		if s.delimiter == ':' && len(samples) > 1 { // such as "Contact: ann@example.com"
			continue
		}
		for i := 1; i < len(s.rows) && s.rows[i].line < header.line; i++ {
			row, before := &s.rows[i], s.rows[i-1]
			for column, cell := range before.cells[:min(len(before.cells), mostNames)] {
				if row.hasKeyIn(column) && (before.hasKeyIn(column) || IsColumnName(cell)) && !row.isRemark() {
					return row
				}
			}
		}
	}
	return nil
}

func (row sampleRow) isRemark() bool { return len(spacedComments.strip(trim(row.text))) == 0 }

// firstDataAbove returns the first row above the header that could have a key in a column, or nil.
// A key of a known sort always counts. Other text counts if its row looks like those below the
// header, unless an empty line parts it from the header and there are few such rows.
func firstDataAbove(header *sampleRow, above, below []sampleRow, column int) *sampleRow {
	if len(above) == 0 {
		return nil
	}
	usualLook, usualFill := usualRow(below, column)
	alike := 0
	for i, row := range above {
		look, filled := row.look(column)
		if !filled || row.isRemark() {
			continue
		}
		if look == knownKey {
			return &above[i]
		}
		if look < usualLook || row.filled() < min(usualFill, header.filled(), 2) {
			continue
		}
		alike++
		if alike > mostTitleRows || header.line-row.lines == int64(len(above)-i-1) {
			return &above[i]
		}
	}
	return nil
}

// usualRow returns the median look of the keys in a column, and the median number of filled cells in their rows.
func usualRow(rows []sampleRow, column int) (look keyLook, fill int) {
	var looks []keyLook
	var fills []int
	for _, row := range rows {
		if look, filled := row.look(column); filled {
			looks, fills = append(looks, look), append(fills, row.filled())
		}
	}
	if len(looks) == 0 {
		return anyText, 2
	}
	slices.Sort(looks)
	slices.Sort(fills)
	return looks[len(looks)/2], fills[len(fills)/2]
}

// rivalHeader returns a row below the header that has a column's name in another place, with a key right below it, or nil.
func rivalHeader(header *sampleRow, below []sampleRow, column int) *sampleRow {
	if column >= len(header.cells) || blank(header.cells[column]) {
		return nil
	}
	name := trim(unquote(header.cells[column]))
	isName := func(cell []byte) bool { return bytes.EqualFold(trim(unquote(cell)), name) }
	for i := 0; i+1 < len(below); i++ {
		row := &below[i]
		at := slices.IndexFunc(row.cells, isName)
		isRepeat := column < len(row.cells) && isName(row.cells[column])
		if at >= 0 && !isRepeat && !row.hasKeyIn(column) && below[i+1].hasKeyIn(at) {
			return row
		}
	}
	return nil
}
