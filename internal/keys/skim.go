package keys

import (
	"bytes"
	"math"
	"sync/atomic"
	"unicode/utf8"
)

// skim finds in one pass what dialled.scan would, in the forms that fill lists.
// In any doubt it returns no digits, which no memo knows.
func skim(key []byte) (w written) {
	if len(key) == 0 || len(key) > maxNumberBytes {
		return written{}
	}
	if c := key[0]; c != '+' && c != '(' && !isDigit(c) {
		key = skimStart(key)
	}
	key, w.plus = cutPlus(key)
	if whole, found := cutFloat(key); found {
		if n, ok := parseDigits(whole); ok {
			return written{n, len(whole), w.plus}
		}
		return written{}
	}
	beforePoint := noPoint
	for i := 0; ; {
		if w, beforePoint, i = gather(key, i, w, beforePoint); i == len(key) {
			break
		}
		switch class, size := classAt(key[i:]); {
		case class >= blankClass: // met for the first time
		case class == plusClass && w.count == 0 && w.plus == 0:
			w.plus, i = 1, i+size
		case class == otherClass && skimExtension(key[i:]):
			i = len(key)
		default:
			return written{}
		}
	}
	if w.count > maxMemoDigits {
		return written{}
	}
	if beforePoint != noPoint { // it may start a fraction, unless two digits follow that are not zeros
		if after := w.count - beforePoint; after < 2 || w.digits%powersOf10[after] == 0 {
			return written{}
		}
	}
	return w
}

const noPoint = math.MaxInt

// skimStart takes off what may stand before a number. It leaves nothing of a
// negative one.
func skimStart(key []byte) []byte {
	key, isURI := bytes.CutPrefix(unquote(key), []byte(telScheme))
	if isURI {
		return key
	}
	for len(key) > 0 {
		switch class, size := classAt(key); class {
		case blankClass:
			key = key[size:]
		case dashClass, unknownClass:
			return nil
		default:
			return key
		}
	}
	return nil
}

// gather adds digits to w and passes over separators, from text[i] up to
// anything else. It notes the count of digits before the first point. It makes
// no calls, which keeps its variables in registers.
func gather(text []byte, i int, w written, beforePoint int) (_ written, _, stop int) {
	for {
		for ; uint(i) < uint(len(text)); i++ {
			c := uint64(text[i])
			if digit := c - '0'; digit < 10 {
				w.digits, w.count = 10*w.digits+digit, w.count+1
			} else if c == '.' {
				beforePoint = min(beforePoint, w.count)
			} else if c >= utf8.RuneSelf || charClasses[c].Load() < blankClass {
				break
			}
		}
		if i == len(text) {
			return w, beforePoint, i
		}
		r, size := shortRune(wordAt(text, i))
		class := charClasses[r].Load()
		if class < blankClass {
			return w, beforePoint, i
		}
		if i += size; class >= digitClass {
			w.digits, w.count = 10*w.digits+uint64(class-digitClass), w.count+1
		}
	}
}

func cutPlus(key []byte) (rest []byte, plus int) {
	if len(key) > 0 && key[0] == '+' {
		return key[1:], 1
	}
	return key, 0
}

// skimExtension is isExtension for text that has not been tidied.
func skimExtension(tail []byte) bool {
	if isExtension(tail) {
		return true
	}
	var buf [32]byte
	tail, ok := appendPlain(buf[:0], tail)
	return ok && isExtension(tail)
}

// What a character is to a phone number.
const (
	unknownClass = iota
	otherClass
	plusClass
	blankClass // from here on, gather needs no help
	dashClass
	separatorClass
	digitClass // plus the digit
)

// charClasses has the class of each character that has been met.
var charClasses [1 << 16]atomic.Uint32

// classAt returns the class of the first character of text, and its size.
func classAt(text []byte) (class uint32, size int) {
	r, size := utf8.DecodeRune(text)
	if int(r) >= len(charClasses) {
		return unknownClass, size
	}
	if class = charClasses[r].Load(); class == unknownClass {
		class = classOf(r)
		charClasses[r].Store(class)
	}
	return class, size
}

func classOf(r rune) (class uint32) {
	switch r = plainRune(r); {
	case '0' <= r && r <= '9':
		return digitClass + uint32(r-'0')
	case r == '+':
		return plusClass
	case r == '-':
		return dashClass
	case r == ' ' || r == invisible:
		return blankClass
	case r < utf8.RuneSelf && r != '.' && isSeparator(byte(r)):
		return separatorClass
	}
	return otherClass
}
