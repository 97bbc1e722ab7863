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

func countBatchGo(pages []*Page, values []uint64, counts []uint32) {
	const group = 32
	var lines [2 * group]*byte
	for len(values) > 0 {
		n := min(len(values), group)
		for i, p := range pages[:n] {
			lines[2*i], lines[2*i+1] = &p[0], &p[64]
		}
		cpu.Prefetch(lines[:2*n])
		for i, p := range pages[:n] {
			a, b := likelyBytes(p, values[i])
			lines[2*i], lines[2*i+1] = &p[a%PageSize], &p[b%PageSize]
		}
		cpu.Prefetch(lines[:2*n])
		for i, p := range pages[:n] {
			counts[i] = Count(p, values[i])
		}
		pages, values, counts = pages[n:], values[n:], counts[n:]
	}
}

// likelyBytes guesses from the header alone where a lookup of v will read.
func likelyBytes(p *Page, v uint64) (a, b uint) {
	if kind(p) != kindSparse {
		at, _ := bitOf(v)
		return at, at
	}
	l := layoutOf(p)
	bucket := uint((v - First(p)) >> l.width)
	from, to := sample(p, bucket>>l.stride), sample(p, bucket>>l.stride+1)
	pos := from + (to-from)*(bucket&(1<<l.stride-1))>>l.stride
	return (from + pos) / 16, (l.lows() + (pos-l.highs()-bucket)*l.width) / 8
}
