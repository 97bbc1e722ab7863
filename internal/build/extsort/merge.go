package extsort

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/filterstore/filterstore/internal/codec/sorted"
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

// reach says what one round of gathering may take from a cursor: at most quota
// values, which lie from head to limit.
type reach struct {
	head, limit uint64
	quota       int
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
	consume  bool   // the runs' blocks are free once read
	chunks   uint64 // in all the runs
	cursors  []cursor
	reaches  []reach // one for each cursor, apart so that a scan of them is quick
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
		m.chunks += run.chunks
		m.cursors = append(m.cursors, cursor{
			run: run, block: memory.take(file.blockWords), room: memory.takeRun(2*file.pageLimit, multiset),
		})
	}
	// The runs share a batch by their lengths, so that all use up their quota together.
	n := min(max(leafLen, len(runs)*file.minQuota()), len(memory)/(batches*batchWords))
	for _, run := range runs {
		quota := 1 + int(uint64(n-len(runs))*run.chunks/m.chunks)
		m.reaches = append(m.reaches, reach{quota: min(quota, file.pageLimit)})
	}
	for range batches {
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
	for i := range m.cursors {
		if err := m.refill(i); err != nil {
			m.full <- &batch{err: err}
			return
		}
	}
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

// gather fills b in rounds. Each takes the widest next range in which no run
// exceeds its quota.
func (m *merger) gather(b *batch) error {
	b.values = b.values[:0]
	b.surplus, _ = b.surplus.Cut(0)
	for {
		last, most, before := uint64(math.MaxUint64), 0, len(b.values)
		for _, r := range m.reaches {
			last = min(last, r.limit)
		}
		for _, r := range m.reaches {
			if r.head <= last {
				most += r.quota
			}
		}
		if before+most > cap(b.values) {
			return nil
		}
		for i, r := range m.reaches {
			if r.head > last {
				continue
			}
			m.cursors[i].moveTo(b, last, r.quota)
			if err := m.refill(i); err != nil {
				return err
			}
		}
		if len(b.values) == before {
			return nil
		}
	}
}

// moveTo moves the values up to last, of which there are at most quota, to b.
func (c *cursor) moveTo(b *batch, last uint64, quota int) {
	var piece sorted.Run
	piece, c.rest = c.rest.Cut(sorted.UpTo(c.rest.Values[:min(len(c.rest.Values), quota)], last))
	b.values = append(b.values, piece.Values...)
	counted := min(c.counted, len(piece.Values))
	c.counted -= counted
	for i, count := range piece.Counts[:counted] {
		if count > 1 {
			b.surplus.Values = append(b.surplus.Values, piece.Values[i])
			b.surplus.Counts = append(b.surplus.Counts, count-1)
		}
	}
}

// refill decodes pages until cursor i has its quota or its run ends, and updates
// its reach.
func (m *merger) refill(i int) (err error) {
	c, r := &m.cursors[i], &m.reaches[i]
	for len(c.rest.Values) < r.quota && (len(c.pages) > 0 || c.run.block != noBlock) {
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
	r.head, r.limit = math.MaxUint64, math.MaxUint64
	if len(c.rest.Values) > 0 {
		r.head = c.rest.Values[0]
	}
	if len(c.rest.Values) >= r.quota {
		r.limit = c.rest.Values[r.quota-1]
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
