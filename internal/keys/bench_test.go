package keys

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"math/rand/v2"
	"strings"
	"testing"
)

// sampleKeys picks among forms, which "|" separates, and puts a random digit for each "#".
func sampleKeys(forms string) [][]byte {
	random, all := rand.New(rand.NewPCG(1, 2)), strings.Split(forms, "|")
	keys := make([][]byte, 1<<15) // too many for the processor to learn their branches
	for i := range keys {
		keys[i] = []byte(all[random.IntN(len(all))])
		for j, c := range keys[i] {
			if c == '#' {
				keys[i][j] = '0' + byte(random.IntN(10))
			}
		}
	}
	return keys
}

func reportPerKey(b *testing.B, keys int) {
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*keys), "ns/key")
}

const (
	domainForms = "ads####.example.com|Track-######.Example.net.|a#.cdn.static###.example.co.uk|x######.org"
	ipv4Forms   = "1##.1##.1##.1##|4#.#.1##.2#|1##.5#.3#.#|#.1##.#.1##|20#.1#.1##.7#"
	ipv6Forms   = "2001:db8:##::a###|2001:db8:a###:##:###f:b###:c##:####|2001:0DB8:0000:0000:0000:0000:####:####"
	addressForm = "User###########@Example.com"
)

func BenchmarkHashBatch(b *testing.B) {
	for _, c := range []struct{ spec, name, forms string }{
		{"bytes", "digits", "1##########"},
		{"int", "digits", "1##########"},
		{"int", "float", "1##########.0"},
		{"hex:40", "upper", "5BAA61E4C9B93F3F0682250B6CF83###########"},
		{"hex:40", "0x", "0x5baa61e4c9b93f3f0682250b6cf83###########"},
		{"caseless", "ascii", "User###########@Example.com"},
		{"caseless", "latin", "Zoë###########@Example.com"},
		{"caseless", "decomposed", "Zoe\u0308###########@Example.com"},
		{"caseless", "greek", "Οδυσσέας####@Example.gr"},
		{"caseless", "cyrillic", "Иван.Петров####@Почта.рф"},
		{"caseless", "chinese", "张伟####@例子.中国"},
		{"caseless", "hindi", "प्रिया####@डाटामेल.भारत"},
		{"caseless", "jamo", "\u1100\u1175\u11b7\u1106\u1175\u11ab\u1109\u116e####@Example.kr"},
		{"bytes", "uuid", "########-ab##-4###-8###-##########ef"},
		{"uuid", "dashed", "########-ab##-4###-8###-##########ef"},
		{"uuid", "bare", "########AB##4###8#############EF"},
		{"uuid", "braces", "{########-AB##-4###-8###-##########EF}"},
		{"uuid", "urn", "urn:uuid:########-ab##-4###-8###-##########ef"},
		{"bytes", "domain", domainForms},
		{"domain", "ascii", domainForms},
		{"domain", "unicode", "bücher####.example|пример####.рф|例子####.中国"},
		{"bytes", "ipv4", ipv4Forms},
		{"ipv4", "dotted", ipv4Forms},
		{"ipv4", "padded", "1##.0##.00#.1##"},
		{"ipv4", "number", "3#########"},
		{"ip", "ipv4", ipv4Forms},
		{"ip", "mapped", "::ffff:1##.2#.#.1##"},
		{"ip", "port", "1##.2#.#.1##:4####"},
		{"bytes", "ipv6", ipv6Forms},
		{"ip", "ipv6", ipv6Forms},
		{"email:md5", "address", addressForm},
		{"email:sha1", "address", addressForm},
		{"email:sha256", "address", addressForm},
		{"email:md5", "digest", "5BAA61E4C9B93F3F06822###########"},
		{"phone:CN", "digits", "13#########"},
		{"phone:CN", "plus", "+8613#########"},
		{"phone:CN", "spaced", "+86 13# #### ####"},
		{"phone:CN", "wide", "＋８６　１３８－００１３－８０００"},
		{"phone:CN", "exit", "0086 13#########"},
		{"phone:CN", "float", "13#########.0"},
		{"phone:CN", "extension", "010-6#######转8##"},
		{"phone:US", "brackets", "(20#) 555-####"},
		{"phone:US", "points", "20#.555.####"},
		{"phone:US", "marks", "\u200e+1\u00a020#\u00a0555\u2011####"},
		{"phone:US", "formula", `="20########"`},
		{"phone:US", "abroad", "011 44 20 7### ####"},
		{"phone:US", "world", "+44 20 7### ####|+49 17# #######|+91 9#### #####|+353 8# ### ####|+55 11 9####-####"},
		{"phone:US", "mixed", "(20#) 555-####|20#-555-####|+1 20# 555 ####|20########|1-20#-555-####|20#.555.####"},
		{"phone:GB", "trunk", "+44 (0)20 7### ####"},
		{"phone:GB", "extension", "020 7### #### ext. ##"},
		{"phone:GB", "Extension", "020 7### #### Ext. ##"},
	} {
		b.Run(c.spec+"/"+c.name, func(b *testing.B) {
			typ, keys := mustNew(b, c.spec), sampleKeys(c.forms)
			dst := make([]uint64, len(keys))
			for b.Loop() {
				if err := typ.HashBatch(dst, keys); err != nil {
					b.Fatal(err)
				}
			}
			reportPerKey(b, len(keys))
		})
	}
}

// BenchmarkDigest is the yardstick for email keys: their hash function alone.
func BenchmarkDigest(b *testing.B) {
	for name, digest := range map[string]func([]byte){
		"md5":    func(key []byte) { md5.Sum(key) },
		"sha1":   func(key []byte) { sha1.Sum(key) },
		"sha256": func(key []byte) { sha256.Sum256(key) },
	} {
		b.Run(name, func(b *testing.B) {
			keys := sampleKeys(addressForm)
			for b.Loop() {
				for _, key := range keys {
					digest(key)
				}
			}
			reportPerKey(b, len(keys))
		})
	}
}

func BenchmarkHashUint64Batch(b *testing.B) {
	typ, numbers, dst := mustNew(b, "bytes"), make([]uint64, 1024), make([]uint64, 1024)
	for i := range numbers {
		numbers[i] = 13e9 + rand.Uint64N(7e9)
	}
	for b.Loop() {
		if err := typ.HashUint64Batch(dst, numbers); err != nil {
			b.Fatal(err)
		}
	}
	reportPerKey(b, len(numbers))
}
