package keys

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

var allPairs = flag.Bool("allpairs", false, "fold every pair of active characters, not a sample")

// checkFold holds foldQuickly to the definition, and reports whether it took the key.
func checkFold(t *testing.T, key string) (quick bool) {
	var buf [512]byte
	n, ok := foldQuickly(buf[:], []byte(key))
	if !ok {
		return false
	}
	if want, reason := caseless([]byte(key)); reason != "" || !bytes.Equal(buf[:n], want) {
		t.Fatalf("%+q is folded to %+q, not %+q %s", key, buf[:n], want, reason)
	}
	return true
}

// active lists the characters that fold, decompose, compose or change places.
// Of the Hangul syllables, which are all alike, it has the first few.
var active = sync.OnceValue(func() (chars []string) {
	for r := range rune(0x30000) {
		char := string(r)
		if unicode.Is(assigned, r) && (r < 0xAC40 || r > 0xD7A3) &&
			(!norm.NFC.PropertiesString(char).BoundaryAfter() || folder.String(char) != char) {
			chars = append(chars, char)
		}
	}
	return chars
})

func TestFoldEveryCharacter(t *testing.T) {
	for r := range unicode.MaxRune + 1 {
		if !unicode.In(r, assigned, reserved) || r > 0x20000 && r%97 != 0 {
			if r < 0x20000 && checkFold(t, string(r)) && !unicode.Is(unicode.Cs, r) {
				t.Fatalf("%U was accepted", r)
			}
			continue
		}
		// The marks would change places with any accent that the character hides.
		if !checkFold(t, string(r)) || !checkFold(t, "A\u035d"+string(r)+"\u0334") {
			t.Fatalf("%U took the slow way", r)
		}
		if norm.NFKD.PropertiesString(string(r)).Decomposition() != nil && checkFold(t, strings.Repeat(string(r), 2)) {
			checkFold(t, strings.Repeat(string(r), 32))
		}
	}
}

func TestFoldPairs(t *testing.T) {
	chars := active()
	for _, char := range chars { // those that compose, in each spelling
		parts := []rune(norm.NFD.String(char))
		for i := 1; i < len(parts); i++ {
			first, second := norm.NFC.String(string(parts[:i])), string(parts[i:])
			if !checkFold(t, first+second) || !checkFold(t, strings.ToUpper(first)+norm.NFC.String(second)) {
				t.Fatalf("%+q took the slow way", first+second)
			}
		}
	}
	step := 211
	if *allPairs {
		step = 1
	}
	for i := 0; i < len(chars)*len(chars); i += step {
		checkFold(t, chars[i/len(chars)]+chars[i%len(chars)])
	}
}

func TestFoldRefusesBrokenUTF8(t *testing.T) {
	for lead := 0x80; lead <= 0xFF; lead++ {
		for second := range 256 {
			for _, rest := range []string{"", "\x80", "\xbfZ"} {
				checkFold(t, "é"+string([]byte{byte(lead), byte(second)})+rest)
			}
		}
	}
}

// An upgrade of Go or x/text must not change a key: see ruleVersion.
func TestCaselessKeysArePinned(t *testing.T) {
	typ, digest := mustNew(t, "caseless"), sha256.New()
	for r := range rune(0x30000) {
		if unicode.Is(assigned, r) {
			h, _ := typ.Hash([]byte("A" + string(r) + "\u0301"))
			fmt.Fprintln(digest, h)
		}
	}
	if got := fmt.Sprintf("%.8x", digest.Sum(nil)); got != "77541f95b6c507b3" {
		t.Errorf("digest %s", got)
	}
}

// The digest is also what Python's unicodedata gives. x/text v0.41 composed
// some of these keys wrongly.
func TestCaselessSequencesArePinned(t *testing.T) {
	chars := []rune("aAeEiIsSßẞİıǰΐΑαΩωΙςᾳᾼῌЕеİᏸᎠकড়ெ한가ㅏｶﾞか\U00010041\U000103b5\U00011099\U000110ba\U0001d15e" +
		"\u0300\u0301\u0307\u0308\u0313\u0323\u0327\u0334\u0340\u0344\u0345\u034f\u093c\u0b95\u0bbe" +
		"\u0dd9\u0dcf\u0dca\u0f71\u0f73\u1100\u1161\u11a8\u3099\u212b")
	random, digest := rand.New(rand.NewPCG(1, 2)), sha256.New()
	for range 30_000 {
		key := make([]rune, 1+random.Uint64()%8)
		for i := range key {
			key[i] = chars[random.Uint64()%uint64(len(chars))]
		}
		checkFold(t, string(key))
		normal, _ := caseless([]byte(string(key)))
		fmt.Fprintf(digest, "%s\n", normal)
	}
	if got := fmt.Sprintf("%.8x", digest.Sum(nil)); got != "cb895db785311e10" {
		t.Errorf("digest %s", got)
	}
}

func FuzzFold(f *testing.F) {
	for _, key := range []string{"Zoë@Example.com", "ZOE\u0308\u0323", "ᾼ\u0301", "\u1100\u1161\u11a8가\u11a8", "😀\xe0\x80\x80"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) { checkFold(t, key) })
}
