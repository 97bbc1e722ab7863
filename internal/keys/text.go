package keys

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"

	"github.com/filterstore/filterstore/internal/keyhash"
)

// Caseless and hex keys are hashed as their lower-case text.

// scratch holds a key that is too long for the stack, or that x/text would make
// escape from it.
type scratch struct{ a, b []byte }

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// within sets the high bit of each byte of w that lies in [first, last]. It is
// meaningful only if all of w is ASCII.
func within(w, first, last uint64) uint64 {
	return (w + (0x80-first)*eachByte) &^ (w + (0x7F-last)*eachByte) & highBits
}

// hashLower hashes key in lower case, if it is ASCII and, with hexOnly, all hex
// digits.
func hashLower(key []byte, hexOnly bool) (h uint64, ok bool) {
	var buf [128]byte
	if len(key) <= len(buf) {
		ok = lowerASCII(buf[:], key, hexOnly)
		return keyhash.Sum(buf[:len(key)]), ok
	}
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	s.a = slices.Grow(s.a[:0], len(key)+8)[:len(key)+8]
	ok = lowerASCII(s.a, key, hexOnly)
	return keyhash.Sum(s.a[:len(key)]), ok
}

// lowerASCII writes whole words, so dst has room for key rounded up to 8 bytes.
func lowerASCII(dst, key []byte, hexOnly bool) (ok bool) {
	const padding = '0' * eachByte // passes both checks
	var bad uint64
	for i := 0; i < len(key); i += 8 {
		w := uint64(padding)
		switch left := uint(len(key) - i); {
		case left >= 8:
			w = binary.LittleEndian.Uint64(key[i : i+8])
		case i > 0:
			w = w<<(8*left&63) | binary.LittleEndian.Uint64(key[len(key)-8:])>>((64-8*left)&63)
		default:
			for _, c := range slices.Backward(key) {
				w = w<<8 | uint64(c)
			}
		}
		bad |= w
		w |= within(w, 'A', 'Z') >> 2
		if hexOnly {
			bad |= ^(within(w, '0', '9') | within(w, 'a', 'f'))
		}
		binary.LittleEndian.PutUint64(dst[i:i+8], w)
	}
	return bad&highBits == 0
}

func hashHex(key []byte, digits int) (h uint64, reason string) {
	if len(key) != digits {
		key = bytes.TrimSpace(key)
		if len(key) > 2 && key[0] == '0' && (key[1] == 'x' || key[1] == 'X') {
			key = key[2:]
		}
	}
	if len(key) == digits {
		if h, ok := hashLower(key, true); ok {
			return h, ""
		}
	}
	rest := bytes.TrimLeft(key, "0123456789abcdefABCDEF")
	if len(rest) == 0 {
		return 0, fmt.Sprintf("has %d hex digits, not %d", len(key), digits)
	}
	r, _ := utf8.DecodeRune(rest)
	if len(key)-len(rest) == digits {
		return 0, fmt.Sprintf("has %q after its %d hex digits; if this is a table, name the key's column", r, digits)
	}
	return 0, fmt.Sprintf("%q is not a hex digit", r)
}

// Unicode promises not to change how an assigned character folds or composes,
// but a code point that is free today may gain a case or an accent tomorrow.
// Refusing those keeps keys the same under every later x/text. The blocks that
// are reserved for emoji and ideographs will gain neither.
var (
	assigned = rangetable.Assigned("15.0.0")
	reserved = &unicode.RangeTable{R32: []unicode.Range32{
		{Lo: 0x1F300, Hi: 0x1FAFF, Stride: 1},
		{Lo: 0x20000, Hi: 0x2F7FF, Stride: 1},
		{Lo: 0x30000, Hi: 0x3FFFD, Stride: 1},
	}}
)

var folder = cases.Fold() // stateless, so safe to share

func hashCaseless(key []byte) (h uint64, reason string) {
	if h, ok := hashLower(key, false); ok {
		return h, ""
	}
	if !utf8.Valid(key) {
		return 0, reasonEncoding
	}
	for _, r := range string(key) {
		if r >= utf8.RuneSelf && !unicode.In(r, assigned, reserved) {
			return 0, fmt.Sprintf("%U is not in Unicode 15.0, so its case is unknown", r)
		}
	}
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	// Folding can reorder accents unless they are decomposed first.
	s.a = append(s.a[:0], key...)
	s.b = norm.NFD.Append(s.b[:0], s.a...)
	var err error
	if s.a, _, err = transform.Append(folder, s.a[:0], s.b); err != nil {
		return 0, err.Error()
	}
	foldCherokee(s.a)
	s.b = norm.NFC.Append(s.b[:0], s.a...)
	return keyhash.Sum(s.b), ""
}

// foldCherokee puts Cherokee in upper case, as Unicode folds it. x/text swaps
// the two cases instead. Both take three bytes.
func foldCherokee(text []byte) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r >= 'Ꭰ' && unicode.Is(unicode.Cherokee, r) {
			utf8.EncodeRune(text, unicode.ToUpper(r))
		}
		text = text[size:]
	}
}
