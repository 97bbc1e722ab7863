package keys

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"
	"unicode/utf8"
)

// Text is a row of clusters: a character and the accents that join it. Its
// normal form is that of each cluster in turn. So the tables here hold no rules
// of Unicode, only what caseless has said of the clusters met so far, and take
// no memory until then.

// foldQuickly writes the normal form of a caseless key to dst, and returns its
// length. It gives up on a bad key, on a long cluster, and with fewer than
// slack bytes of dst to spare.
func foldQuickly(dst, key []byte) (n int, ok bool) {
	var at, start place // start is that of the last cluster
	for {
		at, start = foldKnown(dst, key, at, start)
		if at.key == len(key) {
			return at.dst, true
		}
		if at.dst > len(dst)-slack {
			return 0, false
		}
		r, size := utf8.DecodeRune(key[at.key:])
		if int(r) < len(charForms) {
			form := charForms[r].Load()
			if form == 0 {
				form = learnChar(r)
			}
			if form != inCluster {
				binary.LittleEndian.PutUint64(dst[at.dst:], form)
				at, start = place{at.key + size, at.dst + int(form>>56)}, at
				continue
			}
		}
		at.key += size
		c := findCluster(key[:at.key], start.key)
		if c == nil {
			return 0, false
		}
		*(*[slack]byte)(dst[start.dst:]) = c.normal
		at.dst = start.dst + c.length
	}
}

// place is an index into a key, and the one that matches it in the normal form.
type place struct{ key, dst int }

// foldKnown is the part of foldQuickly that needs no calls, which keeps its
// variables in registers. It stops at a character that it cannot look up.
func foldKnown(dst, key []byte, at, start place) (stop, lastStart place) {
	for uint(at.key) < uint(len(key)) && at.dst <= len(dst)-slack {
		out := (*[8]byte)(dst[at.dst : at.dst+8])
		w := wordAt(key, at.key)
		if byte(w) < utf8.RuneSelf {
			binary.LittleEndian.PutUint64(out[:], lowerWord(w))
			run := min(bits.TrailingZeros64(w&highBits)>>3, len(key)-at.key)
			at = place{at.key + run, at.dst + run}
			start = place{at.key - 1, at.dst - 1}
			continue
		}
		r, size := shortRune(w)
		form := charForms[r].Load()
		if form <= inCluster {
			break
		}
		binary.LittleEndian.PutUint64(out[:], form)
		at, start = place{at.key + size, at.dst + int(form>>56)}, at
	}
	return at, start
}

// charForms has, for each character that is a cluster by itself, its normal
// form in the low seven bytes and the length in the top one. 0 is not yet known.
var charForms [0x20000]atomic.Uint64

// inCluster stands in charForms for any other character.
const inCluster = 1

func learnChar(r rune) (form uint64) {
	form = inCluster
	char := utf8.AppendRune(nil, r)
	// RuneError also stands for bytes that are not UTF-8.
	if normal, reason := caseless(char); reason == "" && len(normal) < 8 &&
		r != utf8.RuneError && utf8.ValidRune(r) && startsCluster(char) {
		form = wordAt(normal, 0) | uint64(len(normal))<<56
	}
	charForms[r].Store(form)
	return form
}

// A cluster is immutable.
type cluster struct {
	text   [2]uint64 // padded with zeros, in which no cluster ends
	normal [slack]byte
	length int
}

// clusters is a cache. A cluster is in any slot of the row that its text picks.
var clusters [1 << clusterRowBits][4]atomic.Pointer[cluster]

const clusterRowBits = 11

// findCluster returns the cluster that is key[from:], or nil if it is bad or long.
func findCluster(key []byte, from int) *cluster {
	if len(key)-from > 16 {
		return nil
	}
	text := [2]uint64{wordAt(key, from), wordAt(key, from+8)}
	const spread = 0x9E3779B97F4A7C15
	hash := (text[0] + text[1]*spread) * spread
	row := &clusters[hash>>(64-clusterRowBits)]
	slot := &row[hash>>32%uint64(len(row))] // the one to give up, if all are taken
	for i := range row {
		c := row[i].Load()
		if c == nil {
			slot = &row[i]
			break
		}
		if c.text == text {
			return c
		}
	}
	normal, reason := caseless(key[from:])
	if reason != "" || len(normal) > slack {
		return nil
	}
	c := &cluster{text: text}
	c.length = copy(c.normal[:], normal)
	slot.Store(c)
	return c
}
