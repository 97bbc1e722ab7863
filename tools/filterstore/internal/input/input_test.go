package input

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
)

type record struct {
	key, row string
	line     int64
}

// readAll reads content as a file of that name. A bad record's key is "!".
func readAll(t testing.TB, name, content string, opts Options) (records []record, source *Source, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	r, err := NewReader([]string{path}, nil, opts)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	var b Batch
	for err = r.Read(&b); err == nil; err = r.Read(&b) {
		records, source = append(records, recordsOf(&b)...), b.Source
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return records, source, err
}

func recordsOf(b *Batch) (records []record) {
	for i, key := range b.Keys {
		records = append(records, record{key: string(key), line: b.lines[i]})
		if b.Source.Table != nil {
			records[i].row = string(b.Rows[i])
		}
	}
	for _, bad := range b.Bad {
		records = append(records, record{"!", string(bad.Row), bad.Line})
	}
	slices.SortFunc(records, func(x, y record) int { return int(x.line - y.line) })
	return records
}

func keysOf(records []record) string {
	var keys []string
	for _, r := range records {
		keys = append(keys, r.key)
	}
	return strings.Join(keys, "|")
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func zstded(text string) string {
	w, _ := zstd.NewWriter(nil)
	return string(w.EncodeAll([]byte(text), nil))
}

func inUTF16(text string, order unicode.Endianness) string {
	out, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return out
}

func TestListsGiveTheCleanResult(t *testing.T) {
	const clean = "a\nzoë\nc d\n"
	for name, content := range map[string]string{
		"clean":            clean,
		"CRLF":             "a\r\nzoë\r\nc d\r\n",
		"CR":               "a\rzoë\rc d\r",
		"mixed, unended":   "a\r\nzoë\nc d",
		"blank lines":      "\n\na\n \t\nzoë\n\r\nc d\n\n",
		"spaces":           " a\t\n\u00a0zoë \nc d\u3000\n",
		"UTF-8 marks":      "\ufeffa\n\ufeffzoë\nc d\n",
		"UTF-16LE":         inUTF16(clean, unicode.LittleEndian),
		"UTF-16BE":         inUTF16(clean, unicode.BigEndian),
		"gzip members":     gzipped("a\nzo") + gzipped("ë\nc d\n"),
		"padded gzip":      gzipped("a\nzo") + "\x00" + gzipped("ë\nc d\n") + strings.Repeat("\x00", 512),
		"zstd":             zstded(clean),
		"gzip over UTF-16": gzipped(inUTF16(clean, unicode.LittleEndian)),
	} {
		if records, _, err := readAll(t, "keys", content, Options{}); err != nil || keysOf(records) != "a|zoë|c d" {
			t.Errorf("%s: got %q, %v", name, keysOf(records), err)
		}
	}
}

func TestRawKeepsEveryByte(t *testing.T) {
	records, _, err := readAll(t, "keys.csv", "\ufeff a,b\r\n\n\xff\r", Options{Raw: true})
	if got := keysOf(records); err != nil || got != "\ufeff a,b\r||\xff\r" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTables(t *testing.T) {
	name, first, second := Options{Columns: []string{"phone"}}, Options{Columns: []string{"1"}}, Options{Columns: []string{"2"}}
	for _, c := range []struct {
		content string
		opts    Options
		want    string
	}{
		{"name,phone\nA,1\nB,2", name, "1|2"},
		{"Name; PHONE \r\nA;1\r\n;\r\nB, b; 2 \r\n", name, "1|2"},
		{"name\t\"Phone\"\rA\t1\r", name, "1"},
		{"name, phone\n\"A, \"\"a\"\"\nx\", \"1\"\n", name, "1"},
		{"\"full\nname\",phone\nA,1\n", name, "1"},
		{"phone\n1\n\"2\"\n3,0\n", name, "1|2|3,0"},
		{"Phone\n\nname,phone\nA,1\n", name, "1"},
		{"Sorted by,phone,\nname,city,phone\nA,B,1\n", name, "1"},
		{",type,phone\n0,phone,1\n", name, "1"},
		{"; list\n1 ; x\n2 ; y\n; end\n", first, "1|2"},
		{"# list\n# ip\tcount\n1\t9\n# end\n", first, "1"},
		{"sep=|\nname|phone\nA,a|1\n", name, "1"},
		{"name,phone\n5\" nail,1\n\"Big\" Al,2\n", name, "1|2"},
		{"name,phone\nA,\nB\nC, c,3\nD,4,\n", name, "!|!|!|4"},
		{"name,phone\nA\x00\xe9,1\n", name, "1"},
		{"name,phone\n", name, ""},
		{"", name, ""},
		{"Te\u0301le\u0301phone;x\n1;2\n", Options{Columns: []string{"TÉLÉPHONE"}}, "1"},
		{"A,1\nB,2\n", second, "1|2"},
		{"A, a\t1\nB, b\t2\n", second, "1|2"},
		{"A;1,5\nB;2\n", second, "1,5|2"},
		{"A,12:30\nB,13:00\n", second, "12:30|13:00"},
		{"Title\nname,phone\nA,1\n", Options{Columns: []string{"2"}, Header: true}, "1"},
		{"AB12:5\r\nCD34:17\r\n", first, "AB12|CD34"},
		{"a b\nc d\n", Options{Columns: []string{"2"}, Delimiter: ' '}, "b|d"},
		{"A, 1 \n", Options{Columns: []string{"2"}, Raw: true}, " 1 "},
		{"id\n1,2\n3\n4\n", Options{Header: true}, "1,2|3|4"},
		{"\"a\"\n\"b,\"\"c\"\"\"\n", Options{}, `a|b,"c"`},
		{"http://a\nhttp://b\n", Options{}, "http://a|http://b"},
		{"Leads,,\nname,phone,city\nA,1,X\n", Options{Columns: []string{"2"}, Header: true}, "1"},
		{"Leads,\n,\nphone,city\n1,X\n", Options{Columns: []string{"1"}, Header: true}, "1"},
		{"phone,\n1,X\n2,Y\n", Options{Columns: []string{"1"}, Header: true}, "1|2"},
		{"Exported,today\nname,phone\nA,1\n", name, "1"},
		{"Leads,exported,today\n\nname,phone,city\nA,1,X\n", name, "1"},
		{"1|A, a\n2|B\n3|C, c\n", first, "1|2|3"},
		{"1\n2,x\n3\n", Options{Columns: []string{"1"}, Delimiter: ','}, "1|2|3"},
	} {
		if records, _, err := readAll(t, "t.csv", c.content, c.opts); err != nil || keysOf(records) != c.want {
			t.Errorf("%q: got %q, %v; want %q", c.content, keysOf(records), err, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	long, many := strings.Repeat("x", MaxRecord+1), strings.Repeat("key\n", 1000)
	for _, c := range []struct {
		name, content string
		opts          Options
		want          string
	}{
		{"k", "a\n" + long + "\nb\n", Options{}, "line 2: the line is longer than 16 MiB"},
		{"k", "k,v\n\"" + long + long, Options{Columns: []string{"k"}}, "line 2: the row is longer than 16 MiB"},
		{"k", "k,v\n" + strings.Repeat(",", maxColumns), Options{Columns: []string{"k"}}, "line 2: the row has more than"},
		{"k", gzipped(many)[:len(gzipped(many))-3], Options{}, "line 1001: the archive is cut off"},
		{"k", strings.Repeat(strings.Repeat("column,", 70_000)+"\n", 40), Options{Columns: []string{"column"}}, "more than 65536 columns"},
		{"k", strings.Repeat("c,", 70_000), Options{Columns: []string{"5"}}, "more than 65536 columns"},
		{"k", strings.Repeat(strings.Repeat("column,", 50_000)+"\n", 60), Options{Columns: []string{"k"}}, "no column named"},
		{"k", "\x28\xb5\x2f\xfd\x00\xa8\x11\x00\x00a\n", Options{}, "zstd -dc --long=31"},
		{"k", gzipped(many) + "\x00\x00more", Options{}, "other data follows"},
		{"k", gzipped(many)[:len(gzipped(many))-8] + "12345678", Options{}, "the archive is damaged"},
		{"k", gzipped(many)[:5], Options{}, "cut off"},
		{"k", gzipped(many)[:12], Options{}, "cut off"},
		{"k", zstded(many)[:len(zstded(many))-3], Options{}, "cut off"},
		{"k.gz", "", Options{}, "cut off"},
		{"k", "PK\x03\x04...", Options{}, "save the sheet as CSV"},
		{"k.CSV", "a,b\n1,2\n", Options{}, `the columns "a", "b"; choose the key's with --column`},
		{"k.tsv.gz", gzipped("a\tb\n"), Options{}, "--column"},
		{"k", "a;b\n1;2\n", Options{Columns: []string{"c"}}, `no column named "c"; the columns are "a", "b"`},
		{"k", "a,A\n", Options{Columns: []string{"a"}}, "two columns"},
		{"k", "a;1,5\nb;2,5\n", Options{Columns: []string{"2"}}, "could be ';' or ','"},
		{"k", "a:b\n", Options{Columns: []string{"1"}}, "is the colon a delimiter"},
		{"k", "a\nb\n", Options{Columns: []string{"2"}}, "no column 2"},
		{"k", "k,v\n1,\"a\n2,b\n", Options{Columns: []string{"k"}}, "line 2: a quote"},
		{"k", "k,v\n1,\"a\n2,\"b\"\n", Options{Columns: []string{"k"}}, "line 2: a quote"},
		{"k", "name,mobile,prefers\nA,1,phone\nB,2,mail\n", Options{Columns: []string{"phone"}}, `no column named "phone"`},
		{"k", "T\xe9l,x\n1,2\n", Options{Columns: []string{"tél"}}, "not in UTF-8"},
		{"k", "1|A, a\n2|B, b\n", Options{Columns: []string{"1"}}, "could be ',' or '|'"},
		{"k", "1\n2,x\n3\n", Options{Columns: []string{"1"}}, "only some rows have ','"},
		{"k.csv", "id,note\n1\n2,x\n3\n4\n", Options{}, "this is a table"},
		{"k", inUTF16("a\nb\n", unicode.LittleEndian)[2:], Options{}, "line 1: there is a NUL byte"},
		{"k", inUTF16("k,v\n1,2\n", unicode.BigEndian)[2:], Options{Columns: []string{"k"}}, "line 1: there is a NUL byte"},
		{"k", many + "a\x00\n", Options{}, "line 1001: there is a NUL byte"},
		{"k", "", Options{Raw: true, Header: true}, "leave out --header"},
		{"k", "", Options{Columns: []string{"0"}}, "from 1"},
		{"k", "", Options{Delimiter: ';'}, "needs --column"},
	} {
		if _, _, err := readAll(t, c.name, c.content, c.opts); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %.30q: got %v; want %q", c.name, c.content, err, c.want)
		}
	}
}

func TestEveryCutOfAnArchiveIsAnError(t *testing.T) {
	var named bytes.Buffer
	w := gzip.NewWriter(&named)
	w.Name, w.Extra = "keys.txt", []byte("BC\x02\x00..")
	_, _ = io.WriteString(w, "a\nb\n")
	w.Close()
	for name, member := range map[string]string{"k.gz": named.String(), "k.zst": zstded("a\nb\n")} {
		for cut := range 2 * len(member) {
			if _, _, err := readAll(t, name, (member + member)[:cut], Options{}); err == nil != (cut == len(member)) {
				t.Errorf("%s, %d of twice %d bytes: got %v", name, cut, len(member), err)
			}
		}
	}
}

func TestLongestLine(t *testing.T) {
	long := strings.Repeat("x", MaxRecord)
	records, _, err := readAll(t, "k", "a\r\n"+long+"\r\nb", Options{})
	if err != nil || keysOf(records) != "a|"+long+"|b" {
		t.Errorf("got %d records, %v", len(records), err)
	}
}

// A table of several reads' length, written by encoding/csv, comes back with its keys, rows and line numbers.
func TestRandomTable(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	cell := func() string {
		text := make([]byte, random.IntN(12))
		for i := range text {
			text[i] = "ab ,;\"\n"[random.IntN(7)]
		}
		return "<" + string(text) + ">"
	}
	content := bytes.NewBufferString("left,key,right\n")
	w := csv.NewWriter(content)
	var want []record
	for line := int64(2); content.Len() < 5*readSize; {
		key, start := cell(), content.Len()
		if err := w.WriteAll([][]string{{cell(), key, cell()}}); err != nil {
			t.Fatal(err)
		}
		row := string(content.Bytes()[start:])
		want = append(want, record{key, strings.TrimSuffix(row, "\n"), line})
		line += int64(strings.Count(row, "\n"))
	}
	for _, batchKeys := range []int{1, 1 << 20} {
		got, _, err := readAll(t, "t", content.String(), Options{Columns: []string{"key"}, Multiline: true, BatchKeys: batchKeys, BatchBytes: 1 << 30})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("batches of %d: got %d records, %v; want %d", batchKeys, len(got), err, len(want))
		}
	}
}

func TestRandomLines(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var content strings.Builder
	var want, wantRaw []record
	for line := int64(1); content.Len() < 3*readSize; line++ {
		key := pick("", "a", "a\tb", "ë") + strings.Repeat("x", random.IntN(3)*random.IntN(shortLine/2+8)) + pick("", "", "\x01", "é")
		text := pick("", "", " ") + key + pick("", "", "\r", "\t")
		content.WriteString(text + "\n")
		if wantRaw = append(wantRaw, record{key: text, line: line}); key != "" {
			want = append(want, record{key: key, line: line})
		}
	}
	for raw, want := range map[bool][]record{false: want, true: wantRaw} {
		if got, _, err := readAll(t, "k", content.String(), Options{Raw: raw}); err != nil || !slices.Equal(got, want) {
			t.Errorf("raw %v: got %d records, %v; want %d", raw, len(got), err, len(want))
		}
	}
}

// The writer sends the next line only once the last has been read, so a reader that held lines back would hang.
func TestPipeIsNotHeldBack(t *testing.T) {
	stdin, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	defer w.Close()
	r, err := NewReader([]string{"-"}, stdin, Options{BatchKeys: 1000, BatchBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	for _, step := range [][2]string{{"(\n", "("}, {"\nb\nc", "b"}, {"d\r\n", "cd"}} {
		fmt.Fprint(w, step[0])
		var b Batch
		if err := r.Read(&b); err != nil || keysOf(recordsOf(&b)) != step[1] {
			t.Fatalf("after %q: got %q, %v", step[0], b.Keys, err)
		}
	}
}

// judgedSplitter returns a splitter for a list, or for a table of some width whose second column is the key.
func judgedSplitter(t testing.TB, table, raw bool, width int) *splitter {
	s := &splitter{opts: &Options{Raw: raw}, source: &Source{}, line: 1, judged: true}
	if !raw {
		s.list = list{form: plainList, comments: spacedComments}
	}
	if table {
		s.opts.Columns = []string{"2"}
		picker, err := newPicker(s.opts, nil)
		if err != nil {
			t.Fatal(err)
		}
		s.layout, s.source.Table = &layout{delimiter: ',', column: 1, width: width, usualWidth: width, picker: picker}, &Table{}
	}
	return s
}

// FuzzSplit checks that the records do not depend on where a read ends.
func FuzzSplit(f *testing.F) {
	f.Add("a,\"b\r\n\"\"\",c\r\n\r\n d ,e", uint(6), true, false)
	f.Add(strings.Repeat("a\r\n b\r\rc\n", 20), uint(74), false, false)
	f.Fuzz(func(t *testing.T, text string, cut uint, table, raw bool) {
		split := func(cut int) ([]record, bool) {
			r := judgedSplitter(t, table, raw, 3)
			b := Batch{Source: r.source}
			used, err := r.split(&b, []byte(text[:cut]), false)
			if err == nil {
				_, err = r.split(&b, []byte(text[used:]), true)
			}
			return recordsOf(&b), err == nil
		}
		want, wantOK := split(0)
		if got, ok := split(int(cut % uint(len(text)+1))); ok != wantOK || !slices.Equal(got, want) {
			t.Errorf("got %v, %v; want %v, %v", got, ok, want, wantOK)
		}
	})
}

// FuzzRead checks that any file gives an error, or keys that are not empty in rows that are in it.
func FuzzRead(f *testing.F) {
	f.Add("sep=;\nTitle\nk;v\n1;\"2\"\n", "k", false)
	f.Add("AB:1\nCD:2\n", "1", true)
	f.Add("# x\n0.0.0.0 a.com b.com\n", "", false)
	f.Add("a,b\n1,\"x\n2,y\"\n", "a+b 2", false)
	f.Add(zipped("a", "1\n"), "", false)
	f.Add(gzipped("a\n"), "", false)
	f.Add(zstded("a\n"), "", true)
	f.Add(inUTF16("k\tv\r\n1\t2", unicode.LittleEndian), "2", true)
	f.Fuzz(func(t *testing.T, content, column string, header bool) {
		records, source, _ := readAll(t, "t", content, Options{Columns: strings.Fields(column), Header: header, EveryLine: true})
		plain := source != nil && source.Mark == "" && !strings.ContainsAny(content[:min(1, len(content))], "\x1f(P")
		for _, r := range records {
			if r.key == "" || plain && !strings.Contains(content, r.row) {
				t.Errorf("got %v", r)
			}
		}
	})
}

func BenchmarkSplit(b *testing.B) {
	for name, format := range map[string]string{
		"lines": "%d\n", "crlf": "%d\r\n", "hashes": "%040x\n", "long": "%0200d\n",
		"table": "Anna Smith,%d,Paris,2024-01-02\n", "table, quoted": "Anna Smith,%d,\"Paris, TX\",2024-01-02\n",
	} {
		b.Run(name, func(b *testing.B) {
			var text []byte
			for i := range int64(16 << 10) {
				text = fmt.Appendf(text, format, 13800000000+i)
			}
			r := judgedSplitter(b, strings.HasPrefix(name, "table"), false, 4)
			var batch Batch
			for b.Loop() {
				batch.reset(r.source)
				if _, err := r.split(&batch, text, true); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(batch.Keys)), "ns/line")
		})
	}
}
