package filterstore

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/journal"
	"github.com/filterstore/filterstore/internal/pending/table"
)

// view is what a lookup reads: a filter's layers and pending values at one
// moment. Only the newest table changes, by gaining values. A view holds all
// that it refers to, and the filter holds its current view.
type view struct {
	layers []*layer
	tables []*index      // oldest first
	tail   *journal.File // in a read-only store: where the writer appends
	most   int64         // the highest count of a key: 1 in a set

	// Short cuts for single lookups.
	isBloom  bool
	probes   []bloom.Probe // of a Bloom filter's layers
	only     *sorted.Probe // of the one layer of sorted pages, if nothing is pending
	earliest int64         // the epoch that expires first

	pins  atomic.Int32
	held  []*folder.Shared
	views *sync.WaitGroup // of the store, which waits for all views to go
}

// publish makes the filter's present state the view of new lookups. It needs f.mu.
func (f *filter) publish() {
	v := &view{layers: f.layers, most: 1, isBloom: f.kind == Bloom, earliest: math.MaxInt64, views: &f.store.views}
	if f.kind == Counting {
		v.most = math.MaxUint32
	}
	if f.kind != Bloom && len(f.layers) == 1 && len(f.pendings) == 0 {
		v.only = &f.layers[0].sorted
	}
	for _, l := range f.layers {
		if v.earliest = min(v.earliest, l.epoch); l.isBloom() {
			v.probes = append(v.probes, l.probe)
		}
		for _, s := range l.segments {
			v.held = append(v.held, &s.Shared)
		}
	}
	for _, p := range f.pendings {
		v.held, v.earliest = append(v.held, &p.Shared), min(v.earliest, p.epoch)
		if p.index != nil {
			v.tables, v.held = append(v.tables, p.index), append(v.held, &p.index.Shared)
		}
		if f.head != nil {
			v.tail = p.journal
		}
	}
	for _, s := range v.held {
		s.Hold()
	}
	v.pins.Store(1)
	v.views.Add(1)
	f.view.Swap(v).release()
}

// pin keeps a view whole until release. It fails if the view is already gone.
func (v *view) pin() bool {
	for {
		n := v.pins.Load()
		if n == 0 || v.pins.CompareAndSwap(n, n+1) {
			return n > 0
		}
	}
}

func (v *view) release() {
	if v != nil && v.pins.Add(-1) == 0 {
		v.free()
	}
}

// releaseSoon is release for lookups, which must not wait for files to be deleted.
func (v *view) releaseSoon() {
	if v.pins.Add(-1) == 0 {
		go v.free()
	}
}

func (v *view) free() {
	for _, s := range v.held {
		s.Release()
	}
	v.views.Done()
}

// settle applies a table's net to what older data says of a value.
func (v *view) settle(count uint32, net int32) uint32 {
	return uint32(min(max(int64(count)+int64(net), 0), v.most))
}

// join adds the counts of two layers.
func (v *view) join(a, b uint32) uint32 { return uint32(min(int64(a)+int64(b), v.most)) }

// workspace is the scratch memory of one goroutine's batch.
type workspace struct {
	values, rest []uint64
	counts, more []uint32
	at           []int32
	nets         []int32
	cold         []coldValue
	repeats      table.Repeats
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// sized returns n elements of a reused slice, with any contents.
func sized[T any](s *[]T, n int) []T {
	if cap(*s) < n {
		*s = make([]T, n)
	}
	return (*s)[:n]
}

// count looks values up in the layers and the given tables, from the oldest
// live epoch on. The result is part of w.
func (v *view) count(w *workspace, values []uint64, tables []*index, oldest int64) ([]uint32, error) {
	counts, filled := sized(&w.counts, len(values)), false
	for i := len(v.layers) - 1; i >= 0; i-- { // the last is the likeliest
		l := v.layers[i]
		var err error
		switch {
		case l.epoch < oldest:
		case !filled:
			filled, err = true, l.count(values, counts, &w.cold)
		case l.isBloom():
			rest, at := w.undecided(values, counts)
			more := sized(&w.more, len(rest))
			err = l.count(rest, more, &w.cold)
			for j, n := range more {
				counts[at[j]] = n
			}
		default:
			more := sized(&w.more, len(values))
			err = l.count(values, more, &w.cold)
			for j, n := range more {
				counts[j] = v.join(counts[j], n)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if !filled {
		clear(counts)
	}
	for _, t := range tables {
		switch {
		case t.epoch < oldest:
		case t.addsOnly:
			rest, at := w.undecided(values, counts)
			nets := sized(&w.nets, len(rest))
			t.Nets(rest, nets)
			for j, net := range nets {
				counts[at[j]] = uint32(net)
			}
		default:
			nets := sized(&w.nets, len(values))
			t.Nets(values, nets)
			for j, net := range nets {
				counts[j] = v.settle(counts[j], net)
			}
		}
	}
	return counts, nil
}

// undecided returns the values with a count of 0, and their indexes.
func (w *workspace) undecided(values []uint64, counts []uint32) ([]uint64, []int32) {
	rest, at, n := sized(&w.rest, len(values)), sized(&w.at, len(values)), 0
	for i, v := range values {
		rest[n], at[n] = v, int32(i)
		n += int((uint64(counts[i]) - 1) >> 63)
	}
	return rest[:n], at[:n]
}
