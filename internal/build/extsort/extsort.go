// Package extsort sorts any number of uint64 values in bounded memory.
//
// Input that fits half the memory is sorted there. More is sorted in chunks,
// which go to a scratch file as runs of sorted pages and are then merged.
package extsort

import (
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"sync"

	"github.com/filterstore/filterstore/internal/codec/sorted"
)

// MinMemory is the fewest words that a Sorter can work in.
const MinMemory = 32 << 10

// Scratch is where runs are kept. Several goroutines may use it at once, on
// ranges that do not overlap.
type Scratch interface {
	io.ReaderAt
	io.WriterAt
}

// ErrDamaged reports that the scratch file did not give back what was written.
var ErrDamaged = errors.New("scratch data is damaged")

var (
	errClosed    = errors.New("extsort: the sorter is closed")
	errAddEnded  = errors.New("extsort: Add after Sorted")
	errPassEnded = errors.New("extsort: a later pass has ended this one")
)

// Sorter collects values and gives them back in order. Its methods and Sources
// must be called one at a time. A failure to spill or merge is final.
type Sorter struct {
	memory   []uint64
	open     func() (Scratch, error)
	multiset bool
	added    uint64

	// Until the first spill filling.values spans the values of all chunks.
	chunks  []chunk
	filling chunk
	idle    chan chunk
	workers sync.WaitGroup
	file    blockFile

	ended  bool
	result sorted.Run // if nothing was spilled
	pass   int
	merger *merger

	mu   sync.Mutex // guards runs and err while chunks are being spilled
	runs []spilled
	err  error
}

// chunk is the memory to collect, sort and write one run.
type chunk struct{ values, spare, block []uint64 }

// New returns a Sorter that works in memory, which must have at least MinMemory
// words, and touches only as much as the input needs. It calls open at the first
// spill, if there is one. A multiset counts repeats; otherwise they are dropped.
func New(memory []uint64, open func() (Scratch, error), multiset bool) *Sorter {
	s := &Sorter{memory: memory, open: open, multiset: multiset}
	if len(memory) < MinMemory {
		s.err = fmt.Errorf("extsort: %d words of memory, need %d", len(memory), MinMemory)
		return s
	}
	// Blocks and pages shrink with the memory, to keep merges wide.
	s.file.blockWords = (blockHeaderSize + min(max(len(memory)>>20, 1), 64)*sorted.PageSize) / 8
	s.file.pageLimit = min(len(memory)/64, 4096)

	// Long runs make the scratch file small, so only ample memory is cut finer for
	// more cores. Positions within a chunk must fit 32 bits.
	n := max(2, min(runtime.GOMAXPROCS(0), len(memory)>>24))
	size := min((len(memory)/n-s.file.blockWords)/2, math.MaxInt32/n)
	rest := arena(memory)
	s.filling = chunk{values: rest.take(n * size)[:0], spare: rest.take(n * size)}
	values, spare := arena(s.filling.values[:n*size]), arena(s.filling.spare)
	for range n {
		s.chunks = append(s.chunks, chunk{values.take(size), spare.take(size), rest.take(s.file.blockWords)})
	}
	s.idle = make(chan chunk, n)
	return s
}

// Add copies values. Its error may come from spilling earlier ones.
func (s *Sorter) Add(values []uint64) error {
	if err := s.failure(); err != nil {
		return err
	}
	if s.ended {
		return errAddEnded
	}
	for {
		c := &s.filling
		n := min(len(values), cap(c.values)-len(c.values))
		c.values, values = append(c.values, values[:n]...), values[n:]
		s.added += uint64(n)
		if len(values) == 0 {
			return nil
		}
		if err := s.makeRoom(); err != nil {
			return err
		}
	}
}

// Len returns the number of values added, repeats included.
func (s *Sorter) Len() uint64 { return s.added }

// makeRoom starts to spill what is full, and waits for a chunk to fill next.
func (s *Sorter) makeRoom() error {
	full := []chunk{s.filling}
	if s.file.file == nil {
		file, err := s.open()
		if err != nil {
			return s.fail(err)
		}
		s.file.file, full = file, s.chunks
	}
	for _, c := range full {
		s.workers.Go(func() { s.spill(c) })
	}
	s.filling = <-s.idle
	s.filling.values = s.filling.values[:0]
	return s.failure()
}

func (s *Sorter) spill(c chunk) {
	r, _ := sortRun(c.values, c.spare[:len(c.values)], s.multiset, max(1, runtime.GOMAXPROCS(0)/len(s.chunks)))
	run, err := s.file.write(r.Source(), r.Counts != nil, c.block)
	s.mu.Lock()
	if s.runs = append(s.runs, run); s.err == nil {
		s.err = err
	}
	s.mu.Unlock()
	s.idle <- c
}

func (s *Sorter) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// fail records err. No spill may be running.
func (s *Sorter) fail(err error) error {
	s.err = err
	return err
}

// Sorted ends adding, and returns the values in order. It may be called again
// for a fresh pass; the earlier Source then returns an error, and its last Run
// is no longer valid. The same holds after Close.
func (s *Sorter) Sorted() (sorted.Source, error) {
	s.endPass()
	if !s.ended && s.failure() == nil {
		s.ended = true
		s.finish()
	}
	if err := s.failure(); err != nil {
		return nil, err
	}
	next, pass := s.result.Source(), s.pass
	if len(s.runs) > 0 {
		s.merger = startMerge(&s.file, s.runs, s.memory, s.multiset, false)
		next = s.merger.next
	}
	return func() (sorted.Run, error) {
		if s.pass != pass {
			return sorted.Run{}, errPassEnded
		}
		return next()
	}, nil
}

// finish leaves the input in result, or in few enough runs for one merge.
func (s *Sorter) finish() {
	c := s.filling
	if s.file.file == nil {
		s.result, _ = sortRun(c.values, c.spare[:len(c.values)], s.multiset, runtime.GOMAXPROCS(0))
		return
	}
	s.spill(c)
	s.workers.Wait()

	memory := arena(s.memory)
	block := memory.take(s.file.blockWords)
	for fanIn := s.file.fanIn(len(memory)); s.err == nil && len(s.runs) > fanIn; {
		n := min(fanIn, len(s.runs)-fanIn+1)
		m := startMerge(&s.file, s.runs[:n], memory, s.multiset, true)
		run, err := s.file.write(m.next, s.multiset, block)
		m.close()
		run.chunks = m.chunks
		s.runs, s.err = append(s.runs[n:], run), err
	}
}

func (s *Sorter) endPass() {
	s.pass++
	if s.merger != nil {
		s.merger.close()
		s.merger = nil
	}
}

// Close waits for the Sorter's goroutines. The memory and the scratch file are
// not touched afterwards. It may be called more than once.
func (s *Sorter) Close() {
	s.endPass()
	s.workers.Wait()
	s.err = errClosed
}
