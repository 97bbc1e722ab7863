package keys

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// The normal form of a domain name is its ASCII form in lower case, with no
// trailing dot. A label that is ASCII already never reaches x/net/idna, so its
// form cannot depend on that library. This also admits what block lists hold
// although no registry would: underscores, stray hyphens and broken punycode.

const (
	maxLabelLength  = 63
	maxDomainLength = 253
	// maxDomainBytes limits a name before it is converted, which takes quadratic time.
	maxDomainBytes = 4096
)

// unicodeLabels converts a label by UTS 46, as browsers do. Every option is
// stated, because the library may change those of its own profiles.
var unicodeLabels = idna.New(idna.MapForLookup(), idna.Transitional(false),
	idna.StrictDomainName(false), idna.CheckHyphens(false), idna.CheckJoiners(true))

// defangedDot is how threat reports write a dot, to keep a name from becoming a link.
const defangedDot = "[.]"

// domainSpellings replaces the other ways to write a dot. It also settles the
// capital sharp s, the only character that UTS 46 has given a second meaning:
// it was "ss" until Unicode 15.1.
var domainSpellings = strings.NewReplacer(defangedDot, ".", "。", ".", "．", ".", "｡", ".", "ẞ", "ß")

// domainForm returns the normal form of a domain name.
func domainForm(key []byte) (normal []byte, reason string) {
	switch {
	case len(key) > maxDomainBytes:
		return nil, "too long for a domain name"
	case !utf8.Valid(key):
		return nil, reasonEncoding
	}
	labels := strings.Split(domainSpellings.Replace(string(unwrap(key))), ".")
	for i, label := range labels {
		if labels[i], reason = asciiLabel(label); reason != "" {
			return nil, reason
		}
	}
	normal = []byte(strings.TrimSuffix(strings.Join(labels, "."), "."))
	if reason := explainDomain(normal); reason != "" {
		return nil, reason
	}
	return normal, ""
}

// asciiLabel returns a label in lower case, and in punycode if it needs that.
func asciiLabel(label string) (ascii, reason string) {
	isASCII := true
	for _, r := range label {
		isASCII = isASCII && r < utf8.RuneSelf
		if !unicode.Is(assigned, r) {
			return "", explainUnassigned(r) + "; write the name in punycode"
		}
	}
	if isASCII {
		return strings.ToLower(label), ""
	}
	ascii, err := unicodeLabels.ToASCII(label)
	if err != nil {
		return "", fmt.Sprintf("not an international domain name: %+q has a character that cannot stand there", label)
	}
	return ascii, ""
}

func isDomainChar(r rune) bool {
	return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '-' || r == '.' || r == '_'
}

// explainDomain says what is wrong with a name in normal form, if anything.
func explainDomain(name []byte) (reason string) {
	const advice = "; list the name alone, and check with --subdomains"
	rest := bytes.TrimLeftFunc(name, isDomainChar)
	switch {
	case len(name) == 0:
		return "empty"
	case name[0] == '.' || bytes.HasPrefix(name, []byte("*.")):
		return "a pattern for subdomains" + advice
	case bytes.HasPrefix(name, []byte("||")):
		return "an ad blocker's rule" + advice
	case bytes.HasPrefix(rest, []byte("/")) || bytes.HasPrefix(rest, []byte(":/")):
		return "a URL; give only its host name"
	case bytes.HasPrefix(rest, []byte("@")):
		return "an e-mail address; give only what follows the @"
	case len(rest) > 0:
		return "has " + nameFirst(rest) + ", which is no part of a domain name"
	case bytes.Contains(name, []byte("..")) || name[len(name)-1] == '.':
		return "has two dots in a row"
	case !fitsDNS(name):
		return fmt.Sprintf("too long: a domain name has at most %d characters, and %d between two dots",
			maxDomainLength, maxLabelLength)
	}
	return ""
}

// fitsDNS reports whether a name and each of its labels are short enough.
func fitsDNS(name []byte) bool {
	if len(name) > maxDomainLength {
		return false
	}
	for len(name) > maxLabelLength {
		dot := bytes.LastIndexByte(name[:maxLabelLength+1], '.')
		if dot < 0 {
			return false
		}
		name = name[dot+1:]
	}
	return true
}

// domainQuickly writes the normal form of a bare ASCII name to dst, and returns
// its length. dst has room for a word more than key.
func domainQuickly(dst, key []byte) (n int, ok bool) {
	n = len(key)
	if n > 0 && key[n-1] == '.' {
		n--
	}
	if n == 0 || key[n-1] == '.' {
		return 0, false
	}
	key = key[:n]
	var bad uint64
	afterDot := uint64(0x80) // marks the bytes that start a label
	for i := 0; i < n; i += 8 {
		w := wordAt(key, i)
		if left := n - i; left < 8 {
			w |= '0' * eachByte << (8 * left & 63)
		}
		letters, dots := within(w|caseBits, 'a', 'z'), within(w, '.', '.')
		good := letters | dots | within(w, '0', '9') | within(w, '-', '-') | within(w, '_', '_')
		bad |= w | ^good | dots&(afterDot|dots<<8)
		afterDot = dots >> 56
		binary.LittleEndian.PutUint64(dst[i:i+8], w|letters>>2)
	}
	return n, bad&highBits == 0 && fitsDNS(key)
}

// HasParents reports whether keys are domain names, which AppendParents requires.
func (t *Type) HasParents() bool { return t.form == formDomain }

// AppendParents appends the domains above key, the nearest first: for
// "a.example.com" they are "example.com" and "com". They may share key's memory.
// It appends nothing for a bad key, for an IPv4 address, or unless HasParents.
func (t *Type) AppendParents(dst [][]byte, key []byte) [][]byte {
	if !t.HasParents() {
		return dst
	}
	var buf shortText
	n, ok := t.normalize(buf[:], key)
	name := key[:n]
	if !ok {
		name, _ = domainForm(key)
	}
	if _, isAddress := parseDotted(name); isAddress {
		return dst
	}
	for {
		dot := bytes.IndexByte(name, '.')
		if dot < 0 {
			return dst
		}
		name = name[dot+1:]
		dst = append(dst, name)
	}
}
