package stack

import (
	"slices"
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/adopted"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/codec/static"
	"github.com/filterstore/filterstore/internal/format"
)

// Layer is an immutable list of segments that covers all values. Its methods are
// the only place where lookups tell the codecs apart.
type Layer struct {
	bloom  bloom.Probe  // of Bloom pages
	sorted sorted.Probe // of sorted pages
	static static.Probe // of Static pages
	codec  format.Codec
	spans  []*codec.Span // of the segments
	format.Layer

	// Count sets counts[i] for values[i]. It is PeekBatch, and makes ready whatever pages that takes.
	Count func(values []uint64, counts []uint32) error
}

// NewLayer returns the layer of a record, given the pages and the index of each of its segments. The caller sets Count.
func NewLayer(r format.Layer, spans []*codec.Span, indexed []*sorted.Segment) *Layer {
	l := &Layer{Layer: r, codec: r.Codec(), spans: spans}
	var firsts []uint64
	for _, s := range r.Segments {
		firsts = append(firsts, s.First)
	}
	switch l.codec {
	case format.BloomPages:
		l.bloom = bloom.NewProbe(r.Bloom.Shape, spans)
	case format.StaticPages:
		l.static = static.NewProbe(r.Static, indexed, firsts)
	case format.SortedPages:
		l.sorted = sorted.NewProbe(indexed, firsts, r.Tier.Universe)
	}
	return l
}

// MirrorLayer returns a layer of Bloom pages that are always ready.
func MirrorLayer(p bloom.Probe) *Layer {
	return &Layer{codec: format.BloomPages, bloom: p, Count: func(values []uint64, counts []uint32) error {
		p.HasBatch(values, counts)
		return nil
	}}
}

// peek counts a value, or gives codec.Unready if its page is not ready. It may fault.
func (l *Layer) peek(value uint64) uint32 {
	switch l.codec {
	case format.BloomPages:
		return bloom.Has(unsafe.Slice(&l.bloom, 1), value)
	case format.StaticPages:
		return l.static.Count(value)
	default:
		return l.sorted.Count(value)
	}
}

// PeekBatch counts values, or gives codec.Unready for those whose page is not
// ready. It reports whether all were ready, and may fault.
func (l *Layer) PeekBatch(values []uint64, counts []uint32) (ready bool) {
	switch l.codec {
	case format.BloomPages:
		return l.bloom.HasBatch(values, counts)
	case format.StaticPages:
		return l.static.CountBatch(values, counts)
	case format.AdoptedPages:
		return l.peekBits(values, counts)
	default:
		return l.sorted.CountBatch(values, counts)
	}
}

// Stored returns what the layer's pages hold for a value.
func (l *Layer) Stored(value uint64) uint64 {
	if l.Tier.Universe > 0 {
		return l.Tier.Prefix(value)
	}
	return value
}

// SegmentOf returns the number of the segment for a stored value. The layer has a segment.
func (l *Layer) SegmentOf(stored uint64) int {
	switch l.codec {
	case format.BloomPages:
		i, _ := l.Bloom.Locate(stored)
		return i
	case format.StaticPages:
		return l.static.SegmentOf(stored)
	case format.AdoptedPages:
		return int(stored / adopted.PageBits / format.MaxPages)
	default:
		return l.sorted.SegmentOf(stored)
	}
}

// PageOf returns the number of a stored value's page in its segment, which has this index. It may fault.
func (l *Layer) PageOf(index sorted.Index, stored uint64) int {
	switch l.codec {
	case format.BloomPages:
		_, page := l.Bloom.Locate(stored)
		return page
	case format.AdoptedPages:
		return int(stored / adopted.PageBits % format.MaxPages)
	default:
		return index.Find(stored)
	}
}

// InPage counts a stored value in its page, which is ready. It may fault.
func (l *Layer) InPage(page *[codec.PageSize]byte, stored uint64) uint32 {
	switch l.codec {
	case format.BloomPages:
		return l.bloom.InPage(page, stored)
	case format.StaticPages:
		return l.Static.InPage(page, stored)
	case format.AdoptedPages:
		return adopted.InPage(page, stored)
	default:
		return sorted.Count(page, stored)
	}
}

// Whole reports whether no file was cut while the values were counted. It may fault.
func (l *Layer) Whole(values []uint64) bool {
	if 4*len(values) >= len(l.spans) {
		return codec.AllWhole(l.spans)
	}
	return !slices.ContainsFunc(values, func(v uint64) bool { return !l.spans[l.SegmentOf(l.Stored(v))].Whole() })
}
