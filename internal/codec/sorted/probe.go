package sorted

import (
	"math"
	"math/bits"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/cpu"
)

// unready answers for a value whose Index or page may not be read.
const unready = codec.Unready

// Probe looks values up in a layer: segments that ascend. Whatever their memory
// holds, it ends, and reads nothing outside their pages and indexes.
type Probe struct {
	universe uint64
	only     *Segment // if there are no others

	// Value v lies in segment guesses[(v-low)>>shift] or fewer than 2*step after it.
	low, shift, step uint64
	guesses          []uint32
	lasts            []uint64 // each segment's greatest possible value, and padding
	segments         []*Segment
}

// NewProbe returns the Probe of segments with these first values. If universe
// is not 0, the pages hold what Map makes of the values that are looked up.
func NewProbe(segments []*Segment, firsts []uint64, universe uint64) Probe {
	switch len(segments) {
	case 0:
		return Probe{only: emptySegment}
	case 1:
		return Probe{universe: universe, only: segments[0]}
	}
	p := Probe{universe: universe, segments: segments, step: 1}
	for _, first := range firsts[1:] {
		p.lasts = append(p.lasts, first-1)
	}
	p.low = p.lasts[0]
	extent := p.lasts[len(p.lasts)-1] - p.low
	p.shift = uint64(bits.Len64(extent / uint64(4*len(segments))))
	p.guesses = make([]uint32, extent>>p.shift+1)
	at := 0
	for slot := range p.guesses {
		from := at
		for at < len(p.lasts) && (p.lasts[at]-p.low)>>p.shift <= uint64(slot) {
			at++
		}
		p.guesses[slot] = uint32(from)
		for 2*p.step <= uint64(at-from) {
			p.step *= 2
		}
	}
	for range 2 * p.step {
		p.lasts = append(p.lasts, math.MaxUint64)
	}
	return p
}

// noPage counts nothing. It stands in a batch for a page that is not ready.
var noPage Page

var emptySegment = func() *Segment {
	s, none := new(Segment), new(codec.Span)
	none.Init(0)
	none.Pages = 1
	_ = s.Open(none, AppendIndex(nil, []uint64{0})) // they agree
	return s
}()

// SegmentOf returns the number of the segment for a value as it is stored.
func (p *Probe) SegmentOf(stored uint64) int {
	if p.only != nil {
		return 0
	}
	i := uint64(p.guesses[min((max(stored, p.low)-p.low)>>(p.shift%64), uint64(len(p.guesses)-1))])
	for step := p.step; step > 0; step /= 2 {
		_, above := bits.Sub64(p.lasts[i+step-1], stored, 0) // a branch would be mispredicted
		i += step & -above
	}
	return int(i)
}

func (p *Probe) stored(v uint64) uint64 {
	if p.universe != 0 {
		v, _ = bits.Mul64(v, p.universe)
	}
	return v
}

func (p *Probe) segment(stored uint64) *Segment {
	if p.only != nil {
		return p.only
	}
	return p.segments[p.SegmentOf(stored)]
}

// Count returns the count of v, or codec.Unready. It checks that the span is whole.
func (p *Probe) Count(v uint64) uint32 { return probe(p, v) }

func probeGo(p *Probe, v uint64) (count uint32) {
	v = p.stored(v)
	s := p.segment(v)
	if b := s.byteOf(v); b != nil {
		count = uint32(*b >> (v % 8) & 1)
	} else if page := s.pageOf(v); page != nil {
		count = Count(page, v)
	} else {
		return unready
	}
	if !s.span.Whole() {
		return unready
	}
	return count
}

// PageOf returns the page for v and its span, for codecs that share the Index but
// read their own pages. The page is nil if it or its Index is not ready.
func (p *Probe) PageOf(v uint64) (*Page, *codec.Span) {
	v = p.stored(v)
	s := p.segment(v)
	page := s.pageOf(v)
	if page == nil {
		return nil, nil
	}
	return page, s.span
}

