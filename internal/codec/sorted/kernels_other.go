//go:build !amd64 || purego

package sorted

func countSparse(p *Page, v uint64) uint32 { return countSparseGo(p, v) }

func probe(p *Probe, v uint64) uint32 { return probeGo(p, v) }

func countBatch(pages []*Page, values []uint64, counts []uint32) { countBatchGo(pages, values, counts) }

func packLows(packed *[PageSize + 8]byte, entries []uint64, width, low uint) {
	packLowsGo(packed, entries, width, low)
}

func locate(p *Probe, values []uint64, counts []uint32, left *leftovers) int {
	return locateGo(p, values, counts, left)
}

func setBits(words *[1024]uint64, values []uint64, m marks) { setBitsGo(words, values, m) }

func appendBits(dst, bitmap []uint64, base uint64) []uint64 { return appendBitsGo(dst, bitmap, base) }

func join(p *Page, values []uint64, width, lows uint) { joinGo(p, values, 0, width, lows) }

func ascending(values []uint64) int { return ascendingGo(values) }

func splice(_, _, _ Run) (fromMany, fromFew int) { return 0, 0 }
