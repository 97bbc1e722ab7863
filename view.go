package filterstore

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/adopted"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/codec/static"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending"
	"github.com/filterstore/filterstore/internal/pending/table"
)

// This file is a filter as lookups see it.

// layer is an immutable list of segments that covers all values. Its methods are
// the only place where the engine tells the codecs apart.
type layer struct {
	bloom    bloom.Probe  // of Bloom pages
	sorted   sorted.Probe // of sorted pages
	static   static.Probe // of Static pages
	codec    format.Codec
	segments []*segment    // none in an empty layer or a mirror
	spans    []*codec.Span // of the segments
	isMirror bool
	format.Layer
}

func newLayer(r format.Layer, segmentOf func(format.Segment) *segment) *layer {
	l := &layer{Layer: r, codec: r.Codec()}
	var (
		indexed []*sorted.Segment
		firsts  []uint64
	)
	for _, described := range r.Segments {
		s := segmentOf(described)
		l.segments, l.spans = append(l.segments, s), append(l.spans, &s.span)
		indexed, firsts = append(indexed, &s.sorted), append(firsts, s.First)
	}
	switch l.codec {
	case format.BloomPages:
		l.bloom = bloom.NewProbe(r.Bloom.Shape, l.spans)
	case format.StaticPages:
		l.static = static.NewProbe(r.Static, indexed, firsts)
	case format.SortedPages:
		l.sorted = sorted.NewProbe(indexed, firsts, r.Tier.Universe)
	}
	return l
}

// peek counts a value, or gives codec.Unready if its page is not verified. It may fault.
func (l *layer) peek(value uint64) uint32 {
	switch l.codec {
	case format.BloomPages:
		return bloom.Has(unsafe.Slice(&l.bloom, 1), value)
	case format.StaticPages:
		return l.static.Count(value)
	default:
		return l.sorted.Count(value)
	}
}

