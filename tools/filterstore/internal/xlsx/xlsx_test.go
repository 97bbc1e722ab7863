package xlsx

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const (
	testStrings = `<sst><si><t>a &amp; b</t></si><si><r><t>山</t></r><r><t>田</t></r><rPh><t>ヤマダ</t></rPh></si><si><t>x_x000D__x005F_x0041_</t></si></sst>`
	testStyles  = `<styleSheet><numFmts><numFmt numFmtId="164" formatCode="000\-00\-0000"/><numFmt numFmtId="165" formatCode="[Red]0.0 &quot;days&quot;"/></numFmts>` +
		`<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="164"/><xf numFmtId="165"/></cellXfs></styleSheet>`
)

// pack returns a workbook around the XML of a sheet.
func pack(t testing.TB, properties, sheet string) []byte {
	var packed bytes.Buffer
	w := &Writer{archive: zip.NewWriter(&packed)}
	err := errors.Join(
		w.writePart(bookPart, `<workbook>`+properties+`<sheets><sheet name="S" r:id="1"/></sheets></workbook>`),
		w.writePart("xl/_rels/workbook.xml.rels", `<Relationships><Relationship Id="1" Type="x/worksheet" Target="/xl/s.xml"/>`+
			`<Relationship Id="2" Type="x/styles" Target="styles.xml"/><Relationship Id="3" Type="x/sharedStrings" Target="t.xml"/></Relationships>`),
		w.writePart("xl/s.xml", sheet), w.writePart("xl/styles.xml", testStyles), w.writePart("xl/t.xml", testStrings), w.archive.Close())
	if err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func readAll(packed []byte) (all []Row, err error) {
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return nil, err
	}
	book, err := Open(archive)
	if err != nil {
		return nil, err
	}
	defer book.Close()
	rows, err := book.Rows(book.Sheets[0])
	for err == nil {
		var row Row
		if row, err = rows.Next(); err == nil {
			all = append(all, row)
		}
	}
	if errors.Is(err, io.EOF) {
		return all, nil
	}
	return nil, err
}

func oneRow(cells string) string {
	return `<worksheet><sheetData><row>` + cells + `</row></sheetData></worksheet>`
}

// TestCells also checks that each cell is the same once it has been written.
func TestCells(t *testing.T) {
	for stored, want := range map[string]string{
		`<c t="s"><v>0</v></c>`: "a & b",
		`<c t="s"><v>1</v></c>`: "山田",
		`<c t="s"><v>2</v></c>`: "x\r_x0041_",
		`<x:c r="AB1" t="inlineStr"><x:is><x:t> =1 </x:t></x:is></x:c>`: " =1 ",
		`<c><v>4.47911123456E+11</v></c>`:                               "447911123456",
		`<c><f>A1</f><v>2025550143.0</v></c>`:                           "2025550143",
		`<c><v>1234567890123456789</v></c>`:                             "1234567890123456789",
		`<c s="1"><v>45413.5625</v></c>`:                                "2024-05-01 13:30:00",
		`<c s="2"><v>12345678</v></c>`:                                  "012345678",
		`<c s="3"><v>1.1000000000000001</v></c>`:                        "1.1",
		`<c t="b"><v>1</v></c>`:                                         "TRUE",
		`<c t="e"><v>#N/A</v></c>`:                                      "!",
		`<c><v>4111111111111110</v></c>`:                                "!",
		`<c><v>1.2345678901234568E+18</v></c>`:                          "!",
	} {
		rows, err := readAll(pack(t, "", oneRow(stored)))
		if err != nil {
			t.Fatal(stored, err)
		}
		cell := rows[0].Cells[len(rows[0].Cells)-1]
		if (cell.Fault() != "") != (want == "!") || want != "!" && cell.String() != want {
			t.Errorf("%s: got %q and the fault %q; want %q", stored, cell, cell.Fault(), want)
		}
		var written bytes.Buffer
		w, _ := NewWriter(&written, "<S>")
		if err := errors.Join(w.Write(rows[0].Cells), w.Close()); err != nil {
			t.Fatal(err)
		}
		if again, err := readAll(written.Bytes()); !reflect.DeepEqual(again, rows) {
			t.Errorf("%s: read back as %v, %v", stored, again, err)
		}
	}
}

