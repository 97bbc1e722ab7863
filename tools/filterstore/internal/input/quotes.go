package input

import (
	"bytes"
	"errors"
)

var errSwallowed = errors.New("a quoted cell that begins in this row takes in lines that look like rows of their own; " +
	"if a quote is just a character here, add --no-quotes, and if the cell really holds those lines, add --multiline")

// swallowsRows takes a row that spans lines. It reports whether at least half of the later lines,
// cut without regard to quotes, look like rows: as wide as one, with a key like the first line's.
func (l *layout) swallowsRows(row []byte) bool {
	lines := bytes.FieldsFunc(row, func(r rune) bool { return r == '\n' || r == '\r' })
	if len(lines) < 2 {
		return false
	}
	cut := func(line []byte) [][]byte {
		if l.delimiter == 0 {
			return [][]byte{line}
		}
		return bytes.Split(line, []byte{l.delimiter})
	}
	// In prose a space follows a comma, and in most tables none does.
	spaced := func(line []byte) bool { return l.delimiter != '\t' && bytes.Contains(line, []byte{l.delimiter, ' '}) }
	keyCell, opening := l.picker.keys[0][0], cut(lines[0])
	if len(opening) <= keyCell || len(opening) < l.usualWidth {
		return false
	}
	wanted := shapeOf(opening[keyCell])
	rows := count(lines[1:], func(line []byte) bool {
		cells := cut(line)
		switch {
		case len(cells) <= keyCell || shapeOf(cells[keyCell]) != wanted:
			return false
		case wanted == emailShape:
			return len(cells) >= min(l.usualWidth, 2)
		case l.delimiter != 0 && len(cells) > 1 && spaced(line[:len(cells[0])+min(2, len(line)-len(cells[0]))]) && !l.spaced:
			return false
		case wanted == wordShape:
			return len(cells) == l.usualWidth
		}
		return len(cells) >= l.usualWidth
	})
	return 2*rows >= len(lines)-1
}

// A shape is the rough sort of a cell.
type shape int

const (
	emptyShape shape = iota
	emailShape
	numberShape // at least a third of it is digits, as in phone numbers, digests and IP addresses
	dottedShape // a host name or a URL
	wordShape
)

func shapeOf(cell []byte) shape {
	cell = bytes.Trim(cell, "\" \t")
	digits := 0
	for _, c := range cell {
		if c-'0' <= 9 {
			digits++
		}
	}
	oneWord := bytes.IndexByte(cell, ' ') < 0
	switch {
	case len(cell) == 0:
		return emptyShape
	case oneWord && bytes.IndexByte(cell, '@') > 0:
		return emailShape
	case 3*digits >= len(cell):
		return numberShape
	case oneWord && bytes.IndexByte(cell[:len(cell)-1], '.') > 0:
		return dottedShape
	}
	return wordShape
}
