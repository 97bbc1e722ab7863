package xlsx

import (
	"encoding/xml"
	"errors"
	"io"
	"strconv"
	"strings"
)

// A Row is the cells of one row, up to the last that holds anything.
type Row struct {
	Number int64 // from 1
	Cells  []Cell
}

// Rows reads a sheet from the top.
type Rows struct {
	book  *Book
	part  *partReader
	last  int64 // the number of the row before
	ended bool
	cells []Cell
	text  []byte
}

// Rows opens one of the book's Sheets.
func (b *Book) Rows(sheet Sheet) (*Rows, error) {
	part, err := b.open(sheet.part)
	return &Rows{book: b, part: part}, err
}

// Close ends the reading.
func (r *Rows) Close() { r.part.content.Close() }

// Next returns the next row that the sheet stores, which may be empty. It returns io.EOF
// after the last, once the whole sheet has proved to be sound.
func (r *Rows) Next() (Row, error) {
	r.part.allowPiece()
	for inRow, column := false, 0; !r.ended; {
		token, err := r.part.RawToken()
		if err != nil {
			return Row{}, r.part.explain(err)
		}
		switch t := token.(type) {
		case xml.StartElement:
			if t.Name.Local == "row" && !inRow {
				inRow, r.cells, err = true, r.cells[:0], r.beginRow(t)
			} else if t.Name.Local == "c" && inRow {
				column, err = r.readCell(t, column)
			}
		case xml.EndElement:
			if t.Name.Local == "row" && inRow {
				return Row{r.last, append([]Cell(nil), r.cells...)}, nil
			}
			if t.Name.Local == "sheetData" && !inRow {
				r.ended, err = true, r.part.finish()
			}
		}
		if err != nil {
			return Row{}, err
		}
	}
	return Row{}, io.EOF
}

func attribute(element xml.StartElement, name string) string {
	for _, a := range element.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

func (r *Rows) beginRow(element xml.StartElement) error {
	number := r.last + 1
	if stated := attribute(element, "r"); stated != "" {
		number, _ = strconv.ParseInt(stated, 10, 32)
	}
	if number <= r.last {
		return damaged(errors.New("its rows are out of order"))
	}
	r.last = number
	return nil
}

// columnNumber gives 1 for "A", and 27 for "AA".
func columnNumber(letters string) (column int) {
	for _, letter := range []byte(letters) {
		column = min(26*column+int(letter|0x20-'a')+1, maxColumns+1)
	}
	return column
}

// readCell reads the cell that follows a column, and returns its own column. Both count from 1.
func (r *Rows) readCell(element xml.StartElement, before int) (column int, err error) {
	column = columnNumber(strings.TrimRight(attribute(element, "r"), "0123456789"))
	if column == 0 {
		column = before + 1
	}
	if column <= before || column > maxColumns {
		return 0, damaged(errors.New("its cells are out of order"))
	}
	var hasFormula bool
	if r.text, hasFormula, err = r.part.readText(r.text[:0]); err != nil {
		return 0, err
	}
	cell := Cell{Value: string(r.text)}
	if style, _ := strconv.Atoi(attribute(element, "s")); style >= 0 && style < len(r.book.formats) {
		cell.Format = r.book.formats[style]
	}
	switch stored := attribute(element, "t"); {
	case cell.Value == "" && hasFormula && stored != "str":
		cell.Type = Unknown
	case cell.Value == "":
		return column, nil
	case stored == "s":
		cell.Value, err = r.book.strings.get(cell.Value)
		cell.Value = unescape(cell.Value)
	case stored == "str", stored == "inlineStr":
		cell.Value = unescape(cell.Value)
	case stored == "b":
		cell.Type = Boolean
	case stored == "d":
		cell.Type = Date
	case stored == "e":
		cell.Type = Failure
	default:
		cell.Type, cell.Value = Number, r.book.from1900(cell)
	}
	r.cells = append(append(r.cells, make([]Cell, column-1-len(r.cells))...), cell)
	return column, err
}

// from1900 returns a number's value, and moves a date of a workbook that counts its days from 1904.
func (b *Book) from1900(cell Cell) string {
	const daysBetween = 1462
	if b.date1904 && cell.Format != nil && cell.Format.isDate {
		if days, err := strconv.ParseFloat(cell.Value, 64); err == nil && days >= 1 {
			return strconv.FormatFloat(days+daysBetween, 'f', -1, 64)
		}
	}
	return cell.Value
}