func TestDatesFrom1904AndUncalculatedFormulas(t *testing.T) {
	rows, err := readAll(pack(t, `<workbookPr date1904="1"/>`, oneRow(`<c s="1"><v>43951</v></c><c><f>A1</f><v/></c>`)))
	if err != nil || rows[0].Cells[0].String() != "2024-05-01" || rows[0].Cells[1].Fault() == "" {
		t.Fatal(rows, err)
	}
}

func TestDamageIsNeverTheEndOfASheet(t *testing.T) {
	whole := oneRow(`<c t="s"><v>0</v></c></row><row><c><v>1</v></c>`)
	sheets := []string{oneRow(`<c t="s"><v>3</v></c>`), oneRow(`<c r="B1"><v>1</v></c><c r="A1"><v>1</v></c>`), oneRow(`</row><row r="1">`), oneRow(`<c r="ZZZZ1"/>`)}
	for n := range strings.Index(whole, "</worksheet>") {
		sheets = append(sheets, whole[:n])
	}
	for _, sheet := range sheets {
		if _, err := readAll(pack(t, "", sheet)); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%s: got %v", sheet, err)
		}
	}
}

func TestRefusesWhatUnpacksPastTheLimit(t *testing.T) {
	half := &zip.File{FileHeader: zip.FileHeader{UncompressedSize64: MaxUnpacked/2 + 1}}
	if _, err := Open(&zip.Reader{File: []*zip.File{half, half}}); err == nil || !strings.Contains(err.Error(), "2 GiB") {
		t.Fatal(err)
	}
}

func TestSharedStringsMoveToAFile(t *testing.T) {
	var s sharedStrings
	defer s.close()
	text := func(i int) string { return fmt.Sprint(i, strings.Repeat("x", stringsInMemory/10)) }
	for i := range 25 {
		if err := s.add([]byte(text(i))); err != nil || len(s.rest) >= stringsInMemory {
			t.Fatal(len(s.rest), err)
		}
	}
	for i := range 25 {
		if got, err := s.get(fmt.Sprint(i)); got != text(i) {
			t.Fatalf("string %d: got %.10q, %v", i, got, err)
		}
	}
}

func FuzzRows(f *testing.F) {
	f.Add(oneRow(`<c r="B1" t="s"><v>1</v></c><c s="1"><f>A1</f><v>1e3</v></c><c s="2"><v>-7</v></c>`))
	f.Fuzz(func(t *testing.T, sheet string) {
		rows, _ := readAll(pack(t, "", sheet))
		for i, row := range rows {
			if len(row.Cells) > maxColumns || i > 0 && row.Number <= rows[i-1].Number {
				t.Fatalf("row %d has %d cells", row.Number, len(row.Cells))
			}
			for _, cell := range row.Cells {
				if cell.Fault() == "" && cell.Value != "" && cell.String() == "" {
					t.Fatalf("%+v has no text", cell)
				}
			}
		}
	})
}

// FuzzMerges puts the tags at any distance from the start, so that a read may end within one.
func FuzzMerges(f *testing.F) {
	f.Add(uint16(65480), `<mergeCell ref="A99999999999:ZZZZ1"/>`)
	f.Fuzz(func(t *testing.T, padding uint16, rest string) {
		packed := pack(t, "", strings.Repeat(" ", int(padding))+`<x:mergeCell ref="B2:AA30"/>`+rest)
		archive, _ := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
		book, err := Open(archive)
		if err != nil {
			t.Fatal(err)
		}
		defer book.Close()
		merges, err := book.Merges(book.Sheets[0])
		if !slices.Contains(merges, Merge{Top: 2, Bottom: 30, Left: 1, Right: 26}) {
			t.Fatalf("got %v, %v", merges, err)
		}
	})
}
