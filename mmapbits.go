package filterstore

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// This file is how lookups reach a segment's pages. A segment is mapped at its
// first use, and each page is verified at its first touch. A batch reads the pages
// that are on disk together.

// mapFile maps the segment, and asks for its tail without waiting.
func (s *segment) mapFile() error {
	if s.opened.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mapping == nil {
		m, err := &osfs.Mapping{Data: s.inExport}, error(nil)
		if s.inExport == nil {
			m, err = s.store.folder.FS.Map(s.path, false)
		}
		if err != nil {
			return damage.Classify(s.path, err)
		}
		if err := s.checkSize(int64(len(m.Data))); err != nil {
			m.Close()
			return err
		}
		s.mapping = m
		s.span.Attach(m.Data)
		s.mapped.Store(true)
	}
	s.mapping.WillNeed(s.pageBytes(), maxTailSize)
	return nil
}

// open verifies the tail of a mapped segment.
func (s *segment) open() error {
	if s.opened.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.guard(func() error {
		t, err := s.parseTail(s.mapping.Data[s.pageBytes():])
		if err == nil && s.tail.sums == nil {
			s.tail = t
		}
		if err == nil && len(t.index) > 0 && s.sorted.Open(&s.span, t.index) != nil {
			err = damage.In(s.path, "its index is not that of its pages")
		}
		s.opened.Store(err == nil)
		return err
	})
}

func (s *segment) guard(f func() error) (err error) {
	if osfs.Guard(func() { err = f() }) {
		return damage.Faulted(s.path)
	}
	return err
}

func (s *segment) page(n int) *[pageSize]byte { return s.span.Page(uint64(n)) }

// touch verifies a page of an open segment, unless that was done. It may fault.
func (s *segment) touch(n int) error {
	if s.span.IsReady(uint64(n)) {
		return nil
	}
	if err := s.checkPages(s.tail, n, s.page(n)[:]); err != nil {
		return err
	}
	s.span.MarkReady(uint64(n))
	if s.codec == format.SortedPages {
		s.sorted.Learn(n)
	}
	return nil
}

// checkWhole finds a file that was cut while it was mapped.
func (s *segment) checkWhole() error {
	return s.guard(func() error {
		if s.span.Whole() {
			return nil
		}
		return damage.Faulted(s.path)
	})
}

// forget has every page verified again: the kernel may have evicted it, and
// would read it back from the disk unchecked.
func (s *segment) forget() {
	if s.File == 0 {
		return
	}
	s.mu.Lock() // keeps open from running between the next two lines
	s.sorted.Close()
	s.opened.Store(false)
	s.mu.Unlock()
	s.span.Forget()
}

// warm does all first touches of a segment that was just written, so that lookups need not.
func (s *segment) warm() error {
	if err := s.mapFile(); err != nil {
		return err
	}
	if err := s.open(); err != nil {
		return err
	}
	return s.guard(func() (err error) {
		for n := 0; n < s.Pages && err == nil; n++ {
			err = s.touch(n)
		}
		return err
	})
}

// readMapped is readWithTail for a file that can only be reached through its mapping.
func (s *segment) readMapped(first int, pages []byte) (rawTail []byte, err error) {
	if err := s.mapFile(); err != nil {
		return nil, err
	}
	s.mapping.WillNeed(first*pageSize, len(pages))
	err = s.guard(func() error {
		copy(pages, s.mapping.Data[first*pageSize:])
		rawTail = slices.Clone(s.mapping.Data[s.pageBytes():])
		return s.checkCopy(rawTail, first, pages)
	})
	return rawTail, err
}

// mappedSegments returns the segments of some filters that lookups have read.
func mappedSegments(filters []*filter) (segments []*segment) {
	for _, f := range filters {
		v := f.view.Load()
		if v == nil {
			continue
		}
		for _, s := range v.contents.segments {
			if s.mapped.Load() {
				segments = append(segments, s)
			}
		}
	}
	return segments
}

// trust decides how long verified pages are read without being verified again.
type trust struct {
	faults int64  // of the process, at the last time that all pages were forgotten
	quiet  int    // ticks since then
	next   uint64 // the file to forget next
}

// tick forgets every page soon after the kernel has read any back from the disk.
// Otherwise it forgets one segment's worth in turn, which costs lookups under 1% of a core.
func (t *trust) tick(segments []*segment) {
	const leastQuiet = 3
	pages := format.MaxPages
	t.quiet++
	if faults := osfs.DiskFaults(); faults != t.faults && t.quiet >= leastQuiet {
		t.faults, t.quiet, pages = faults, 0, math.MaxInt
	}
	slices.SortFunc(segments, func(a, b *segment) int { return cmp.Compare(a.File-t.next, b.File-t.next) })
	for _, s := range segments {
		pages -= s.Pages
		if pages < 0 {
			t.next = s.File
			return
		}
		s.forget()
	}
}

// coldValue is a stored value whose page is not verified, and so may be on disk.
type coldValue struct {
	value   uint64
	segment *segment
	index   int32 // in the batch
	page    int32
}

const (
	// A batch that takes this long for a value is waiting for something.
	slowValue = time.Microsecond
	// Values between two looks at the clock: few while in doubt, else many.
	doubtfulStep, sureStep = 64, 2048
	// Pages that are requested ahead of the one being read: enough to fill a
	// disk's queue, and few enough not to be evicted before their turn.
	readAhead = 1024
)

