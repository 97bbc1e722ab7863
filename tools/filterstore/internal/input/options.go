package input

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
)

// Options say where in a record the keys are, and how large batches are.
type Options struct {
	// Columns are a table's key columns, and empty for a list. Each is a name in
	// the header, a number from 1, or several of those joined by "+".
	Columns []string
	// Where selects the rows that meet, for each column that it names, one of that column's conditions.
	Where []Condition
	// RemoveIf marks, in Batch.Removes, the keys of rows that meet any of its conditions.
	RemoveIf []Condition

	Sheet string // of a workbook; empty if only one has any cells

	Delimiter byte // 0: found from the first rows
	Header    bool // the first row holds names, not a key; naming a column implies it
	NoQuotes  bool // a quote is a character like any other
	Multiline bool // a quoted cell may hold lines that look like rows

	Encoding encoding.Encoding // of text without a byte-order mark; nil takes the bytes as they are
	Lines    bool              // each line is one key, whatever it looks like
	Raw      bool              // as Lines, and nothing is trimmed or skipped; in a table, cells are not trimmed
	Secret   bool              // keys are passwords, which are neither trimmed nor quoted in errors

	OneKey    bool // a record gives one key: all its key cells together, or for keys of text its whole line
	EveryLine bool // records that are skipped are listed in Batch.Keyless
	Digests   bool // each file is hashed as it is read, for Reader.Digests
	Optional  bool // even the only key cell may be empty, and Batch.Columns is always filled
	Patient   bool // nobody waits for answers, so the first lines of a pipe may wait for later ones

	// A batch ends with the read that reaches either limit, or when a pipe pauses.
	BatchKeys, BatchBytes int
}

// A Condition holds for a row whose cell in Column is Value, in any letter case.
type Condition struct{ Column, Value string }

// ParseCondition reads COLUMN=VALUE.
func ParseCondition(text string) (Condition, error) {
	column, value, found := strings.Cut(text, "=")
	if !found || strings.TrimSpace(column) == "" || strings.HasSuffix(column, "!") || strings.HasPrefix(value, "=") {
		return Condition{}, errors.New("write COLUMN=VALUE, such as status=unsubscribed or 3=D")
	}
	return Condition{column, value}, nil
}

// LookUpEncoding returns the encoding that has a name on the web or at IANA.
func LookUpEncoding(name string) (encoding.Encoding, error) {
	found, _ := htmlindex.Get(name)
	if found == nil || found == encoding.Replacement {
		found, _ = ianaindex.IANA.Encoding(name)
	}
	if found == nil {
		return nil, fmt.Errorf("unknown encoding %q; use a name such as windows-1252, gbk, shift_jis or utf-16le", name)
	}
	return found, nil
}

// references returns every column that the options refer to.
func (o *Options) references() []string {
	all := slices.Clone(o.Columns)
	for _, c := range slices.Concat(o.Where, o.RemoveIf) {
		all = append(all, c.Column)
	}
	return all
}

func (o *Options) isTable() bool { return len(o.Columns) > 0 || o.Header }

func (o *Options) check() error {
	for _, reference := range o.references() {
		if strings.TrimSpace(reference) == "" {
			return errors.New("--column needs a name or a number")
		}
		for part := range strings.SplitSeq(reference, "+") {
			if n, ok := columnNumber(part); ok && n < 1 {
				return errors.New("columns are numbered from 1")
			}
		}
	}
	hasColumn := len(o.Columns) > 0
	switch {
	case !hasColumn && o.Delimiter != 0:
		return errors.New("--delimiter needs --column NAME or --column N to say where the key is")
	case !hasColumn && len(o.Where)+len(o.RemoveIf) > 0:
		return errors.New("--where and --remove-if need --column NAME or --column N to say where the key is")
	case !hasColumn && o.Raw && o.Header:
		return errors.New("--raw takes every line as a key; leave out --header, or add --column")
	case hasColumn && o.Lines:
		return errors.New("--lines takes whole lines, and --column a part of them; leave one out")
	case o.NoQuotes && o.Multiline:
		return errors.New("--multiline is about quoted cells, and with --no-quotes there are none; leave one out")
	}
	return nil
}

func columnNumber(text string) (int, bool) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	return n, err == nil
}
