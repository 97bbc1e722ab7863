// Package jsonline finds some fields in a line that holds one JSON object.
//
// It makes one pass and allocates nothing, unless it has escapes to decode, which it leaves to encoding/json.
// It checks the structure of the whole line, but the spelling only of the values that it returns.
package jsonline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxDepth is how deep objects and arrays may lie within each other.
const maxDepth = 1000

// ErrSyntax says that a line is not one whole object.
var ErrSyntax = errors.New("the line is not one whole JSON object")

// A Kind is what a field holds.
type Kind byte

// The kinds of value.
const (
	Missing Kind = iota // the object has no such field
	Null                // also NaN, which Python writes for a missing number
	Text                // a string, true or false
	Number
)

// A Value is the content of a field. Its Text has no quotes or escapes, and may be a part of the line.
type Value struct {
	Kind  Kind
	Text  []byte
	exact bool // the field's name has the path's letter case
	// blocked says that the path leads into something other than an object, which may hide the key.
	blocked bool
}

// A Finder looks for the same fields in many lines. Its calls must not run beside each other.
type Finder struct {
	paths  []path
	values []Value

	line       []byte
	hasEscapes bool
	fault      error // the first thing that is wrong with a wanted value
}

// A path is what is still to be matched of a wanted field's name.
type path struct {
	index int
	rest  []byte
	exact bool // so far in the same letter case
}

func (p *path) leadsInto(name []byte) bool {
	return len(name) < len(p.rest) && p.rest[len(name)] == '.' && bytes.EqualFold(p.rest[:len(name)], name)
}

// isBlank reports that a value, as it is written, holds nothing.
func isBlank(written []byte) bool {
	return slices.Contains([]string{`""`, "null", "NaN", "[]"}, string(written))
}

// NewFinder returns a Finder of the named fields. "a.b" is the field b of the object a, or a field with that
// very name. Letter case, and spaces around a name, do not count, so an object must not have different keys under two spellings of it.
func NewFinder(names [][]byte) *Finder {
	f := &Finder{values: make([]Value, len(names))}
	for i, name := range names {
		f.paths = append(f.paths, path{i, name, true})
	}
	return f
}

// Find returns a Value for each name, which is valid until the next call. The line must be trimmed.
func (f *Finder) Find(line []byte) ([]Value, error) {
	for i := range f.values {
		f.values[i] = Value{}
	}
	f.line, f.hasEscapes, f.fault = line, bytes.IndexByte(line, '\\') >= 0, nil
	if len(line) == 0 || line[0] != '{' || f.object(0, 0, f.paths) != len(line) {
		return nil, ErrSyntax
	}
	for i := range f.values {
		if f.values[i].blocked && len(f.values[i].Text) == 0 && f.fault == nil {
			f.fault = fmt.Errorf("the way to the field %q leads through an array or a single value, and not an object", f.paths[i].rest)
		}
	}
	return f.values, f.fault
}

// The methods that pass over a part of the line take the position of its first byte. They return
// the position after its last byte, or broken, at which the line has no byte that anything accepts.
const broken = 1 << 30

// next returns the first byte from pos on that is no space, and its position.
func (f *Finder) next(pos int) (byte, int) {
	for line := f.line; uint(pos) < uint(len(line)); pos++ {
		if c := line[pos]; c > ' ' || c != ' ' && c != '\t' {
			return c, pos
		}
	}
	return 0, broken
}

func (f *Finder) object(pos, depth int, paths []path) int {
	c, pos := f.next(pos + 1)
	if c == '}' {
		return pos + 1
	}
	for c == '"' {
		end, escaped := f.skipString(pos)
		colon, at := f.next(end)
		if colon != ':' {
			break
		}
		name := f.line[pos+1 : end-1]
		if escaped && len(paths) > 0 {
			name = f.unescape(f.line[pos:end])
		}
		c, pos = f.next(f.member(name, at+1, depth, paths))
		if c == '}' {
			return pos + 1
		}
		if c != ',' {
			break
		}
		c, pos = f.next(pos + 1)
	}
	return broken
}

// member passes over the value of a field, and keeps it if one of the paths ends there.
func (f *Finder) member(name []byte, pos, depth int, paths []path) (end int) {
	c, pos := f.next(pos)
	escaped := false
	switch {
	case c == '"':
		end, escaped = f.skipString(pos)
	case depth == maxDepth:
		return broken
	case c == '{':
		end = f.innerObject(name, pos, depth+1, paths)
	case c == '[':
		end = f.array(pos, depth+1)
	default:
		end = skipWord(f.line, pos)
	}
	bare := name
	if len(name) > 0 && (name[0] == ' ' || name[len(name)-1] == ' ') {
		bare = bytes.Trim(name, " ")
	}
	for i := range paths {
		p := &paths[i]
		if p.leadsInto(name) && c != '{' && end != broken && !isBlank(f.line[pos:end]) {
			f.values[p.index].blocked = true
		}
		if len(p.rest) != len(name) && len(p.rest) != len(bare) || end == broken {
			continue
		}
		if same := bytes.Equal(p.rest, name); same || bytes.EqualFold(p.rest, bare) || bytes.EqualFold(p.rest, name) {
			f.keep(p.index, same && p.exact, f.line[pos:end], escaped)
		}
	}
	return end
}

