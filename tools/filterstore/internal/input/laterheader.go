package input

import (
	"bytes"
	"errors"
	"slices"
	"unicode"
	"unicode/utf8"
)

var errLaterHeader = errors.New("this row is a header with the columns in another order, so the keys below it would come " +
	"from the wrong column; name the files one by one in place of joining them")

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

// movedIn reports that a row, whose fields are still quoted, is a header in which one of the
// used columns has another place: it has that column's name elsewhere, and another name in its stead.
func (h *headerNames) movedIn(fields [][]byte, used []int) bool {
	for _, column := range used {
		if column >= min(len(fields), len(h.names)) {
			break
		}
		cell, name := trim(unquote(fields[column])), h.names[column]
		if !h.mayHave(cell) || len(name) == 0 || bytes.EqualFold(cell, name) {
			continue
		}
		isAnotherName := slices.ContainsFunc(h.names, func(other []byte) bool { return bytes.EqualFold(cell, other) })
		if isAnotherName && slices.ContainsFunc(fields, func(field []byte) bool { return bytes.EqualFold(trim(unquote(field)), name) }) {
			return true
		}
	}
	return false
}
