package filterstore

import (
	"math"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/pending"
)

// This file decides when a filter keeps a mirror; see pending.Mirror.

const (
	// leastMirrored is the smallest capacity at which adds are worth a mirror. The tables of a smaller filter stay in the processor's cache.
	leastMirrored = 128 << 10
	// lookupSample is how many single lookups there are for each that is counted.
	lookupSample = 4096
)

// mirrorable returns the layer that the filter's adds go to and the capacity of all
// layers, which is 0 if the filter cannot have a mirror. The caller holds the log's lock.
func (f *filter) mirrorable() (last format.Layer, capacity uint64) {
	r := f.contents.record
	// A fixed filter counts each key that it journals, and a key that only
	// the mirror finds is journaled again, in case it is a false positive.
	if f.window != nil || r.Fixed || !f.kind.Mirrors {
		return last, 0
	}
	if len(r.Layers) == 0 {
		return last, r.Capacity
	}
	for _, l := range r.Layers {
		last, capacity = l, capacity+l.Bloom.Capacity()
	}
	return last, capacity
}

// wantsMirror reports whether a mirror fits the budget and would pay, either by
// lookups beside at least so many pending words, or by single lookups alone.
func (f *filter) wantsMirror(words int) bool {
	last, capacity := f.mirrorable()
	if capacity == 0 || f.log.Mirror() != nil {
		return false
	}
	pendingWords := pending.Words(f.log.Parts())
	// Without some room to spare, the next batch of adds would end the mirror.
	hasRoom := pendingWords == 0 || f.held()+min(pending.MaxAppend, capacity/1024) <= capacity
	forAdds := f.log.Watched() && pendingWords >= words && capacity >= leastMirrored
	if !hasRoom || !forAdds && int64(f.lookups.Load()) < lookupsWorthMirror(f.contents) {
		return false
	}
	bytes := last.Bloom.Bytes()
	if bytes == 0 {
		bytes = f.policy(0).LayerBytes
	}
	memory := f.store.budget
	return bytes <= memory.Free()-memory.Total()/2
}

// lookupsWorthMirror is the number of sampled lookups that save the time which it takes
// to make a mirror. They save any only where the mirror would be all that they read.
func lookupsWorthMirror(c *contents) int64 {
	const bytesPerLookup, least = 32, 8
	if len(c.layers) != 1 || len(c.runs) > 0 {
		return math.MaxInt64
	}
	return max(c.bytes/bytesPerLookup/lookupSample, least)
}

// noteLookups counts a sampled lookup, and has a mirror built once there are enough within a tick.
func (f *filter) noteLookups() {
	v := f.view.Load()
	if !f.kind.Mirrors || v == nil || f.writable() != nil {
		return
	}
	// Past that number nothing is written, since a caller may ask for the same key again and again.
	worth := min(lookupsWorthMirror(v.contents), math.MaxInt32)
	if int64(f.lookups.Load()) < worth && int64(f.lookups.Add(1)) == worth && v.mirror == nil && f.merger.mayStart() {
		f.startCompaction(false)
	}
}

// tendMirror drops a mirror that n more keys would fill past its rate, and has one
// built once enough keys are pending to pay for that. The caller holds the log's lock.
func (f *filter) tendMirror(n int) {
	const bytesPerWord = 4096 // So many bytes are copied in the time that a mirror saves on one key.
	if f.log.Mirror() == nil {
		if f.wantsMirror(int(max(f.contents.bytes, f.contents.planned)/bytesPerWord)+1) && f.merger.mayStart() {
			f.startCompaction(false)
		}
		return
	}
	if _, capacity := f.mirrorable(); f.held()+uint64(n) > capacity {
		f.dropMirror()
		f.publish()
	}
}

// dropIdleMirror is called each tick, and drops a mirror that has served neither adds nor single lookups since the last.
func (f *filter) dropIdleMirror() {
	if f.lookups.Swap(0) > 0 || !f.kind.Mirrors {
		return
	}
	f.log.Lock()
	defer f.log.Unlock()
	if f.log.Mirror() != nil && len(f.log.Parts()) == 0 {
		f.dropMirror()
		f.publish()
	}
}

// dropMirror goes back to tables. The caller holds the log's lock, and publishes.
func (f *filter) dropMirror() {
	if f.log.Mirror() != nil {
		f.log.SetMirror(nil)
	}
}

// buildMirror gives the filter a mirror, if it wants one. The caller holds the rewriting token.
func (f *filter) buildMirror() error {
	var (
		last     format.Layer
		wanted   bool
		segments segmentReader
	)
	err := f.current(func(c *contents) {
		last, _ = f.mirrorable()
		wanted, segments = f.wantsMirror(1), c.segments
	})
	if err != nil || !wanted {
		return err
	}
	if len(last.Segments) == 0 {
		last = build.FirstBloomLayer(f.record.Load().Goal(), f.store.tuning.SegmentPages)
	}
	m, err := pending.NewMirror(f.store.budget, last.Bloom.Shape)
	if err != nil {
		return err
	}
	for i, s := range last.Segments {
		if s.File == 0 {
			clear(m.Segment(i)) // touches the pages now, and not under the lock
		} else if err := segments.Read(s, 0, m.Segment(i)); err != nil {
			m.Release()
			return err
		}
	}
	return f.current(func(*contents) {
		f.log.SetMirror(m)
		f.publish()
	})
}
