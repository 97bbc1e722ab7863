package static

import (
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/cpu"
)

const unready = codec.Unready

// Probe looks values up in a layer: segments that ascend. Its answers are 0, 1 or
// codec.Unready. Whatever the segments' memory holds, it ends, and reads nothing
// outside their pages and indexes. All its calls may run side by side.
type Probe struct {
	layout layout
	pages  sorted.Probe
	empty  bool // the layer has no segments
}

// NewProbe returns the Probe of a layer with a valid shape, whose segments have
// these first values. Learn must never be called on the segments.
func NewProbe(shape Shape, segments []*sorted.Segment, firsts []uint64) Probe {
	return Probe{layout: shape.layout(), pages: sorted.NewProbe(segments, firsts, 0), empty: len(segments) == 0}
}

// SegmentOf returns the number of the segment for v.
func (p *Probe) SegmentOf(v uint64) int { return p.pages.SegmentOf(v) }

// Count answers for v. It checks that the span is whole.
func (p *Probe) Count(v uint64) uint32 {
	if p.empty {
		return 0
	}
	page, span := p.pages.PageOf(v)
	if page == nil {
		return unready
	}
	found := p.layout.holds(page, p.layout.equation(v))
	if !span.Whole() {
		return unready
	}
	return found
}

// batchLen is how many values have their pages found before any is answered.
const batchLen = 256

// CountBatch sets counts[i] for values[i], overlapping the cache misses, and
// reports whether none is codec.Unready. It leaves the spans' ends to the caller,
// and does not allocate.
func (p *Probe) CountBatch(values []uint64, counts []uint32) (ready bool) {
	if p.empty {
		clear(counts[:len(values)])
		return true
	}
	var pages [batchLen]*Page
	var all uint32
	for at := 0; at < len(values); at += batchLen {
		batch := values[at:min(at+batchLen, len(values))]
		p.pages.PagesOf(batch, pages[:])
		all |= answer(&p.layout, &pages, batch, counts[at:][:len(batch)])
	}
	return all&unready == 0
}

// answerGo sets answers[i] for values[i] from pages[i], which is nil if it is not
// ready. It returns all the answers ORed.
func answerGo(l *layout, pages *[batchLen]*Page, values []uint64, answers []uint32) (all uint32) {
	const together = 16 // values whose cache lines are fetched at once
	var (
		equations [together]equation
		lines     [3 * together]*byte
	)
	for from := 0; from < len(values); from += together {
		some := values[from:min(from+together, len(values))]
		fetch := lines[:0]
		for i, v := range some {
			equations[i] = l.equation(v)
			if page := pages[from+i]; page != nil {
				at, _, columns := l.block(equations[i].start / blockSlots)
				fetch = append(fetch, &page[at], &page[at+8*columns], &page[at+16*columns-1])
			}
		}
		cpu.Prefetch(fetch)
		for i := range some {
			found := uint32(unready)
			if page := pages[from+i]; page != nil {
				found = l.holds(page, equations[i])
			}
			answers[from+i] = found
			all |= found
		}
	}
	return all
}
