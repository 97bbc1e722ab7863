package keys

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/filterstore/filterstore/internal/keys/keyhash"
)

// checkSpellings requires that each key has the value of a normal form.
func checkSpellings(t *testing.T, typ *Type, normal string, keys ...string) {
	t.Helper()
	for _, key := range keys {
		if got, err := typ.Hash([]byte(key)); got != keyhash.Sum([]byte(normal)) || err != nil {
			t.Errorf("%s %+q is not %q: %v", typ.Spec(), key, normal, err)
		}
		checkQuickPath(t, typ, []byte(key))
	}
}

// checkQuickPath holds normalize, and every call that uses it, to normalForm.
func checkQuickPath(t *testing.T, typ *Type, key []byte) {
	t.Helper()
	want, reason := typ.normalForm(key)
	dst := bytes.Repeat([]byte{0xAA}, len(key)+len(shortText{}))
	if n, ok := typ.normalize(dst, key); ok && (reason != "" || !bytes.Equal(dst[:n], want)) {
		t.Fatalf("%s %+q: the quick path gives %q, the definition %q %s", typ.Spec(), key, dst[:n], want, reason)
	}
	if got, err := typ.Hash(key); (err == nil) != (reason == "") || err == nil && got != keyhash.Sum(want) {
		t.Fatalf("%s %+q: Hash gives %d, %v; the definition %q %s", typ.Spec(), key, got, err, want, reason)
	}
	checkAllCallsAgree(t, typ, key)
}

// usualSpellings has the keys that each type's quick path must take.
var usualSpellings = map[string][]string{
	"hex:6": {"aB12f0", " 0xAB12F0"},
	"uuid": {
		"0a1b2c3d-0000-4000-8000-00000000ABCD", "{0a1b2c3d-0000-4000-8000-00000000abcd}",
		"0a1b2c3d00004000800000000000abcd", "urn:uuid:0a1b2c3d-0000-4000-8000-00000000abcd",
	},
	"domain": {
		"a", "a.b.", "_dmarc.Ads-1.Example.COM", "abcdefg.hijklmn.o", "xn--bcher-kva.example",
		"a123456789b123456789c123456789d123456789e123456789f123456789g12.example.com",
	},
	"ip": {
		"1.2.3.4", "255.255.255.255", "10.200.0.99", " 1.2.3.4\r", "010.008.000.255", "1.2.3.4:65535", "1.2.3.4/32", "4294967295",
		"::", "::1", "1::", "[2001:DB8::a:1]", "::ffff:192.0.2.7",
		"1:2:3:4:5:6:7:8", "1:2:3:4:5:6:7::", "1:2:3:4:5:6:1.2.3.4", "2001:0db8:0000:0000:0000:0000:0000:0001",
	},
	"email:md5":    {"a@b", " Ann.O'Neil+x@Mail-1.Example.com", "257C57037D384AE37EA27A07E8A01665"},
	"email:sha1":   {"Ann@Example.com", "0x5baa61e4c9b93f3f0682250b6cf8331b7ee68fd8"},
	"email:sha256": {"Ann@Example.com"},
}

// eachTypo calls visit with every key that differs from key in one byte, and
// with seeded ones that differ in a few.
func eachTypo(key string, visit func(key []byte)) {
	for at := range len(key) {
		for c := range 256 {
			typo := []byte(key)
			typo[at] = byte(c)
			visit(typo)
		}
	}
	random, alphabet := rand.New(rand.NewPCG(1, 2)), key+" .:0"
	for range 3000 {
		typo := key
		for range 1 + random.IntN(3) {
			from := random.IntN(len(typo) + 1)
			to := min(from+random.IntN(2), len(typo))
			pick := random.IntN(len(alphabet))
			typo = typo[:from] + alphabet[pick:pick+random.IntN(2)] + typo[to:]
		}
		visit([]byte(typo))
	}
}

func TestQuickPathsMatchTheDefinitions(t *testing.T) {
	for spec, keys := range usualSpellings {
		typ := mustNew(t, spec)
		for _, key := range keys {
			var buf shortText
			if _, ok := typ.normalize(buf[:], []byte(key)); !ok {
				t.Errorf("%s %q takes the slow path", spec, key)
			}
			eachTypo(key, func(typo []byte) { checkQuickPath(t, typ, typo) })
		}
	}
}

func FuzzQuickPaths(f *testing.F) {
	var types []*Type
	for spec, keys := range usualSpellings {
		types = append(types, mustNew(f, spec))
		for _, key := range keys {
			f.Add([]byte(key))
		}
	}
	f.Fuzz(func(t *testing.T, key []byte) {
		for _, typ := range types {
			checkQuickPath(t, typ, key)
		}
	})
}
