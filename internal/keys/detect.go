package keys

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// digestLengths are the hex digits of MD5, SHA-1, and SHA-2 or SHA-3 digests.
var digestLengths = []int{32, 40, 56, 64, 96, 128}

// Detect returns the spec of the type that the first keys of a list leave no
// doubt about, or "". It ignores blank keys.
//
// A later key of another kind is refused by the type, never misread. To keep
// that rare, addresses give "ip" even if all are IPv4, unless there are IPv4
// ranges, which only "ipv4" takes.
//
// Every key must fit, with two exceptions where most keys are enough. E-mail
// addresses give "caseless", which takes the odd lines too. Ranges give a type
// that refuses the odd lines, because as bytes a range would never match.
func Detect(sample [][]byte) string {
	var c census
	for _, key := range sample {
		if key = trimBlanks(key); len(key) > 0 {
			c.count(key)
		}
	}
	mostlyAddresses := 2*c.addresses > c.keys
	switch {
	case c.digits == c.keys:
		return ""
	case c.digests == c.keys:
		return "hex:" + strconv.Itoa(c.digestLength)
	case c.uuids == c.keys:
		return "uuid"
	case c.ipv4Ranges > 0 && mostlyAddresses:
		return "ipv4"
	case c.addresses == c.keys, c.ipv6Ranges > 0 && mostlyAddresses:
		return "ip"
	case 2*c.emails > c.keys:
		return "caseless"
	}
	return ""
}

// AllDigits reports whether the sample has keys, and all are decimal digits
// alone. It ignores blank keys. Detect gives "" for such a list, since only its
// owner knows whether these are integers, phone numbers or codes.
func AllDigits(sample [][]byte) bool {
	found := false
	for _, key := range sample {
		digits, rest := cutDigits(trimBlanks(key))
		if len(rest) > 0 {
			return false
		}
		found = found || len(digits) > 0
	}
	return found
}

// A census counts the keys of each kind. One key may be of several.
type census struct {
	keys, digits, uuids, emails       int
	digests, digestLength             int // only digests as long as the first are counted
	addresses, ipv4Ranges, ipv6Ranges int // ranges count among the addresses
}

func (c *census) count(key []byte) {
	c.keys++
	_, afterDigits := cutDigits(key)
	if len(afterDigits) == 0 {
		c.digits++
	}
	if digest := trimHex(key); slices.Contains(digestLengths, len(digest)) && len(skipHex(digest)) == 0 {
		if c.digestLength == 0 {
			c.digestLength = len(digest)
		}
		if len(digest) == c.digestLength {
			c.digests++
		}
	}
	if _, reason := uuidForm(key); reason == "" {
		c.uuids++
	}
	if looksLikeEmail(key) {
		c.emails++
	}
	// A bare number may be anything, and a port may be meant as part of the key.
	r, reason := parseAddressRange(key)
	if reason != "" || r.hadPort || !bytes.ContainsAny(key, ".:") {
		return
	}
	c.addresses++
	switch {
	case r.first == r.last:
	case r.first.Is4():
		c.ipv4Ranges++
	default:
		c.ipv6Ranges++
	}
}

// WrapsEmail reports whether key holds an e-mail address and something more, such as a name,
// brackets, quotes, "mailto:", further cells or addresses, a final dot, or a space or an invisible
// character anywhere. A URL does not count. It is quick enough to be asked about every key of a list.
func WrapsEmail(key []byte) bool {
	if isPlain(key) || bytes.IndexByte(key, '@') < 0 || key[0] != '\'' && looksLikeEmail(key) || bytes.Contains(key, []byte("://")) {
		return false
	}
	return hasEmailWord(key) || hasEmailWord(bytes.Join(bytes.FieldsFunc(key, isBlank), nil))
}

func hasEmailWord(text []byte) bool {
	isSeparator := func(r rune) bool {
		return isBlank(r) || strings.ContainsRune(`"&'(),/:;<=>?|`, r) || r >= utf8.RuneSelf && unicode.IsPunct(r)
	}
	for word := range bytes.FieldsFuncSeq(text, isSeparator) {
		if looksLikeEmail(bytes.TrimRight(word, ".!")) {
			return true
		}
	}
	return false
}

// isPlain reports true for most addresses, and only if WrapsEmail would find nothing to take off key.
func isPlain(key []byte) bool {
	if len(key) < 8 || key[len(key)-1] == '.' {
		return false
	}
	plain := plainIn(binary.LittleEndian.Uint64(key[len(key)-8:]))
	for ; len(key) > 8; key = key[8:] {
		plain &= plainIn(binary.LittleEndian.Uint64(key))
	}
	return plain&highBits == highBits
}

// plainIn sets the high bit of every byte if all of w is digits, "-", "." or ASCII from "@" to "z".
// Each sum flips that bit for the bytes from one end of such a range on.
func plainIn(w uint64) uint64 {
	const from = 0x80 * eachByte
	return ((w + (from - '-'*eachByte)) ^ (w + (from - '/'*eachByte)) ^ (w + (from - '0'*eachByte)) ^
		(w + (from - ':'*eachByte)) ^ (w + (from - '@'*eachByte)) ^ (w + (from - '{'*eachByte))) &^ w
}

// looksLikeEmail is stricter than the email types. It wants a top-level domain,
// which "react@18.2.0" and "root@host" lack.
func looksLikeEmail(key []byte) bool {
	dot := bytes.LastIndexByte(key, '.')
	return explainAddress(key) == "" && dot > bytes.IndexByte(key, '@') && !isDigit(key[dot+1])
}
