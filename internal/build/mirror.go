package build

import (
	"cmp"
	"math"

	"github.com/filterstore/filterstore/internal/format"
)

// This file decides when a filter keeps a mirror; see pending.Mirror.

const (
	// leastMirrored is the smallest capacity at which adds are worth a mirror. The tables of a smaller filter stay in the processor's cache.
	leastMirrored = 128 << 10
	// So many bytes are copied in the time that a mirror saves on one added key, and on one single lookup.
	bytesPerAdd, bytesPerLookup = 4096, 32
)

// Mirrorable returns the layer that a filter's adds go to, and the capacity of all its layers. That is 0 if it cannot have a mirror.
func (k *Kind) Mirrorable(r *format.Filter) (last format.Layer, capacity uint64) {
	// A fixed filter counts each key that it journals, and a key that only
	// the mirror finds is journaled again, in case it is a false positive.
	if r.TTL != 0 || r.Fixed || !k.Mirrors {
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

// LookupsWorthMirror is the number of single lookups that save the time which it takes to
// make a mirror of so many bytes. They save any only where the mirror would be all that they read.
func LookupsWorthMirror(r *format.Filter, bytes int64) int64 {
	const least = 32 << 10
	if len(r.Layers) != 1 || len(r.Runs) > 0 {
		return math.MaxInt64
	}
	return max(bytes/bytesPerLookup, least)
}

// Use is how a filter is being used.
type Use struct {
	Held    uint64 // keys
	Pending int64  // words in its journals
	Watched bool   // keys are looked up beside the adds
	Lookups int64  // single ones, within the last second
}

// WantsMirror reports whether a mirror would pay, and would take no more than some spare bytes.
func (p Policy) WantsMirror(r *format.Filter, use Use, spare int64) bool {
	const batch = 8192
	last, capacity := p.Kind.Mirrorable(r)
	bytes := cmp.Or(last.Bloom.Bytes(), p.LayerBytes)
	// Without some room to spare, the next batch of adds would end the mirror.
	hasRoom := use.Pending == 0 || use.Held+min(batch, capacity/1024) <= capacity
	forAdds := use.Watched && use.Pending > bytes/bytesPerAdd && capacity >= leastMirrored
	return capacity > 0 && hasRoom && bytes <= spare && (forAdds || use.Lookups >= LookupsWorthMirror(r, p.LayerBytes))
}
