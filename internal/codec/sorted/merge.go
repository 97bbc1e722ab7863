package sorted

import (
	"math/bits"
	"slices"
)

// extendBySum appends the values of two runs, which are all greater than those of r.
// Equal ones are joined and their counts summed, unless r holds no counts.
func (r *Run) extendBySum(a, b Run) {
	before, n := len(r.Values), len(r.Values)+len(a.Values)+len(b.Values)
	r.Values = slices.Grow(r.Values, n-before)[:n]
	if r.Counts != nil {
		r.Counts = slices.Grow(r.Counts, n-before)[:n]
	}
	_, added := r.Cut(before)
	mergeRuns(added, a, b)
	*r, _ = r.Cut(before + len(JoinEqual(added.Values, added.Counts).Values))
}

// mergeRuns fills dst with the values of both runs in order, and keeps equal ones apart.
func mergeRuns(dst, many, few Run) {
	if len(many.Values) < len(few.Values) {
		many, few = few, many
	}
	if len(many.Values) > 3*len(few.Values) {
		i, j := splice(dst, many, few)
		_, dst = dst.Cut(i + j)
		_, many = many.Cut(i)
		_, few = few.Cut(j)
	}
	switch {
	case len(many.Values) > 16*len(few.Values):
		copyBetween(dst, many, few)
	case dst.Counts == nil:
		mergeValues(dst.Values, many.Values, few.Values)
	case leading(many.Counts, 1) == len(many.Counts) && leading(few.Counts, 1) == len(few.Counts):
		mergeValues(dst.Values, many.Values, few.Values)
		AppendOnes(dst.Counts[:0], len(dst.Counts))
	default:
		mergeCounted(dst, many, few)
	}
}

// copyBetween copies the stretches of many that lie between the few.
func copyBetween(dst, many, few Run) {
	dst, _ = dst.Cut(0)
	for j, v := range few.Values {
		many = dst.extendBelow(many, v)
		dst.push(v, few.Count(j))
	}
	dst.Extend(many)
}

// mergeValues fills dst from both ends at once, since each step waits for the one before.
func mergeValues(dst, x, y []uint64) {
	i, j, front := 0, 0, 0
	k, l, back := len(x)-1, len(y)-1, len(dst)-1
	for ; i < k && j < l; front, back = front+1, back-1 {
		_, yFirst := bits.Sub64(y[j], x[i], 0)
		_, xLast := bits.Sub64(y[l], x[k], 0)
		dst[front], dst[back] = min(x[i], y[j]), max(x[k], y[l])
		i, j, k, l = i+1-int(yFirst), j+int(yFirst), k-int(xLast), l-1+int(xLast)
	}
	for ; i <= k && j <= l; front++ {
		_, yFirst := bits.Sub64(y[j], x[i], 0)
		dst[front] = min(x[i], y[j])
		i, j = i+1-int(yFirst), j+int(yFirst)
	}
	front += copy(dst[front:], x[i:k+1])
	copy(dst[front:], y[j:l+1])
}

func mergeCounted(dst, x, y Run) {
	i, j := 0, 0
	for i < len(x.Values) && j < len(y.Values) {
		_, yFirst := bits.Sub64(y.Values[j], x.Values[i], 0) // a branch would be mispredicted
		dst.Values[i+j] = min(x.Values[i], y.Values[j])
		dst.Counts[i+j] = x.Count(i) ^ (x.Count(i)^y.Count(j))&-uint32(yFirst)
		i, j = i+1-int(yFirst), j+int(yFirst)
	}
	dst, _ = dst.Cut(i + j)
	_, x = x.Cut(i)
	_, y = y.Cut(j)
	dst.Extend(x)
	dst.Extend(y)
}
