package keys

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The normal form of an ip key is its 16 bytes, with an IPv4 address mapped into
// IPv6. An ipv4 key is the number that its four bytes make.

const (
	ipBytes = 16
	// maxAddressBytes limits the text of an address or a range.
	maxAddressBytes = 256
	// minAddressNumber is the number of 1.0.0.0. No host has a lower one, and a
	// column of such numbers is more likely to hold row numbers or ports.
	minAddressNumber = 1 << 24
)

const reasonIPv6Range = "an IPv6 range, which no filter can hold; list single addresses"

// An addressRange is what the text of a key says. An address is a range of one.
type addressRange struct {
	first, last netip.Addr
	hadPort     bool
}

// HasRanges reports whether one key can stand for many, as Range requires.
func (t *Type) HasRanges() bool { return t.form == formIPv4 }

// Range returns the numbers of the first and the last address that key covers.
// It takes "192.0.2.0/24", "192.0.2.0/255.255.255.0" and "192.0.2.0-192.0.2.255".
// An address is a range of one. NumberUint64 and HashUint64 give the value of
// each number in the range.
func (t *Type) Range(key []byte) (first, last uint64, err error) {
	if !t.HasRanges() {
		return 0, 0, fmt.Errorf("%s keys have no ranges: %w", t.spec, errors.ErrUnsupported)
	}
	if n, ok := ipv4Quickly(key); ok {
		return n, n, nil
	}
	first, last, reason := ipv4Range(key)
	if reason != "" {
		return 0, 0, badKey(key, reason)
	}
	return first, last, nil
}

func ipv4Range(key []byte) (first, last uint64, reason string) {
	r, reason := parseAddressRange(key)
	switch {
	case reason != "":
		return 0, 0, reason
	case !r.first.Is4() && r.first != r.last:
		return 0, 0, reasonIPv6Range
	case !r.first.Is4():
		return 0, 0, "IPv6, which an ipv4 filter cannot hold; --keys ip takes single addresses of both families"
	}
	return uint64(ipv4Bits(r.first)), uint64(ipv4Bits(r.last)), ""
}

// ipv4Number returns the number of one IPv4 address in any spelling.
func ipv4Number(key []byte) (n uint64, reason string) {
	if n, ok := ipv4Quickly(key); ok {
		return n, ""
	}
	first, last, reason := ipv4Range(key)
	if first != last {
		return 0, "a range, which can be added or removed but not looked up; give one address at a time"
	}
	return first, reason
}

// ipForm returns the normal form of one address of either family.
func ipForm(key []byte) (normal []byte, reason string) {
	r, reason := parseAddressRange(key)
	switch {
	case reason != "":
		return nil, reason
	case r.first != r.last && r.first.Is4():
		return nil, "a range, and ip keys are single addresses; to add IPv4 ranges, create the filter with --keys ipv4"
	case r.first != r.last:
		return nil, reasonIPv6Range
	}
	address := r.first.As16()
	return address[:], ""
}

func ipv4Address(n uint32) netip.Addr {
	var octets [4]byte
	binary.BigEndian.PutUint32(octets[:], n)
	return netip.AddrFrom4(octets)
}

func ipv4Bits(address netip.Addr) uint32 {
	octets := address.As4()
	return binary.BigEndian.Uint32(octets[:])
}

// parseAddressRange reads an address or a range. Both ends are of one family,
// and neither is IPv4-mapped.
func parseAddressRange(key []byte) (r addressRange, reason string) {
	if len(key) > maxAddressBytes {
		return r, "too long for an IP address"
	}
	text := strings.ReplaceAll(string(unwrap(key)), defangedDot, ".")
	if i := strings.IndexFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }); i >= 0 {
		return r, "has " + nameFirst([]byte(text[i:])) + ", which is no part of an IP address"
	}
	if address, size, found := strings.Cut(text, "/"); found {
		return parseNetwork(address, size)
	}
	if from, to, found := strings.Cut(text, "-"); found && !strings.Contains(from, "%") {
		return parseEnds(strings.TrimSpace(from), strings.TrimSpace(to))
	}
	if text != "" && strings.Trim(text, "0123456789") == "" {
		r.first, reason = parseAddressNumber(text)
	} else {
		text, r.hadPort = cutPort(text)
		r.first, reason = parseAddress(text)
	}
	r.first = r.first.Unmap()
	r.last = r.first
	return r, reason
}

