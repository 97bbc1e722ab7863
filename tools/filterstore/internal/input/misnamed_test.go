package input

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

func FuzzUTF8Guard(f *testing.F) {
	for _, text := range []string{
		"", "plain\n", "zoë\n", "zo\xeb\n", "zo\xc3", "\xc3\xab then \xeb", "a\x00\xc3\xab", "\ufffd",
		strings.Repeat("x", 4095) + "名", strings.Repeat("名", 5000), strings.Repeat("\xeb", 9000),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		beyondASCII := 0
		for _, r := range text {
			if r >= utf8.RuneSelf {
				beyondASCII++
			}
		}
		isUTF8 := beyondASCII > 0 && utf8.ValidString(text) && !strings.Contains(text, "\x00")
		for _, source := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			got, err := io.ReadAll(transform.NewReader(source, &utf8Guard{}))
			refused := errors.Is(err, errIsUTF8)
			if isUTF8 && !refused || !isUTF8 && refused && beyondASCII < 32 || !refused && string(got) != text {
				t.Errorf("%.40q gave %.40q, %v", text, got, err)
			}
		}
	})
}
