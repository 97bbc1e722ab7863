package input

import (
	"archive/zip"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

const (
	md5A = "0cc175b9c0f1b6a831c399e269772661"
	md5B = "92eb5ffee6ae2fec3ad71c777531578f"
)

func zipped(namesAndContents ...string) string {
	var out strings.Builder
	w := zip.NewWriter(&out)
	for i := 0; i < len(namesAndContents); i += 2 {
		member, _ := w.Create(namesAndContents[i])
		_, _ = io.WriteString(member, namesAndContents[i+1])
	}
	w.Close()
	return out.String()
}

func TestListsAreKnownByTheirContent(t *testing.T) {
	many := strings.Repeat("x\n", readSize)
	for content, want := range map[string]string{
		"http://a/b\nhttp://a/c,d\n":                         "http://a/b|http://a/c,d",
		"http://a/b,c\nhttp://a/c,d,e\n":                     "http://a/b,c|http://a/c,d,e",
		"http://a/b,c\n":                                     "http://a/b,c",
		"Acme, Inc.\n":                                       "Acme, Inc.",
		"Acme, Inc.\nBolt\nCog, Ltd.\n":                      "Acme, Inc.|Bolt|Cog, Ltd.",
		"a,b\nc\nd\n":                                        "a,b|c|d",
		"#go\n#rust\nexample.com\n":                          "#go|#rust|example.com",
		"# one\nplain words\n":                               "# one|plain words",
		"[::1]\n[2001:db8::1]\n":                             "[::1]|[2001:db8::1]",
		"[1] first\n":                                        "[1] first",
		"192.0.2.7 scanner\n":                                "192.0.2.7 scanner",
		"a\n\"b\"\nc\n\"d, e\"\n\"f\ng\n":                    `a|"b"|c|d, e|"f|g`,
		many + "\"d, e\"\n":                                  strings.Repeat("x|", readSize) + "d, e",
		"; made today\n=====\n#::2\n::1 # home\n::3\n":       "::1|::3",
		"a.com\u00a0#\u00a0seen\n":                           "a.com",
		"# a, b\n# c, d\na.com\n":                            "a.com",
		"::1 localhost\n0.0.0.0 a.com b.com#x c\nd.com\n":    "a.com|b.com|d.com",
		"\\" + md5A + "  a\\nb\nMD5 (b) = " + md5B + "\n":    md5A + "|" + md5B,
		zipped("a", "1\n", "__MACOSX/a", "\x00", "d/b", "2"): "1|2",
		gzipped(zipped("a.gz", gzipped("1\n"))):              "1",
	} {
		if records, _, err := readAll(t, "k", content, Options{}); err != nil || keysOf(records) != want {
			t.Errorf("%.60q: got %.60q, %v; want %.60q", content, keysOf(records), err, want)
		}
	}
}

func TestOtherContentIsRefused(t *testing.T) {
	for content, want := range map[string]string{
		"a@b.com;x\nc@d.com;y\n":                                "this is a table",
		"a@b.com,x\n":                                           "this is a table",
		"a@b.com,\nc@d.com,\n":                                  "this is a table",
		"http://a/b,1\nhttp://a/c,2\n":                          "this is a table",
		"Leavers\n\nWho\tWhy\na@b.com\tx\nTotal 1\n":            "this is a table",
		"Leavers\n1|x\n2|y\n3|z\n":                              "this is a table",
		"k,v\n1,\"a\nb\nc\"\n":                                  "this is a table",
		"a@b.com\nc@d.com,bounce\ne@f.com\n":                    "this is a table",
		"```\n1,x\n2,y\n```\n":                                  "this is a table",
		"// dump\n{\n\"a\": 1,\n}\n":                            "this is JSON",
		"{'a': 1}\n":                                            "this is JSON",
		"\x1b[31ma.com\x1b[0m\n":                                "colour codes",
		"202,5550143\n":                                         "--column 1+2",
		"{\n \"list\": [\n  \"a\"\n ]\n}\n":                     "this is JSON",
		"[\"a\", \"b\"]":                                        "this is JSON",
		"[" + strings.Repeat(`"a",`, MaxRecord/3):               "this is JSON",
		"{\"a\": 1}\n{\"a\": 2}\n":                              "this is JSON",
		"\"caf\\u00e9\"\n\"b\"\n":                               "this is JSON",
		"<!DOCTYPE html>\n<p>Not found\n":                       "web page",
		md5A + ":hunter2\n":                                     "--column 1 --delimiter :",
		md5A[:27] + ":3\n":                                      "first five digits",
		"a" + strings.Repeat("\x00", 256) + "ustar\x00":         "tar archive",
		zipped("a", "1\n")[:40]:                                 "cut off",
		zipped("mimetype", ""):                                  "workbook",
		zipped():                                                "no files",
		zipped("a", zipped("b", zipped("c", zipped("d", "1")))): "too deep",
	} {
		if _, _, err := readAll(t, "k", content, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v; want %q", content, err, want)
		}
	}
}

func TestCommentsAreNeverKeysInDisguise(t *testing.T) {
	for _, c := range []struct{ keyType, line, want string }{
		{"int", "#1042", "#1042"}, {"int", "#total", ""}, {"phone:US", "202 555 0143 # Ann", "202 555 0143"},
		{"hex:6", "#ff0000", "#ff0000"}, {"hex:32", "#" + md5A, ""}, {"domain", "#a.com", ""},
		{"email:md5", "#a@b.com", "#a@b.com"}, {"bytes", "# a", "# a"},
	} {
		if got := commentsOf(c.keyType).strip([]byte(c.line)); string(got) != c.want {
			t.Errorf("%s, %q: got %q; want %q", c.keyType, c.line, got, c.want)
		}
	}
}

func TestQuotesThatSwallowRows(t *testing.T) {
	for content, swallows := range map[string]bool{
		"k,note\na@b.com,\"x\nc@d.com,y\"\n":                     true,
		"k,note\n5550143,\"x\n5550144,y, z\n5550145,24\"\n":      true,
		"note;k\n\"x;ann\ny;bo\nz\";cy\n":                        true,
		"k\n\"a@b.com\nc@d.com\"\n":                              true,
		"k,note\na@b.com,\"Hello,\nthanks, Ann\"\n":              false,
		"k,note\nann,\"Hello\nthanks, Ann\"\n":                   false,
		"k,note\n5550143,\"call\n5550144, ask for Bo\"\n":        false,
		"k,note\na@b.com,\"write to\nc@d.com\"\n":                false,
		"address,k\n\"1 Main St, Apt 2\nSpringfield\",a@b.com\n": false,
	} {
		_, _, err := readAll(t, "t", content, Options{Columns: []string{"k"}})
		if swallows && (err == nil || !strings.Contains(err.Error(), "line 2: a quoted cell")) || !swallows && err != nil {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func TestEncodings(t *testing.T) {
	for name, content := range map[string]string{"latin1": "zo\xeb\n", "cp850": "zo\x89\n", "UTF-16LE": "z\x00o\x00\xeb\x00", "utf8": "zoë"} {
		encoding, err := LookUpEncoding(name)
		if err != nil {
			t.Fatal(err)
		}
		if records, _, err := readAll(t, "k", content, Options{Encoding: encoding}); err != nil || keysOf(records) != "zoë" {
			t.Errorf("%s: got %q, %v", name, keysOf(records), err)
		}
	}
	encoding, _ := LookUpEncoding("shift_jis")
	if _, _, err := readAll(t, "k", "a\n\xff\n", Options{Encoding: encoding}); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("got %v for a byte that the encoding lacks", err)
	}
}

// The first line is answered at once, and those after it show what the input is, although the pipe stays open.
func TestATableIsKnownInASlowPipe(t *testing.T) {
	stdin, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	defer w.Close()
	r, err := NewReader([]string{"-"}, stdin, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	var b Batch
	fmt.Fprint(w, "Leavers\n")
	if err := r.Read(&b); err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(w, "email,reason\na@b.com,x\n")
	if err := r.Read(&b); err == nil || !strings.Contains(err.Error(), "this is a table") {
		t.Errorf("got %q, %v", b.Keys, err)
	}
}
