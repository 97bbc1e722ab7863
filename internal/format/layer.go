package format

import (
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
)

// Layer is a list of segments that covers all values.
type Layer struct {
	Epoch    int64       `json:"epoch,omitempty"`
	Bloom    bloom.Layer `json:"bloom,omitzero"`
	Tier     sorted.Tier `json:"tier,omitzero"`
	Segments []Segment   `json:"segments,omitempty"`
}

// Segment is one file of pages.
type Segment struct {
	File     uint64 `json:"file,omitempty"`  // 0: the range is empty and has no file
	First    uint64 `json:"first,omitempty"` // the lowest value, unless the pages are Bloom pages
	Pages    int    `json:"pages,omitempty"`
	Sum      uint32 `json:"sum,omitempty"`      // of all that follows the pages
	Distinct uint64 `json:"distinct,omitempty"` // values; estimated in Bloom pages
	Repeats  uint64 `json:"repeats,omitempty"`  // further copies of them
}

// Codec is a layout of pages.
type Codec uint8

// The codecs.
const (
	SortedPages Codec = iota
	BloomPages
)

// Codec returns the layout of the layer's pages.
func (l *Layer) Codec() Codec {
	if l.Bloom != (bloom.Layer{}) {
		return BloomPages
	}
	return SortedPages
}

// HoldsWholeValues reports whether the layer's values can be read back as they went in.
func (l *Layer) HoldsWholeValues() bool { return l.Codec() == SortedPages && l.Tier == sorted.Tier{} }

// With returns a layer of the same shape with other segments.
func (l *Layer) With(segments []Segment) Layer {
	changed := *l
	changed.Segments = segments
	return changed
}

func (l *Layer) valid() bool {
	isBloom := l.Codec() == BloomPages
	for n, s := range l.Segments {
		switch {
		case isBloom && s == Segment{}:
		case s.File == 0, s.Pages < 1, s.Pages > MaxPages,
			isBloom && s.Pages != l.Bloom.Pages,
			!isBloom && n > 0 && s.First <= l.Segments[n-1].First:
			return false
		}
	}
	return !isBloom || l.Bloom.Valid() && l.Bloom.Pages <= MaxPages && l.Bloom.Segments == len(l.Segments) &&
		l.Bloom.Rate >= 0 && l.Bloom.Limit <= uint64(l.Bloom.Pages)*PageSize*8 && l.Tier == sorted.Tier{}
}

// Size is the sum over the segments of some layers.
type Size struct {
	Distinct uint64 // values
	Keys     uint64 // values with their copies
	Bytes    int64  // of pages and their checksums
}

// SizeOf measures layers.
func SizeOf(layers ...Layer) (sum Size) {
	for _, l := range layers {
		for _, s := range l.Segments {
			sum.Distinct += s.Distinct
			sum.Keys += s.Distinct + s.Repeats
			sum.Bytes += int64(s.Pages) * (PageSize + SumSize)
		}
	}
	return sum
}
