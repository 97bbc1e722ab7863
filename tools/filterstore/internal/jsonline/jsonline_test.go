package jsonline

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestFind(t *testing.T) {
	const blocked = `the way to the field "a.b" leads through an array or a single value, and not an object`
	f := NewFinder([][]byte{[]byte("a.b")})
	for line, want := range map[string]string{
		`{"a":{"b":"x"}}`: "x",
		`{ "b": "no", "A" : { "c": [1, {"b": 2}, "]"], "B": -1.5e3 } }`: "-1.5e3",
		`{"a.b":"caf\u00e9 \ud83d\ude00 \"\\\/"}`:                       "café 😀 \"\\/",
		`{"\u0061":{"b":true}}`:                                         "true",
		`{"a":{"B":"x","b":"x"}}`:                                       "x",
		`{"a.b":"\ud83d\\ud83d\n\uD83D\uDE00\uDC00\ufffd"}`:             "\xed\xa0\xbd\\ud83d\n😀\xed\xb0\x80\ufffd",
		`{"a":"other","a.b":"x"}`:                                       "x",
		`{"a":[{"b":"x"}]}`:                                             blocked,
		`{"a":"{\"b\":1}"}`:                                             blocked,
		`{"a":{"b":"x","B":"y"}}`:                                       `the field "a.b" is there under two spellings, with different values; rename one`,
		`{"a":{"b":NaN}}`:                                               "",
		`{"a":[],"c":{"a":{"b":"no"}}}`:                                 "",
		`{"a":{"b":"x","b":"y"}}`:                                       `the field "a.b" is there twice`,
		`{"a":{"b":["x"]}}`:                                             `the field "a.b" holds an object or an array, and not one key`,
		`{"a":{"b":"x"}`:                                                ErrSyntax.Error(),
		`{"a":{"b":"x"}}{"a":{"b":"y"}}`:                                ErrSyntax.Error(),
		`{"a":{"b":"\q"}}`:                                              ErrSyntax.Error(),
		`{"a":{"b":007}}`:                                               ErrSyntax.Error(),
		`{"a":` + strings.Repeat("[", 1<<20):                            ErrSyntax.Error(),
	} {
		values, err := f.Find([]byte(line))
		if err != nil && err.Error() != want || err == nil && string(values[0].Text) != want {
			t.Errorf("%.60s: got %+v, %v; want %q", line, values, err, want)
		}
	}
}

// FuzzFind compares with encoding/json.
func FuzzFind(f *testing.F) {
	f.Add(`{"id":1,"o":{"7":[null,{}]},"7":"a long \"text\" \u00e9"}`)
	f.Fuzz(func(t *testing.T, line string) {
		line = strings.TrimSpace(line)
		values, err := NewFinder([][]byte{[]byte("7")}).Find([]byte(line))
		var object map[string]json.RawMessage
		if json.Unmarshal([]byte(line), &object) != nil || object == nil ||
			strings.ContainsAny(line, "\r\n") || !utf8.ValidString(line) || len(line) > maxDepth {
			return
		}
		if errors.Is(err, ErrSyntax) {
			t.Fatal("valid JSON was refused")
		}
		var want string
		if err == nil && json.Unmarshal(object["7"], &want) == nil && utf8.Valid(values[0].Text) && string(values[0].Text) != want {
			t.Fatalf("got %q; want %q", values[0].Text, want)
		}
	})
}

func BenchmarkFind(b *testing.B) {
	f := NewFinder([][]byte{[]byte("url")})
	line := []byte(`{"id":12345678,"url":"https://example.com/pppppppppppppp13912345678","lang":"en"}`)
	b.SetBytes(int64(len(line)))
	for b.Loop() {
		if _, err := f.Find(line); err != nil {
			b.Fatal(err)
		}
	}
}

func TestBlankSpellingHidesNoKey(t *testing.T) {
	for _, line := range []string{`{"phone":"","Phone":"5"}`, `{"Phone":"5","phone":null}`, `{"phone ":"5"}`} {
		values, err := NewFinder([][]byte{[]byte("phone")}).Find([]byte(line))
		if err != nil || string(values[0].Text) != "5" {
			t.Errorf("%s gives %+v, %v", line, values, err)
		}
	}
}
