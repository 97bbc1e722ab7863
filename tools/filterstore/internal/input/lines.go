package input

import (
	"bytes"
	"unicode"
)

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

func (r *Reader) splitLines(b *Batch, text []byte, final bool) (pos int, err error) {
	ends, raw := newLineEnds(text, final), r.opts.Raw
	if raw {
		ends.cr = len(text)
	}
	b.reserve(bytes.Count(text, []byte{'\n'}) + 1)
	keys, lines, line := b.Keys, b.lines, r.line
	for ; pos < len(text); line++ {
		end, next := ends.find(pos)
		if next < 0 {
			break
		}
		if end-pos > MaxRecord {
			err = errTooLong
			break
		}
		key := text[pos:end]
		pos = next
		if !raw && !bare(key) {
			if key = trim(key); len(key) == 0 {
				continue
			}
		}
		keys, lines = append(keys, key), append(lines, line)
	}
	b.Keys, b.lines, r.line = keys, lines, line
	return pos, err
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
