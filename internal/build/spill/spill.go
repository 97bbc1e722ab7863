// Package spill holds any number of hashed values in bounded memory, and gives
// them back a range at a time.
//
// Values gather in a buffer. A full one is partitioned by the values' top bits
// on another goroutine, and written to a scratch file as one run.
package spill

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
)

// Absorber is offered each part of a run. It reports whether it took the values
// for good. Several calls may run at once.
type Absorber func(part int, values []uint64) bool

// Spill is a collection of values. Calls of Each may run beside each other once
// Settle or Finish has returned; the caller serialises all other calls.
type Spill struct {
	// Admit, if set, is asked for each full buffer, and may return nil.
	Admit func(values int) Absorber

	parts   int
	shift   uint
	open    func() (*osfs.File, error)
	free    chan buffer
	current buffer
	workers sync.WaitGroup
	faulted error

	mu    sync.Mutex // guards the rest while workers run
	file  *osfs.File
	runs  []run
	words int64 // in runs
	err   error
}

type buffer struct{ values, spare []uint64 }

type run struct {
	offset int64    // in the file, in words
	memory []uint64 // or nil
	pieces []piece
}

// piece is one part of a run.
type piece struct{ end, sum uint32 }

// RunWords is the length of run that keeps pieces large enough for the disk,
// and otherwise stays in the processor's cache.
func RunWords(parts int) int { return max(parts<<13, 1<<17) }

// New returns a spill of so many parts, a power of two. It divides memory into
// a number of buffers, and calls open when it first needs the file.
func New(parts int, memory []uint64, buffers int, open func() (*osfs.File, error)) *Spill {
	s := &Spill{parts: parts, shift: uint(64 - bits.TrailingZeros(uint(parts))), open: open, free: make(chan buffer, buffers)}
	n := len(memory) / buffers / 2
	for i := range buffers {
		own := memory[2*i*n:]
		s.free <- buffer{values: own[:0:n], spare: own[n : 2*n]}
	}
	s.current = <-s.free
	return s
}

// Of returns a finished spill of one part that reads values where they are,
// which may be a mapped file. A fault there gives the error faulted.
func Of(values []uint64, faulted error) *Spill {
	only := run{memory: values, pieces: []piece{{end: uint32(len(values))}}}
	return &Spill{parts: 1, shift: 64, runs: []run{only}, words: int64(len(values)), faulted: faulted}
}

// Add copies values. Its error may be that of an earlier run.
func (s *Spill) Add(values []uint64) error {
	for {
		b := &s.current
		n := min(len(values), cap(b.values)-len(b.values))
		b.values, values = append(b.values, values[:n]...), values[n:]
		if len(values) == 0 {
			return nil
		}
		var absorb Absorber
		if s.Admit != nil {
			absorb = s.Admit(len(b.values))
		}
		full := *b
		s.workers.Go(func() {
			s.write(full, absorb)
			full.values = full.values[:0]
			s.free <- full
		})
		s.current = <-s.free
		if err := s.failure(); err != nil {
			return err
		}
	}
}

func (s *Spill) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// partition orders the values by part, and returns them with each part's end.
func (s *Spill) partition(b buffer) ([]uint64, []piece) {
	pieces := make([]piece, s.parts)
	if s.parts == 1 {
		pieces[0].end = uint32(len(b.values))
		return b.values, pieces
	}
	shift := s.shift & 63
	for _, v := range b.values {
		pieces[v>>shift].end++
	}
	var start uint32
	for i := range pieces {
		start, pieces[i].end = start+pieces[i].end, start
	}
	for _, v := range b.values {
		p := &pieces[v>>shift]
		b.spare[p.end] = v
		p.end++
	}
	return b.spare[:len(b.values)], pieces
}

func (s *Spill) write(b buffer, absorb Absorber) {
	values, pieces := s.partition(b)
	var from, kept uint32
	for i := range pieces {
		part := values[from:pieces[i].end]
		if absorb == nil || !absorb(i, part) {
			if kept != from {
				copy(values[kept:], part)
			}
			pieces[i].sum = damage.Sum(osfs.Bytes(values[kept:][:len(part)]))
			kept += uint32(len(part))
		}
		from, pieces[i].end = pieces[i].end, kept
	}
	if kept == 0 {
		return
	}
	// File systems serialise the writes to one file anyway.
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && s.file == nil {
		s.file, s.err = s.open()
	}
	if s.err == nil {
		_, s.err = s.file.WriteAt(osfs.Bytes(values[:kept]), 8*s.words)
		s.runs = append(s.runs, run{offset: s.words, pieces: pieces})
		s.words += int64(kept)
	}
}

// Settle waits until every full buffer is absorbed or written.
func (s *Spill) Settle() error {
	s.workers.Wait()
	return s.err
}

// Finish ends adding. The last buffer becomes a run that stays in memory.
func (s *Spill) Finish() error {
	values, pieces := s.partition(s.current)
	err := s.Settle()
	s.runs = append(s.runs, run{memory: values, pieces: pieces})
	s.words += int64(len(values))
	return err
}

// Len is the number of values in runs, repeats included.
func (s *Spill) Len() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return uint64(s.words)
}

// MayHave reports false if the spill is known to have no value from first to last.
func (s *Spill) MayHave(first, last uint64) bool {
	return slices.ContainsFunc(s.runs, func(r run) bool {
		from := first >> s.shift
		return r.pieces[last>>s.shift].end > 0 && (from == 0 || r.pieces[last>>s.shift].end > r.pieces[from-1].end)
	})
}

// Each passes the runs' values from first to last to f, which may change them,
// in lots of at most len(lot).
func (s *Spill) Each(first, last uint64, lot []uint64, f func(values []uint64) error) error {
	for part := first >> s.shift; part <= last>>s.shift; part++ {
		whole := part<<s.shift >= first && part<<s.shift|(1<<s.shift-1) <= last
		for _, r := range s.runs {
			values, err := s.read(r, int(part), lot)
			for err == nil && len(values) > 0 {
				n := min(len(values), len(lot))
				taken := lot[:n]
				if osfs.Guard(func() {
					if !whole {
						taken = within(lot, values[:n], first, last)
					} else if &values[0] != &lot[0] {
						copy(lot, values)
					}
				}) {
					return s.faulted
				}
				err = f(taken)
				values = values[n:]
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// read returns one piece. It can only be checked whole, so one that is longer
// than lot gets memory of its own.
func (s *Spill) read(r run, part int, lot []uint64) ([]uint64, error) {
	start, end := uint32(0), r.pieces[part].end
	if part > 0 {
		start = r.pieces[part-1].end
	}
	if start == end {
		return nil, nil
	}
	if r.memory != nil {
		return r.memory[start:end], nil
	}
	values := slices.Grow(lot[:0:len(lot)], int(end-start))[:end-start]
	if _, err := s.file.ReadAt(osfs.Bytes(values), 8*(r.offset+int64(start))); err != nil {
		return nil, damage.Classify(s.file.Path(), err)
	}
	if damage.Sum(osfs.Bytes(values)) != r.pieces[part].sum {
		return nil, damage.In(s.file.Path(), "spilled keys fail their checksum")
	}
	return values, nil
}

// within copies the values from first to last to dst.
func within(dst, values []uint64, first, last uint64) []uint64 {
	n := 0
	for _, v := range values {
		dst[n] = v
		_, outside := bits.Sub64(last-first, v-first, 0)
		n += int(1 - outside)
	}
	return dst[:n]
}

// Forget drops the values in the file, whose space the next runs take over.
func (s *Spill) Forget() { s.runs, s.words = s.runs[:0], 0 }
