package keys

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// maxNumberBytes limits the text of an int or phone key.
const maxNumberBytes = 256

// tidyNumber returns key, in buf, without what keyboards and spreadsheets add to
// a number. On success text is not empty.
func tidyNumber(buf *[maxNumberBytes]byte, key []byte) (text []byte, reason string) {
	if len(key) > maxNumberBytes {
		return nil, "too long for a number"
	}
	text, ok := appendPlain(buf[:0], key)
	switch text = unquote(text); {
	case !ok:
		return nil, reasonEncoding
	case len(text) == 0:
		return nil, "empty"
	case isScientific(text):
		return nil, "in scientific notation, which loses digits; export the column as text"
	}
	return text, ""
}

// appendPlain appends the plainRune of each character, if text is UTF-8.
func appendPlain(dst, text []byte) (plain []byte, ok bool) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		text = text[size:]
		if r == utf8.RuneError && size == 1 {
			return nil, false
		}
		if r < ' ' || r >= 'A' {
			r = plainRune(r)
		}
		if r != invisible {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst, true
}

// unquote trims spaces and quotes, and a spreadsheet's ="...".
func unquote(text []byte) []byte {
	for len(text) > 0 && text[0] == ' ' {
		text = text[1:]
	}
	if len(text) > 1 && text[0] == '=' && text[1] == '"' {
		text = text[2:]
	}
	for len(text) > 0 && isWrapping(text[0]) {
		text = text[1:]
	}
	for len(text) > 0 && isWrapping(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}

func isWrapping(c byte) bool { return c == ' ' || c == '\'' || c == '"' }

// invisible is the plain form of a mark that has no shape.
const invisible = -1

// plainRune makes digits, spaces and dashes ASCII, and letters lower case.
func plainRune(r rune) rune {
	switch {
	case unicode.IsSpace(r):
		return ' '
	case r < utf8.RuneSelf:
	case isInvisible(r):
		return invisible
	case '！' <= r && r <= '～':
		r -= '！' - '!'
	case r == '−' || r == 'ー' || r == 'ｰ' || unicode.Is(unicode.Pd, r):
		return '-'
	case r == '‘' || r == '’':
		return '\''
	case unicode.IsDigit(r):
		// Unicode keeps each script's digits in a run from 0 to 9.
		first := r
		for unicode.IsDigit(first - 1) {
			first--
		}
		return '0' + (r-first)%10
	}
	return unicode.ToLower(r)
}

// isScientific recognises the likes of 1.38e+10 and 4,9e11.
func isScientific(text []byte) bool {
	mantissa, exponent, found := bytes.Cut(text, []byte("e"))
	return found && len(mantissa) > 0 && len(exponent) > 0 &&
		len(bytes.Trim(mantissa, "+-.,0123456789")) == 0 && len(bytes.Trim(exponent, "+-0123456789")) == 0
}

func isDigit(c byte) bool { return c-'0' < 10 }

// cutDigits splits text after its leading digits.
func cutDigits(text []byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

// isZeroFraction reports whether text is what a float export puts after an
// integer: a point or comma, and zeros.
func isZeroFraction(text []byte) bool {
	return len(text) > 1 && (text[0] == '.' || text[0] == ',') && len(bytes.TrimLeft(text[1:], "0")) == 0
}

// cutFloat takes the commonest zero fraction off text.
func cutFloat(text []byte) (whole []byte, found bool) {
	if n := len(text) - 2; n > 0 && text[n+1] == '0' && (text[n] == '.' || text[n] == ',') {
		return text[:n], true
	}
	return text, false
}
