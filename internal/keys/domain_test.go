package keys

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/net/idna"
)

func TestDomain(t *testing.T) {
	domain := mustNew(t, "domain")
	longest := strings.Repeat(strings.Repeat("a", 63)+".", 3) + strings.Repeat("b", 61)
	for normal, keys := range map[string][]string{
		"ads.example.com": {
			"Ads.Example.COM.", " ads.example.com\r", "ads[.]example[.]com", "ａｄｓ。example．com｡", "\u200eads.example.com",
			"ads.exam\u00adple.com", "ads\ufe0f.example.com", `"ads.example.com"`,
		},
		"xn--bcher-kva.example":    {"bücher.example", "BU\u0308CHER.example.", "XN--BCHER-KVA.example"},
		"xn--fa-hia.example":       {"faß.example", "FAẞ.example"},
		"_a.xn--e1afmkfd.xn--p1ai": {"_A.Пример.РФ", "_a.пример.xn--p1ai"},
		"xn--ls8h.example":         {"💩.example"},
		"-r3---sn.xn--0.example":   {"-R3---sn.xn--0.example"},
		"localhost":                {"LOCALHOST."},
		"192.0.2.7":                nil,
		longest:                    {longest + "."},
	} {
		checkSpellings(t, domain, normal, append(keys, normal)...)
	}
	for key, reason := range map[string]string{
		"": "empty", ".": "empty", "a..b": "two dots", "a.b..": "two dots",
		"*.example.com": "--subdomains", ".example.com": "--subdomains", "||example.com^": "--subdomains",
		"https://example.com": "URL", "example.com/ads": "URL", "ann@example.com": "e-mail", "example.com:443": "':'",
		"0.0.0.0 example.com": "' '", "example.com，7": "','", "b\xfccher.example": "UTF-8", "\ua7cb.example": "punycode",
		"a\u200db.example": `\u200d`, longest + "b": "too long", strings.Repeat("a", 64) + ".example": "too long",
		strings.Repeat("é", 1<<20): "too long",
	} {
		checkRefused(t, domain, key, reason)
	}
}

func TestDomainAgreesWithIDNA(t *testing.T) {
	for _, key := range []string{"Ads-1.Example.com", "Bücher.Example", "xn--bcher-kva.пример.рф"} {
		eachTypo(key, func(typo []byte) {
			normal, reason := domainForm(typo)
			want, err := idna.Lookup.ToASCII(string(typo))
			if err == nil && reason == "" && string(normal) != strings.TrimSuffix(want, ".") {
				t.Fatalf("%q is %q, and to the library %q", typo, normal, want)
			}
		})
	}
}

// laterAllowed has the characters that UTS 46 refused up to Unicode 15.0 and
// takes since. No filter holds another form of them.
var laterAllowed = &unicode.RangeTable{
	R16: []unicode.Range16{
		{0x4C0, 0x4C0, 1}, {0x10A0, 0x10C5, 1}, {0x115F, 0x1160, 1}, {0x17B4, 0x17B5, 1}, {0x1806, 0x180E, 8},
		{0x2061, 0x2063, 1}, {0x206A, 0x206F, 1}, {0x2132, 0x2183, 0x51}, {0x3164, 0xFFA0, 0xCE3C},
	},
	R32: []unicode.Range32{{0x1D173, 0x1D17A, 1}, {0x2F868, 0x2F874, 12}, {0x2F91F, 0x2F95F, 0x40}, {0x2F9BF, 0x2F9BF, 1}},
}

// Stored filters depend on what the library makes of each character.
func TestDomainKeysArePinned(t *testing.T) {
	forms := sha256.New()
	for r := range rune(0x32400) {
		if !unicode.Is(laterAllowed, r) {
			normal, _ := domainForm([]byte("é" + string(r) + "b"))
			fmt.Fprintf(forms, "%s\n", normal)
		}
	}
	if got := fmt.Sprintf("%.8x", forms.Sum(nil)); got != "601fda948085f460" {
		t.Errorf("digest of the normal forms: %s", got)
	}
}

func TestAppendParents(t *testing.T) {
	for key, want := range map[string]string{
		"a.b.Example.com.": "b.Example.com Example.com com", "com": "", "192.0.2.7": "", "a..com": "",
		" www。bücher[.]example": "xn--bcher-kva.example example", "7.2.0.192.in-addr.arpa": "2.0.192.in-addr.arpa 0.192.in-addr.arpa 192.in-addr.arpa in-addr.arpa arpa",
	} {
		if got := bytes.Join(mustNew(t, "domain").AppendParents(nil, []byte(key)), []byte(" ")); string(got) != want {
			t.Errorf("%q has the parents %q", key, got)
		}
	}
	if got := mustNew(t, "caseless").AppendParents(nil, []byte("a.b")); got != nil {
		t.Errorf("a caseless key has the parents %q", got)
	}
}
