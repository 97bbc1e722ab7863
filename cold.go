package filterstore

import (
	"cmp"
	"slices"
	"time"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
)

// This file counts a batch in one layer, whether its pages are in memory or on disk.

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
	if len(l.segments) == 0 {
		clear(counts)
		return nil
	}
	var (
		err   error
		whole bool
	)
	*cold = (*cold)[:0]
	osfs.Guard(func() {
		if l.countWarm(values, counts, cold); len(*cold) > 0 {
			err = l.countCold(*cold, counts)
		}
		whole = err == nil && l.whole(values)
	})
	if clear(*cold); err != nil || whole {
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
		if s.isMapped() {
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
		*cold = l.peekBatch(values, counts, *cold, 0)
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
		*cold = l.peekBatch(values[at:end], counts[at:end], *cold, at)
		now := time.Since(start)
		slow := now-before > time.Duration(end-at)*slowValue
		switch step = min(8*step, sureStep); {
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

// countCold reads in the order of the files, and asks the kernel for pages well before it needs them.
func (l *layer) countCold(cold []coldValue, counts []uint32) error {
	// So many values need nearly every page, and reading all is cheaper than sorting.
	all := len(cold) > readAhead && int64(len(cold))*pageSize > 2*sizeOf(l).bytes
	if !all {
		slices.SortFunc(cold, func(a, b coldValue) int { return cmp.Compare(a.value, b.value) })
	}
	var previous *segment
	for i := range cold {
		s := l.segmentOf(cold[i].value)
		if cold[i].segment = s; s != previous {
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
		if s := l.segments[i]; s.isMapped() {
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
