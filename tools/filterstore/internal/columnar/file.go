// Package columnar reads single columns of Parquet files as text, and copies chosen rows into a new file.
// Both go a page at a time, so neither holds a row group of the input in memory.
package columnar

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// A File is an open Parquet file. Several Columns and a Writer may read it beside each other.
type File struct {
	file   *parquet.File
	leaves []parquet.LeafColumn
	rows   int64
}

func damaged(cause error) error {
	return fmt.Errorf("this Parquet file is cut off or damaged (%s); copy it again", cause.Error())
}

// guard turns a panic into an error. The library takes some of a damaged file's lengths on trust.
func guard(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(fmt.Errorf("%v", cause))
	}
}

// Open reads a file's footer.
func Open(content io.ReaderAt, size int64) (f *File, err error) {
	defer guard(&err)
	file, err := parquet.OpenFile(content, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, damaged(err)
	}
	f = &File{file: file, rows: file.NumRows()}
	for _, path := range file.Schema().Columns() {
		leaf, _ := file.Schema().Lookup(path...)
		f.leaves = append(f.leaves, leaf)
	}
	if f.hasUnknownType() {
		return nil, damaged(errors.New("a column has an unknown type"))
	}
	var inGroups int64
	for _, group := range file.RowGroups() {
		inGroups += group.NumRows()
	}
	if inGroups != f.rows || f.rows < 0 {
		return nil, damaged(errors.New("its row counts differ"))
	}
	return f, nil
}

// hasUnknownType finds a column that the library takes for one of nulls because it does not know its type.
func (f *File) hasUnknownType() bool {
	unexplained := 0
	for _, leaf := range f.leaves {
		if isNullType(logicalTypeOf(leaf.Node.Type())) {
			unexplained++
		}
	}
	for _, element := range f.file.Metadata().Schema {
		if isNullType(element.LogicalType.Value) {
			unexplained--
		}
	}
	return unexplained > 0
}

// Rows returns the number of rows.
func (f *File) Rows() int64 { return f.rows }

// Names returns the names of the columns, with "a.b" for the field b of a struct a.
func (f *File) Names() (names []string) {
	for _, path := range f.file.Schema().Columns() {
		names = append(names, strings.Join(path, "."))
	}
	return names
}

// A cursor goes through the values of one column, across pages and row groups.
type cursor struct {
	column int
	groups []parquet.RowGroup // those not yet begun
	pages  parquet.Pages      // nil between row groups
	page   parquet.Page       // nil between pages
	reader parquet.ValueReader
	inPage int64 // values that the reader has not given
	inRows int64 // rows of the group that its pages have not given
	flat   bool  // each value is a row

	buffer []parquet.Value
	values []parquet.Value // the next ones; callers drop those that they have used
}

func (f *File) newCursor(column int) *cursor {
	return &cursor{
		column: column, groups: slices.Clone(f.file.RowGroups()), flat: f.leaves[column].MaxRepetitionLevel == 0,
		buffer: make([]parquet.Value, 256),
	}
}

// fill sees that c.values is not empty, or returns io.EOF. The values that were there before are then invalid.
func (c *cursor) fill() error {
	for len(c.values) == 0 {
		if c.inPage == 0 {
			if err := c.nextPage(); err != nil {
				return err
			}
			continue
		}
		n, err := c.reader.ReadValues(c.buffer[:min(int64(len(c.buffer)), c.inPage)])
		if n == 0 || err != nil && !errors.Is(err, io.EOF) {
			return damaged(errors.Join(errors.New("a page ends early"), err))
		}
		c.values, c.inPage = c.buffer[:n], c.inPage-int64(n)
	}
	return nil
}

// need is fill where the column must go on.
func (c *cursor) need() error {
	err := c.fill()
	if errors.Is(err, io.EOF) {
		return damaged(errors.New("a column ends early"))
	}
	return err
}

func (c *cursor) nextPage() (err error) {
	parquet.Release(c.page)
	c.page = nil
	if c.pages == nil {
		if len(c.groups) == 0 {
			return io.EOF
		}
		group := c.groups[0]
		c.groups = c.groups[1:]
		c.inRows = group.NumRows()
		if c.inRows == 0 {
			return nil
		}
		c.pages = group.ColumnChunks()[c.column].Pages()
	}
	page, err := c.pages.ReadPage()
	switch {
	case errors.Is(err, io.EOF) && c.flat && c.inRows != 0: // every later value would be in the wrong row
		return damaged(errors.New("a column does not have a value for each row"))
	case errors.Is(err, io.EOF):
		err, c.pages = c.pages.Close(), nil
		return err
	case err != nil:
		return damaged(err)
	}
	c.page, c.reader, c.inPage = page, page.Values(), page.NumValues()
	c.inRows -= c.inPage
	return nil
}