// innerObject passes over the object of a name, with what is left of the paths that lead into it.
func (f *Finder) innerObject(name []byte, pos, depth int, paths []path) int {
	below := make([]path, 0, 4)
	for _, p := range paths {
		if n := len(name); p.leadsInto(name) {
			below = append(below, path{p.index, p.rest[n+1:], p.exact && bytes.Equal(p.rest[:n], name)})
		}
	}
	return f.object(pos, depth, below)
}

func (f *Finder) array(pos, depth int) int {
	if c, at := f.next(pos + 1); c == ']' {
		return at + 1
	}
	for c := byte(','); c == ','; {
		c, pos = f.next(f.member(nil, pos+1, depth, nil))
		if c == ']' {
			return pos + 1
		}
	}
	return broken
}

// keep takes a value as it is written for the wanted field at index.
func (f *Finder) keep(index int, exact bool, written []byte, escaped bool) {
	v := &f.values[index]
	if v.Kind != Missing && v.exact == exact {
		f.fault = fmt.Errorf("the field %q is there twice", f.paths[index].rest)
	}
	earlier := v.Text // under another spelling of the name
	if len(earlier) > 0 && isBlank(written) {
		return
	}
	v.Kind, v.Text, v.exact = Text, written, exact
	switch word := written; {
	case escaped:
		v.Text = f.unescape(written)
	case word[0] == '"':
		v.Text = written[1 : len(written)-1]
	case word[0] == '{', word[0] == '[':
		f.fault = fmt.Errorf("the field %q holds an object or an array, and not one key", f.paths[index].rest)
	case string(word) == "null", string(word) == "NaN":
		v.Kind, v.Text = Null, nil
	case string(word) == "true", string(word) == "false":
	case json.Valid(word):
		v.Kind = Number
	default:
		f.fault = ErrSyntax
	}
	if len(earlier) > 0 && !bytes.Equal(earlier, v.Text) && f.fault == nil {
		f.fault = fmt.Errorf("the field %q is there under two spellings, with different values; rename one", f.paths[index].rest)
	}
}

func (f *Finder) unescape(quoted []byte) []byte {
	var text string
	if json.Unmarshal(quoted, &text) != nil {
		f.fault = ErrSyntax
	} else if strings.ContainsRune(text, utf8.RuneError) {
		return unescapeLosslessly(quoted[1 : len(quoted)-1])
	}
	return []byte(text)
}

// escape matches a surrogate pair, or any other one escape.
var escape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\u....|\\.`)

// unescapeLosslessly decodes a valid string in which encoding/json would make different keys alike, by putting U+FFFD
// for each half of a surrogate pair and each byte that is not UTF-8. A half gets the three bytes of its own number.
func unescapeLosslessly(text []byte) []byte {
	return escape.ReplaceAllFunc(text, func(written []byte) []byte {
		unit, err := strconv.ParseUint(string(written[2:]), 16, 16)
		if err == nil && utf16.IsSurrogate(rune(unit)) {
			return []byte{0xE0 | byte(unit>>12), 0x80 | byte(unit>>6)&0x3F, 0x80 | byte(unit)&0x3F}
		}
		var char string
		_ = json.Unmarshal(slices.Concat([]byte{'"'}, written, []byte{'"'}), &char) // the whole string was valid
		return []byte(char)
	})
}

// skipString also reports whether the string has an escape.
func (f *Finder) skipString(start int) (end int, escaped bool) {
	for pos := start + 1; ; {
		length := bytes.IndexByte(f.line[pos:], '"')
		if length < 0 {
			return broken, false
		}
		if !f.hasEscapes {
			return pos + length + 1, false
		}
		text := f.line[start+1 : pos+length]
		pos += length + 1
		if backslashes := len(text) - len(bytes.TrimRight(text, `\`)); backslashes%2 == 0 {
			return pos, bytes.IndexByte(text, '\\') >= 0
		}
	}
}

// skipWord passes over a number, true, false or null.
func skipWord(line []byte, start int) int {
	pos := start
	for ; pos < len(line); pos++ {
		if c := line[pos]; c-'0' > 9 && c|0x20-'a' > 'z'-'a' && c != '-' && c != '.' && c != '+' {
			break
		}
	}
	if pos == start {
		return broken
	}
	return pos
}
