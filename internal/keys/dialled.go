package keys

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// maxDialledDigits leaves room for the longest exit prefix.
const maxDialledDigits = maxE164Digits + 8

// dialled holds the digits of a number as it was written.
type dialled struct {
	// The digits are digits[1:count+1]. digits[0] is the zero that may have been lost.
	digits [1 + maxDialledDigits]byte
	count  int
	plus   bool
	seen   int // the last position that a decision depended on
}

func (d *dialled) push(c byte) (ok bool) {
	if d.count == maxDialledDigits {
		return false
	}
	d.count++
	d.digits[d.count] = c - '0'
	return true
}

// at returns a digit to decide on.
func (d *dialled) at(i int) int {
	d.seen = max(d.seen, i)
	return int(d.digits[i])
}

// left counts the digits from position i on.
func (d *dialled) left(i int) int { return d.count + 1 - i }

func (d *dialled) head(i int) int { return 10*d.at(i) + d.at(i+1) }

func (d *dialled) matches(i int, prefix string) bool {
	if len(prefix) > d.left(i) {
		return false
	}
	for j := range len(prefix) {
		if prefix[j] != 'x' && d.at(i+j) != int(prefix[j]-'0') {
			return false
		}
	}
	return true
}

// appendTo returns n followed by the digits in [from, to).
func (d *dialled) appendTo(n uint64, from, to int) uint64 {
	for _, digit := range d.digits[from:to] {
		n = 10*n + uint64(digit)
	}
	return n
}

func (d *dialled) written() written {
	w := written{digits: d.appendTo(0, 1, d.count+1), count: d.count}
	if d.plus {
		w.plus = 1
	}
	return w
}

// isSeparator reports whether c may stand anywhere between the digits of a phone number.
func isSeparator(c byte) bool {
	switch c {
	case ' ', '-', '.', '(', ')', '[', ']', '/', '~':
		return true
	}
	return false
}

const (
	telScheme          = "tel:"
	maxExtensionDigits = 6
	// minFloatDigits tells the float 2025550143.00 from the grouping 202.00.
	minFloatDigits = 7
)

// scan fills d with the digits of a written phone number.
func (d *dialled) scan(key []byte) (reason string) {
	var buf [maxNumberBytes]byte
	text, reason := tidyNumber(&buf, key)
	if reason != "" {
		return reason
	}
	if text[0] == '-' {
		return "negative: a spreadsheet may have computed it as a formula; export the column as text"
	}
	text = bytes.TrimPrefix(text, []byte(telScheme))
	whole, fraction := cutDigits(bytes.TrimPrefix(text, []byte("+")))
	if isZeroFraction(fraction) && (len(fraction) == len(".0") || len(whole) >= minFloatDigits) {
		text = text[:len(text)-len(fraction)]
	} else if len(whole) >= minFloatDigits && len(fraction) == len(".5") && fraction[0] == '.' {
		return "has a decimal fraction"
	}
	for i, c := range text {
		switch {
		case isDigit(c):
			if !d.push(c) {
				return "too many digits for one phone number"
			}
		case c == '+' && d.count == 0 && !d.plus:
			d.plus = true
		case isSeparator(c):
		case d.count > 0 && isExtension(text[i:]):
			return ""
		default:
			return explainTail(text[i:], d.count > 0)
		}
	}
	return ""
}

// isExtension reports whether what follows a number is an extension, which is
// no part of the key.
func isExtension(tail []byte) bool {
	start, end := 0, len(tail)
	for end > 0 && (tail[end-1] == ')' || tail[end-1] == ']' || tail[end-1] == '#') {
		end--
	}
	digits := 0
	for end > 0 && isDigit(tail[end-1]) {
		end, digits = end-1, digits+1
	}
	for end > 0 && isAroundMarker(tail[end-1]) {
		end--
	}
	for start < end && isAroundMarker(tail[start]) {
		start++
	}
	switch string(tail[start:end]) {
	case "x", "#", "ex", "ext", "extn", "extension", "int", "interno", "anexo", "ramal", "poste", "доб",
		"转", "轉", "分机", "分機", "内线", "內線", "内線", "내선":
		return digits > 0 && digits <= maxExtensionDigits
	}
	return false
}

func isAroundMarker(c byte) bool {
	return isSeparator(c) || c == ',' || c == ';' || c == ':' || c == '='
}

// explainTail says why a number cannot go on with tail.
func explainTail(tail []byte, afterDigits bool) (reason string) {
	switch {
	case bytes.ContainsAny(tail, "*•") || bytes.HasPrefix(tail, []byte("xx")):
		return "some digits are masked"
	case afterDigits && bytes.IndexByte([]byte(",;+"), tail[0]) >= 0:
		return "has a comma, semicolon or plus sign inside; give one number a key, or name the key's column"
	}
	if r, _ := utf8.DecodeRune(tail); unicode.IsLetter(r) { // tidying has changed its case
		return "has letters, or other characters that are no part of a phone number"
	}
	return "has characters that are no part of a phone number, starting with " + nameFirst(tail)
}