// PagesOf sets pages[i] to the page that PageOf returns for values[i]. Learn
// must not have been called on the segments.
func (p *Probe) PagesOf(values []uint64, pages []*Page) {
	var (
		left   leftovers
		unused [lotLen]uint32
	)
	for start := 0; start < len(values); start += lotLen {
		lot := values[start:min(start+lotLen, len(values))]
		locate(p, lot, unused[:], &left)
		for i, page := range left.pages[:len(lot)] {
			if page == &noPage {
				page = nil
			}
			pages[start+i] = page
		}
	}
}

// lotLen is how many values of a batch are located before any is counted.
const lotLen = 256

// leftovers is the values of a lot that no cell has answered.
type leftovers struct {
	pages  [lotLen]*Page
	stored [lotLen]uint64
	at     [lotLen]uint8 // in the lot
}

// CountBatch sets counts[i] for values[i], overlapping the cache misses, and
// reports whether none is codec.Unready. It leaves the spans' ends to the caller,
// and does not allocate.
func (p *Probe) CountBatch(values []uint64, counts []uint32) bool {
	var (
		left  leftovers
		found [lotLen]uint32
	)
	ready := true
	for start := 0; start < len(values); start += lotLen {
		lot := values[start:min(start+lotLen, len(values))]
		out := counts[start:][:len(lot)]
		n := len(lot)
		if !p.locateNeighbours(lot, &left) {
			n = locate(p, lot, out, &left)
		}
		countBatch(left.pages[:n], left.stored[:n], found[:n])
		for i, count := range found[:n] {
			if left.pages[i] == &noPage || count == unready {
				count, ready = unready, false
			}
			out[left.at[i]] = count
		}
	}
	return ready
}

// locateNeighbours puts all values of a lot in left, and finds each of their pages only once. It reports
// false unless they ascend and start with several in one sparse page, as those of a merge do.
// Finding the page of each value apart took a tenth of the time of a stream into an Exact filter.
func (p *Probe) locateNeighbours(lot []uint64, left *leftovers) bool {
	const several = 4
	if len(lot) < 4*several || p.universe != 0 || lot[0] >= lot[len(lot)-1] || Ascending(lot) < len(lot) {
		return false
	}
	for at := 0; at < len(lot); {
		s := p.segment(lot[at])
		page := s.pageOf(lot[at])
		if page == nil || kind(page) != kindSparse {
			return false
		}
		last := uint64(math.MaxUint64)
		if n := s.finder.find(lot[at]); n+1 < s.finder.pages {
			last = s.finder.first(n+1) - 1
		} else if p.only == nil {
			last = p.lasts[p.SegmentOf(lot[at])]
		}
		end := at + max(UpTo(lot[at:], last), 1)
		if at == 0 && end < several {
			return false
		}
		for ; at < end; at++ {
			left.pages[at], left.stored[at], left.at[at] = page, lot[at], uint8(at)
		}
	}
	return true
}

// locateGo counts the values of a lot that cells know. It finds the pages of
// the others, and returns how many those are.
func locateGo(p *Probe, values []uint64, counts []uint32, left *leftovers) (n int) {
	var bytes [lotLen]*byte
	for i, v := range values {
		v = p.stored(v)
		s := p.segment(v)
		b := s.byteOf(v)
		if b == nil {
			page := s.pageOf(v)
			if page == nil {
				page = &noPage
			}
			b, left.pages[n], left.stored[n], left.at[n] = &noPage[0], page, v, uint8(i)
			n++
		}
		bytes[i], counts[i] = b, uint32(v)
	}
	if n < len(values) {
		cpu.Prefetch(bytes[:len(values)])
		for i, b := range bytes[:len(values)] {
			counts[i] = uint32(*b >> (counts[i] % 8) & 1)
		}
	}
	return n
}
