package keys

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// The normal form of a UUID is its 32 hex digits in lower case. Its version and
// variant are not checked, since databases hold every pattern of bits.

const (
	uuidDigits       = 32
	dashedUUIDLength = 36
	uuidScheme       = "urn:uuid:"
)

// trimUUID takes off all that may stand around a UUID's digits and dashes.
func trimUUID(key []byte) []byte {
	key = cutAround(cutAround(unwrap(key), '{', '}'), '(', ')')
	if n := len(uuidScheme); len(key) > n && bytes.EqualFold(key[:n], []byte(uuidScheme)) {
		return key[n:]
	}
	return trimHex(key)
}

// hasUUIDDashes reports whether text has groups of 8, 4, 4, 4 and 12 characters.
func hasUUIDDashes(text []byte) bool {
	return len(text) == dashedUUIDLength && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-'
}

// uuidForm returns the normal form of a UUID.
func uuidForm(key []byte) (normal []byte, reason string) {
	text := trimUUID(key)
	digits := bytes.ReplaceAll(text, []byte("-"), nil)
	rest := skipHex(digits)
	switch {
	case len(rest) > 0:
		return nil, "not a UUID: " + nameFirst(rest) + " is not a hex digit"
	case len(digits) != uuidDigits:
		return nil, fmt.Sprintf("not a UUID: it has %d hex digits, not %d", len(digits), uuidDigits)
	case len(text) != uuidDigits && !hasUUIDDashes(text):
		return nil, "not a UUID: its dashes must make groups of 8, 4, 4, 4 and 12 digits"
	}
	return bytes.ToLower(digits), ""
}

// uuidQuickly writes the normal form of a UUID to dst.
func uuidQuickly(dst, key []byte) (ok bool) {
	switch {
	case len(key) == dashedUUIDLength+2 && key[0] == '{':
		key = cutAround(key, '{', '}')
	case len(key) != dashedUUIDLength && len(key) != uuidDigits:
		key = trimUUID(key)
	}
	if !hasUUIDDashes(key) {
		return len(key) == uuidDigits && lowerHex(dst, key)
	}
	le := binary.LittleEndian
	key, dst = key[:dashedUUIDLength], dst[:uuidDigits]
	a := le.Uint64(key)
	b := uint64(le.Uint32(key[9:])) | uint64(le.Uint32(key[14:]))<<32
	c := uint64(le.Uint32(key[19:])) | uint64(le.Uint32(key[24:]))<<32
	d := le.Uint64(key[28:])
	le.PutUint64(dst, a|caseBits)
	le.PutUint64(dst[8:], b|caseBits)
	le.PutUint64(dst[16:], c|caseBits)
	le.PutUint64(dst[24:], d|caseBits)
	return (notHex(a)|notHex(b)|notHex(c)|notHex(d))&highBits == 0
}
