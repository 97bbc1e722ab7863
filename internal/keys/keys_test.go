package keys

import (
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/filterstore/filterstore/internal/keys/keyhash"
)

var specs = []string{"bytes", "caseless", "hex:11", "int", "phone:CN", "uuid", "domain", "ip", "email:md5"}

func mustNew(t testing.TB, spec string) *Type {
	typ, err := New(spec)
	if err != nil {
		t.Fatal(err)
	}
	return typ
}

func checkRefused(t *testing.T, typ *Type, key, reason string) {
	t.Helper()
	_, err := typ.Hash([]byte(key))
	bad, ok := errors.AsType[*Error](err)
	if !ok || !errors.Is(err, ErrBadKey) || !strings.Contains(bad.Reason, reason) || len(bad.Key) > maxShownKey+3 {
		t.Errorf("%s %.40q: got %v, want a refusal with %q", typ.Spec(), key, err, reason)
	}
}

// checkAllCallsAgree holds the batch, Number and uint64 calls to Hash.
func checkAllCallsAgree(t *testing.T, typ *Type, key []byte) {
	before := string(key)
	want, wantErr := typ.Hash(key)
	dst := make([]uint64, 1)
	check := func(call string, got uint64, err error) {
		if typ.Numeric() && call[0] == 'N' {
			got = keyhash.SumUint64(got)
		} else if call[0] == 'N' {
			if !errors.Is(err, errors.ErrUnsupported) {
				t.Fatalf("%s: %s gave %v", typ.Spec(), call, err)
			}
			return
		}
		if (err == nil) != (wantErr == nil) || err == nil && got != want || string(key) != before {
			t.Fatalf("%s: %s(%q) = %d, %v; want %d, %v", typ.Spec(), call, before, got, err, want, wantErr)
		}
	}
	err := typ.HashBatch(dst, [][]byte{key})
	check("HashBatch", dst[0], err)
	err = typ.NumberBatch(dst, [][]byte{key})
	check("NumberBatch", dst[0], err)
	got, err := typ.Number(key)
	check("Number", got, err)
	if n, err := strconv.ParseUint(before, 10, 64); err == nil && strconv.FormatUint(n, 10) == before {
		got, err = typ.HashUint64(n)
		check("HashUint64", got, err)
		got, err = typ.NumberUint64(n)
		check("NumberUint64", got, err)
		dst[0] = n
		err = typ.HashUint64Batch(dst, dst)
		check("HashUint64Batch", dst[0], err)
		err = typ.NumberUint64Batch(dst, []uint64{n})
		check("NumberUint64Batch", dst[0], err)
	}
}

func TestSpecs(t *testing.T) {
	for spec, want := range map[string]string{
		"Bytes": "bytes", "CASELESS": "caseless", "HEX:040": "hex:40", "Int": "int", "Phone:cn": "phone:CN",
		"UUID": "uuid", "Domain": "domain", "IP": "ip", "IPv4": "ipv4",
		"email:MD5": "email:md5", "Email:SHA1": "email:sha1", "email:sha256": "email:sha256",
	} {
		typ := mustNew(t, spec)
		restored, err := Restore(typ.Spec(), typ.Rule())
		if typ.Spec() != want || err != nil || *restored != *typ {
			t.Errorf("%s: spec %s, restored as %v, %v", spec, typ.Spec(), restored, err)
		}
	}
	for spec, want := range map[string]string{
		"": "choose bytes", "text": "choose bytes", "int:4": "choose bytes", "hex": "hex:40", "hex:0": "from 1",
		"hex:1025": "1024", "phone": "country code", "phone:UK": `"UK"`, "phone:001": "unknown region",
		"email": "caseless for a list", "email:sha512": "email:sha256", "ip:4": "ipv4",
	} {
		if _, err := New(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", spec, err, want)
		}
	}
}

// An earlier release must go on opening the types that it has, and must see a
// newer version in the others.
func TestRuleVersions(t *testing.T) {
	for spec, want := range map[string]byte{
		"bytes": 1, "caseless": 1, "hex:4": 1, "int": 1, "phone:US": 1, "uuid": 2, "domain": 2, "ip": 2, "ipv4": 2, "email:md5": 2,
	} {
		if got := mustNew(t, spec).Rule()[0]; got != want {
			t.Errorf("%s has rule version %d, want %d", spec, got, want)
		}
	}
}

func TestAppendNumber(t *testing.T) {
	for spec, want := range map[string]string{"int": "3612345678", "phone:US": "+3612345678", "ipv4": "215.80.5.78"} {
		typ := mustNew(t, spec)
		if got := typ.AppendNumber([]byte("="), 3612345678); string(got) != "="+want {
			t.Errorf("%s: %s", spec, got)
		}
		if n, err := typ.Number([]byte(want)); n != 3612345678 || err != nil {
			t.Errorf("%s reads %s as %d, %v", spec, want, n, err)
		}
	}
}

