package keys

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
)

func TestAddressSpellings(t *testing.T) {
	ip, ipv4 := mustNew(t, "ip"), mustNew(t, "ipv4")
	for plain, keys := range map[string][]string{
		"192.0.2.7": {
			"::ffff:192.0.2.7", "::FFFF:c000:207", "0:0:0:0:0:ffff:192.0.2.7", "[::ffff:192.0.2.7]:80", "[192.0.2.7]", "192.0.2.7:443",
			"192.000.002.007", "192.0.02.07", "192.0.2[.]7", "3221225991", "192.0.2.7/32", " 192.0.2.7\r", "\ufeff'192.0.2.7'",
		},
		"10.8.0.99":   {"010.008.000.099", "::ffff:010.008.000.099"},
		"0.0.0.0":     {"000.000.000.000"},
		"2001:db8::1": {"2001:0DB8:0000:0000:0000:0000:0000:0001", "2001:db8:0::0:1", "[2001:db8::1]", "[2001:db8::1]:443", "2001:db8::1/128"},
		"fe80::1":     {"fe80::1%eth0", "fe80::1%br-1a.2", "[fe80::1%25en0]:80"},
		"::c000:207":  {"::192.0.2.7"},
	} {
		address := netip.MustParseAddr(plain)
		normal := address.As16()
		keys = append(keys, plain)
		checkSpellings(t, ip, string(normal[:]), keys...)
		for _, key := range keys {
			if !address.Is4() {
				checkRefused(t, ipv4, key, "--keys ip")
				continue
			}
			if n, err := ipv4.Number([]byte(key)); err != nil || string(ipv4.AppendNumber(nil, n)) != plain {
				t.Errorf("%q = %d, %v", key, n, err)
			}
			checkAllCallsAgree(t, ipv4, []byte(key))
		}
	}
}

func TestAddressRefusals(t *testing.T) {
	ip, ipv4 := mustNew(t, "ip"), mustNew(t, "ipv4")
	for key, reason := range map[string]string{
		"": "empty", "ip": "not an IP", "192.0.2": "not an IP", "192.0.2.256": "not an IP", "0xc0.0.2.7": "not an IP",
		"192.0.2.7:99999": "not an IP", "192.0.2.010": "octal", "0177.0.0.1": "octal", "192.0.2.08": "octal", "192.0.2.*": "wildcard",
		"443": "as a number", "4294967296": "as a number", "010002003004": "as a number", "192.0.2.7,US": "column",
		"fe80::1%eth0,US": "column", "192.0.\u200b2.7": "U+200B", "192.0.2.0/33": "0 to 32", "192.0.2.0/": "0 to 32",
		"192.0.2.0/0.0.0.255": "0 to 32", "192.0.2.0/0.0.0.0": "0 to 32", "192.0.2.9-192.0.2.1": "no lower", "192.0.2.1-9": "whole address",
		"192.0.2.1-2001:db8::1": "same family", strings.Repeat("1", 1<<20): "too long",
	} {
		checkRefused(t, ip, key, reason)
		checkRefused(t, ipv4, key, reason)
		if _, _, err := ipv4.Range([]byte(key)); !errors.Is(err, ErrBadKey) {
			t.Errorf("Range(%.40q): %v", key, err)
		}
	}
	checkRefused(t, ipv4, "192.0.2.0/24", "one address at a time")
	checkRefused(t, ip, "192.0.2.0/24", "--keys ipv4")
	checkRefused(t, ip, "2001:db8::/32", "single addresses")
	checkRefused(t, ipv4, "::ffff:0:0/95", "IPv6")
	checkRefused(t, ipv4, "::/0", "IPv6")
}

