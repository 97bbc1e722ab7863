package filterstore

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/stack"
	"github.com/filterstore/filterstore/internal/work"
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

// mapped returns the segments that lookups have read.
func (c *contents) mapped() (segments []*segment) {
	for _, s := range c.segments {
		if s.mapped.Load() {
			segments = append(segments, s)
		}
	}
	return segments
}

// busyTraffic is the number of lookups in a tick from which verifying all
// pages in one sweep costs less than having each verified at its next use.
func (c *contents) busyTraffic() int64 { return max(c.bytes/pageSize/8, 512) }

// noteTraffic counts lookups. It writes nothing once the filter is busy, so that cores do not contend.
func (f *filter) noteTraffic(c *contents, values int) {
	if f.traffic.Load() < c.busyTraffic() {
		f.traffic.Add(int64(values))
	}
}

// trust decides how long verified pages are read without being verified again.
type trust struct {
	faults int64  // of the process, at the last time that all pages were due
	quiet  int    // ticks since then
	next   uint64 // the file that is due next

	verifying, gathering work.Token // of the two sweeps
}

// tick makes every page due soon after the kernel has read any back from the disk.
// Otherwise one segment's worth is due in turn, which costs lookups under 1% of a core.
// Due pages are forgotten or, where lookups would soon need them all, verified in the background.
func (t *trust) tick(s *Store, filters []*filter) {
	const leastQuiet = 3
	var all, hot, scattered []*segment
	isHot := map[*segment]bool{}
	for _, f := range filters {
		v := f.view.Load()
		if v == nil || !v.pin() {
			continue
		}
		defer v.releaseSoon()
		busy := f.traffic.Swap(0) >= v.contents.busyTraffic()
		for _, m := range v.contents.mapped() {
			all = append(all, m)
			if busy && m.span.ReadyPages() >= m.Pages-m.Pages/4 {
				isHot[m] = true
			}
			if isHot[m] && !m.gathered.Load() {
				scattered = append(scattered, m)
			}
		}
	}
	pages := format.MaxPages
	t.quiet++
	if faults := osfs.DiskFaults(); faults != t.faults && t.quiet >= leastQuiet {
		t.faults, t.quiet, pages = faults, 0, math.MaxInt
	}
	slices.SortFunc(all, func(a, b *segment) int { return cmp.Compare(a.File-t.next, b.File-t.next) })
	for _, m := range all {
		pages -= m.Pages
		if pages < 0 {
			t.next = m.File
			break
		}
		if isHot[m] {
			hot = append(hot, m)
		} else {
			m.forget()
		}
	}
	s.sweep(&t.verifying, hot, (*segment).verifyAgain, (*segment).forget)
	s.sweep(&t.gathering, scattered, (*segment).gather, func(*segment) {})
}

// sweep tries a job on each segment in the background. Those that it does not get to are passed to otherwise:
// all of them if the last sweep with this token is still running, and the rest once the job has failed.
func (s *Store) sweep(t *work.Token, segments []*segment, job func(*segment) bool, otherwise func(*segment)) {
	if len(segments) == 0 {
		return
	}
	for _, m := range segments {
		m.Hold()
	}
	run := func(going bool) {
		for _, m := range segments {
			going = going && s.jobs.Ctx.Err() == nil && job(m)
			if !going {
				otherwise(m)
			}
			m.Release()
		}
	}
	release := t.TryTake()
	if release == nil {
		run(false)
		return
	}
	runInTurn := func() {
		defer release()
		run(true)
	}
	if s.tuning.Manual || !s.jobs.Start(runInTurn) {
		runInTurn()
	}
}

// verifyAgain checks the tail and the pages that are ready, which stay ready meanwhile. It reports
// false for damage, and if so many pages were evicted that the segment is better left to its lookups.
func (s *segment) verifyAgain() bool {
	const step = 64
	mostFaults := osfs.DiskFaults() + int64(s.Pages/16+step/2)
	err := s.guard(func() error {
		t, err := s.parseTail(s.mapping.Data[s.pageBytes():])
		for n := 0; n < s.Pages && err == nil; n++ {
			if n%step == step-1 && osfs.DiskFaults() > mostFaults {
				return errEnough
			}
			if s.span.IsReady(uint64(n)) {
				err = s.checkPages(t, n, s.page(n)[:])
			}
		}
		return err
	})
	return err == nil
}

