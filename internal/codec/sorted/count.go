package sorted

import "github.com/filterstore/filterstore/internal/cpu"

// Count returns the count of v in p, which is 0 if v is absent. It reads only
// p and returns whatever p holds, but only a sound page gives a true answer.
func Count(p *Page, v uint64) uint32 {
	switch kind(p) {
	case kindBitmap:
		return countBitmap(p, v)
	case kindSparse:
		return countSparse(p, v)
	case kindRange:
		if v >= First(p) && v-First(p) < rangeLen(p) {
			return uint32(p[atUnit])
		}
	}
	return 0
}

// countBatchGo reads what it needs ahead of time, since prefetches that come so many at once get dropped.
// That takes a third off a lookup among 200M numbers.
func countBatchGo(pages []*Page, values []uint64, counts []uint32) {
	const group = 32
	var lines [4 * group]*byte
	for len(values) > 0 {
		n := min(len(values), group)
		for i, p := range pages[:n] {
			lines[2*i], lines[2*i+1] = &p[0], &p[64]
		}
		cpu.Touch(lines[:2*n])
		for i, p := range pages[:n] {
			highs, lows := likelyBytes(p, values[i])
			// Both stretches may cross into another line, and one line that is missed costs more than all the rest.
			*(*[4]*byte)(lines[4*i:]) = [4]*byte{&p[highs%PageSize], &p[(highs+40)%PageSize], &p[(lows-8)%PageSize], &p[(lows+16)%PageSize]}
		}
		cpu.Touch(lines[:4*n])
		for i, p := range pages[:n] {
			counts[i] = Count(p, values[i])
		}
		pages, values, counts = pages[n:], values[n:], counts[n:]
	}
}

// likelyBytes guesses from the header alone where a lookup of v will start in the high parts, and read in the low parts.
func likelyBytes(p *Page, v uint64) (highs, lows uint) {
	if kind(p) != kindSparse {
		at, _ := bitOf(v)
		return at, at
	}
	l := layoutOf(p)
	bucket := uint((v - First(p)) >> l.width)
	from, to := sample(p, bucket>>l.stride), sample(p, bucket>>l.stride+1)
	pos := from + (to-from)*(bucket&(1<<l.stride-1))>>l.stride
	return from / 8, (l.lows() + (pos-l.highs()-bucket)*l.width) / 8
}
