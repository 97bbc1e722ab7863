package extsort

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/filterstore/filterstore/internal/sorted"
)

// Runs are merged a range at a time. One goroutine reads them and gathers each
// range into a batch, others sort the batches, and the caller takes them in order.
const (
	batches    = 4
	batchWords = 4 // for each value: itself, its spare, and a surplus with its count
)

// arena hands out parts of the caller's memory.
type arena []uint64

func (a *arena) take(words int) []uint64 {
	taken := (*a)[:words:words]
	*a = (*a)[words:]
	return taken
}

// takeRun returns an empty buffer for n values, and their counts if wanted.
func (a *arena) takeRun(n int, counted bool) sorted.Run {
	r := sorted.Run{Values: a.take(n)[:0]}
	if counted {
		r.Counts = asCounts(a.take((n + 1) / 2))[:0]
	}
	return r
}

// cursor reads one run.
type cursor struct {
	run   spilled
	block []uint64
	pages []byte     // the part of block not yet decoded
	room  sorted.Run // empty, with capacity for two pages
	rest  sorted.Run // in room: decoded and not yet gathered

	// counted is the length of the prefix of rest that may have counts above 1.
	counted int
}

func (f *blockFile) cursorWords() int { return f.blockWords + 3*f.pageLimit }

// minQuota is the least that a batch must be able to take from each run for the
// visit to be worth its cost.
func (f *blockFile) minQuota() int { return f.pageLimit / 8 }

// fanIn returns how many runs can be merged at once in so many words.
func (f *blockFile) fanIn(words int) int {
	return words / (f.cursorWords() + batches*batchWords*f.minQuota())
}

// batch is the values of all runs in one range.
type batch struct {
	values, spare []uint64
	surplus       sorted.Run // counts above 1, less 1; ascending within each run

	result sorted.Run
	err    error
	ready  sync.WaitGroup
}

// merger is one pass over some runs.
type merger struct {
	file     *blockFile
	multiset bool
	consume  bool // the runs' blocks are free once read
	cursors  []cursor
	quota    int // the most values that a batch takes from one run
	decoded  sorted.Run

	empty, full chan *batch
	stop        chan struct{}
	workers     sync.WaitGroup

	lent *batch // the one that the caller is reading
	err  error
}

// startMerge starts to merge at most file.fanIn(len(memory)) runs.
func startMerge(file *blockFile, runs []spilled, memory arena, multiset, consume bool) *merger {
	m := &merger{
		file: file, multiset: multiset, consume: consume,
		empty: make(chan *batch, batches), full: make(chan *batch, batches), stop: make(chan struct{}),
	}
	for _, run := range runs {
		m.cursors = append(m.cursors, cursor{
			run: run, block: memory.take(file.blockWords), room: memory.takeRun(2*file.pageLimit, multiset),
		})
	}
	m.quota = min(max(leafLen/len(runs), file.minQuota()), file.pageLimit, len(memory)/(batches*batchWords*len(runs)))
	for range batches {
		n := m.quota * len(runs)
		m.empty <- &batch{values: memory.take(n), spare: memory.take(n), surplus: memory.takeRun(n, true)}
	}
	m.workers.Go(m.readAhead)
	return m
}

// next is the merged Source.
func (m *merger) next() (sorted.Run, error) {
	if m.err != nil {
		return sorted.Run{}, m.err
	}
	if m.lent != nil {
		m.empty <- m.lent
	}
	if m.lent = <-m.full; m.lent == nil {
		return sorted.Run{}, nil
	}
	m.lent.ready.Wait()
	m.err = m.lent.err
	return m.lent.result, m.err
}

// close waits until nothing uses the memory.
func (m *merger) close() {
	close(m.stop)
	m.workers.Wait()
}

func (m *merger) readAhead() {
	defer close(m.full)
	for {
		var b *batch
		select {
		case b = <-m.empty:
		case <-m.stop:
			return
		}
		b.result = sorted.Run{}
		if b.err = m.gather(b); b.err != nil || len(b.values) == 0 {
			m.full <- b
			return
		}
		b.ready.Add(1)
		m.workers.Go(func() {
			defer b.ready.Done()
			b.sort(m.multiset)
		})
		m.full <- b
	}
}

// gather fills b with the widest next range in which no run exceeds its quota.
func (m *merger) gather(b *batch) error {
	last := uint64(math.MaxUint64)
	for i := range m.cursors {
		c := &m.cursors[i]
		if err := m.refill(c); err != nil {
			return err
		}
		if len(c.rest.Values) >= m.quota {
			last = min(last, c.rest.Values[m.quota-1])
		}
	}
	b.values = b.values[:0]
	b.surplus, _ = b.surplus.Cut(0)
	for i := range m.cursors {
		c := &m.cursors[i]
		var piece sorted.Run
		piece, c.rest = c.rest.Cut(sorted.UpTo(c.rest.Values[:min(len(c.rest.Values), m.quota)], last))
		b.values = append(b.values, piece.Values...)
		counted := min(c.counted, len(piece.Values))
		c.counted -= counted
		for j, count := range piece.Counts[:counted] {
			if count > 1 {
				b.surplus.Values = append(b.surplus.Values, piece.Values[j])
				b.surplus.Counts = append(b.surplus.Counts, count-1)
			}
		}
	}
	return nil
}

// refill decodes pages until c has its quota or its run ends.
func (m *merger) refill(c *cursor) (err error) {
	for len(c.rest.Values) < m.quota && (len(c.pages) > 0 || c.run.block != noBlock) {
		if len(c.pages) == 0 {
			block := c.run.block
			if c.pages, err = m.file.read(&c.run, c.block); err != nil {
				return err
			}
			if m.consume {
				m.file.release(block)
			}
			continue
		}
		page, err := sorted.Decode((*sorted.Page)(c.pages), &m.decoded)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		c.pages = c.pages[sorted.PageSize:]
		if len(c.rest.Values)+len(page.Values) > cap(c.rest.Values) {
			moved := c.room
			moved.Extend(c.rest)
			c.rest = moved
		}
		c.rest.Extend(page)
		if page.Counts != nil && m.multiset {
			c.counted = len(c.rest.Values)
		}
	}
	return nil
}

func (b *batch) sort(multiset bool) {
	r, idle := sortRun(b.values, b.spare[:len(b.values)], multiset, 1)
	if len(b.surplus.Values) > 0 && r.Counts == nil {
		r.Counts = sorted.AppendOnes(asCounts(idle)[:0], len(r.Values))
	}
	at := 0
	for i, v := range b.surplus.Values {
		if v < r.Values[at] { // the next run's surplus begins
			at, _ = slices.BinarySearch(r.Values, v)
		}
		at += sorted.UpTo(r.Values[at:], v) - 1
		r.Counts[at] = sorted.AddCounts(r.Counts[at], b.surplus.Counts[i])
	}
	b.result = r
}
