//go:build !amd64 || purego

package extsort

func (t *tally) count(values []uint64, d digit) { t.countGo(values, d) }

func (t *tally) scatter(dst, values []uint64, d digit) { t.scatterGo(dst, values, d) }

func extremes(values []uint64) (lo, hi uint64) { return extremesGo(values) }
