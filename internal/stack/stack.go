// Package stack looks values up in a filter's layers, runs and tables.
//
// It knows the order in which they are read, and what each codec needs to answer.
// It knows no files: a [Layer] reads the pages that are ready, and its owner
// makes the others ready. All calls may run side by side, each with a [Workspace] of its own.
package stack

import (
	"math/bits"
	"slices"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/pending"
)

// Run is a run as lookups see it. Each of its layers is nil if it is empty.
type Run struct {
	Epoch                 int64
	From                  uint64 // the layers have the run's values below this
	Screen, Adds, Removes *Layer
}

// peek returns what the run does to a value's count, or false if a page is not verified. It may fault.
func (r *Run) peek(value uint64) (net int64, ready bool) {
	added, removed := uint32(1), uint32(0)
	if value < r.From {
		return 0, true
	}
	if r.Screen != nil {
		added = r.Screen.peek(value)
	}
	if r.Adds == nil {
		added = 0
	} else if added == 1 {
		added = r.Adds.peek(value)
	}
	if r.Removes != nil {
		removed = r.Removes.peek(value)
	}
	return int64(added) - int64(removed), max(added, removed) < codec.Unready
}

// Stack is what a lookup reads, from the oldest data to the newest.
type Stack struct {
	Layers   []*Layer
	Runs     []Run
	Tables   []*pending.Table
	Most     int64 // the highest count of a key: 1 in a set
	AddsOnly bool  // so a key that is found anywhere is present
}

// Settle applies a net change to what older data says of a value.
func (s *Stack) Settle(count uint32, net int64) uint32 {
	return uint32(min(max(int64(count)+net, 0), s.Most))
}

// Peek counts a value from the oldest live epoch on, or gives codec.Unready. It may fault.
func (s *Stack) Peek(value uint64, oldest int64) (count uint32) {
	for _, l := range s.Layers {
		if l.Epoch < oldest {
			continue
		}
		n := l.peek(value)
		if n >= codec.Unready {
			return n
		}
		count = s.Settle(count, int64(n))
	}
	for i := range s.Runs {
		if s.Runs[i].Epoch < oldest || s.AddsOnly && count > 0 {
			continue
		}
		net, ready := s.Runs[i].peek(value)
		if !ready {
			return codec.Unready
		}
		count = s.Settle(count, net)
	}
	for _, t := range s.Tables {
		if t.Epoch >= oldest {
			count = s.Settle(count, int64(t.Net(value)))
		}
	}
	return count
}

// Count looks values up from the oldest live epoch on. The result is part of w.
func (s *Stack) Count(w *Workspace, values []uint64, oldest int64) ([]uint32, error) {
	counts, layers := sized(&w.counts, len(values)), s.Layers
	for len(layers) > 0 && layers[len(layers)-1].Epoch < oldest {
		layers = layers[:len(layers)-1]
	}
	if len(layers) == 0 {
		clear(counts)
	} else {
		// The last layer is the likeliest to have a key.
		if err := layers[len(layers)-1].Count(values, counts); err != nil {
			return nil, err
		}
		layers = layers[:len(layers)-1]
	}
	if len(layers)+len(s.Runs)+len(s.Tables) == 0 {
		return counts, nil
	}

	// Where keys cannot be removed, a value that was found needs no further look.
	open := &w.open
	open.setAll(values)
	narrow := func(found []uint32) {
		if s.AddsOnly {
			open.setWhere(open, found, 0)
		}
	}
	narrow(counts)
	add := func(l *Layer, to *subset, by int64) ([]uint32, error) {
		found := sized(&w.found, len(to.values))
		err := l.Count(to.values, found)
		for i, n := range found {
			counts[to.at[i]] = s.Settle(counts[to.at[i]], by*int64(n))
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
	for i := range s.Runs {
		if r := &s.Runs[i]; r.Epoch >= oldest {
			if err := r.count(w, add); err != nil {
				return nil, err
			}
		}
	}
	for _, t := range s.Tables {
		if t.Epoch < oldest {
			continue
		}
		nets := sized(&w.nets, len(open.values))
		t.Nets(open.values, nets)
		for i, net := range nets {
			counts[open.at[i]] = s.Settle(counts[open.at[i]], int64(net))
		}
	}
	return counts, nil
}

// count has add apply the run's removals and adds to the values that are still open.
func (r *Run) count(w *Workspace, add func(l *Layer, to *subset, by int64) ([]uint32, error)) error {
	candidates := &w.open
	if r.From > 0 {
		unfolded := sized(&w.found, len(candidates.values))
		for i, v := range candidates.values {
			_, below := bits.Sub64(v, r.From, 0)
			unfolded[i] = uint32(1 - below)
		}
		w.screened.setWhere(candidates, unfolded, 1)
		candidates = &w.screened
	}
	if r.Removes != nil {
		if _, err := add(r.Removes, candidates, -1); err != nil {
			return err
		}
	}
	if r.Adds == nil {
		return nil
	}
	if r.Screen != nil {
		passed := sized(&w.found, len(candidates.values))
		if err := r.Screen.Count(candidates.values, passed); err != nil {
			return err
		}
		w.screened.setWhere(candidates, passed, 1)
		candidates = &w.screened
	}
	_, err := add(r.Adds, candidates, 1)
	return err
}

// Counter returns a function that looks values up from the oldest live epoch on.
func (s *Stack) Counter(oldest int64) func(values []uint64, counts []uint32) error {
	return func(values []uint64, counts []uint32) error {
		w := Borrow()
		defer w.Return()
		found, err := s.Count(w, values, oldest)
		copy(counts, found)
		return err
	}
}

// BloomProbes returns the probes of the layers, if they are all of Bloom pages and there is no run.
func (s *Stack) BloomProbes() (probes []bloom.Probe, ok bool) {
	for _, l := range s.Layers {
		if l.codec != format.BloomPages {
			return nil, false
		}
		probes = append(probes, l.bloom)
	}
	return probes, s.AddsOnly && len(s.Runs) == 0
}

// OnlySorted returns the probe of a layer of sorted pages if there is nothing else, or nil.
func (s *Stack) OnlySorted() *sorted.Probe {
	if len(s.Layers) != 1 || s.Layers[0].codec != format.SortedPages || len(s.Runs)+len(s.Tables) > 0 {
		return nil
	}
	return &s.Layers[0].sorted
}
