package keys

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// trimHex takes spaces and a 0x off key.
func trimHex(key []byte) []byte {
	key = bytes.TrimSpace(key)
	if len(key) > 2 && key[0] == '0' && (key[1] == 'x' || key[1] == 'X') {
		return key[2:]
	}
	return key
}

// explainHex says why key is not that many hex digits.
func explainHex(key []byte, digits int) (reason string) {
	if len(key) != digits {
		key = trimHex(key)
	}
	rest := bytes.TrimLeft(key, "0123456789abcdefABCDEF")
	if len(rest) == 0 {
		return fmt.Sprintf("has %d hex digits, not %d", len(key), digits)
	}
	r, _ := utf8.DecodeRune(rest)
	if len(key)-len(rest) == digits {
		return fmt.Sprintf("has %q after its %d hex digits; if this is a table, name the key's column", r, digits)
	}
	return fmt.Sprintf("%q is not a hex digit", r)
}
