package output

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFileAppearsOnlyOnCommit(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out")
	must(t, os.WriteFile(path, []byte("old"), 0o600))
	for _, want := range []string{"old", "new"} {
		file, err := Create(path)
		must(t, err)
		_, err = file.WriteString("new")
		must(t, err)
		if want == "new" {
			must(t, file.Commit())
		}
		file.Discard()
		got, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(dir); string(got) != want || len(entries) != 1 {
			t.Errorf("got %q among %v; want %q alone", got, entries, want)
		}
	}
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("a private file became %v", info.Mode())
	}
}

func TestWriterKeepsTheFirstEncodingAndEachNewHeader(t *testing.T) {
	table := func(header string) *input.Table {
		return &input.Table{Delimiter: ';', LineEnd: "\r\n", SepLine: "sep=;", Header: header}
	}
	var out strings.Builder
	w := NewWriter(&out)
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	must(t, w.Write(&input.Source{Mark: "\xff\xfe", Encoding: utf16, Table: table("a;b")}, []byte("1;ë\r\n")))
	must(t, w.Write(&input.Source{Table: table("A;B")}, []byte("2;😀\r\n")))
	must(t, w.Write(&input.Source{Table: table("b;a")}, nil))
	if want, _ := utf16.NewEncoder().String("\ufeffsep=;\r\na;b\r\n1;ë\r\n2;😀\r\nb;a\r\n"); out.String() != want {
		t.Errorf("got %q; want %q", out.String(), want)
	}
}

func TestRejectsOfATableRunNoFormula(t *testing.T) {
	var out strings.Builder
	must(t, NewRejects(&out).Write(&input.Batch{
		Source: &input.Source{Name: "t", Table: &input.Table{Delimiter: ';', LineEnd: "\n", Header: "a;@b;c;d"}},
		Bad:    []input.Bad{{Line: 2, Row: []byte(`"x;=y";"=A1;""2""";-1,5;+44 20`), Reason: "no"}},
	}))
	if want := "file;line;reason;a;'@b;c;d\n" + `t;2;no;"x;=y";"'=A1;""2""";-1,5;'+44 20` + "\n"; out.String() != want {
		t.Errorf("got %q; want %q", out.String(), want)
	}
}

func TestRejectsKeepTextAsText(t *testing.T) {
	var out strings.Builder
	must(t, NewRejects(&out).Write(&input.Batch{
		Source: &input.Source{Name: "=a,b.txt"},
		Bad:    []input.Bad{{Line: 3, Key: []byte(`=SUM("1")`), Reason: "no"}, {Line: 4, Key: []byte("x\ty"), Reason: "a; b"}},
	}))
	want := `file,line,reason,key
"'=a,b.txt",3,no,"'=SUM(""1"")"
"'=a,b.txt",4,"a; b","x	y"
`
	if out.String() != want {
		t.Errorf("got %q; want %q", out.String(), want)
	}
}
