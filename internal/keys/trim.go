package keys

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// isInvisible reports whether r has no shape. Keys pick up such characters when
// they are copied from a chat, a web page or a phone's contacts.
func isInvisible(r rune) bool {
	const blankBraille, objectReplacement = '\u2800', '\ufffc'
	if r < utf8.RuneSelf {
		return false
	}
	return r == blankBraille || r == objectReplacement ||
		unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || isInvisible(r) }

// trimBlanks takes spaces and invisible characters off both ends of key.
func trimBlanks(key []byte) []byte {
	key = bytes.TrimSpace(key)
	if len(key) > 0 && key[0]|key[len(key)-1] >= utf8.RuneSelf {
		return bytes.TrimFunc(key, isBlank)
	}
	return key
}

// unwrap takes blanks and quotes off a key that cannot contain either.
func unwrap(key []byte) []byte { return trimBlanks(unquote(trimBlanks(key))) }

// cutAround takes a pair of brackets off text.
func cutAround(text []byte, opening, closing byte) []byte {
	if last := len(text) - 1; last > 0 && text[0] == opening && text[last] == closing {
		return text[1:last]
	}
	return text
}
