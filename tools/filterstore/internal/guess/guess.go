// Package guess tells from the first keys of a list which key type suits it.
//
// It goes by most of the keys. The type then refuses the others and says why, whereas a
// filter of bytes would take them all and answer "absent" for every other spelling.
package guess

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/filterstore/filterstore/internal/keys"
)

// mostHeadings is how many lines a title and a header may take together.
const mostHeadings = 10

var (
	columnName = regexp.MustCompile(`(?i)^(?:\pL+[ _-])?(?:e-?mail|address|(?:tele)?phone|mobile|number|name|id|uuid|key|url|domain|` +
		`host|ip|hash|md5|sha-?1|sha-?256|date|status|reason|notes?|count)$`)
	placeholder = regexp.MustCompile(`(?i)^(?:null|nil|none|nan|#?n/?a|\\N|-+)?$`)
)

// IsColumnName reports whether text is a name that columns often have, such as "email".
func IsColumnName(text []byte) bool { return columnName.Match(text) }

// KeyType returns the type that suits most of the sample, or "". A key also counts if
// other text stands around it, as in "Ann <ann@example.com>" or "||example.com^".
func KeyType(sample [][]byte) string { return commonest(sample, typeWithin) }

// KeyTypeOfLines is KeyType for lines that are meant whole, with any text around a key.
func KeyTypeOfLines(sample [][]byte) string { return commonest(sample, typeOf) }

func commonest(sample [][]byte, classify func(key []byte) string) string {
	counts, total := map[string]int{}, 0
	digests, commonestDigest := 0, ""
	for _, key := range withoutHeadings(sample, classify) {
		if placeholder.Match(bytes.TrimSpace(key)) {
			continue
		}
		keyType := classify(key)
		total++
		counts[keyType]++
		if strings.HasPrefix(keyType, "hex:") {
			digests++
			if counts[keyType] > counts[commonestDigest] || commonestDigest == "" {
				commonestDigest = keyType
			}
		}
	}
	// Other text is hardly ever a digest or a UUID by chance, so half is enough for those.
	switch addresses := counts["ip"] + counts["ipv4"]; {
	case counts["uuid"] > 0 && 2*(counts["uuid"]+counts["hex:32"]) >= total:
		return "uuid"
	case digests > 0 && 2*digests >= total:
		return commonestDigest
	case 2*addresses > total && counts["ipv4"] > 0:
		return "ipv4"
	case 2*addresses > total:
		return "ip"
	case 2*counts["caseless"] > total:
		return "caseless"
	case 2*counts["domain"] > total:
		return "domain"
	}
	return ""
}

// withoutHeadings drops a title and a header, if keys of a known type come right below them.
func withoutHeadings(sample [][]byte, classify func(key []byte) string) [][]byte {
	top := sample[:min(len(sample), mostHeadings+1)]
	first := slices.IndexFunc(top, func(key []byte) bool { return classify(key) != "" })
	if first > 0 && slices.ContainsFunc(top[:first], func(line []byte) bool { return IsColumnName(line) || bytes.ContainsRune(line, ' ') }) {
		return sample[first:]
	}
	return sample
}

// typeOf returns the type of one key that stands alone, or "". A range of IPv4 addresses gives "ipv4".
func typeOf(key []byte) string {
	keyType := keys.Detect([][]byte{key})
	if keyType == "" && isDomain(key) {
		return "domain"
	}
	return keyType
}

// typeWithin is typeOf for a key that may have other text around it.
func typeWithin(line []byte) string {
	if keyType := typeOf(line); keyType != "" {
		return keyType
	}
	if rule := blockRule.FindSubmatch(line); rule != nil && isDomain(rule[1]) {
		return "domain"
	}
	if keys.WrapsEmail(line) {
		return "caseless"
	}
	return TypeBeforeSpace(line)
}

// TypeBeforeSpace returns the type of a key that begins a line and has a remark after it, as in "192.0.2.7 5", or "".
func TypeBeforeSpace(line []byte) string {
	end := bytes.IndexAny(line, " \t")
	if end < 0 {
		return ""
	}
	return typeOf(line[:end])
}

// IsRange reports whether key is written as a range of IP addresses.
func IsRange(key []byte) bool { return bytes.ContainsAny(key, "/-") && IsAddress(key) }

// IsAddress reports whether key is an IP address, or a range of them.
func IsAddress(key []byte) bool { return strings.HasPrefix(typeOf(key), "ip") }

// IsDigest reports whether key is a digest of a usual length.
func IsDigest(key []byte) bool { return strings.HasPrefix(typeOf(key), "hex:") }

// IsData reports whether a cell holds a key of a known sort, and so is not the name of a column.
func IsData(cell []byte) bool {
	if keyType := typeOf(cell); keyType != "domain" {
		return keyType != "" || isLongNumber(cell)
	}
	// A nested field such as "user.email" or "home.city" ends in a top-level domain too.
	ending := cell[bytes.LastIndexByte(cell, '.')+1:]
	return len(ending) <= len("com") && !IsColumnName(ending)
}
