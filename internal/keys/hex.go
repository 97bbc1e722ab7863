package keys

import (
	"bytes"
	"fmt"
)

// trimHex takes blanks and a 0x off key.
func trimHex(key []byte) []byte {
	key = trimBlanks(key)
	if len(key) > 2 && key[0] == '0' && (key[1] == 'x' || key[1] == 'X') {
		return key[2:]
	}
	return key
}

// skipHex returns what follows the leading hex digits of text.
func skipHex(text []byte) []byte { return bytes.TrimLeft(text, "0123456789abcdefABCDEF") }

// hexForm returns the normal form of a hex key: its digits in lower case.
func hexForm(key []byte, digits int) (normal []byte, reason string) {
	if len(key) != digits {
		key = trimHex(key)
	}
	rest := skipHex(key)
	switch {
	case len(rest) == 0 && len(key) == digits:
		return bytes.ToLower(key), ""
	case len(rest) == 0:
		return nil, fmt.Sprintf("has %d hex digits, not %d", len(key), digits)
	case emailSpecs[digits] != "" && explainAddress(trimBlanks(key)) == "":
		return nil, "an e-mail address, not a digest; if the list holds digests of addresses, create the filter with --keys " +
			emailSpecs[digits]
	case len(key)-len(rest) == digits:
		return nil, fmt.Sprintf("has %s after its %d hex digits; if this is a table, name the key's column", nameFirst(rest), digits)
	}
	return nil, nameFirst(rest) + " is not a hex digit"
}
