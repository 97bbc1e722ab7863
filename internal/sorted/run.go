package sorted

import (
	"slices"
)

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
func resize[T uint64 | uint32](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// AddCounts returns a+b, or MaxCount if that is less.
func AddCounts(a, b uint32) uint32 { return uint32(min(uint64(a)+uint64(b), MaxCount)) }

// joinEqual joins equal neighbours in place and sums their counts. The run must
// have counts and must not be empty.
func joinEqual(r Run) Run {
	values, counts := r.Values, r.Counts[:len(r.Values)]
	n, previous := 0, values[0]
	for i := 1; i < len(values); i++ {
		if v := values[i]; v == previous {
			counts[n] = AddCounts(counts[n], counts[i])
		} else {
			n++
			values[n], counts[n], previous = v, counts[i], v
		}
	}
	return Run{values[:n+1], counts[:n+1]}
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
