//go:build !amd64 || purego

package sorted

func count(p *Page, v uint64) uint32 { return countGo(p, v) }

func countBatch(pages []*Page, values []uint64, counts []uint32) { countBatchGo(pages, values, counts) }

func split(zeros *[pageBits / 64]uint64, packed *[PageSize + 8]byte, entries []uint64, width, high, low uint) {
	splitGo(zeros, packed, entries, width, high, low)
}
