package format

import (
	"github.com/filterstore/filterstore/internal/codec/adopted"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/codec/static"
)

// Layer is a list of segments that covers all values.
type Layer struct {
	Epoch    int64         `json:"epoch,omitempty"`
	Bloom    bloom.Layer   `json:"bloom,omitzero"`
	Tier     sorted.Tier   `json:"tier,omitzero"`
	Static   static.Shape  `json:"static,omitzero"`
	Adopted  adopted.Array `json:"adopted,omitzero"`
	Segments []Segment     `json:"segments,omitempty"`
}

// Segment is one file of pages.
type Segment struct {
	File     uint64 `json:"file,omitempty"`  // 0: the range is empty and has no file
	First    uint64 `json:"first,omitempty"` // the lowest value, in an indexed layer
	Pages    int    `json:"pages,omitempty"`
	Sum      uint32 `json:"sum,omitempty"`      // of all that follows the pages
	Distinct uint64 `json:"distinct,omitempty"` // values; estimated in Bloom pages, and the set bits in adopted ones
	Repeats  uint64 `json:"repeats,omitempty"`  // further copies of them
}

// Codec is a layout of pages.
type Codec uint8

// The codecs.
const (
	SortedPages Codec = iota
	BloomPages
	StaticPages
	AdoptedPages
)

// Codec returns the layout of the layer's pages.
func (l *Layer) Codec() Codec {
	switch {
	case l.Bloom != bloom.Layer{}:
		return BloomPages
	case l.Static != static.Shape{}:
		return StaticPages
	case l.Adopted != adopted.Array{}:
		return AdoptedPages
	}
	return SortedPages
}

// IsIndexed reports whether the layer's pages are in the order of their values, and are found through an index.
func (l *Layer) IsIndexed() bool { return l.Codec() == SortedPages || l.Codec() == StaticPages }

// IsFinal reports whether the layer's pages can take no more values.
func (l *Layer) IsFinal() bool { return l.Codec() == StaticPages || l.Codec() == AdoptedPages }

// HoldsWholeValues reports whether the layer's values can be read back as they went in.
func (l *Layer) HoldsWholeValues() bool { return l.Codec() == SortedPages && l.Tier == sorted.Tier{} }

// With returns a layer of the same shape with other segments.
func (l *Layer) With(segments []Segment) Layer {
	changed := *l
	changed.Segments = segments
	return changed
}

func (l *Layer) valid() bool {
	codec, pages := l.Codec(), uint64(0)
	for n, s := range l.Segments {
		pages += uint64(s.Pages)
		switch {
		case codec == BloomPages && s == Segment{}:
		case s.File == 0, s.Pages < 1, s.Pages > MaxPages,
			codec == BloomPages && s.Pages != l.Bloom.Pages,
			codec == AdoptedPages && n < len(l.Segments)-1 && s.Pages != MaxPages,
			l.IsIndexed() && n > 0 && s.First <= l.Segments[n-1].First:
			return false
		}
	}
	switch codec {
	case BloomPages:
		return l.Bloom.Valid() && l.Bloom.Pages <= MaxPages && l.Bloom.Segments == len(l.Segments) &&
			l.Bloom.Rate >= 0 && l.Bloom.Limit <= uint64(l.Bloom.Pages)*PageSize*8 && l.Tier == sorted.Tier{}
	case StaticPages:
		return l.Static.Valid() && l.Tier == sorted.Tier{}
	case AdoptedPages:
		return l.Adopted.Valid() && l.Adopted.Pages() == pages && l.Tier == sorted.Tier{}
	}
	return true
}

// NewAdoptedLayer returns the record of a layer for an array, as an export has it.
func NewAdoptedLayer(array adopted.Array) Layer {
	l := Layer{Adopted: array}
	for left := array.Pages(); left > 0; left -= min(left, MaxPages) {
		l.Segments = append(l.Segments, Segment{File: NewID(), Pages: int(min(left, MaxPages))})
	}
	return l
}

// MeasureAdopted estimates the keys and the false-positive rate of the adopted layers among some.
func MeasureAdopted(layers []Layer) (keys uint64, rate float64) {
	for _, l := range layers {
		n, own := l.Adopted.Measure(SizeOf(l).Distinct)
		keys, rate = keys+n, rate+own-rate*own
	}
	return keys, rate
}

// FooterSize is the length of the end of a segment file. Before it come the pages, the index if the layer has one, and a checksum for each page.
const FooterSize = 32

// TailSize is the length of the tail of one of the layer's segments.
func (l *Layer) TailSize(s Segment) int {
	size := s.Pages*SumSize + FooterSize
	if l.IsIndexed() {
		size += sorted.IndexSize(s.Pages)
	}
	return size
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
