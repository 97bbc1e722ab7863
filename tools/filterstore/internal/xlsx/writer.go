package xlsx

import (
	"archive/zip"
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/klauspost/compress/flate"
)

const (
	mainSpace  = `xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"`
	linksSpace = `xmlns="http://schemas.openxmlformats.org/package/2006/relationships"`
	linkTypes  = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
	partTypes  = "application/vnd.openxmlformats-officedocument.spreadsheetml"
)

// A Writer writes a workbook of one sheet, a row at a time. It writes no formulas, so text always stays text.
type Writer struct {
	archive *zip.Writer
	sheet   *bufio.Writer
	rows    int
	formats []Format // style n+1 has formats[n]
	styles  map[Format]int
}

// NewWriter starts a workbook whose sheet has a name that Excel allows.
func NewWriter(to io.Writer, sheetName string) (*Writer, error) {
	w := &Writer{archive: zip.NewWriter(to), styles: map[Format]int{}}
	w.archive.RegisterCompressor(zip.Deflate, func(to io.Writer) (io.WriteCloser, error) { return flate.NewWriter(to, 3) })
	err := errors.Join(
		w.writePart("[Content_Types].xml", `<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">`+
			`<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>`+
			`<Default Extension="xml" ContentType="application/xml"/>`+
			`<Override PartName="/xl/workbook.xml" ContentType="`+partTypes+`.sheet.main+xml"/>`+
			`<Override PartName="/xl/worksheets/sheet1.xml" ContentType="`+partTypes+`.worksheet+xml"/>`+
			`<Override PartName="/xl/styles.xml" ContentType="`+partTypes+`.styles+xml"/></Types>`),
		w.writePart("_rels/.rels", `<Relationships `+linksSpace+`>`+
			`<Relationship Id="rId1" Type="`+linkTypes+`/officeDocument" Target="xl/workbook.xml"/></Relationships>`),
		w.writePart(bookPart, `<workbook `+mainSpace+` xmlns:r="`+linkTypes+`">`+
			`<sheets><sheet name="`+inXML(sheetName)+`" sheetId="1" r:id="rId1"/></sheets></workbook>`),
		w.writePart("xl/_rels/workbook.xml.rels", `<Relationships `+linksSpace+`>`+
			`<Relationship Id="rId1" Type="`+linkTypes+`/worksheet" Target="worksheets/sheet1.xml"/>`+
			`<Relationship Id="rId2" Type="`+linkTypes+`/styles" Target="styles.xml"/></Relationships>`))
	if err != nil {
		return nil, err
	}
	sheet, err := w.archive.Create("xl/worksheets/sheet1.xml")
	if err != nil {
		return nil, err
	}
	w.sheet = bufio.NewWriterSize(sheet, 64<<10)
	// In columns of the usual width, Excel shows a long phone number as 4.48E+11.
	_, err = w.sheet.WriteString(xml.Header + `<worksheet ` + mainSpace + `><sheetFormatPr defaultColWidth="20" defaultRowHeight="15"/><sheetData>`)
	return w, err
}

func (w *Writer) writePart(name, content string) error {
	part, err := w.archive.Create(name)
	if err == nil {
		_, err = io.WriteString(part, xml.Header+content)
	}
	return err
}

func inXML(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`<>&"`, r) }) {
		return text
	}
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // a Builder takes anything
	return escaped.String()
}

var typeNames = [...]string{Text: "inlineStr", Number: "n", Boolean: "b", Date: "d", Failure: "e"}

// Write adds a row. A formula that has never been calculated becomes an empty cell.
func (w *Writer) Write(cells []Cell) error {
	if w.rows == maxRows || len(cells) > maxColumns {
		return errors.New("a workbook holds at most 1,048,576 rows of 16,384 columns; name a .csv file as the output")
	}
	w.rows++
	number := strconv.Itoa(w.rows)
	row := appendAll(w.sheet.AvailableBuffer(), `<row r="`, number, `">`)
	for i, cell := range cells {
		if cell.Value == "" {
			continue
		}
		row = appendAll(row, `<c r="`, columnName(i), number, `" t="`, typeNames[cell.Type])
		if cell.Format != nil {
			row = appendAll(row, `" s="`, strconv.Itoa(w.style(*cell.Format)))
		}
		if cell.Type == Text {
			row = appendAll(row, `"><is><t xml:space="preserve">`, inXML(escape(cell.Value)), `</t></is></c>`)
		} else {
			row = appendAll(row, `"><v>`, inXML(cell.Value), `</v></c>`)
		}
	}
	_, err := w.sheet.Write(append(row, `</row>`...))
	return err
}

func appendAll(dst []byte, texts ...string) []byte {
	for _, text := range texts {
		dst = append(dst, text...)
	}
	return dst
}

// columnName gives "A" for 0, and "AA" for 26.
func columnName(index int) string {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	if index < len(letters) {
		return letters[index : index+1]
	}
	return columnName(index/len(letters)-1) + columnName(index%len(letters))
}

func (w *Writer) style(format Format) int {
	if w.styles[format] == 0 {
		w.formats = append(w.formats, format)
		w.styles[format] = len(w.formats)
	}
	return w.styles[format]
}

// Close completes the workbook.
func (w *Writer) Close() error {
	const firstCustomID = 164
	var custom, styles strings.Builder
	for i, format := range w.formats {
		if format.code != "" {
			format.id = firstCustomID + i
			fmt.Fprintf(&custom, `<numFmt numFmtId="%d" formatCode="%s"/>`, format.id, inXML(format.code))
		}
		fmt.Fprintf(&styles, `<xf numFmtId="%d" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>`, format.id)
	}
	customFormats := ""
	if custom.Len() > 0 {
		customFormats = `<numFmts>` + custom.String() + `</numFmts>`
	}
	_, _ = w.sheet.WriteString(`</sheetData></worksheet>`) // Flush reports its error
	if err := w.sheet.Flush(); err != nil {
		return err
	}
	err := w.writePart("xl/styles.xml", `<styleSheet `+mainSpace+`>`+customFormats+
		`<fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>`+
		`<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>`+
		`<borders><border><left/><right/><top/><bottom/><diagonal/></border></borders>`+
		`<cellStyleXfs><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>`+
		`<cellXfs><xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>`+styles.String()+`</cellXfs>`+
		`<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>`)
	if err != nil {
		return err
	}
	return w.archive.Close()
}
