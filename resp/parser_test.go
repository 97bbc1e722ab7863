package resp

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

// parse feeds a stream to a parser, step bytes at a time.
func parse(stream string, step, limit int) (requests [][]string, err error) {
	p := parser{limit: limit, reserve: func(int) bool { return true }}
	in := []byte(stream)
	for done, arrived := 0, 0; ; {
		words, size, err := p.next(in[done:arrived])
		if err != nil || size == 0 && arrived == len(in) {
			return requests, err
		}
		if done += size; size == 0 {
			arrived = min(arrived+step, len(in))
		} else if len(words) > 0 {
			var request []string
			for _, word := range words {
				request = append(request, string(word))
			}
			requests = append(requests, request)
		}
	}
}

var parserCases = []struct {
	stream string
	want   [][]string
	err    error
}{
	{encode("a", "", "twelve bytes", "\r\n\x00") + "*0\r\n" + encode("b") + "*2\r\n$1", [][]string{{"a", "", "twelve bytes", "\r\n\x00"}, {"b"}}, nil},
	{"\r\n  a\tb \nc\r\n", [][]string{{"a", "b"}, {"c"}}, nil},
	{`"a b\x41\n\"" 'c\'\n' "" d"e` + "\n", [][]string{{"a bA\n\"", `c'\n`, "", `d"e`}}, nil},
	{"\"a\n", nil, errQuotes},
	{"'a'b\n", nil, errQuotes},
	{"a\n*-1\r\n", [][]string{{"a"}}, errArrayLength},
	{"*99999999999999999999\r\n", nil, errArrayLength},
	{"*1\r\n:1\r\n", nil, errBulkLength},
	{"*1\r\n$-1\r\n", nil, errBulkLength},
	{"*1\r\n$1\r\nab\r\n", nil, errBulkEnd},
	{"*17\r\n", nil, errTooLarge},
	{"*1\r\n$4294967297\r\n", nil, errTooLarge},
	{strings.Repeat("a", 256), nil, errTooLarge},
	{"GET / HTTP/1.1\r\n", nil, errNotText},
	{"\x16\x03\x01", nil, errNotText},
}

func TestParser(t *testing.T) {
	for _, c := range parserCases {
		for _, step := range []int{1, 7, len(c.stream)} {
			if got, err := parse(c.stream, step, 256); !reflect.DeepEqual(got, c.want) || !errors.Is(err, c.err) {
				t.Errorf("%q by %d: got %q, %v; want %q, %v", c.stream, step, got, err, c.want, c.err)
			}
		}
	}
}

func FuzzParser(f *testing.F) {
	for i, c := range parserCases {
		f.Add(c.stream, uint8(i))
	}
	f.Add(encode(make([]string, 100)...), uint8(50))
	f.Fuzz(func(t *testing.T, stream string, step uint8) {
		whole, err := parse(stream, len(stream), 2048)
		pieces, piecesErr := parse(stream, int(step)+1, 2048)
		if !reflect.DeepEqual(whole, pieces) || !errors.Is(piecesErr, err) {
			t.Fatalf("at once: %q, %v; in pieces: %q, %v", whole, err, pieces, piecesErr)
		}
		for _, words := range append(whole, []string{stream, stream}) {
			if again, err := parse(encode(words...), int(step)+1, 1<<30); err != nil || !reflect.DeepEqual(again, [][]string{words}) {
				t.Fatalf("%q came back as %q, %v", words, again, err)
			}
		}
	})
}
