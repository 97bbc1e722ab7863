package stack

import (
	"sync"

	"github.com/filterstore/filterstore/internal/codec/adopted"
	"github.com/filterstore/filterstore/internal/pending/table"
)

// Workspace is the scratch memory of one goroutine's batch.
type Workspace struct {
	// Repeats is for the borrower's own use.
	Repeats table.Repeats

	values         []uint64
	counts, found  []uint32
	nets           []int32
	open, screened subset
	hashes         []adopted.Hashes
}

var workspaces = sync.Pool{New: func() any { return new(Workspace) }}

// Borrow lends a workspace until its Return.
func Borrow() *Workspace { return workspaces.Get().(*Workspace) }

// Return ends the use of the workspace, and of all results that are part of it.
func (w *Workspace) Return() { workspaces.Put(w) }

// Values returns room for n values, which no lookup overwrites.
func (w *Workspace) Values(n int) []uint64 { return sized(&w.values, n) }

// Absent returns the values whose count is 0. The result is part of w.
func (w *Workspace) Absent(values []uint64, counts []uint32) []uint64 {
	w.open.setAll(values)
	w.open.setWhere(&w.open, counts, 0)
	return w.open.values
}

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
