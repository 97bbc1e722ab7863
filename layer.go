package filterstore

import (
	"math/bits"

	"github.com/filterstore/filterstore/internal/bloom"
	"github.com/filterstore/filterstore/internal/record"
	"github.com/filterstore/filterstore/internal/sorted"
	"github.com/filterstore/filterstore/internal/span"
	"github.com/filterstore/filterstore/internal/tier"
)

// layer is an immutable list of segments that covers all values. It is where
// the engine meets the codecs for lookups.
type layer struct {
	probe    bloom.Probe
	segments []*segment
	spans    []*span.Span // of the segments
	firsts   []uint64     // of the sorted segments
	layout
}

// layout is a layer apart from its segments.
type layout struct {
	epoch int64
	bloom bloom.Layer
	tier  tier.Tier
}

func layoutOf(r record.Layer) layout { return layout{r.Epoch, r.Bloom, r.Tier} }

func newLayer(of layout, segments []*segment) *layer {
	l := &layer{layout: of, segments: segments}
	for _, s := range segments {
		l.spans, l.firsts = append(l.spans, &s.span), append(l.firsts, s.First)
	}
	l.probe = bloom.NewProbe(of.bloom.Shape, l.spans)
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
	return l.sortedSegment(v)
}

func (l *layer) sortedSegment(v uint64) *segment {
	i := 0
	for n := len(l.firsts); n > 1; n -= n / 2 {
		_, below := bits.Sub64(v, l.firsts[i+n/2], 0) // random keys would mispredict a branch
		i += n / 2 & int(below-1)
	}
	return l.segments[i]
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

// peek counts a value in sorted pages, or gives span.Unready. It may fault.
func (l *layer) peek(v uint64) uint32 {
	if len(l.segments) == 0 {
		return 0
	}
	v = l.stored(v)
	s := l.sortedSegment(v)
	if !s.opened.Load() {
		return span.Unready
	}
	n := s.tail.index.Find(v)
	if !s.span.IsReady(uint64(n)) {
		return span.Unready
	}
	if count := sorted.Count(s.page(n), v); s.span.Whole() {
		return count
	}
	return span.Unready
}

// peekBatch is peek for many values. It appends to cold those that it cannot
// count, with their index plus offset. It may fault.
func (l *layer) peekBatch(values []uint64, counts []uint32, cold []coldValue, offset int) []coldValue {
	if l.isBloom() {
		if !l.probe.HasBatch(values, counts) {
			for i, v := range values {
				if counts[i] == span.Unready {
					cold = append(cold, coldValue{value: v, index: int32(offset + i)})
				}
			}
		}
		return cold
	}
	const stride = 256
	var (
		pages   [stride]*sorted.Page
		stored  [stride]uint64
		numbers [stride]uint32
	)
	for start := 0; start < len(values); start += stride {
		run := values[start:min(start+stride, len(values))]
		if l.tier.Universe > 0 {
			for i, v := range run {
				stored[i] = l.tier.Prefix(v)
			}
			run = stored[:len(run)]
		}
		s := l.segments[0]
		found := len(l.segments) == 1 && s.opened.Load()
		if found {
			s.tail.index.FindBatch(run, numbers[:])
		}
		for i, v := range run {
			n := int(numbers[i])
			if !found {
				if s, n = l.sortedSegment(v), -1; s.opened.Load() {
					n = s.tail.index.Find(v)
				}
			}
			if n >= 0 && s.span.IsReady(uint64(n)) {
				pages[i] = s.page(n)
			} else {
				pages[i], cold = &noPage, append(cold, coldValue{value: v, index: int32(offset + start + i)})
			}
		}
		sorted.CountBatch(pages[:], run, counts[start:])
	}
	return cold
}

// noPage stands in a batch for a page that is not ready, and counts nothing.
var noPage sorted.Page
