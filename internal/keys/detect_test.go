package keys

import (
	"bytes"
	"strings"
	"testing"
)

func splitSample(list string) [][]byte { return bytes.Split([]byte(list), []byte("|")) }

func TestDetect(t *testing.T) {
	const uuid = "0a1b2c3d-0000-4000-8000-00000000abcd"
	md5, sha1, digits := strings.Repeat("aB", 16), strings.Repeat("c7", 20), strings.Repeat("12", 16)
	for want, lists := range map[string][]string{
		"hex:32":   {md5, md5 + "||" + digits + "\r"},
		"hex:40":   {sha1 + "|0x" + sha1},
		"hex:64":   {md5 + md5},
		"uuid":     {uuid, md5 + "|{" + uuid + "}"},
		"ip":       {"192.0.2.7", "2001:db8::1|192.0.2.7", "192.0.2.7/32", "2001:db8::/32|::1|note"},
		"ipv4":     {"192.0.2.7|198.51.100.0/24", "192.0.2.1-192.0.2.9", "192.0.2.0/24|2001:db8::/32", "192.0.2.0/24|192.0.2.7|note"},
		"caseless": {"Ann@Example.com", "ann@example.com|none|zoë@почта.рф"},
		"": {
			"", " | ", "2025550143|3221225991", digits, md5 + "|" + sha1, md5 + "|note", "abcdef", uuid + "|note", "192.0.2.7|note",
			"192.0.2.7:80", "192.0.2.7|3221225991", "react@18.2.0", "root@host", "ann@example.com|Token", "example.com",
			"https://ann@example.com/a.html", "00:1a:2b:3c:4d:5e", "12:30:45", "1.2.3",
		},
	} {
		for _, list := range lists {
			if got := Detect(splitSample(list)); got != want {
				t.Errorf("%q gives %q, want %q", list, got, want)
			}
		}
	}
}

func TestAllDigits(t *testing.T) {
	for list, want := range map[string]bool{"007|| 12\r": true, "": false, "12|+12": false, "1.5": false} {
		if AllDigits(splitSample(list)) != want {
			t.Errorf("%q: want %v", list, want)
		}
	}
}

func TestWrapsEmail(t *testing.T) {
	for want, list := range map[bool]string{
		true: `Zoë <zoë@example.com>|"ann@example.com"|'ann@example.com'|mailto:a@b.co|a@b.co,2020|a@b.co;|a@b.co (Ann)|` +
			"ann@example.com\u200e|\u202aann@example.com\u202c|a\u200bnn@example.com|ann@example.com.|ann @example.com|ann@example. com|" +
			"'ann@example.com|ann@example.com/x@y.com|ann@example.com?subject=hi|ann@example.com；",
		false: `|ann@example.com|o'hara+x@example.com|zoë@почта.рф|Ann Lee|@ann, @bob|https://ann@example.com|"a b"@example.com|a @ b.|@ann@example.social|example.com/@ann.lee/1|a/b@v1.2.3/c.go`,
	} {
		for _, key := range splitSample(list) {
			if WrapsEmail(key) != want {
				t.Errorf("%q: want %v", key, want)
			}
		}
	}
}

// A type that is detected from one key takes that key, unless it is a range or
// has a character that is too new.
func FuzzDetect(f *testing.F) {
	for _, keys := range usualSpellings {
		for _, key := range keys {
			f.Add([]byte(key))
		}
	}
	f.Fuzz(func(t *testing.T, key []byte) {
		spec := Detect([][]byte{key})
		if spec == "" {
			return
		}
		_, err := mustNew(t, spec).Hash(key)
		if err != nil && !strings.Contains(err.Error(), "range") && !strings.Contains(err.Error(), "Unicode 15.0") {
			t.Fatalf("%s was detected: %v", spec, err)
		}
	})
}

func BenchmarkWrapsEmail(b *testing.B) {
	key := []byte("user12345678@example.com")
	for b.Loop() {
		WrapsEmail(key)
	}
}
