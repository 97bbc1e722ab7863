package guess

import (
	"bytes"
	"strings"
	"testing"

	"github.com/filterstore/filterstore/internal/keys"
)

func lines(text string) [][]byte { return bytes.Split([]byte(text), []byte("\n")) }

func TestKeyType(t *testing.T) {
	const uuid = "0a1b2c3d-0000-4000-8000-00000000abcd"
	md5, sha1 := strings.Repeat("aB", 16), strings.Repeat("c7", 20)
	for want, lists := range map[string][]string{
		"hex:32":   {md5, "Suppression list\nhash\n" + md5, md5 + "\nNULL\nN/A", md5 + "\nnote"},
		"hex:40":   {md5 + "\n" + sha1 + "\n" + sha1},
		"uuid":     {uuid + "\nNULL\nN/A", md5 + "\n" + uuid},
		"ip":       {"192.0.2.4 5", "ip\n2001:db8::1"},
		"ipv4":     {"192.0.2.7\n198.51.100.0/24"},
		"caseless": {"Ann <ann@example.com>", "a@example.com\nb@example.com\nnobody"},
		"domain": {
			"Example.com\nevil.net.", "||example.com^", "address=/example.com/0.0.0.0", "*.example.co.za",
			"0.0.0.0 example.com\nevil.net", "evil.net #x", "почта.рф", "evil[.]net",
		},
		"": {
			"", "NULL", "ann\nbob\n" + md5, "report.pdf\nnotes.txt", "john.smith", "1.2.3", "2025550143",
			"https://example.com/", "react@18.2.0", "plain words",
		},
	} {
		for _, list := range lists {
			if got := KeyType(lines(list)); got != want {
				t.Errorf("%q gives %q, want %q", list, got, want)
			}
		}
	}
	if got := KeyTypeOfLines(lines("Ann <ann@example.com>")); got != "" {
		t.Errorf("a whole line gives %q", got)
	}
}

func TestIsData(t *testing.T) {
	for want, cells := range map[bool]string{
		true:  "a@x.com\n2025550143\n(202) 555-0143\n192.0.2.7\nexample.com",
		false: "\nemail\n0\n2024\n2024-01-31\nuser.id\nhome.city\nmeta.url",
	} {
		for _, cell := range lines(cells) {
			if IsData(cell) != want {
				t.Errorf("%q: want %v", cell, want)
			}
		}
	}
}

func TestPhones(t *testing.T) {
	for list, want := range map[string]bool{
		"(202) 555-0143": true, "+442079460123": true, "2025550143": false, "2024-01-31": false, "192.168.100.200": false,
	} {
		if Phones(lines(list)) != want {
			t.Errorf("%q: want %v", list, want)
		}
	}
}

func FuzzKeyType(f *testing.F) {
	f.Add("title\nhash\n||example.com^\nAnn <a@b.co>\n192.0.2.4 5")
	f.Fuzz(func(t *testing.T, text string) {
		if spec := KeyType(lines(text)); spec != "" {
			if _, err := keys.New(spec); err != nil {
				t.Fatal(err)
			}
		}
	})
}