// parseNetwork reads the two parts of a CIDR range. As in firewalls, the address
// may be any in the range, and an IPv4 netmask may stand for the prefix length.
func parseNetwork(addressText, size string) (r addressRange, reason string) {
	address, reason := parseAddress(addressText)
	if reason != "" {
		return r, reason
	}
	length, err := strconv.ParseUint(size, 10, 8)
	if mask, ok := parseDotted([]byte(size)); ok && address.Is4() {
		ones := bits.OnesCount64(mask)
		// A mask of 0.0.0.0 is left out: it means one host in a router's access list.
		if mask != 0 && bits.LeadingZeros32(^uint32(mask)) == ones {
			length, err = uint64(ones), nil
		}
	}
	if err != nil || int(length) > address.BitLen() {
		return r, fmt.Sprintf("not a range: only a prefix length from 0 to %d may follow the slash", address.BitLen())
	}
	first := netip.PrefixFrom(address, int(length)).Masked().Addr()
	last := first.As16()
	for bit := range address.BitLen() - int(length) {
		last[ipBytes-1-bit/8] |= 1 << (bit % 8)
	}
	r = addressRange{first: first.Unmap(), last: netip.AddrFrom16(last)}
	if r.first.Is4() {
		r.last = r.last.Unmap()
	}
	return r, ""
}

// parseEnds reads the two parts of FIRST-LAST.
func parseEnds(from, to string) (r addressRange, reason string) {
	first, reason := parseAddress(from)
	if reason != "" {
		return r, reason
	}
	last, reason := parseAddress(to)
	first, last = first.Unmap(), last.Unmap()
	if reason != "" || first.Is4() != last.Is4() || last.Less(first) {
		return r, "not a range: a whole address of the same family, and no lower, must follow the dash"
	}
	return addressRange{first: first, last: last}, ""
}

// addressNumber reads an IPv4 address as databases store it.
func addressNumber(text []byte) (n uint64, ok bool) {
	n, ok = parseDigits(text)
	return n, ok && text[0] != '0' && minAddressNumber <= n && n <= math.MaxUint32
}

func parseAddressNumber(digits string) (address netip.Addr, reason string) {
	n, ok := addressNumber([]byte(digits))
	if !ok {
		return address, fmt.Sprintf("not an IP address: as a number, an IPv4 address is from %d to %d",
			minAddressNumber, uint32(math.MaxUint32))
	}
	return ipv4Address(uint32(n)), ""
}

// cutPort takes the port off "192.0.2.7:80" and "[2001:db8::1]:80".
func cutPort(text string) (host string, found bool) {
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 {
		return text, false
	}
	host = text[:colon]
	isIPv4 := strings.Contains(host, ".") && !strings.Contains(host, ":")
	if (isIPv4 || strings.HasSuffix(host, "]")) && isPort([]byte(text[colon+1:])) {
		return host, true
	}
	return text, false
}

func isPort(text []byte) bool {
	n, ok := parseDigits(text)
	return ok && n <= math.MaxUint16
}

// parseAddress reads one address, and drops its brackets and its zone.
func parseAddress(text string) (address netip.Addr, reason string) {
	if text == "" {
		return address, "empty"
	}
	text, reason = unpadOctets(string(cutAround([]byte(text), '[', ']')))
	if reason != "" {
		return address, reason
	}
	address, err := netip.ParseAddr(text)
	// netip takes any text for a zone, even the rest of a table's row.
	if err == nil && strings.TrimFunc(strings.ToLower(address.Zone()), isDomainChar) == "" {
		return address.WithZone(""), ""
	}
	switch {
	case strings.HasSuffix(text, ".*"):
		return address, "has a wildcard; write a range such as 192.0.2.0/24"
	case strings.ContainsAny(text, " \t,;|"):
		return address, "not one IP address; if this is a table, name the key's column"
	}
	return address, "not an IP address"
}

// unpadOctets takes the leading zeros off the parts of a dotted address. Some
// programs read 010 as octal 8, and others pad 10 to sort it. So zeros are taken
// for padding only where all four parts have three digits, or the readings agree.
func unpadOctets(text string) (unpadded, reason string) {
	start := strings.LastIndexByte(text, ':') + 1
	dotted := text[start:]
	if strings.Count(dotted, ".") != 3 || strings.Trim(dotted, ".0123456789") != "" {
		return text, ""
	}
	octets := strings.Split(dotted, ".")
	fixedWidth := true
	for _, octet := range octets {
		fixedWidth = fixedWidth && len(octet) == 3
	}
	for i, octet := range octets {
		if len(octet) < 2 || octet[0] != '0' {
			continue
		}
		octets[i] = strings.TrimLeft(octet[:len(octet)-1], "0") + octet[len(octet)-1:]
		if !fixedWidth && (len(octets[i]) > 1 || octets[i] > "7") {
			return "", fmt.Sprintf("ambiguous: some programs read %s as octal; write it without leading zeros", octet)
		}
	}
	return text[:start] + strings.Join(octets, "."), ""
}
