package resp

import (
	"strconv"
	"strings"
	"unicode"
)

// replies encodes replies in a connection's protocol.
type replies struct {
	text  []byte
	resp3 bool
}

const maxErrorText = 2048

// error writes an error. It may quote a user's text, which must not end the line or drive a terminal.
func (r *replies) error(message string) {
	r.line('-', strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c // and Map replaces what is not UTF-8
	}, message[:min(len(message), maxErrorText)]))
}

func (r *replies) line(mark byte, text string) {
	r.text = append(append(append(r.text, mark), text...), "\r\n"...)
}

func (r *replies) number(mark byte, n int64) {
	r.text = append(strconv.AppendInt(append(r.text, mark), n, 10), "\r\n"...)
}

func (r *replies) status(text string) { r.line('+', text) }
func (r *replies) integer(n int64)    { r.number(':', n) }
func (r *replies) array(n int)        { r.number('*', int64(n)) }

// count writes 1 or 0, as an integer in both protocols.
func (r *replies) count(one bool) {
	if one {
		r.integer(1)
	} else {
		r.integer(0)
	}
}

// pairs starts a map, which RESP2 has as a flat array.
func (r *replies) pairs(n int) {
	if r.resp3 {
		r.number('%', int64(n))
	} else {
		r.array(2 * n)
	}
}

func (r *replies) bulks(texts ...string) {
	for _, text := range texts {
		r.number('$', int64(len(text)))
		r.text = append(append(r.text, text...), "\r\n"...)
	}
}

// chunk writes a bulk string that may be large, into a spare buffer if it fits one.
func (r *replies) chunk(data []byte) {
	r.number('$', int64(len(data)))
	size := len(r.text) + len(data) + len("\r\n")
	if size > max(cap(r.text), ownOutput) && size <= maxSpareBuffer {
		r.text = moved(r.text, r.text, maxSpareBuffer)
	}
	r.text = append(append(r.text, data...), "\r\n"...)
}

func (r *replies) null() {
	if r.resp3 {
		r.line('_', "")
	} else {
		r.line('$', "-1")
	}
}

func (r *replies) flags(flags ...bool) {
	mark, letters := byte(':'), [2]byte{'0', '1'}
	if r.resp3 {
		mark, letters = '#', [2]byte{'f', 't'}
	}
	text := r.text
	for _, flag := range flags {
		var i int // an index, as a branch on the answer would be mispredicted
		if flag {
			i = 1
		}
		text = append(text, mark, letters[i], '\r', '\n')
	}
	r.text = text
}
