package filterstore

import (
	"math/bits"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/record"
)

// layer is an immutable list of segments that covers all values. It is where
// the engine meets the codecs for lookups.
type layer struct {
	probe    bloom.Probe // of Bloom pages
	segments []*segment
	spans    []*codec.Span // of the segments
	sorted   sorted.Probe  // of sorted pages
	layout
}

// layout is a layer apart from its segments.
type layout struct {
	epoch int64
	bloom bloom.Layer
	tier  sorted.Tier
}

func layoutOf(r record.Layer) layout { return layout{r.Epoch, r.Bloom, r.Tier} }

func newLayer(of layout, segments []*segment) *layer {
	l := &layer{layout: of, segments: segments}
	var (
		parts  []*sorted.Segment
		firsts []uint64
	)
	for _, s := range segments {
		if l.spans = append(l.spans, &s.span); !l.isBloom() {
			parts, firsts = append(parts, &s.sorted), append(firsts, s.First)
		}
	}
	l.probe, l.sorted = bloom.NewProbe(of.bloom.Shape, l.spans), sorted.NewProbe(parts, firsts, of.tier.Universe)
	return l
}

func (l *layer) record() record.Layer {
	r := record.Layer{Epoch: l.epoch, Bloom: l.bloom, Tier: l.tier}
	for _, s := range l.segments {
		r.Segments = append(r.Segments, s.Segment)
	}
	return r
}

// size sums a layer's segments.
type size struct {
	distinct, keys uint64
	bytes          int64
}

func sizeOf(layers ...*layer) (sum size) {
	for _, l := range layers {
		for _, s := range l.segments {
			sum.distinct += s.Distinct
			sum.keys += s.Distinct + s.Repeats
			sum.bytes += int64(s.Pages) * (pageSize + sumSize)
		}
	}
	return sum
}

// rate is the layer's false-positive rate as it is filled now.
func (l *layer) rate() (sum float64) {
	if l.tier.Universe > 0 {
		return l.tier.Rate(sizeOf(l).distinct)
	}
	for _, s := range l.segments[:l.bloom.Segments] {
		sum += l.bloom.SegmentRate(float64(s.Distinct)) / float64(len(l.segments))
	}
	return sum
}

func rateOf(layers []*layer) (sum float64) {
	for _, l := range layers {
		sum += l.rate()
	}
	return sum
}

func (l *layer) isBloom() bool { return l.bloom.Segments > 0 }

// stored returns what the layer's pages hold for a value.
func (l *layer) stored(v uint64) uint64 {
	if l.tier.Universe > 0 {
		return l.tier.Prefix(v)
	}
	return v
}

// segmentOf takes a stored value. The layer has a segment.
func (l *layer) segmentOf(v uint64) *segment {
	if l.isBloom() {
		i, _ := bits.Mul64(v, uint64(len(l.segments)))
		return l.segments[i]
	}
	return l.segments[l.sorted.SegmentOf(v)]
}

// pageOf takes a stored value and its segment, which is open. It may fault.
func (l *layer) pageOf(s *segment, v uint64) int {
	if !l.isBloom() {
		return s.tail.index.Find(v)
	}
	_, page := l.bloom.Locate(v)
	return min(page, max(s.Pages-1, 0))
}

// inPage counts a stored value in its page, which is verified. It may fault.
func (l *layer) inPage(page *[pageSize]byte, v uint64) uint32 {
	if l.isBloom() {
		return l.probe.InPage(page, v)
	}
	return sorted.Count(page, v)
}

// peekBatch counts the values whose pages are verified. It appends the others to
// cold, with their index plus offset. It may fault.
func (l *layer) peekBatch(values []uint64, counts []uint32, cold []coldValue, offset int) []coldValue {
	var ready bool
	if l.isBloom() {
		ready = l.probe.HasBatch(values, counts)
	} else {
		ready = l.sorted.CountBatch(values, counts)
	}
	for i := 0; !ready && i < len(values); i++ {
		if counts[i] == codec.Unready {
			cold = append(cold, coldValue{value: l.stored(values[i]), index: int32(offset + i)})
		}
	}
	return cold
}
