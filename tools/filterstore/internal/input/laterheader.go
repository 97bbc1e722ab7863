package input

import (
	"bytes"
	"errors"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/filterstore/filterstore/tools/filterstore/internal/guess"
)

var errLaterHeader = errors.New("this row is a header with the columns in another order, or with other columns, so the keys " +
	"below it would come from the wrong one\nGive each table a file or a sheet of its own. If the rows above are a title, delete them")

// headerNames knows a table's header when it comes again further down, as it does in files that were joined.
type headerNames struct {
	names [][]byte
	// lengths has, for each byte that a name can begin with, a bit for the length of each such name.
	// It tells nearly every key from the names in one step.
	lengths [256]uint64
}

func (h *headerNames) set(names [][]byte) {
	for _, name := range names {
		name = bytes.Clone(trim(name))
		h.names = append(h.names, name)
		if len(name) == 0 {
			continue
		}
		first, _ := utf8.DecodeRune(name)
		for _, start := range []byte{name[0], string(unicode.ToLower(first))[0], string(unicode.ToUpper(first))[0]} {
			h.lengths[start] |= 1 << (len(name) % 64)
		}
	}
}

// mayHave reports false for a cell, without quotes or spaces around it, that is none of the names.
func (h *headerNames) mayHave(cell []byte) bool {
	return len(cell) > 0 && h.lengths[cell[0]]&(1<<(uint(len(cell))%64)) != 0
}

func (h *headerNames) has(cell []byte) bool {
	return h.mayHave(cell) && slices.ContainsFunc(h.names, func(name []byte) bool { return bytes.EqualFold(cell, name) })
}

// isLaterHeader takes each row in turn, with its fields still quoted. It reports that the row is a header
// in which a column that is read has lost its name. Such a row holds two names or more: this table's own,
// one of them in that column, or below an empty row any that columns often have.
func (l *layout) isLaterHeader(fields [][]byte) bool {
	h, afterGap := &l.header, l.afterGap
	if l.width > 1 && (afterGap || blank(fields[0])) {
		filled := sampleRow{cells: fields}.filled()
		l.afterGap = filled == 0 || afterGap && filled == 1
	}
	for _, column := range l.picker.used {
		if column >= len(h.names) {
			break
		}
		var cell []byte
		if column < len(fields) {
			cell = trim(unquote(fields[column]))
		}
		if !afterGap && !h.mayHave(cell) || len(h.names[column]) == 0 || bytes.EqualFold(cell, h.names[column]) {
			continue
		}
		if h.has(cell) && countCells(fields, h.has) >= 2 || afterGap && h.beginsTable(cell, fields) {
			return true
		}
	}
	return false
}

// beginsTable reports that a row has names and no keys. Its cell in a column that is read rules out most rows quickly.
func (h *headerNames) beginsTable(cell []byte, fields [][]byte) bool {
	if len(cell) > 0 && cell[0] <= '9' || bytes.ContainsAny(cell, "@/") {
		return false
	}
	isName := func(cell []byte) bool { return h.has(cell) || guess.IsColumnName(cell) }
	return countCells(fields, isName) >= 2 && countCells(fields, guess.IsData) == 0
}

func countCells(fields [][]byte, matches func(cell []byte) bool) int {
	return count(fields, func(field []byte) bool { return matches(trim(unquote(field))) })
}
