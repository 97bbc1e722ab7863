package keys

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// maxNumberBytes limits the text of an int or phone key.
const maxNumberBytes = 256

const reasonEncoding = "not valid UTF-8; convert the input to UTF-8"

// tidyNumber appends key to dst without what keyboards and spreadsheets add to
// a number: digits, spaces and dashes become ASCII, letters become lower case,
// and invisible marks and outer quotes go. On success text is not empty.
func tidyNumber(dst, key []byte) (text []byte, reason string) {
	if len(key) > maxNumberBytes {
		return nil, "too long for a number"
	}
	for len(key) > 0 {
		r, size := utf8.DecodeRune(key)
		key = key[size:]
		switch {
		case '!' <= r && r < 'A':
			dst = append(dst, byte(r))
		case r == utf8.RuneError && size == 1:
			return nil, reasonEncoding
		case r < utf8.RuneSelf || !unicode.Is(unicode.Cf, r):
			dst = utf8.AppendRune(dst, plainRune(r))
		}
	}
	text = bytes.Trim(dst, " ")
	if bytes.HasPrefix(text, []byte(`="`)) {
		text = text[1:]
	}
	text = bytes.Trim(text, ` '"`)
	switch {
	case len(text) == 0:
		return nil, "empty"
	case isScientific(text):
		return nil, "in scientific notation, which loses digits; export the column as text"
	}
	return text, ""
}

func plainRune(r rune) rune {
	switch {
	case unicode.IsSpace(r):
		return ' '
	case r < utf8.RuneSelf:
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