// count sets counts[i] for values[i]. cold is scratch space.
func (l *layer) count(values []uint64, counts []uint32, cold *[]coldValue) error {
	switch {
	case l.isMirror:
		l.peekBatch(values, counts)
		return nil
	case len(l.segments) == 0 || len(values) == 0:
		clear(counts)
		return nil
	}
	var (
		err   error
		whole bool
	)
	*cold = (*cold)[:0]
	osfs.Guard(func() {
		l.countWarm(values, counts, cold)
		if len(*cold) > 0 {
			err = l.countCold(*cold, counts)
		}
		whole = err == nil && l.whole(values)
	})
	clear(*cold)
	if err != nil || whole {
		return err
	}
	return cmp.Or(l.findDamage(), damage.Faulted(l.segmentOf(l.stored(values[0])).path))
}

// whole reports whether no file was cut while the values were counted. It may fault.
func (l *layer) whole(values []uint64) bool {
	if 4*len(values) >= len(l.spans) {
		return codec.AllWhole(l.spans)
	}
	return !slices.ContainsFunc(values, func(v uint64) bool { return !l.segmentOf(l.stored(v)).span.Whole() })
}

// findDamage names a file that is cut, or of which the disk fails to read a
// page. That is worth reading them all.
func (l *layer) findDamage() error {
	for _, s := range l.segments {
		if err := s.checkWhole(); err != nil {
			return err
		}
	}
	for _, s := range l.segments {
		if s.mapped.Load() {
			s.forget()
			if err := s.warm(); err != nil {
				return err
			}
		}
	}
	return nil
}

// countWarm counts the values whose pages were verified. If those turn out to
// have been evicted, it forgets them all, so that the rest are read together.
func (l *layer) countWarm(values []uint64, counts []uint32, cold *[]coldValue) {
	if len(values) <= doubtfulStep {
		*cold = l.countVerified(values, counts, *cold, 0)
		return
	}
	var (
		start   = time.Now()
		before  time.Duration
		faults  int64
		suspect bool
	)
	for at, step := 0, doubtfulStep; at < len(values); {
		end := min(at+step, len(values))
		*cold = l.countVerified(values[at:end], counts[at:end], *cold, at)
		now := time.Since(start)
		slow := now-before > time.Duration(end-at)*slowValue
		step = min(8*step, sureStep)
		switch {
		case slow && suspect && osfs.DiskFaults() > faults:
			for _, s := range l.segments {
				s.forget()
			}
		case slow:
			faults, step = osfs.DiskFaults(), doubtfulStep
		}
		at, before, suspect = end, now, slow
	}
}

// countVerified counts the values whose pages are verified. It appends the others
// to cold, with their index plus offset. It may fault.
func (l *layer) countVerified(values []uint64, counts []uint32, cold []coldValue, offset int) []coldValue {
	if l.peekBatch(values, counts) {
		return cold
	}
	for i, v := range values {
		if counts[i] == codec.Unready {
			cold = append(cold, coldValue{value: l.stored(v), index: int32(offset + i)})
		}
	}
	return cold
}

// countCold reads in the order of the files, and asks the kernel for pages well before it needs them.
func (l *layer) countCold(cold []coldValue, counts []uint32) error {
	// So many values need nearly every page, and reading all is cheaper than sorting.
	all := len(cold) > readAhead && int64(len(cold))*pageSize > 2*format.SizeOf(l.Layer).Bytes
	if !all {
		slices.SortFunc(cold, func(a, b coldValue) int { return cmp.Compare(a.value, b.value) })
	}
	var previous *segment
	for i := range cold {
		s := l.segmentOf(cold[i].value)
		cold[i].segment = s
		if s != previous {
			if err := s.mapFile(); err != nil {
				return err
			}
		}
		previous = s
	}
	for i := range cold {
		c := &cold[i]
		if err := c.segment.open(); err != nil {
			return err
		}
		c.page = int32(l.pageOf(c.segment, c.value))
	}
	if len(cold) == 1 {
		l.readOnIfBusy(cold[0].segment)
	}
	for i := 0; all && i < len(l.segments); i++ {
		if s := l.segments[i]; s.mapped.Load() {
			s.mapping.WillNeed(0, s.pageBytes())
		}
	}
	asked := 0
	for i, c := range cold {
		if !all && len(cold) > 1 && i%(readAhead/4) == 0 {
			upTo := min(i+readAhead, len(cold))
			request(cold[asked:upTo])
			asked = upTo
		}
		if err := c.segment.touch(int(c.page)); err != nil {
			return err
		}
		counts[c.index] = l.inPage(c.segment.page(int(c.page)), c.value)
	}
	return nil
}

// readOnIfBusy requests a whole segment once single lookups have read a good
// part of it page by page, provided that the layer is sure to fit in memory.
func (l *layer) readOnIfBusy(s *segment) {
	const share, mostSegments = 32, 16
	if len(l.segments) <= mostSegments && s.File != 0 && int(s.singleReads.Add(1)) == s.Pages/share {
		s.mapping.WillNeed(0, s.pageBytes())
	}
}

// request asks for the pages of sorted values, neighbours in one call.
func request(cold []coldValue) {
	for len(cold) > 0 {
		first, n := cold[0], 1
		for n < len(cold) && cold[n].segment == first.segment && cold[n].page-cold[n-1].page <= 1 {
			n++
		}
		if n > 1 || !first.segment.span.IsReady(uint64(first.page)) {
			first.segment.mapping.WillNeed(int(first.page)*pageSize, int(cold[n-1].page-first.page+1)*pageSize)
		}
		cold = cold[n:]
	}
}
