//go:build !purego

package sorted

import "golang.org/x/sys/cpu"

var hasBMI = cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT

// declined is the assembly's answer in the rare cases that it leaves to countGo:
// crowded buckets, tabled counts, and reads near the end of the page.
const declined = MaxCount

// lanes says, for each width, how to compare many low parts in one word.
var lanes = func() (table [64]struct{ ones, tops, bits, _ uint64 }) {
	for width := uint64(1); width <= maxWidth; width++ {
		t := &table[width]
		for ; t.bits+width <= maxWidth; t.bits += width {
			t.ones |= 1 << t.bits
		}
		t.tops = t.ones << (width - 1)
	}
	return table
}()

func count(p *Page, v uint64) uint32 {
	if hasBMI {
		if n := countBMI(p, v); n != declined {
			return n
		}
	}
	return countGo(p, v)
}

func countBatch(pages []*Page, values []uint64, counts []uint32) {
	if !hasBMI {
		countBatchGo(pages, values, counts)
		return
	}
	// Assembly cannot be preempted, so it gets a bounded amount at a time.
	for len(values) > 0 {
		n := min(len(values), 4096)
		if countBatchBMI(&pages[0], &values[0], &counts[0], n) == declined {
			for i, c := range counts[:n] {
				if c == declined {
					counts[i] = countGo(pages[i], values[i])
				}
			}
		}
		pages, values, counts = pages[n:], values[n:], counts[n:]
	}
}

func split(zeros *[pageBits / 64]uint64, packed *[PageSize + 8]byte, entries []uint64, width, high, low uint) {
	if hasBMI {
		splitBMI(zeros, packed, entries, width, high, low)
	} else {
		splitGo(zeros, packed, entries, width, high, low)
	}
}

//go:noescape
func countBMI(p *Page, v uint64) uint32

// countBatchBMI returns declined if any count is, else 0.
//
//go:noescape
func countBatchBMI(pages **Page, values *uint64, counts *uint32, n int) uint32

//go:noescape
func splitBMI(zeros *[pageBits / 64]uint64, packed *[PageSize + 8]byte, entries []uint64, width, high, low uint)
