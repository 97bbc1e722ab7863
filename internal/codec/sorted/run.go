package sorted

import "slices"

// Run is a strictly ascending list of values. Counts is nil if every count is
// 1; otherwise it has a count, never 0, for each value.
type Run struct {
	Values []uint64
	Counts []uint32
}

// Count returns the count of r.Values[i].
func (r Run) Count(i int) uint32 {
	if r.Counts == nil {
		return 1
	}
	return r.Counts[i]
}

// Cut splits r before its value number i.
func (r Run) Cut(i int) (head, tail Run) {
	head.Values, tail.Values = r.Values[:i], r.Values[i:]
	if r.Counts != nil {
		head.Counts, tail.Counts = r.Counts[:i], r.Counts[i:]
	}
	return head, tail
}

func (r Run) last() uint64 { return r.Values[len(r.Values)-1] }

// reset empties a buffer. It will hold counts if counted is set, else none.
func (r *Run) reset(counted bool) {
	r.Values = r.Values[:0]
	if counted {
		r.Counts = slices.Grow(r.Counts[:0], 1)
	} else {
		r.Counts = nil
	}
}

// push is Extend for one value.
func (r *Run) push(v uint64, count uint32) {
	r.Values = append(r.Values, v)
	if r.Counts != nil {
		r.Counts = append(r.Counts, count)
	}
}

// Extend appends more to r. Its counts are dropped if r.Counts is nil.
func (r *Run) Extend(more Run) {
	r.Values = append(r.Values, more.Values...)
	switch {
	case r.Counts == nil:
	case more.Counts == nil:
		r.Counts = appendCounts(r.Counts, len(more.Values), 1)
	default:
		r.Counts = append(r.Counts, more.Counts...)
	}
}

func appendCounts(dst []uint32, n int, count uint32) []uint32 {
	dst = slices.Grow(dst, n)[:len(dst)+n]
	added := dst[len(dst)-n:]
	for done := copy(added, []uint32{count}); done < n; done *= 2 {
		copy(added[done:], added[:done])
	}
	return dst
}

// resize returns a slice of length n, in s if there is room.
func resize(s []uint64, n int) []uint64 { return slices.Grow(s[:0], n)[:n] }

// AddCounts returns a+b, or MaxCount if that is less.
func AddCounts(a, b uint32) uint32 { return uint32(min(uint64(a)+uint64(b), MaxCount)) }

// Ascending returns the length of the strictly ascending prefix of values.
func Ascending(values []uint64) int { return ascending(values) }

func ascendingGo(values []uint64) int {
	for i := 1; i < len(values); i++ {
		if values[i] <= values[i-1] {
			return i
		}
	}
	return len(values)
}

// JoinEqual makes a Run of values that never descend. It joins equal neighbours
// in place, and sums their counts unless those are nil.
func JoinEqual(values []uint64, counts []uint32) Run {
	const short = 16
	n := Ascending(values) // values kept
	for i := n; i < len(values); {
		// Repeats are met one by one while they are frequent; between rare ones
		// whole stretches move.
		previous := values[n-1]
		for calm := 0; calm < short && i < len(values); i++ {
			if v := values[i]; v != previous {
				if values[n], previous = v, v; counts != nil {
					counts[n] = counts[i]
				}
				n, calm = n+1, calm+1
			} else if calm = 0; counts != nil {
				counts[n-1] = AddCounts(counts[n-1], counts[i])
			}
		}
		stretch := Ascending(values[i-1:]) - 1
		if copy(values[n:], values[i:i+stretch]); counts != nil {
			copy(counts[n:], counts[i:i+stretch])
		}
		n, i = n+stretch, i+stretch
	}
	r, _ := Run{values, counts}.Cut(n)
	return r
}

// AppendOnes appends n counts of 1.
func AppendOnes(dst []uint32, n int) []uint32 { return appendCounts(dst, n, 1) }

// leading returns how many counts at the front equal count.
func leading(counts []uint32, count uint32) int {
	n := 0
	if len(counts) > 0 && counts[0] == count {
		// Comparing memory is far quicker than a loop.
		for n+32 < len(counts) && *(*[32]uint32)(counts[n:]) == *(*[32]uint32)(counts[n+1:]) {
			n += 32
		}
	}
	for n < len(counts) && counts[n] == count {
		n++
	}
	return n
}

// UpTo returns how many of the ascending values are at most last.
func UpTo(values []uint64, last uint64) int {
	if len(values) == 0 || values[len(values)-1] <= last {
		return len(values)
	}
	// Galloping keeps the cost to the logarithm of the answer.
	reach := 1
	for reach < len(values) && values[reach] <= last {
		reach *= 2
	}
	n, _ := slices.BinarySearch(values[reach/2:min(reach, len(values))], last+1)
	return reach/2 + n
}
