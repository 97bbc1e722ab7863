package keys

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
)

func TestEmail(t *testing.T) {
	long := strings.Repeat("a", 200) + "@example.com"
	for address, keys := range map[string][]string{
		"ann@example.com":      {" Ann@Example.COM\t", "\ufeffann@example.com\u00a0"},
		"o'neil+x@example.com": {"O'Neil+X@example.com"},
		"zoë.straße@почта.рф":  {"ZOË.Straße@Почта.РФ"},
		"σοφια@example.gr":     {"ΣΟΦΙΑ@example.gr"},
		long:                   {strings.ToUpper(long)},
	} {
		for spec, digest := range map[string]string{
			"email:md5":    fmt.Sprintf("%x", md5.Sum([]byte(address))),
			"email:sha1":   fmt.Sprintf("%x", sha1.Sum([]byte(address))),
			"email:sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(address))),
		} {
			normal, _ := hex.DecodeString(digest)
			checkSpellings(t, mustNew(t, spec), string(normal), append(keys, address, digest, " "+strings.ToUpper(digest))...)
		}
	}
	for key, reason := range map[string]string{
		"": "neither", "email": "neither", strings.Repeat("a", 40): "40 hex digits, not 32",
		"@example.com": "needs a name", "ann@": "needs a name", "ann@example.com.": "ends in a dot",
		"Ann <ann@example.com>": "' '", "mailto:ann@example.com": "':'", "ann@example.com,Ann": "column", "7|ann@example.com": "'|'",
		"a@b@example.com": "'@'", `"ann@example.com"`: `'"'`, "'ann@example.com'": `'\''`, "ann\u200b@example.com": "U+200B",
		"ann@example.com；": "U+FF1B", "zo\xeb@example.com": "UTF-8", "\ua7cb@example.com": "U+A7CB",
		"İpek@example.com": "ambiguous", "ΝΙΚΟΣ@example.gr": "ambiguous",
	} {
		checkRefused(t, mustNew(t, "email:md5"), key, reason)
	}
}

func TestHexNamesTheTypeForAnAddress(t *testing.T) {
	for spec, advice := range map[string]string{
		"hex:32": "--keys email:md5", "hex:40": "--keys email:sha1", "hex:64": "--keys email:sha256", "hex:16": "not a hex digit",
	} {
		for _, address := range []string{"Ann@Example.com", " abc@example.com", strings.Repeat("a", 20) + "@example.com"} {
			checkRefused(t, mustNew(t, spec), address, advice)
		}
	}
}
