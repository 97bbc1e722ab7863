// Package sorted stores ascending uint64 values, each with a count, in pages
// that are searched in place. It is pure functions over bytes: checksums, files
// and locks are the caller's. docs/format-sorted.md describes every byte.
//
// An Editor writes pages, Decode reads them back, and a Probe looks values up.
// Whatever only reads may run side by side. A Stream, Source or Editor belongs
// to one goroutine.
package sorted

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/filterstore/filterstore/internal/codec"
)

// Version identifies the layout in stored data.
const Version = 1

// PageSize is the length of a Page in bytes.
const PageSize = codec.PageSize

// Page holds at least one value.
type Page = [PageSize]byte

// maxPageValues is the most distinct values in a page, and so bounds the memory
// that Decode needs. Only a page of consecutive values comes near it.
const maxPageValues = 1 << 18

// MaxCount is the count at which a value sticks: how often it was added is no
// longer known, so no removal may lower it.
const MaxCount = math.MaxUint32

// ErrBadPage reports bytes that no Editor could have emitted.
var ErrBadPage = errors.New("malformed sorted page")

// The kinds of page, in the low two bits of the tag.
const (
	kindBitmap = 1
	kindRange  = 2
	kindSparse = 3
)

// Offsets of the header's fields. lookup_amd64.s reads them too.
const (
	atTag     = 8  // kind, and above it the width of a sparse page's low parts
	atUnit    = 9  // the count that one entry stands for
	atEntries = 10 // uint16; uint32 in a range page
	atBuckets = 12
	atStride  = 14 // log2 of the buckets between samples
	atRepeats = 15

	headerSize = 16
	pageBits   = 8 * PageSize
	maxUnit    = math.MaxUint8
)

var le = binary.LittleEndian

func kind(p *Page) byte { return p[atTag] & 3 }

func field(p *Page, at uint) uint { return uint(le.Uint16(p[at:])) }

func rangeLen(p *Page) uint64 { return uint64(le.Uint32(p[atEntries:])) }

// startPage clears p and writes the fields that every kind has.
func startPage(p *Page, first uint64, tag byte, unit uint32, entries int) {
	clear(p[:])
	le.PutUint64(p[:], first)
	p[atTag], p[atUnit] = tag, byte(unit)
	le.PutUint32(p[atEntries:], uint32(entries))
}

// bitsAt returns the page's bits from position pos on: at least 57 of them,
// with zeros for whatever lies past the page.
func bitsAt(p *Page, pos uint) uint64 {
	at := min(pos/8, PageSize-8)
	return le.Uint64(p[at:]) >> (pos - 8*at)
}

// First returns the smallest value in p.
func First(p *Page) uint64 { return le.Uint64(p[:]) }

// Size returns the number of values in p and the sum of their counts, without
// decoding it.
func Size(p *Page) (distinct, total uint64) {
	switch kind(p) {
	case kindBitmap:
		distinct = uint64(field(p, atEntries))
	case kindRange:
		distinct = rangeLen(p)
	case kindSparse:
		return sparseSize(p)
	}
	return distinct, distinct * uint64(p[atUnit])
}

// Decode returns the contents of p, or ErrBadPage. The result lives in buf,
// which grows as needed, until buf is used again.
func Decode(p *Page, buf *Run) (Run, error) {
	ok := false
	switch kind(p) {
	case kindBitmap:
		ok = decodeBitmap(p, buf)
	case kindRange:
		ok = decodeRange(p, buf)
	case kindSparse:
		ok = decodeSparse(p, buf)
	}
	if !ok || p[atUnit] == 0 {
		return Run{}, ErrBadPage
	}
	if kind(p) == kindSparse && p[atRepeats] != noRepeats {
		return joinRepeats(p, buf)
	}
	if p[atUnit] == 1 {
		return Run{Values: buf.Values}, nil
	}
	buf.Counts = appendCounts(buf.Counts[:0], len(buf.Values), uint32(p[atUnit]))
	return *buf, nil
}

func decodeRange(p *Page, buf *Run) bool {
	first, n := First(p), rangeLen(p)
	if n == 0 || n > maxPageValues || first+(n-1) < first {
		return false
	}
	values := resize(buf.Values, int(n))
	for i := range values {
		values[i] = first + uint64(i)
	}
	buf.Values = values
	return true
}

// BitsPerValue predicts the bits that each of count values takes in pages and
// their Index, when the values are spread at random over extent.
func BitsPerValue(count, extent float64) float64 {
	if count <= 0 {
		return 0
	}
	gap := max(extent/count, 1)
	sparse := math.Inf(1)
	for width := range uint(maxWidth + 1) {
		buckets := gap / float64(uint64(1)<<width)
		sparse = min(sparse, float64(width)+1+buckets*(1+16/float64(uint(1)<<strideFor(width, true))))
	}
	// A sparse page loses about a sample and half an entry to rounding.
	perPage := max(bitmapBits/gap, (bitmapBits-16)/sparse-0.5)
	return 8 * (PageSize + indexBytesPerPage) / perPage
}
