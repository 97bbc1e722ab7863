package input

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode"
)

// shortLine is the length up to which a line is scanned a word at a time.
const shortLine = 64

// lineEnds finds the ends of lines (LF, CRLF or CR) at positions that never go
// back. It remembers the next byte of each sort, so the text is scanned once for each.
type lineEnds struct {
	text   []byte
	final  bool // no more text follows
	cr, lf int  // len(text) if there is none
}

func newLineEnds(text []byte, final bool) lineEnds {
	return lineEnds{text: text, final: final, cr: -1, lf: -1}
}

// find returns where the line at pos ends and where the next begins; next is -1 if that is not yet known.
func (l *lineEnds) find(pos int) (end, next int) {
	if l.lf < pos {
		l.lf = indexFrom(l.text, pos, '\n')
	}
	if l.cr < pos {
		l.cr = indexFrom(l.text, pos, '\r')
	}
	switch {
	case l.lf < l.cr:
		return l.lf, l.lf + 1
	case l.cr+1 < len(l.text):
		if l.lf == l.cr+1 {
			return l.cr, l.lf + 1
		}
		return l.cr, l.cr + 1
	case l.final:
		return l.cr, len(l.text)
	}
	return l.cr, -1
}

// indexFrom returns the position of the first c at or after pos, or len(text).
func indexFrom(text []byte, pos int, c byte) int {
	if i := bytes.IndexByte(text[pos:], c); i >= 0 {
		return pos + i
	}
	return len(text)
}

func (s *splitter) splitLines(b *Batch, text []byte, final bool) (pos int, err error) {
	ends, raw := newLineEnds(text, final), s.opts.Raw
	if raw {
		ends.cr = len(text)
	}
	b.reserve(bytes.Count(text, []byte{'\n'}) + 1)
	for short := true; pos < len(text); {
		if short {
			pos = s.splitPlainLines(b, text, pos) // leaves the last few bytes
		}
		end, next := ends.find(pos)
		if next < 0 {
			break
		}
		if end-pos > MaxRecord {
			return pos, errTooLong
		}
		key := text[pos:end]
		if !raw && !s.opts.Secret {
			key = trim(key)
		}
		if raw || len(key) > 0 {
			b.Keys, b.lines = append(b.Keys, key), append(b.lines, s.line)
		} else {
			b.skip(s.opts, nil, s.line)
		}
		pos, short = next, end-pos < shortLine
		s.line++
	}
	return pos, nil
}

// splitPlainLines takes lines from pos on for as long as they are short, hold no control
// character and need no trimming. On such lines the general way's calls cost more than its scans.
func (s *splitter) splitPlainLines(b *Batch, text []byte, pos int) int {
	keys, lines, n := b.Keys[:cap(b.Keys)], b.lines[:cap(b.lines)], len(b.Keys)
	line, crlf := s.line, !s.opts.Raw
	for ; pos+shortLine+8 <= len(text) && n < len(keys) && n < len(lines); n++ {
		window := (*[shortLine + 8]byte)(text[pos:])
		end := 0
		for ; end < shortLine; end += 8 {
			// The lowest bit that is set marks the first byte below a space.
			word := binary.LittleEndian.Uint64(window[end:])
			if controls := (word - 0x2020202020202020) &^ word & 0x8080808080808080; controls != 0 {
				end += bits.TrailingZeros64(controls) / 8
				break
			}
		}
		next := end
		if window[end] == '\r' && crlf {
			next++
		}
		if window[next] != '\n' || !bare(window[:end]) {
			break
		}
		keys[n], lines[n] = window[:end], line
		pos, line = pos+next+1, line+1
	}
	b.Keys, b.lines, s.line = keys[:n], lines[:n], line
	return pos
}

// bare reports that text begins and ends with visible ASCII, so that there is nothing to trim.
func bare(text []byte) bool {
	return len(text) > 0 && text[0]-'!' <= '~'-'!' && text[len(text)-1]-'!' <= '~'-'!'
}

// trim drops spaces, and the invisible marks that pasting and joining files leave.
func trim(text []byte) []byte {
	if bare(text) {
		return text
	}
	return bytes.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' })
}