// gather has the kernel move the segment into huge pages. A cold read leaves it in small
// ones, and in a filter of gigabytes nearly every lookup then waits for the page tables too.
func (s *segment) gather() bool {
	s.gathered.Store(true)
	s.mapping.Gather()
	return true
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

// mappedLayer is a layer with the segments whose pages it reads.
type mappedLayer struct {
	*stack.Layer
	segments []*segment
}

func newLayer(r format.Layer, segmentOf func(format.Segment) *segment) *stack.Layer {
	var (
		l       mappedLayer
		spans   []*codec.Span
		indexed []*sorted.Segment
	)
	for _, described := range r.Segments {
		s := segmentOf(described)
		l.segments, spans, indexed = append(l.segments, s), append(spans, &s.span), append(indexed, &s.sorted)
	}
	l.Layer = stack.NewLayer(r, spans, indexed)
	l.Count = l.count
	return l.Layer
}

// count is Layer.Count.
func (l *mappedLayer) count(values []uint64, counts []uint32) error {
	if len(l.segments) == 0 || len(values) == 0 {
		clear(counts)
		return nil
	}
	var (
		err   error
		whole bool
	)
	osfs.Guard(func() {
		if !l.countWarm(values, counts) {
			err = l.countUnready(values, counts)
		}
		whole = err == nil && l.Whole(values)
	})
	if err != nil || whole {
		return err
	}
	return cmp.Or(l.findDamage(), damage.Faulted(l.segments[l.SegmentOf(l.Stored(values[0]))].path))
}

// findDamage names a file that is cut, or of which the disk fails to read a
// page. That is worth reading them all.
func (l *mappedLayer) findDamage() error {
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

// countWarm counts the values whose pages were verified, and reports whether those were all. If many
// of the pages turn out to have been evicted, it forgets them all, so that the rest are read together.
func (l *mappedLayer) countWarm(values []uint64, counts []uint32) (ready bool) {
	const manyFaults = doubtfulStep / 16
	if len(values) <= doubtfulStep {
		return l.PeekBatch(values, counts)
	}
	var (
		start   = time.Now()
		before  time.Duration
		faults  int64
		suspect bool
	)
	ready = true
	for at, step := 0, doubtfulStep; at < len(values); {
		end := min(at+step, len(values))
		ready = l.PeekBatch(values[at:end], counts[at:end]) && ready
		now := time.Since(start)
		slow := now-before > time.Duration(end-at)*slowValue
		step = min(8*step, sureStep)
		switch {
		case slow && suspect && osfs.DiskFaults() >= faults+manyFaults:
			for _, s := range l.segments {
				s.forget()
			}
		case slow:
			faults, step = osfs.DiskFaults(), doubtfulStep
		}
		at, before, suspect = end, now, slow
	}
	return ready
}

var coldLists = sync.Pool{New: func() any { return new([]coldValue) }}

// countUnready counts the values that countWarm has left.
func (l *mappedLayer) countUnready(values []uint64, counts []uint32) error {
	list := coldLists.Get().(*[]coldValue)
	cold := (*list)[:0]
	for i, v := range values {
		if counts[i] == codec.Unready {
			cold = append(cold, coldValue{value: l.Stored(v), index: int32(i)})
		}
	}
	err := l.countCold(cold, counts)
	clear(cold) // the pool must not keep segments alive
	*list = cold
	coldLists.Put(list)
	return err
}

// countCold reads in the order of the files, and asks the kernel for pages well before it needs them.
func (l *mappedLayer) countCold(cold []coldValue, counts []uint32) error {
	// So many values need nearly every page, and reading all is cheaper than sorting.
	all := len(cold) > readAhead && int64(len(cold))*pageSize > 2*format.SizeOf(l.Layer.Layer).Bytes
	if !all {
		slices.SortFunc(cold, func(a, b coldValue) int { return cmp.Compare(a.value, b.value) })
	}
	var previous *segment
	for i := range cold {
		s := l.segments[l.SegmentOf(cold[i].value)]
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
		c.page = int32(min(l.PageOf(c.segment.tail.index, c.value), max(c.segment.Pages-1, 0)))
	}
	if len(cold) == 1 {
		l.readOnIfBusy(cold[0].segment)
	}
	for i := 0; all && i < len(l.segments); i++ {
		if s := l.segments[i]; s.mapped.Load() {
			s.readWhole()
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
		counts[c.index] = l.InPage(c.segment.page(int(c.page)), c.value)
	}
	return nil
}

// readWhole has the kernel read all pages of a mapped segment. Where it can be made to read
// them as huge pages, that is several times faster, and so are the lookups afterwards.
func (s *segment) readWhole() {
	if s.inExport != nil || s.span.ReadyPages() > 0 || !s.store.folder.FS.ReadAsHugePages(s.path) {
		s.mapping.WillNeed(0, s.pageBytes())
	}
}

// readOnIfBusy requests a whole segment once single lookups have read a good
// part of it page by page, provided that the layer is sure to fit in memory.
func (l *mappedLayer) readOnIfBusy(s *segment) {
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
