package keys

import (
	"bytes"
	"slices"
)

// separators may stand anywhere between the digits of a phone number.
const separators = " -.()[]/~"

// extensionMarkers introduce an extension, which is no part of the key.
var extensionMarkers = []string{
	"x", "#", "ex", "ext", "extn", "extension", "int", "interno", "anexo", "ramal", "poste", "доб",
	"转", "轉", "分机", "分機", "内线", "內線", "内線", "내선",
}

const (
	maxExtensionDigits = 6
	// minFloatDigits tells the float 2025550143.00 from the grouping 202.00.
	minFloatDigits = 7
)

// scan fills d with the digits of a written phone number.
func (d *dialled) scan(key []byte) (reason string) {
	var buf [maxNumberBytes]byte
	text, reason := tidyNumber(buf[:0], key)
	if reason != "" {
		return reason
	}
	if text[0] == '-' {
		return "negative: a spreadsheet may have computed it as a formula; export the column as text"
	}
	text = bytes.TrimPrefix(text, []byte("tel:"))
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
		case bytes.IndexByte([]byte(separators), c) < 0:
			return checkExtension(text[i:], d.count > 0)
		}
	}
	return ""
}

// checkExtension accepts what follows a number if it is an extension.
func checkExtension(tail []byte, afterDigits bool) (reason string) {
	rest := bytes.TrimRight(tail, ")]#")
	marker := bytes.TrimRight(rest, "0123456789")
	digits := len(rest) - len(marker)
	marker = bytes.Trim(marker, separators+",;:=")
	switch {
	case afterDigits && digits > 0 && digits <= maxExtensionDigits && slices.Contains(extensionMarkers, string(marker)):
		return ""
	case bytes.ContainsAny(tail, "*•") || bytes.HasPrefix(tail, []byte("xx")):
		return "some digits are masked"
	case afterDigits && bytes.IndexByte([]byte(",;+"), tail[0]) >= 0:
		return "has a comma, semicolon or plus sign inside; give one number a key, or name the key's column"
	}
	return "has characters that are no part of a phone number"
}
