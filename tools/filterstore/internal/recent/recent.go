// Package recent finds repeats among the latest batches of a stream of values, exactly.
package recent

import (
	"math/bits"
	"math/rand/v2"
	"slices"
)

// chainBits gives more chains than there are values under way, so that the marks of most are few.
const chainBits = 17

// Values keeps the new values of some batches in a ring, on hash chains from
// newer to older. A chain ends where it gets too old, so nothing is ever cleared.
//
// Values are numbered as they come, modulo 2^32. A number that is old enough to
// pass for a recent one leads only to other recent values, after the chain's own.
type Values struct {
	next       uint32
	starts     []uint32 // the first number of each batch that is kept, oldest first
	ring       []link   // its length is a power of two
	heads      [1 << chainBits]head
	multiplier uint64 // random, so that no input can crowd a chain
	warmed     uint32
}

type head struct {
	newest uint32
	marks  uint32 // two bits for each value on the chain, which spare most walks and their mispredicted branches
}

type link struct {
	value uint64
	older uint32
}

// New returns Values that cover so many batches, the one that is being sifted included.
func New(batches int) *Values {
	return &Values{starts: make([]uint32, batches), multiplier: rand.Uint64() | 1}
}

// Sift takes the next batch. Of the values that are not marked as seen, it marks those
// that were new earlier in it, or in the so many batches ahead of it. It returns how many
// are left, and so are new. Older batches are not asked: their keys may have expired.
// Batches finish in order, so ahead is at most one more than at the last call.
func (v *Values) Sift(values []uint64, seen []bool, ahead int) int {
	v.starts = append(slices.Delete(v.starts, 0, 1), v.next)
	v.reserve(len(values))
	v.warm(len(values))
	first, start, next := v.next, v.starts[len(v.starts)-1-ahead], v.next
	for i, value := range values {
		if seen[i] {
			continue
		}
		hi, lo := bits.Mul64(value, v.multiplier)
		hash := (hi ^ lo) * v.multiplier
		h := &v.heads[hash>>(64-chainBits)]
		newest, marks, own := h.newest, h.marks, uint32(1)<<(hash>>32&31)|uint32(1)<<(hash>>37&31)
		if newest-start >= next-start {
			marks = 0
		}
		if marks&own == own && v.chainHas(newest, start, next, value) {
			seen[i] = true
			continue
		}
		*v.link(next), *h = link{value, newest}, head{next, marks | own}
		next++
	}
	v.next = next
	return int(next - first)
}

func (v *Values) link(number uint32) *link { return &v.ring[number&uint32(len(v.ring)-1)] }

// chainHas follows a chain through the numbers from start up to end.
func (v *Values) chainHas(at, start, end uint32, value uint64) bool {
	for ; at-start < end-start; at, end = v.link(at).older, at {
		if v.link(at).value == value {
			return true
		}
	}
	return false
}

func (v *Values) reserve(n int) {
	need := v.next - v.starts[0] + uint32(n)
	if old := v.ring; need > uint32(len(old)) {
		v.ring = make([]link, 1<<bits.Len32(need))
		for number := v.starts[0]; number != v.next; number++ {
			*v.link(number) = old[number&uint32(len(old)-1)]
		}
	}
}

// warm reads the heads in order. Lookups push them out of the cache between
// batches, and for n values this is faster than missing them one by one.
func (v *Values) warm(n int) {
	const perLine = 8
	if n < len(v.heads)/perLine {
		return
	}
	for i := 0; i < len(v.heads); i += perLine {
		v.warmed |= v.heads[i].marks // so that the read is not compiled away
	}
}
