package input

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/filterstore/filterstore/tools/filterstore/internal/guess"
)

// This file tells a header from a first row of data, whose key would be lost if it were taken for one.

// IsColumnName reports whether a cell is a name that columns often have, such as "email".
func IsColumnName(cell []byte) bool { return guess.IsColumnName(trim(unquote(cell))) }

// namesColumns reports that a cell is a name that columns often have, and that none holds data.
func (row sampleRow) namesColumns() bool {
	return slices.ContainsFunc(row.cells, IsColumnName) && !bytes.ContainsAny(row.text, "@/=")
}

// dataColumn returns the number of the first column in which the row has a key of a known sort.
// It returns 0 if there is none, or if the row may be a header.
func (row sampleRow) dataColumn() int {
	if row.namesColumns() {
		return 0
	}
	return 1 + slices.IndexFunc(row.texts(), func(cell []byte) bool { return guess.IsData(trim(cell)) })
}

// refuseKeyAsHeader returns an error if the header has a key where a key column's name should be.
// With bytes keys --header is taken at its word, so that there is a way to read any table.
func (s *splitter) refuseKeyAsHeader(names [][]byte) error {
	byName := len(s.opts.columnNames()) > 0
	if s.opts.Secret || s.keyType == "bytes" && !byName {
		return nil
	}
	for _, joined := range s.layout.picker.keys {
		var name []byte
		for _, cell := range joined {
			if cell < len(names) {
				name = append(name, trim(names[cell])...)
			}
		}
		switch {
		case !guess.IsData(name):
		case byName:
			return fmt.Errorf("%.100q is a key and not the name of a column, so its row would be lost as the header; "+
				"use --column %d", name, joined[0]+1)
		default:
			return fmt.Errorf("the first row holds the key %.100q, which --header would drop; leave out --header", name)
		}
	}
	return nil
}
