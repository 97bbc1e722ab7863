package recent

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// TestAgainstMap has batches of all sizes, and passes the wrap of the numbers.
func TestAgainstMap(t *testing.T) {
	const batches = 4
	random, v := rand.New(rand.NewPCG(1, 2)), New(batches)
	v.next = math.MaxUint32 - 100_000
	v.starts = slices.Repeat([]uint32{v.next}, batches)
	newIn, repeats, ahead := map[uint64]int{}, 0, 0
	for batch := range 100 {
		values := make([]uint64, random.IntN(1000*batch+1)>>random.IntN(4))
		seen, want, fresh := make([]bool, len(values)), make([]bool, len(values)), 0
		ahead = min(ahead+1, random.IntN(2*batches), batches-1)
		for i := range values {
			values[i], seen[i] = random.Uint64N(300_000), random.IntN(10) == 0
			earlier, known := newIn[values[i]]
			if want[i] = seen[i] || known && earlier >= batch-ahead; !want[i] {
				newIn[values[i]], fresh = batch, fresh+1
			} else if !seen[i] {
				repeats++
			}
		}
		if n := v.Sift(values, seen, ahead); n != fresh || !slices.Equal(seen, want) {
			t.Fatalf("batch %d: %d values are new; want %d, and the same", batch, n, fresh)
		}
	}
	if repeats == 0 || v.next > math.MaxInt32 {
		t.Fatalf("%d repeats, and the next number is %d", repeats, v.next)
	}
}
