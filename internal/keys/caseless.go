package keys

import (
	"bytes"
	"fmt"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// The normal form of a caseless key is NFC(fold(NFD(key))), as the Unicode
// standard defines it. Programs choose their own Go and x/text, so a key is
// refused wherever the standard does not settle its form for good.
//
// Unicode promises not to change how an assigned character folds or composes,
// but a code point that is free today may gain a case or an accent tomorrow.
// The blocks that are reserved for emoji and ideographs will gain neither.
var (
	assigned = rangetable.Assigned("15.0.0")
	reserved = &unicode.RangeTable{R32: []unicode.Range32{
		{Lo: 0x1F300, Hi: 0x1FAFF, Stride: 1},
		{Lo: 0x20000, Hi: 0x2F7FF, Stride: 1},
		{Lo: 0x30000, Hi: 0x3FFFD, Stride: 1},
	}}
)

var folder = cases.Fold() // stateless, so safe to share

// caseless returns the normal form of key. It is the definition, from which
// foldQuickly learns.
func caseless(key []byte) (normal []byte, reason string) {
	if !utf8.Valid(key) {
		return nil, reasonEncoding
	}
	for _, r := range string(key) {
		if r >= utf8.RuneSelf && !unicode.In(r, assigned, reserved) {
			return nil, explainUnassigned(r)
		}
	}
	// Folding can reorder accents unless they are decomposed first. The copy
	// keeps the caller's key off the heap.
	folded := folder.Bytes(norm.NFD.Bytes(bytes.Clone(key)))
	normal = norm.NFC.Bytes(bytes.Map(foldCherokee, folded))
	// x/text leaves the standard here, and breaks a long run with a joiner.
	if joiner := []byte(norm.GraphemeJoiner); bytes.Count(normal, joiner) != bytes.Count(key, joiner) {
		return nil, "has more than 30 combining characters in a row"
	}
	return normal, ""
}

func explainUnassigned(r rune) (reason string) {
	return fmt.Sprintf("%U is not in Unicode 15.0, so its case is unknown", r)
}

// foldCherokee puts Cherokee in upper case, as Unicode folds it. x/text swaps
// the two cases instead.
func foldCherokee(r rune) rune {
	if r >= 'Ꭰ' && unicode.Is(unicode.Cherokee, r) {
		return unicode.ToUpper(r)
	}
	return r
}

// startsCluster reports whether nothing that comes before a character can
// change its normal form, nor be changed by it.
func startsCluster(char []byte) bool {
	decomposed := norm.NFD.Bytes(char)
	for _, text := range [][]byte{char, decomposed, norm.NFD.Bytes(folder.Bytes(decomposed))} {
		// The second test is for the few letters that count towards a long run.
		if !norm.NFC.Properties(text).BoundaryBefore() || norm.NFC.FirstBoundary(text) != 0 {
			return false
		}
	}
	return true
}
