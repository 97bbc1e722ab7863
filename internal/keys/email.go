package keys

import (
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// The normal form of an email key is the bytes of a digest. The digest's length
// tells which hash function the type uses.

const (
	md5Digits    = 2 * md5.Size
	sha1Digits   = 2 * sha1.Size
	sha256Digits = 2 * sha256.Size
)

// emailSpecs names the type for each length of digest.
var emailSpecs = map[int]string{md5Digits: "email:md5", sha1Digits: "email:sha1", sha256Digits: "email:sha256"}

// emailForm returns the normal form of an address or a digest.
func emailForm(key []byte, digits int) (normal []byte, reason string) {
	address := trimBlanks(key)
	if bytes.IndexByte(address, '@') < 0 {
		text, reason := hexForm(address, digits)
		if reason != "" {
			return nil, "neither an e-mail address nor a digest: " + reason
		}
		normal, _ = hex.AppendDecode(nil, text) // hexForm has checked the digits
		return normal, ""
	}
	if reason := explainAddress(address); reason != "" {
		return nil, reason
	}
	lowered, reason := lowerAddress(address)
	if reason != "" {
		return nil, reason
	}
	normal = make([]byte, digits/2)
	writeDigest(normal, lowered, digits)
	return normal, ""
}

// lowerAddress puts an address in lower case. Another program made the list's
// digests, so it refuses a letter that programs lower in different ways.
func lowerAddress(address []byte) (lowered []byte, reason string) {
	for _, r := range string(address) {
		if r >= utf8.RuneSelf && !unicode.In(r, assigned, reserved) {
			return nil, explainUnassigned(r)
		}
	}
	lowered = bytes.ToLower(address)
	if bytes.ContainsAny(address, "İΣ") && cases.Lower(language.Und).String(string(address)) != string(lowered) {
		return nil, "ambiguous: İ and a final Σ have two lower-case forms; write the address in lower case"
	}
	return lowered, ""
}

// Where an ASCII character may stand in an address.
const (
	beforeAt = 1 << iota
	afterAt
)

// addressChars leaves out the characters that join an address to a name or to
// other cells, such as the < of "Ann <ann@example.com>" and the | of a table.
var addressChars = func() (places [256]uint8) {
	for c := range rune(utf8.RuneSelf) {
		if isDomainChar(unicode.ToLower(c)) {
			places[c] = beforeAt | afterAt
		}
	}
	for _, c := range "!#$%&'*+/=?^`{}~" {
		places[c] = beforeAt
	}
	return places
}()

// explainAddress says why text is not one bare e-mail address, if it is not.
// Hashing anything else would give a digest that no list holds.
func explainAddress(text []byte) (reason string) {
	if !utf8.Valid(text) {
		return reasonEncoding
	}
	at := bytes.IndexByte(text, '@')
	if at < 1 || at == len(text)-1 {
		return "not an e-mail address: it needs a name, an @ and a domain"
	}
	place := uint8(beforeAt)
	for i, r := range string(text) {
		switch {
		case i == at:
			place = afterAt
		case r < utf8.RuneSelf && addressChars[r]&place == 0,
			r >= utf8.RuneSelf && (isBlank(r) || unicode.IsControl(r) || unicode.IsPunct(r) || r == utf8.RuneError):
			return fmt.Sprintf("has %s; give one e-mail address alone, or name the key's column", nameFirst(text[i:]))
		}
	}
	if text[len(text)-1] == '.' {
		return "not an e-mail address: it ends in a dot"
	}
	return ""
}

// emailQuickly writes the normal form of a digest or an ASCII address to dst.
func emailQuickly(dst, key []byte, digits int) (ok bool) {
	if len(key) == digits && decodeHex(dst, key) {
		return true
	}
	key = bytes.TrimSpace(key)
	at, last := bytes.IndexByte(key, '@'), len(key)-1
	if at < 0 {
		key = trimHex(key)
		return len(key) == digits && decodeHex(dst, key)
	}
	if at == 0 || at == last || key[last] == '.' || !lower(dst, key) {
		return false
	}
	if commonPlaces(key[:at])&beforeAt == 0 || commonPlaces(key[at+1:])&afterAt == 0 {
		return false
	}
	writeDigest(dst, dst[:len(key)], digits)
	return true
}

// commonPlaces returns where in an address all the characters of text may stand.
func commonPlaces(text []byte) (places uint8) {
	places = beforeAt | afterAt
	for _, c := range text {
		places &= addressChars[c]
	}
	return places
}

// writeDigest writes the digest of address to dst. The two may overlap.
func writeDigest(dst, address []byte, digits int) {
	switch digits {
	case md5Digits:
		*(*[md5.Size]byte)(dst) = md5.Sum(address)
	case sha1Digits:
		*(*[sha1.Size]byte)(dst) = sha1.Sum(address)
	default:
		*(*[sha256.Size]byte)(dst) = sha256.Sum256(address)
	}
}

// decodeHex is hex.Decode, for text whose length is a multiple of eight.
func decodeHex(dst, text []byte) (ok bool) {
	for ; len(text) >= 8 && len(dst) >= 4; dst, text = dst[4:], text[8:] {
		w := binary.LittleEndian.Uint64(text)
		if notHex(w)&highBits != 0 {
			return false
		}
		w = w&(0x0F*eachByte) + 9*(w>>6&eachByte) // only letters have bit 6
		w = (w<<4 | w>>8) & 0x00FF00FF00FF00FF
		w = (w | w>>8) & 0x0000FFFF0000FFFF
		binary.LittleEndian.PutUint32(dst, uint32(w|w>>16))
	}
	return len(text) == 0
}
