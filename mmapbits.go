package filterstore

import (
	"cmp"
	"math"
	"slices"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

// This file is a segment as lookups see it: mapped at first use, and each page
// verified at first touch.

// mapFile maps the segment, and asks for its tail without waiting.
func (s *segment) mapFile() error {
	if s.opened.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mapping == nil {
		m, err := s.folder.FS.Map(s.path, false)
		if err != nil {
			return damage.Classify(s.path, err)
		}
		if err := s.checkSize(int64(len(m.Data))); err != nil {
			m.Close()
			return err
		}
		s.mapping = m
		s.span.Attach(m.Data)
	}
	s.mapping.WillNeed(s.pageBytes(), maxTailSize)
	return nil
}

func (s *segment) isMapped() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mapping != nil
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
		if err == nil && len(t.index) > 0 {
			err = s.blame(s.sorted.Open(&s.span, t.index))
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
	if len(s.tail.index) > 0 {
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
	s.mu.Lock() // or an open beside this could leave only one of the two closed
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

func (s *segment) readMapped(first int, pages []byte) error {
	if err := s.open(); err != nil {
		return err
	}
	s.mapping.WillNeed(first*pageSize, len(pages))
	return s.guard(func() error {
		copy(pages, s.mapping.Data[first*pageSize:])
		return s.checkPages(s.tail, first, pages)
	})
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
	pages := record.MaxPages
	t.quiet++
	if faults := osfs.DiskFaults(); faults != t.faults && t.quiet >= leastQuiet {
		t.faults, t.quiet, pages = faults, 0, math.MaxInt
	}
	slices.SortFunc(segments, func(a, b *segment) int { return cmp.Compare(a.File-t.next, b.File-t.next) })
	for _, s := range segments {
		if pages -= s.Pages; pages < 0 {
			t.next = s.File
			return
		}
		s.forget()
	}
}
