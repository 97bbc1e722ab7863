package resp

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
)

// After any of these errors the stream cannot be followed, so the connection is closed.
var (
	errArrayLength = errors.New("invalid multibulk length")
	errBulkLength  = errors.New("invalid bulk length")
	errBulkEnd     = errors.New("a bulk string is not as long as it says")
	errQuotes      = errors.New("unbalanced quotes in request")
	errNotText     = errors.New("this is not the Redis protocol; the server speaks neither HTTP nor TLS")
	errLongLine    = errors.New("too big inline request")
	errTooLarge    = errors.New("the request is too large")
	errNoMemory    = errors.New("no memory is left for requests")
)

const (
	maxInline = 64 << 10
	// bytesPerWord turns the limit on a request's size into one on its words.
	bytesPerWord = 16
)

// parser splits a stream into requests without copying. It remembers how much
// of an incomplete request it has checked, so its time is linear however the bytes arrive.
type parser struct {
	limit   int                  // the most bytes in a request
	reserve func(words int) bool // asked before words grows
	words   [][]byte

	checked int // bytes of the incomplete request
	seen    int // the words in them
}

// next returns the words of the request that starts in, and its size. A size of 0
// means that it is incomplete: call again with more of it. The words are parts
// of in, and their list is good until the next call.
func (p *parser) next(in []byte) (words [][]byte, size int, err error) {
	in = in[:min(len(in), p.limit)]
	switch {
	case len(in) == 0:
	case in[0] == '*':
		words, size, err = p.array(in)
	default:
		words, size, err = p.inline(in)
	}
	if size > 0 {
		p.checked, p.seen = 0, 0
	} else if err == nil && len(in) == p.limit {
		err = errTooLarge
	}
	return words, size, err
}

func (p *parser) array(in []byte) (words [][]byte, size int, err error) {
	count, start, ok := header(in, '*')
	switch {
	case !ok:
		return nil, 0, errArrayLength
	case start == 0:
		return nil, 0, nil
	case count > int64(p.limit/bytesPerWord):
		return nil, 0, errTooLarge
	}
	n := int(count)
	if p.seen > 0 || n > len(p.words) {
		// Memory goes to words that have arrived, not to those that are announced.
		var scratch [64][]byte
		for p.checked = max(p.checked, start); p.seen < n; {
			lot := scratch[:min(len(scratch), n-p.seen)]
			got, end, err := p.bulks(lot, in, p.checked)
			if p.seen, p.checked = p.seen+got, end; got < len(lot) {
				return nil, 0, err
			}
		}
		if err := p.grow(n); err != nil {
			return nil, 0, err
		}
	}
	if p.seen, p.checked, err = p.bulks(p.words[:n], in, start); p.seen < n {
		return nil, 0, err
	}
	return p.words[:n], p.checked, nil
}

func (p *parser) grow(words int) error {
	if words > len(p.words) {
		if !p.reserve(words) {
			return errNoMemory
		}
		p.words = make([][]byte, words)
	}
	return nil
}

// bulks fills dst with the bulk strings from in[at], and returns how many are whole and where they end.
func (p *parser) bulks(dst [][]byte, in []byte, at int) (n, end int, err error) {
	for n = range dst {
		rest := in[at:]
		var length, start int
		if len(rest) >= 5 && rest[0] == '$' && rest[1]-'0' < 10 && rest[2]-'0' < 10 && string(rest[3:5]) == "\r\n" {
			length, start = int(rest[1]-'0')*10+int(rest[2]-'0'), 5 // most keys
		} else {
			long, size, ok := header(rest, '$')
			switch {
			case !ok:
				return n, at, errBulkLength
			case size == 0:
				return n, at, nil
			case long > int64(p.limit-at):
				return n, at, errTooLarge
			}
			length, start = int(long), size
		}
		stop := start + length
		if len(rest) < stop+2 {
			return n, at, nil
		}
		if string(rest[stop:stop+2]) != "\r\n" {
			return n, at, errBulkEnd
		}
		dst[n] = rest[start:stop:stop]
		at += stop + 2
	}
	return len(dst), at, nil
}

// header reads a mark, a number and CRLF. A size of 0 means that they are incomplete.
func header(in []byte, mark byte) (number int64, size int, ok bool) {
	const maxDigits = 18
	if len(in) == 0 || in[0] != mark {
		return 0, 0, len(in) == 0
	}
	i := 1
	for ; i < len(in) && i <= maxDigits && in[i]-'0' < 10; i++ {
		number = number*10 + int64(in[i]-'0')
	}
	if len(in) < i+2 {
		return 0, 0, len(in) == i || i > 1 && in[i] == '\r'
	}
	return number, i + 2, i > 1 && in[i] == '\r' && in[i+1] == '\n'
}

// httpLine matches the first line of an HTTP request. A web page can make a
// browser send one to loopback, with commands as its body.
var httpLine = regexp.MustCompile(`(?i) HTTP/\d(\.\d)?$`)

// inline reads a request as typed: a line of words, which it unquotes in place.
func (p *parser) inline(in []byte) (words [][]byte, size int, err error) {
	in = in[:min(len(in), maxInline)]
	for ; p.checked < len(in) && in[p.checked] != '\n'; p.checked++ {
		if b := in[p.checked]; b < ' ' && b != '\t' && b != '\r' {
			return nil, 0, errNotText
		}
	}
	switch p.checked {
	case maxInline:
		return nil, 0, errLongLine
	case len(in):
		return nil, 0, nil
	}
	line := bytes.TrimRight(in[:p.checked], blanks)
	if httpLine.Match(line[max(0, len(line)-len(" HTTP/1.1")):]) {
		return nil, 0, errNotText
	}
	if err := p.grow(len(line)/2 + 1); err != nil {
		return nil, 0, err
	}
	for words = p.words[:0]; len(line) > 0; {
		var word []byte
		if word, line, err = cutWord(bytes.TrimLeft(line, blanks)); err != nil {
			return nil, 0, err
		}
		words = append(words, word)
	}
	return words, p.checked + 1, nil
}

const blanks = " \t\r"

// cutWord takes the first word from a line that starts with one.
func cutWord(line []byte) (word, rest []byte, err error) {
	quote := line[0]
	if quote != '"' && quote != '\'' {
		if end := bytes.IndexAny(line, blanks); end >= 0 {
			return line[:end], line[end:], nil
		}
		return line, nil, nil
	}
	word = line[:0]
	for rest = line[1:]; len(rest) > 0 && rest[0] != quote; {
		b, size := unescape(rest, quote)
		word, rest = append(word, b), rest[size:]
	}
	if len(rest) == 0 || len(rest) > 1 && !bytes.ContainsAny(rest[1:2], blanks) {
		return nil, nil, errQuotes
	}
	return word, rest[1:], nil
}

// unescape reads one byte of quoted text, by the rules of redis-cli.
func unescape(text []byte, quote byte) (b byte, size int) {
	if text[0] != '\\' || len(text) < 2 || quote == '\'' && text[1] != quote {
		return text[0], 1
	}
	if text[1] == 'x' && len(text) >= 4 {
		if n, err := strconv.ParseUint(string(text[2:4]), 16, 8); err == nil {
			return byte(n), 4
		}
	}
	if i := bytes.IndexByte([]byte("nrtba"), text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}
