package filterstore

import (
	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/pending"
)

// This file decides when a filter keeps a mirror; see pending.Mirror.

// leastMirrored is the smallest capacity that is worth a mirror. The tables of a smaller filter stay in the processor's cache.
const leastMirrored = 128 << 10

// mirrorable returns the layer that the filter's adds go to, if it can be mirrored and
// has room for n more keys besides the pending ones. The caller holds the log's lock.
func (f *filter) mirrorable(n int) (last format.Layer, ok bool) {
	r := f.contents.record
	// A fixed filter counts each key that it journals, and a key that only
	// the mirror finds is journaled again, in case it is a false positive.
	if f.window != nil || r.Fixed || !f.kind.Mirrors || len(r.Layers) == 0 && r.Capacity == 0 {
		return last, false
	}
	capacity := r.Capacity
	if len(r.Layers) > 0 {
		last, capacity = r.Layers[len(r.Layers)-1], 0
	}
	for _, l := range r.Layers {
		capacity += l.Bloom.Capacity()
	}
	return last, capacity >= leastMirrored && f.held()+uint64(n) <= capacity
}

// wantsMirror reports whether a mirror would pay and fits the budget, given that
// lookups use the filter and it has at least so many pending words.
func (f *filter) wantsMirror(words int) bool {
	if !f.log.Watched() || f.log.Mirror() != nil || pending.Words(f.log.Parts()) < words {
		return false
	}
	last, ok := f.mirrorable(pending.MaxAppend)
	if !ok {
		return false
	}
	bytes := last.Bloom.Bytes()
	if bytes == 0 {
		bytes = f.policy(0).LayerBytes
	}
	memory := f.store.budget
	return bytes <= memory.Free()-memory.Total()/2
}

// tendMirror drops a mirror that n more keys would fill past its rate, and has one
// built once enough keys are pending to pay for that. The caller holds the log's lock.
func (f *filter) tendMirror(n int) {
	const bytesPerWord = 4096 // So many bytes are copied in the time that a mirror saves on one key.
	if f.log.Mirror() == nil {
		if f.wantsMirror(int(max(f.contents.bytes, f.contents.planned)/bytesPerWord)+1) && f.merger.mayStart() {
			f.startCompaction(false)
		}
	} else if _, ok := f.mirrorable(n); !ok {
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
		last, _ = f.mirrorable(0)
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