func TestRestoreRefuses(t *testing.T) {
	if _, err := Restore("future", []byte{ruleVersion + 1}); !errors.Is(err, ErrVersion) {
		t.Errorf("a newer rule: %v", err)
	}
	us := mustNew(t, "phone:US").Rule()
	for spec, rule := range map[string][]byte{"bytes": nil, "int": us, "phone:GB": us, "phone:US": us[:20]} {
		if _, err := Restore(spec, rule); err == nil || errors.Is(err, ErrVersion) {
			t.Errorf("%s with a damaged rule: %v", spec, err)
		}
	}
}

func TestInt(t *testing.T) {
	typ := mustNew(t, "int")
	for key, want := range map[string]uint64{
		"0": 0, "007": 7, " 12\r": 12, "12.0": 12, "'12": 12, `="12"`: 12, "１２": 12,
		"18446744073709551615": math.MaxUint64, "000000000000000000000012": 12,
	} {
		if got, err := typ.Number([]byte(key)); got != want || err != nil {
			t.Errorf("%q = %d, %v", key, got, err)
		}
	}
	for key, reason := range map[string]string{
		"": "empty", "-1": "negative", "+1": "plus", "1.5": "whole", "1,234": "whole", "1 2": "whole", "0x10": "whole",
		"1.000": "thousands", "1e9": "scientific", "18446744073709551616": "largest", "9007199254740992.0": "lost",
	} {
		checkRefused(t, typ, key, reason)
	}
}

func TestParseDigitsMatchesStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		text := make([]byte, random.IntN(maxUint64Digits+1))
		for i := range text {
			text[i] = '0' + byte(random.IntN(10))
		}
		if len(text) > 0 && random.IntN(2) == 0 {
			text[random.IntN(len(text))] = byte(random.Uint32())
		}
		want, err := strconv.ParseUint(string(text), 10, 64)
		if got, ok := parseDigits(text); ok != (err == nil) || ok && got != want {
			t.Fatalf("%q = %d, %v", text, got, ok)
		}
	}
	for i, p := range powersOf10 {
		if countDigits(p) != i+1 || countDigits(p-1) != i {
			t.Errorf("countDigits is wrong at %d", p)
		}
	}
}

func TestNormalForms(t *testing.T) {
	long := strings.Repeat("aB", 100)
	for _, c := range []struct {
		spec, normal string
		forms        []string
	}{
		{"caseless", "", nil},
		{"caseless", "@az[`az{", []string{"@AZ[`az{"}},
		{"caseless", "kai@example.com", []string{"Kai@Example.COM", "\u212aai@example.com"}},
		{"caseless", "josé", []string{"JOSÉ", "Jose\u0301"}},
		{"caseless", "strasse", []string{"Straße", "STRAẞE"}},
		{"caseless", "οδοσ", []string{"ΟΔΟΣ", "οδος"}},
		{"caseless", "\u03acι", []string{"\u1fb4", "α\u0345\u0301"}},
		{"caseless", "\u13a0", []string{"\uab70"}},
		{"caseless", "a\U0001fae9", []string{"A\U0001fae9"}}, // an emoji from after Unicode 15
		{"caseless", strings.ToLower(long), []string{long}},
		{"caseless", strings.Repeat("é", 200), []string{strings.Repeat("É", 200), strings.Repeat("E\u0301", 200)}},
		{"hex:4", "ab12", []string{"AB12", " 0xAb12\r"}},
		{"hex:200", strings.ToLower(long), []string{long}},
	} {
		for _, key := range append(c.forms, c.normal) {
			if got, err := mustNew(t, c.spec).Hash([]byte(key)); got != keyhash.Sum([]byte(c.normal)) || err != nil {
				t.Errorf("%s %q is not %q: %v", c.spec, key, c.normal, err)
			}
		}
	}
	checkRefused(t, mustNew(t, "caseless"), "Jos\xe9", "UTF-8")
	checkRefused(t, mustNew(t, "caseless"), "\ua7cb", "U+A7CB")
	checkRefused(t, mustNew(t, "caseless"), "a"+strings.Repeat("\u0301", 31), "30 combining")
	hex := mustNew(t, "hex:4")
	checkRefused(t, hex, "AB12:17", "column")
	checkRefused(t, hex, "AB1", "3 hex digits, not 4")
	for c := range 256 {
		if !strings.ContainsRune("0123456789abcdefABCDEF", rune(c)) {
			checkRefused(t, hex, "a"+string([]byte{byte(c)})+"12", "not a hex digit")
		}
	}
}

func TestBatchNamesTheFirstBadKey(t *testing.T) {
	dst := make([]uint64, 3)
	for _, spec := range []string{"hex:11", "phone:CN"} {
		typ := mustNew(t, spec)
		for _, err := range []error{
			typ.HashBatch(dst, [][]byte{[]byte("13800138000"), []byte("5"), nil}),
			typ.HashUint64Batch(dst, []uint64{13800138000, 5, 6}),
		} {
			if bad, ok := errors.AsType[*Error](err); !ok || bad.Index != 1 || bad.Key != "5" {
				t.Errorf("%s: %#v", spec, err)
			}
		}
	}
}

