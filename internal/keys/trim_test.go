package keys

import (
	"strings"
	"testing"
)

func TestInvisibleCharactersAreIgnored(t *testing.T) {
	for _, r := range "\ufe0d\ufe0f\U000e0100\u180b\u034f\u115f\u3164\uffa0\u17b4\u2800\ufffc\u200b\u202c\u00ad\ufeff\U000e0031" {
		for spec, form := range map[string]string{
			"phone:US": "?+1 202?555?0143?", "int": "?1?2?", "hex:4": "?ab12?", "ip": "?::1?", "ipv4": "?192.0.2.7?",
			"uuid": "?0a1b2c3d00004000800000000000abcd?", "domain": "?example.com?", "email:md5": "?ann@example.com?",
		} {
			typ := mustNew(t, spec)
			want, _ := typ.Hash([]byte(strings.ReplaceAll(form, "?", "")))
			if got, err := typ.Hash([]byte(strings.ReplaceAll(form, "?", string(r)))); got != want || err != nil {
				t.Errorf("%s with %U: %v", spec, r, err)
			}
		}
	}
}

func TestARefusalShowsWhatCannotBeSeen(t *testing.T) {
	for _, c := range []struct{ spec, key, want string }{
		{"hex:4", "ab\ufe0d12", `"ab\ufe0d12"`},
		{"hex:4", "\u0430b12", "U+0430"},
		{"phone:US", "202555\u03010143", "U+0301"},
		{"phone:US", "202555\u041e143", "letters"},
		{"int", "1\u03012", "U+0301"},
		{"ip", "192.0\u3164.2.7", `"192.0\u3164.2.7"`},
	} {
		if _, err := mustNew(t, c.spec).Hash([]byte(c.key)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %+q: got %v, want %s in it", c.spec, c.key, err, c.want)
		}
	}
}
