package table

import (
	"math/bits"
	"math/rand/v2"
	"slices"
)

// MaxBatch is the most values that Repeats takes at once.
const MaxBatch = 1<<16 - 1

// Repeats finds the values that a batch has more than once. The zero value is
// ready, and keeps its memory for the next batch.
type Repeats struct {
	slots   []uint16 // one more than the index of a value's latest copy, or 0
	earlier []int32
}

// Count returns, for each value, how often it stands earlier in the batch.
// The result is good until the next call.
func (r *Repeats) Count(values []uint64) []int32 {
	// A table that is mostly empty keeps the loop below from being mispredicted.
	n := 1 << bits.Len(uint(4*len(values)))
	r.slots, r.earlier = slices.Grow(r.slots[:0], n)[:n], slices.Grow(r.earlier[:0], len(values))[:len(values)]
	slots, earlier, seed := r.slots, r.earlier, rand.Uint64()
	clear(slots)
	for i, v := range values {
		at := place(v, seed, n)
		earlier[i] = 0
		for ; slots[at] != 0; at = (at + 1) & (n - 1) {
			if last := slots[at] - 1; values[last] == v {
				earlier[i] = earlier[last] + 1
				break
			}
		}
		slots[at] = uint16(i + 1)
	}
	return earlier
}