func TestBatchMixesUsualAndUnusualKeys(t *testing.T) {
	for spec, forms := range map[string]string{
		"caseless": "A#|Zoë####@Example.com|a#" + strings.Repeat("\u0301", 20) + "|#" + strings.Repeat("Ab", 100),
		"hex:20":   "ABCDEF##############| 0xabcdef##############",
		"int":      "#|###########|'####|####.0|１##",
		"phone:US": "20########|(20#) 555-####|20########.00|+44 20 7### ####",
	} {
		typ, keys := mustNew(t, spec), sampleKeys(forms)[:1001]
		values := make([]uint64, len(keys))
		if err := typ.HashBatch(values, keys); err != nil {
			t.Fatal(err)
		}
		for i, key := range keys {
			if want, _ := typ.Hash(key); values[i] != want {
				t.Fatalf("%s %q has another value in a batch", spec, key)
			}
		}
		keys[900], keys[901] = []byte("\xff"), []byte("\xfe")
		if bad, ok := errors.AsType[*Error](typ.HashBatch(values, keys)); !ok || bad.Index != 900 {
			t.Errorf("%s: %#v", spec, bad)
		}
	}
}

func TestLowerTakesEveryByteAtEveryPlace(t *testing.T) {
	for size := 1; size <= 50; size++ {
		for at := range size * 256 {
			key := []byte(strings.Repeat("aF09", 13)[:size])
			key[at>>8] = byte(at)
			ascii, hex := byte(at) < 0x80, strings.IndexByte("0123456789abcdefABCDEF", byte(at)) >= 0
			want := strings.ToLower(string(key))
			for i, lower := range []func(dst, key []byte) bool{lower, lowerWords, lowerHex, lowerHexWords} {
				dst := make([]byte, size+slack)
				ok := lower(dst, key)
				if ok != (hex || ascii && i < 2) || ok && string(dst[:size]) != want {
					t.Fatalf("function %d: %q gave %q, %v", i, key, dst[:size], ok)
				}
			}
		}
	}
}

func TestKeysStayOnTheStack(t *testing.T) {
	for spec, text := range map[string]string{
		"uuid": "0A1B2C3D00004000800000000000ABCD", "domain": "_dmarc.Example.com.", "ip": "[2001:DB8::1]", "ipv4": "192.0.2.7",
		"email:md5": " Ann@Example.com", "email:sha1": "Ann@Example.com", "email:sha256": "Ann@Example.com",
		"bytes": "a", "caseless": "Zoë Zoe\u0308 Иван 张伟", "hex:4": "AB12", "int": " 12 ", "phone:US": "+44 (0)20 7946 0123 x1",
	} {
		typ := mustNew(t, spec)
		allocs := testing.AllocsPerRun(10, func() {
			var buf [32]byte
			var dst [1]uint64
			key := append(buf[:0], text...)
			if _, err := typ.Hash(key); err != nil || typ.HashBatch(dst[:], [][]byte{key}) != nil {
				t.Fatal(spec, err)
			}
		})
		if allocs != 0 {
			t.Errorf("%s: %v allocations", spec, allocs)
		}
	}
}

func FuzzKeys(f *testing.F) {
	for _, key := range []string{"", "0", "13800138000", "18446744073709551615", "İß\u0345", "0xAB", "1.0"} {
		f.Add([]byte(key))
	}
	f.Fuzz(func(t *testing.T, key []byte) {
		for _, spec := range specs {
			checkAllCallsAgree(t, mustNew(t, spec), key)
		}
	})
}

func FuzzRestore(f *testing.F) {
	for _, spec := range append(specs, "phone:FR") {
		f.Add(spec, mustNew(f, spec).Rule(), []byte("0123456789"))
	}
	f.Add("phone:AR", []byte("\x0154 AR 0x 1x,, 0-17 2:00-99,17:00-99 -"), []byte("12"))
	f.Fuzz(func(t *testing.T, spec string, rule, key []byte) {
		typ, err := Restore(spec, rule)
		if err != nil {
			return
		}
		if string(typ.Rule()) != string(rule) {
			t.Fatalf("rule %q came back as %q", rule, typ.Rule())
		}
		if !typ.HasRanges() { // whose lowest numbers are keys, though their decimal text is not
			checkAllCallsAgree(t, typ, key)
		}
	})
}

func TestUint64BatchSpellsEveryLength(t *testing.T) {
	typ, err := New("bytes")
	if err != nil {
		t.Fatal(err)
	}
	numbers := []uint64{0, 1<<64 - 1}
	for n := uint64(1); n < 1<<63; n += n/7 + 1 {
		numbers = append(numbers, n)
	}
	for _, power := range powersOf10 {
		numbers = append(numbers, power-1, power)
	}
	for n := range uint64(10000) {
		numbers = append(numbers, n, n*1e4+9999)
	}
	values := make([]uint64, len(numbers))
	if err := typ.HashUint64Batch(values, numbers); err != nil {
		t.Fatal(err)
	}
	for i, n := range numbers {
		if want, _ := typ.Hash(strconv.AppendUint(nil, n, 10)); values[i] != want {
			t.Errorf("%d is not the key of its text", n)
		}
	}
}
