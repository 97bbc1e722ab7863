// Package xlsx reads and writes the cells of Excel workbooks a row at a time, with their types and number formats.
//
// It rests on archive/zip and encoding/xml. Excelize's row reader would hide a cell's type, and it takes
// a damaged sheet for one that has ended, which here would turn the keys of the remaining rows into absent ones.
package xlsx

import (
	"archive/zip"
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

const (
	// MaxUnpacked is the most bytes that all parts of a workbook may unpack to. archive/zip holds each to its stated size.
	MaxUnpacked = 2 << 30
	// maxPiece is the most XML in one row, in one shared string, or in a part that is read whole.
	maxPiece = 64 << 20

	maxRows, maxColumns = 1 << 20, 1 << 14 // as in Excel
)

var errPieceTooLong = errors.New("a row or a part of this workbook is longer than 64 MiB; save the sheet as CSV")

func damaged(cause error) error {
	if errors.Is(cause, errPieceTooLong) {
		return cause
	}
	return fmt.Errorf("this workbook is damaged (%s); copy it again, or save the sheet as CSV", cause.Error())
}

// A Book is an open workbook. Its calls, and those of its Rows, must not run beside each other.
type Book struct {
	Sheets []Sheet // in the order of their tabs, without charts

	parts    map[string]*zip.File
	formats  []*Format // for each style that a cell can name
	strings  sharedStrings
	date1904 bool
}

// A Sheet is one tab of a Book.
type Sheet struct {
	Name   string
	Hidden bool
	part   string
}

const bookPart = "xl/workbook.xml"

// Is reports whether an archive is an Excel workbook.
func Is(archive *zip.Reader) bool {
	_, found := partsOf(archive)[bookPart]
	return found
}

// partsOf lists the parts by name. Some programs write names with backslashes, or in another letter case.
func partsOf(archive *zip.Reader) map[string]*zip.File {
	parts := map[string]*zip.File{}
	for _, file := range archive.File {
		parts[strings.ToLower(strings.ReplaceAll(file.Name, `\`, "/"))] = file
	}
	return parts
}

// Open reads all of a workbook but its sheets.
func Open(archive *zip.Reader) (*Book, error) {
	var unpacked uint64
	for _, file := range archive.File {
		unpacked += min(file.UncompressedSize64, MaxUnpacked+1)
	}
	if unpacked > MaxUnpacked {
		return nil, errors.New("this workbook unpacks to more than 2 GiB; save the sheet as CSV")
	}
	b := &Book{parts: partsOf(archive)}
	if err := b.readParts(); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close releases the book's temporary file, if it has one.
func (b *Book) Close() { b.strings.close() }

func (b *Book) readParts() error {
	var book struct {
		Properties struct {
			Date1904 bool `xml:"date1904,attr"`
		} `xml:"workbookPr"`
		Sheets []struct {
			Name  string `xml:"name,attr"`
			State string `xml:"state,attr"`
			ID    string `xml:"id,attr"`
		} `xml:"sheets>sheet"`
	}
	var links struct {
		All []struct {
			ID     string `xml:"Id,attr"`
			Type   string `xml:"Type,attr"`
			Target string `xml:"Target,attr"`
		} `xml:"Relationship"`
	}
	if err := b.decode(bookPart, &book); err != nil {
		return err
	}
	if err := b.decode("xl/_rels/workbook.xml.rels", &links); err != nil {
		return err
	}
	b.date1904 = book.Properties.Date1904

	sheetParts, charts := map[string]string{}, map[string]bool{}
	var stylesPart, stringsPart string
	for _, link := range links.All {
		part, isAbsolute := strings.CutPrefix(strings.ToLower(link.Target), "/")
		if !isAbsolute {
			part = path.Join("xl", part)
		}
		switch path.Base(link.Type) {
		case "worksheet":
			sheetParts[link.ID] = part
		case "styles":
			stylesPart = part
		case "sharedStrings":
			stringsPart = part
		default:
			charts[link.ID] = true
		}
	}
	for _, sheet := range book.Sheets {
		if !charts[sheet.ID] {
			b.Sheets = append(b.Sheets, Sheet{sheet.Name, sheet.State != "" && sheet.State != "visible", sheetParts[sheet.ID]})
		}
	}
	if b.parts[stylesPart] != nil {
		if err := b.readFormats(stylesPart); err != nil {
			return err
		}
	}
	if b.parts[stringsPart] == nil { // a cell that refers to a shared string will be an error
		return nil
	}
	return b.readStrings(stringsPart)
}

// A partReader gives the XML of one part. Since a decoder keeps a whole token in memory, it must be allowed each piece.
type partReader struct {
	*xml.Decoder
	content io.ReadCloser
	limit   io.LimitedReader
}

func (b *Book) open(name string) (*partReader, error) {
	file := b.parts[name]
	if file == nil {
		return nil, damaged(fmt.Errorf("it lacks the part %q", name))
	}
	content, err := file.Open()
	if err != nil {
		return nil, damaged(err)
	}
	p := &partReader{content: content, limit: io.LimitedReader{R: content, N: maxPiece}}
	p.Decoder = xml.NewDecoder(bufio.NewReaderSize(&p.limit, 64<<10))
	return p, nil
}

func (p *partReader) allowPiece() { p.limit.N = maxPiece }

// explain describes an error of the decoder.
func (p *partReader) explain(err error) error {
	if p.limit.N == 0 {
		return errPieceTooLong
	}
	return damaged(err)
}

// finish reads to the end of the part, where its checksum is compared.
func (p *partReader) finish() error {
	if _, err := io.Copy(io.Discard, p.content); err != nil {
		return damaged(err)
	}
	return nil
}

func (b *Book) decode(name string, into any) error {
	p, err := b.open(name)
	if err != nil {
		return err
	}
	defer p.content.Close()
	if err := p.Decode(into); err != nil {
		return p.explain(err)
	}
	return p.finish()
}

// readText reads up to the end of the element that has just begun. It returns the text of the v and t elements
// within it, except phonetic guides, and whether there was a formula.
func (p *partReader) readText(text []byte) (_ []byte, hasFormula bool, err error) {
	inText, inGuide := false, false
	for depth := 1; depth > 0; {
		token, err := p.RawToken()
		if err != nil {
			return nil, false, p.explain(err)
		}
		switch t := token.(type) {
		case xml.StartElement:
			depth++
			name := t.Name.Local
			inText, inGuide, hasFormula = name == "v" || name == "t", inGuide || name == "rPh", hasFormula || name == "f"
		case xml.EndElement:
			depth--
			inText, inGuide = false, inGuide && t.Name.Local != "rPh"
		case xml.CharData:
			if inText && !inGuide {
				text = append(text, t...)
			}
		}
	}
	return text, hasFormula, nil
}