func TestRange(t *testing.T) {
	ipv4 := mustNew(t, "ipv4")
	for key, want := range map[string]string{
		"192.0.2.7": "192.0.2.7 192.0.2.7", "192.0.2.7/32": "192.0.2.7 192.0.2.7", "0.0.0.0/0": "0.0.0.0 255.255.255.255",
		"192.0.2.0/24": "192.0.2.0 192.0.2.255", " 192.0.2.77/26\r": "192.0.2.64 192.0.2.127", "010.000.000.000/9": "10.0.0.0 10.127.255.255",
		"192.0.2.0/255.255.255.128": "192.0.2.0 192.0.2.127", "::ffff:192.0.2.0/120": "192.0.2.0 192.0.2.255",
		"192.0.2.9-192.0.3.1": "192.0.2.9 192.0.3.1", "192.000.002.009 - 192.000.003.001": "192.0.2.9 192.0.3.1",
	} {
		first, last, err := ipv4.Range([]byte(key))
		if got := fmt.Sprintf("%s %s", ipv4.AppendNumber(nil, first), ipv4.AppendNumber(nil, last)); got != want || err != nil {
			t.Errorf("%q is %s, %v", key, got, err)
		}
	}
	ip := mustNew(t, "ip")
	if _, _, err := ip.Range([]byte("192.0.2.7")); ip.HasRanges() || !ipv4.HasRanges() || !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("ip keys have ranges: %v", err)
	}
}

func TestAnAddressAndItsNumberAreOneKey(t *testing.T) {
	ipv4, random := mustNew(t, "ipv4"), rand.New(rand.NewPCG(1, 2))
	numbers := []uint64{0, 1, math.MaxUint32}
	for range 20_000 {
		numbers = append(numbers, uint64(random.Uint32()&random.Uint32()))
	}
	values, hashes := make([]uint64, len(numbers)), make([]uint64, len(numbers))
	if err := errors.Join(ipv4.NumberUint64Batch(values, numbers), ipv4.HashUint64Batch(hashes, numbers)); err != nil {
		t.Fatal(err)
	}
	for i, n := range numbers {
		text := ipv4.AppendNumber(nil, n)
		number, quick := parseDotted(text)
		hash, _ := ipv4.Hash(text)
		single, _ := ipv4.HashUint64(n)
		if !quick || number != n || values[i] != n || hashes[i] != hash || single != hash {
			t.Fatalf("%s is not the key %d", text, n)
		}
	}
	err := ipv4.NumberUint64Batch(values, []uint64{1, 1 << 32})
	if bad, ok := errors.AsType[*Error](err); !ok || bad.Index != 1 {
		t.Errorf("a number of 33 bits: %v", err)
	}
}

// checkAgainstNetip holds the quick parsers to net/netip in both directions, and
// Number to Range.
func checkAgainstNetip(t *testing.T, ipv4 *Type, key []byte) {
	want, err := netip.ParseAddr(string(key))
	if n, ok := parseDotted(key); ok != (err == nil && want.Is4()) || ok && ipv4Address(uint32(n)) != want {
		t.Fatalf("parseDotted(%q) = %d, %v", key, n, ok)
	}
	var got [ipBytes]byte
	if ok := parseGroups(&got, key); ok != (err == nil && want.Is6() && want.Zone() == "") || ok && got != want.As16() {
		t.Fatalf("parseGroups(%q) = %x, %v", key, got, ok)
	}
	first, last, reason := ipv4Range(key)
	n, err := ipv4.Number(key)
	if first > last || last > math.MaxUint32 || (err == nil) != (reason == "" && first == last) || err == nil && n != first {
		t.Fatalf("%q is the number %d, %v, and the range %d to %d %s", key, n, err, first, last, reason)
	}
	if from, to, err := ipv4.Range(key); (err == nil) != (reason == "") || from != first || to != last {
		t.Fatalf("Range(%q) = %d, %d, %v; want %d, %d %s", key, from, to, err, first, last, reason)
	}
	network, err := netip.ParsePrefix(string(key))
	if err == nil && network.Addr().Is4() &&
		(ipv4Address(uint32(first)) != network.Masked().Addr() || last-first+1 != 1<<(32-network.Bits())) {
		t.Fatalf("%q is the range %d to %d %s", key, first, last, reason)
	}
}

var addressSeeds = append([]string{"192.0.2.77/26", "1.2.3.4-1.2.3.9", "::ffff:1.2.3.0/120"}, usualSpellings["ip"]...)

func TestAddressesAgreeWithNetip(t *testing.T) {
	ipv4 := mustNew(t, "ipv4")
	for _, key := range addressSeeds {
		eachTypo(key, func(typo []byte) { checkAgainstNetip(t, ipv4, typo) })
	}
}

func FuzzAddresses(f *testing.F) {
	for _, key := range addressSeeds {
		f.Add([]byte(key))
	}
	ipv4 := mustNew(f, "ipv4")
	f.Fuzz(func(t *testing.T, key []byte) { checkAgainstNetip(t, ipv4, key) })
}
