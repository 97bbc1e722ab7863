package sorted

import (
	"slices"
	"sort"
)

// packer chooses the kind of page that takes the most values, and encodes it.
type packer struct {
	tight bool // prefer size to speed in pages of wide entries

	// The last result of expand.
	entries []uint64
	table   []row
}

// pack fills p with a prefix of r and returns its length. If all of r fits and
// more may follow, it returns 0 and leaves p alone.
func (k *packer) pack(p *Page, r Run, more bool) int {
	dense, unit := denseLen(r)
	fit := k.fit(r.Values, nil)
	sparse, sparseUnit := fit, uint32(1)
	counted := r.Counts != nil && fit > dense && leading(r.Counts[:fit], 1) < fit
	if counted {
		r, _ := r.Cut(fit)
		sparse, sparseUnit = k.fitCounted(r)
	}
	n := max(dense, sparse)
	switch {
	case more && n == len(r.Values):
		return 0
	case dense >= bitmapBits:
		startPage(p, r.Values[0], kindRange, unit, n)
	case dense >= sparse:
		encodeBitmap(p, r.Values[:n], unit)
	default:
		entries, table := r.Values[:n], []row(nil)
		if counted {
			entries, table = k.entries, k.table
		}
		l := bestLayout(len(entries), r.Values[n-1]-r.Values[0], k.tight)
		encodeSparse(p, l, entries, sparseUnit, n, table)
	}
	return n
}

// denseLen returns how many values of r a bitmap or range page would take, and
// the count that they share.
func denseLen(r Run) (n int, unit uint32) {
	values := r.Values[:min(len(r.Values), maxPageValues)]
	n = sort.Search(len(values), func(i int) bool {
		offset := values[i] - values[0]
		return offset >= bitmapBits && offset != uint64(i)
	})
	if r.Counts == nil {
		return n, 1
	}
	unit = r.Counts[0]
	if unit > maxUnit {
		return 0, 0
	}
	return leading(r.Counts[:n], unit), unit
}

// fit returns how many entries a sparse page takes, when the first n of them
// need tail(n) bits at its end. A nil tail needs none.
func (k *packer) fit(entries []uint64, tail func(n int) uint) int {
	return sort.Search(min(len(entries), pageBits), func(i int) bool {
		size := bestLayout(i+1, entries[i]-entries[0], k.tight).end()
		if tail != nil {
			size += tail(i + 1)
		}
		return size > pageBits
	})
}

// fitCounted returns how many values of r a sparse page takes, and with what
// unit. It leaves their entries and table in k.
func (k *packer) fitCounted(r Run) (n int, unit uint32) {
	n = k.expand(r, 1)
	if unit = slices.Min(r.Counts[:min(len(r.Counts), 16)]); unit == 1 || unit > maxUnit {
		return n, 1
	}
	if scaled := k.expand(r, unit); scaled >= n {
		return scaled, unit
	}
	return k.expand(r, 1), 1
}

// expand turns as many values of r as fit a page into entries and table rows,
// and returns how many that is.
func (k *packer) expand(r Run, unit uint32) int {
	// Repeating an entry must be cheaper than a row, and keep buckets short.
	width := bestLayout(len(r.Values), r.last()-r.Values[0], k.tight).width
	most := uint32(min(1+8*rowSize/(width+1), 8))
	entries, table := k.entries[:0], k.table[:0]
	plainFrom, firstOdd := 0, pageBits
	for i := leading(r.Counts, unit); i < len(r.Counts); i += 1 + leading(r.Counts[i+1:], unit) {
		count := r.Counts[i]
		entries = append(entries, r.Values[plainFrom:i+1]...)
		plainFrom, firstOdd = i+1, min(firstOdd, len(entries))
		if count%unit != 0 || count/unit > most {
			table = append(table, row{uint16(len(entries) - 1), count})
		} else {
			for range count/unit - 1 {
				entries = append(entries, r.Values[i])
			}
		}
		if len(entries) > pageBits || len(table) > maxRows {
			plainFrom = len(r.Values) // the page is overfull already
			break
		}
	}
	entries = append(entries, r.Values[plainFrom:]...)

	rows := func(n int) int {
		return sort.Search(len(table), func(i int) bool { return int(table[i].entry) >= n })
	}
	tail := func(n int) uint { return tailBits(n >= firstOdd, uint(rows(n))) }
	n := k.fit(entries, tail)
	// A page ends between values. The best layout's size can jump where the stride
	// does, so a shorter list has to be tried again.
	for n < len(entries) && entries[n] == entries[n-1] ||
		bestLayout(n, entries[n-1]-entries[0], k.tight).end()+tail(n) > pageBits {
		n--
	}
	k.entries, k.table = entries[:n], table[:rows(n)]
	return UpTo(r.Values, entries[n-1])
}

// usedBits estimates how much of a page a fresh build would spend on the values
// of p, which are all less than First(p)+span.
func usedBits(p *Page, span uint64) int {
	switch kind(p) {
	case kindSparse:
		return int(min(layoutOf(p).end()+tailBits(p[atRepeats] != noRepeats, tableRows(p)), pageBits))
	case kindBitmap:
		n, span := max(int(field(p, atEntries)), 1), min(span, bitmapBits)
		if n == bitmapBits {
			return pageBits * bitmapBits / maxPageValues
		}
		return int(min(8*headerSize+uint(span), bestLayout(n, span, false).end()))
	}
	if n := rangeLen(p); n == span && n < maxPageValues { // the next page carries on from it
		return int(n * pageBits / maxPageValues)
	}
	return pageBits
}
