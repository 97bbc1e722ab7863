package input

import (
	"errors"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

var errIsUTF8 = errors.New("this file is in UTF-8, and --encoding would garble its keys; give it in a run without --encoding, " +
	"or save it with a byte-order mark, which overrides the flag")

// A utf8Guard passes bytes on unchanged to the decoder of another encoding, and fails if they are UTF-8.
// Such a decoder takes most UTF-8 without complaint, and makes keys of it that match nothing.
type utf8Guard struct {
	transform.NopResetter
	characters int  // how many beyond ASCII have come
	cleared    bool // there was a byte that UTF-8 text does not have
}

// Transform implements transform.Transformer.
func (g *utf8Guard) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	// A few characters of another encoding can be valid UTF-8 by chance, so they count only at the end.
	const enough = 32
	if len(src) > len(dst) {
		src, atEOF, err = src[:len(dst)], false, transform.ErrShortDst
	}
	for at := 0; at < len(src) && !g.cleared; {
		if src[at] != 0 && src[at] < utf8.RuneSelf {
			at++
			continue
		}
		if !atEOF && !utf8.FullRune(src[at:]) {
			src = src[:at]
			if err == nil {
				err = transform.ErrShortSrc
			}
			break
		}
		_, size := utf8.DecodeRune(src[at:])
		g.cleared = size == 1 // an invalid byte, or a NUL as in UTF-16
		g.characters++
		at += size
	}
	if !g.cleared && (g.characters >= enough || atEOF && g.characters > 0) {
		return 0, 0, errIsUTF8
	}
	n := copy(dst, src)
	return n, n, err
}