// peekBatch is peek for many values, and reports whether all their pages were verified.
func (l *layer) peekBatch(values []uint64, counts []uint32) (ready bool) {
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

// stored returns what the layer's pages hold for a value.
func (l *layer) stored(value uint64) uint64 {
	if l.Tier.Universe > 0 {
		return l.Tier.Prefix(value)
	}
	return value
}

// segmentOf takes a stored value. The layer has a segment.
func (l *layer) segmentOf(stored uint64) *segment {
	switch l.codec {
	case format.BloomPages:
		i, _ := l.Bloom.Locate(stored)
		return l.segments[i]
	case format.StaticPages:
		return l.segments[l.static.SegmentOf(stored)]
	case format.AdoptedPages:
		return l.segments[stored/adopted.PageBits/format.MaxPages]
	default:
		return l.segments[l.sorted.SegmentOf(stored)]
	}
}

// pageOf takes a stored value and its segment, which is open. It may fault.
func (l *layer) pageOf(s *segment, stored uint64) int {
	switch l.codec {
	case format.BloomPages:
		_, page := l.Bloom.Locate(stored)
		return min(page, max(s.Pages-1, 0))
	case format.AdoptedPages:
		return int(stored / adopted.PageBits % format.MaxPages)
	default:
		return s.tail.index.Find(stored)
	}
}

// inPage counts a stored value in its page, which is verified. It may fault.
func (l *layer) inPage(page *[pageSize]byte, stored uint64) uint32 {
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

// run is a run as lookups see it. Each of its layers is nil if it is empty.
type run struct {
	epoch                 int64
	from                  uint64 // the layers have the run's values below this
	screen, adds, removes *layer
}

// peek returns what the run does to a value's count, or false if a page is not verified. It may fault.
func (r *run) peek(value uint64) (net int64, ready bool) {
	added, removed := uint32(1), uint32(0)
	if value < r.from {
		return 0, true
	}
	if r.screen != nil {
		added = r.screen.peek(value)
	}
	if r.adds == nil {
		added = 0
	} else if added == 1 {
		added = r.adds.peek(value)
	}
	if r.removes != nil {
		removed = r.removes.peek(value)
	}
	return int64(added) - int64(removed), max(added, removed) < codec.Unready
}

// stack is what a lookup reads, from the oldest data to the newest.
type stack struct {
	layers   []*layer
	runs     []run
	tables   []*pending.Table
	most     int64 // the highest count of a key: 1 in a set
	addsOnly bool  // so a key that is found anywhere is present
}

// settle applies a net change to what older data says of a value.
func (s *stack) settle(count uint32, net int64) uint32 {
	return uint32(min(max(int64(count)+net, 0), s.most))
}

// peek counts a value from the oldest live epoch on, or gives codec.Unready. It may fault.
func (s *stack) peek(value uint64, oldest int64) (count uint32) {
	for _, l := range s.layers {
		if l.Epoch < oldest {
			continue
		}
		n := l.peek(value)
		if n >= codec.Unready {
			return n
		}
		count = s.settle(count, int64(n))
	}
	for i := range s.runs {
		if s.runs[i].epoch < oldest || s.addsOnly && count > 0 {
			continue
		}
		net, ready := s.runs[i].peek(value)
		if !ready {
			return codec.Unready
		}
		count = s.settle(count, net)
	}
	for _, t := range s.tables {
		if t.Epoch >= oldest {
			count = s.settle(count, int64(t.Net(value)))
		}
	}
	return count
}

// workspace is the scratch memory of one goroutine's batch.
type workspace struct {
	values         []uint64
	counts, found  []uint32
	nets           []int32
	open, screened subset
	cold           []coldValue
	hashes         []adopted.Hashes
	repeats        table.Repeats
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// sized returns n elements of a reused slice, with any contents.
func sized[T any](s *[]T, n int) []T {
	if cap(*s) < n {
		*s = make([]T, n)
	}
	return (*s)[:n]
}

// subset is some values of a batch, with their indexes in it.
type subset struct {
	values []uint64
	at     []int32
}

func (s *subset) setAll(values []uint64) {
	s.values, s.at = append(s.values[:0], values...), sized(&s.at, len(values))
	for i := range s.at {
		s.at[i] = int32(i)
	}
}

// setWhere keeps the values of another subset, or of itself, whose count is 0 or, if found is 1, is not.
func (s *subset) setWhere(from *subset, counts []uint32, found uint64) {
	values, at, n := sized(&s.values, len(counts)), sized(&s.at, len(counts)), 0
	for i, count := range counts {
		values[n], at[n] = from.values[i], from.at[i]
		n += int((uint64(count)-1)>>63 ^ found) // a branch would be mispredicted
	}
	s.values, s.at = values[:n], at[:n]
}

// count looks values up from the oldest live epoch on. The result is part of w.
func (s *stack) count(w *workspace, values []uint64, oldest int64) ([]uint32, error) {
	counts, layers := sized(&w.counts, len(values)), s.layers
	for len(layers) > 0 && layers[len(layers)-1].Epoch < oldest {
		layers = layers[:len(layers)-1]
	}
	if len(layers) == 0 {
		clear(counts)
	} else {
		// The last layer is the likeliest to have a key.
		if err := layers[len(layers)-1].count(values, counts, &w.cold); err != nil {
			return nil, err
		}
		layers = layers[:len(layers)-1]
	}
	if len(layers)+len(s.runs)+len(s.tables) == 0 {
		return counts, nil
	}

	// Where keys cannot be removed, a value that was found needs no further look.
	open := &w.open
	open.setAll(values)
	narrow := func(found []uint32) {
		if s.addsOnly {
			open.setWhere(open, found, 0)
		}
	}
	narrow(counts)
	add := func(l *layer, to *subset, by int64) ([]uint32, error) {
		found := sized(&w.found, len(to.values))
		err := l.count(to.values, found, &w.cold)
		for i, n := range found {
			counts[to.at[i]] = s.settle(counts[to.at[i]], by*int64(n))
		}
		return found, err
	}
	for _, l := range slices.Backward(layers) {
		if l.Epoch < oldest {
			continue
		}
		found, err := add(l, open, 1)
		if err != nil {
			return nil, err
		}
		narrow(found)
	}
	for i := range s.runs {
		if r := &s.runs[i]; r.epoch >= oldest {
			if err := r.count(w, add); err != nil {
				return nil, err
			}
		}
	}
	for _, t := range s.tables {
		if t.Epoch < oldest {
			continue
		}
		nets := sized(&w.nets, len(open.values))
		t.Nets(open.values, nets)
		for i, net := range nets {
			counts[open.at[i]] = s.settle(counts[open.at[i]], int64(net))
		}
	}
	return counts, nil
}

// count has add apply the run's removals and adds to the values that are still open.
func (r *run) count(w *workspace, add func(l *layer, to *subset, by int64) ([]uint32, error)) error {
	candidates := &w.open
	if r.from > 0 {
		unfolded := sized(&w.found, len(candidates.values))
		for i, v := range candidates.values {
			_, below := bits.Sub64(v, r.from, 0)
			unfolded[i] = uint32(1 - below)
		}
		w.screened.setWhere(candidates, unfolded, 1)
		candidates = &w.screened
	}
	if r.removes != nil {
		if _, err := add(r.removes, candidates, -1); err != nil {
			return err
		}
	}
	if r.adds == nil {
		return nil
	}
	if r.screen != nil {
		passed := sized(&w.found, len(candidates.values))
		if err := r.screen.count(candidates.values, passed, &w.cold); err != nil {
			return err
		}
		w.screened.setWhere(candidates, passed, 1)
		candidates = &w.screened
	}
	_, err := add(r.adds, candidates, 1)
	return err
}

// contents is the layers and runs of one record, with their segments, which it holds.
type contents struct {
	stack
	osfs.Shared
	record   *format.Filter
	adopted  []*layer
	segments map[uint64]*segment // by file
	bytes    int64
	planned  int64 // the size of the first layer, once that is computed
}

// setContents publishes the layers and runs of a record. It keeps the segments
// that are open already, and takes others from made. The caller holds the log's lock.
func (f *filter) setContents(r *format.Filter, made map[uint64]*segment) {
	old := cmp.Or(f.contents, new(contents))
	c := &contents{record: r, segments: map[uint64]*segment{}, stack: stack{most: 1, addsOnly: !f.kind.Removes}}
	if f.kind.Counts {
		c.most = math.MaxUint32
	}
	open := func(l format.Layer) *layer {
		c.bytes += format.SizeOf(l).Bytes
		return newLayer(l, func(described format.Segment) *segment {
			s := cmp.Or(old.segments[described.File], made[described.File])
			if s == nil {
				s = f.store.newSegment(f.store.folder, f.id, l.Codec(), described)
			}
			if s.File != 0 && c.segments[s.File] == nil {
				s.Hold()
				c.segments[s.File] = s
			}
			return s
		})
	}
	openUnlessEmpty := func(l format.Layer) *layer {
		if len(l.Segments) == 0 {
			return nil
		}
		return open(l)
	}
	for _, l := range r.Layers {
		c.layers = append(c.layers, open(l))
	}
	for _, l := range r.Adopted {
		c.adopted = append(c.adopted, open(l))
		f.hasAdopted.Store(true)
	}
	for _, r := range r.Runs {
		c.runs = append(c.runs, run{r.Epoch, r.From, openUnlessEmpty(r.Screen), openUnlessEmpty(r.Adds), openUnlessEmpty(r.Removes)})
	}
	if old.record != nil && old.record.Same(r.Settings) == nil {
		c.planned = old.planned
	}
	c.Free = func() {
		for _, s := range c.segments {
			s.Release()
		}
	}
	c.Hold()
	if f.contents != nil {
		defer f.contents.Release()
	}
	f.contents = c
	f.limit.restart(f.kind, r)
	f.log.RevokeCredit()
	f.publish()
}

// markObsolete has the segments that a later record lacks deleted after their last use.
func (c *contents) markObsolete(kept map[uint64]*segment) {
	for file, s := range c.segments {
		s.Obsolete.Store(kept[file] == nil)
	}
}

// view is what a lookup reads: a filter's contents and tables at one moment. Only
// the newest table or the mirror changes, by gaining values. A view holds all that
// it refers to, and the filter holds its current view.
type view struct {
	// These are short cuts for single lookups.
	mirror  *bloom.Flat   // if there is nothing else
	probes  []bloom.Probe // of the layers, if they are all of Bloom pages and there is no run
	isBloom bool
	only    *sorted.Probe // of the one layer of sorted pages, if there is nothing else
	expiry  int64         // when the first of its epochs expires

	head *catalog.Head // in a read-only store
	tail *pending.Part // in a read-only store: where the writer appends

	stack
	contents *contents
	pins     atomic.Int32
	held     []*osfs.Shared
	views    *sync.WaitGroup // of the store, which waits for all views to go
}

// publish makes the filter's present state the view of new lookups. The caller holds the log's lock.
func (f *filter) publish() {
	c := f.contents
	if c == nil || f.view.Load() == nil && f.ctx.Err() != nil {
		return
	}
	v := &view{stack: c.stack, contents: c, held: []*osfs.Shared{&c.Shared}, views: &f.store.views}
	mirror, earliest := f.log.Mirror(), int64(math.MaxInt64)
	if mirror != nil {
		earlier := slices.Clip(v.layers[:max(len(v.layers)-1, 0)])
		v.layers = append(earlier, &layer{codec: format.BloomPages, bloom: mirror.Probe, isMirror: true})
		v.held = append(v.held, &mirror.Shared)
	}
	for _, p := range f.log.Parts() {
		earliest = min(earliest, p.Epoch)
		if t := p.Table(); t != nil && mirror == nil {
			v.tables, v.held = append(v.tables, t), append(v.held, &t.Shared)
		}
		v.held, v.tail = append(v.held, &p.Shared), p
	}
	if f.frozen != nil {
		for _, t := range f.frozen.tables {
			v.tables, v.held, earliest = append(v.tables, t), append(v.held, &t.Shared), min(earliest, t.Epoch)
		}
	}
	if f.following.Load() {
		v.head = &f.store.catalog.Head
	}
	v.isBloom = v.addsOnly && len(v.runs) == 0
	for _, l := range v.layers {
		earliest, v.isBloom = min(earliest, l.Epoch), v.isBloom && l.codec == format.BloomPages
		if v.isBloom {
			v.probes = append(v.probes, l.bloom)
		}
	}
	if len(v.layers) == 1 && v.layers[0].codec == format.SortedPages && len(v.runs)+len(v.tables) == 0 && v.tail == nil {
		v.only = &v.layers[0].sorted
	}
	if mirror != nil && len(v.layers) == 1 && len(v.runs) == 0 {
		v.mirror = &mirror.Flat
	}
	v.expiry = f.window.Expiry(earliest)
	for _, s := range v.held {
		s.Hold()
	}
	v.pins.Store(1)
	v.views.Add(1)
	f.view.Swap(v).release()
}

// pin keeps a view whole until release. It fails if the view is already gone.
func (v *view) pin() bool {
	for {
		n := v.pins.Load()
		if n == 0 || v.pins.CompareAndSwap(n, n+1) {
			return n > 0
		}
	}
}

func (v *view) release() {
	if v != nil && v.pins.Add(-1) == 0 {
		v.free()
	}
}

// releaseSoon is release for lookups, which must not wait for files to be deleted.
func (v *view) releaseSoon() {
	if v.pins.Add(-1) == 0 {
		go v.free()
	}
}

func (v *view) free() {
	for _, s := range v.held {
		s.Release()
	}
	v.views.Done()
}
