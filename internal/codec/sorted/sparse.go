package sorted

import (
	"math"
	"math/bits"
	"sort"
)

// A sparse page is an Elias-Fano list of offsets from its first value. An
// offset's high part is its bucket, written in unary: a one opens each bucket
// and a zero stands for each entry in it. The low parts follow, packed.
//
// A value with a small count is entered several times, which costs hash
// collisions no more than other keys. Other counts go in a table at the end.
const (
	maxWidth    = 56 // so that one unaligned load holds a low part
	trailerSize = 4  // distinct values, rows of the table
	rowSize     = 6  // entry number, count
	maxRows     = (PageSize - headerSize - trailerSize) / rowSize
)

// The values of the field atRepeats.
const (
	noRepeats     = 0
	entryRepeats  = 1
	tabledRepeats = 2
)

// strideFor returns log2 of the buckets between samples. Wide entries leave few
// values to share a page's fixed costs, so a tight page samples less often.
func strideFor(width uint, tight bool) uint {
	switch {
	case !tight || width <= 12:
		return 7
	case width <= 22:
		return 8
	}
	return 9
}

// layout places the parts of a sparse page.
type layout struct {
	width, stride    uint
	entries, buckets uint
}

func layoutOf(p *Page) layout {
	return layout{uint(p[atTag] >> 2), uint(p[atStride] % 16), field(p, atEntries), field(p, atBuckets)}
}

func (l layout) samples() uint { return (l.buckets + 1<<l.stride - 1) >> l.stride }

// highs, lows and end are positions in bits.
func (l layout) highs() uint { return 8*headerSize + 16*l.samples() }
func (l layout) lows() uint  { return l.highs() + l.entries + l.buckets + 1 }
func (l layout) end() uint   { return l.lows() + l.entries*l.width }

// bestLayout returns the smallest layout for entries whose offsets reach span.
func bestLayout(entries int, span uint64, tight bool) layout {
	with := func(width uint) layout {
		width = min(width, maxWidth)
		return layout{width, strideFor(width, tight), uint(entries), uint(span>>width) + 1}
	}
	width := uint(bits.Len64(span / uint64(entries) >> 1))
	narrow, wide := with(width), with(width+1)
	if wide.end() < narrow.end() {
		return wide
	}
	return narrow
}

// row is a line of the table of counts.
type row struct {
	entry uint16
	count uint32
}

func tableRows(p *Page) uint {
	if p[atRepeats] != tabledRepeats {
		return 0
	}
	return min(field(p, PageSize-2), maxRows)
}

func rowOffset(i uint) uint { return PageSize - trailerSize - rowSize*(i+1) }

func rowAt(p *Page, i uint) row {
	b := p[rowOffset(i):]
	return row{le.Uint16(b), le.Uint32(b[2:])}
}

// tailBits returns the size of the trailer and table.
func tailBits(repeats bool, rows uint) uint {
	if !repeats {
		return 0
	}
	return 8 * (trailerSize + rowSize*rows)
}

func sparseSize(p *Page) (distinct, total uint64) {
	entries, unit := uint64(field(p, atEntries)), uint64(p[atUnit])
	if p[atRepeats] == noRepeats {
		return entries, entries * unit
	}
	total = entries * unit
	for i := range tableRows(p) {
		total += uint64(rowAt(p, i).count) - unit
	}
	return uint64(field(p, PageSize-trailerSize)), total
}

// nthOne returns the position of the one that has n others between pos and
// itself, or pageBits if there is none.
func nthOne(p *Page, pos, n uint) uint {
	const step = 56
	for ; pos < pageBits; pos += step {
		w := bitsAt(p, pos) & (1<<step - 1)
		if ones := uint(bits.OnesCount64(w)); n >= ones {
			n -= ones
			continue
		}
		// Byte i of sums counts the ones in bytes 0 to i.
		const each, tops = 0x0101010101010101, 0x8080808080808080
		sums := w - w>>1&(0x55*each)
		sums = sums&(0x33*each) + sums>>2&(0x33*each)
		sums = (sums + sums>>4) & (0x0f * each) * each
		skip := uint(bits.TrailingZeros64(^((uint64(n)*each|tops)-sums)&tops)) & 56
		n -= uint(byte(sums << 8 >> skip))
		return pos + skip + uint(onesInByte[byte(w>>skip)][n%8])
	}
	return pageBits
}

// onesInByte lists the positions of the ones in each byte.
var onesInByte = func() (table [256][8]uint8) {
	for b := range table {
		for i, at := range appendBitsGo(nil, []uint64{uint64(b)}, 0) {
			table[b][i] = uint8(at)
		}
	}
	return table
}()

func sample(p *Page, i uint) uint { return field(p, headerSize+2*(i%1024)) }

// countSparseGo answers for any sparse page, including the cases that the
// assembly declines.
func countSparseGo(p *Page, v uint64) uint32 {
	l, offset := layoutOf(p), v-First(p)
	if v < First(p) || offset>>l.width >= uint64(l.buckets) {
		return 0
	}
	bucket := uint(offset >> l.width)
	pos := nthOne(p, sample(p, bucket>>l.stride), bucket&(1<<l.stride-1)) + 1
	size := uint(bits.TrailingZeros64(bitsAt(p, pos)))
	if size == 64 {
		size = max(nthOne(p, pos, 0), pos) - pos
	}
	lows, mask := l.lows(), uint64(1)<<l.width-1
	low := func(entry uint) uint64 { return bitsAt(p, lows+entry*l.width) & mask }
	entry := (pos - 1 - l.highs() - bucket) % pageBits
	end, want := entry+size, offset&mask
	if size > 4 { // clustered values crowd a bucket
		entry += uint(sort.Search(int(size), func(i int) bool { return low(entry+uint(i)) >= want }))
	}
	for entry < end && low(entry) < want {
		entry++
	}
	matches := uint32(0)
	for i := entry; i < end && low(i) == want; i++ {
		matches++
	}
	if rows := tableRows(p); matches == 1 && rows > 0 {
		i, found := sort.Find(int(rows), func(i int) int { return int(entry) - int(rowAt(p, uint(i)).entry) })
		if found {
			return rowAt(p, uint(i)).count
		}
	}
	return matches * uint32(p[atUnit])
}

// encodeSparse writes entries, which ascend but may repeat and must fit l.
func encodeSparse(p *Page, l layout, entries []uint64, unit uint32, distinct int, table []row) {
	first := entries[0]
	startPage(p, first, kindSparse|byte(l.width)<<2, unit, len(entries))
	le.PutUint16(p[atBuckets:], uint16(l.buckets))
	p[atStride] = byte(l.stride)

	var zeros [1024]uint64
	var packed [PageSize + 8]byte
	highs, lows := l.highs(), l.lows()
	setBits(&zeros, entries, marks{first, uint64(l.width), uint64(highs + 1), 1})
	packLows(&packed, entries, l.width, lows)
	copy(p[lows/8:], packed[lows/8:])
	for i := highs / 64; 64*i < lows; i++ {
		w := ^zeros[i]
		if 64*i < highs {
			w &^= 1<<(highs%64) - 1
		}
		if lows-64*i < 64 {
			w &= 1<<(lows%64) - 1
		}
		le.PutUint64(p[8*i:], le.Uint64(p[8*i:])|w)
	}
	for i, pos := uint(0), highs; i < l.samples(); i++ {
		le.PutUint16(p[headerSize+2*i:], uint16(pos))
		pos = nthOne(p, pos, 1<<l.stride)
	}

	if distinct == len(entries) && len(table) == 0 {
		return
	}
	p[atRepeats] = entryRepeats
	le.PutUint16(p[PageSize-trailerSize:], uint16(distinct))
	le.PutUint16(p[PageSize-2:], uint16(len(table)))
	for i, r := range table {
		p[atRepeats] = tabledRepeats
		b := p[rowOffset(uint(i)):]
		le.PutUint16(b, r.entry)
		le.PutUint32(b[2:], r.count)
	}
}

// packLowsGo packs the low parts of the entries' offsets from bit low on.
func packLowsGo(packed *[PageSize + 8]byte, entries []uint64, width, low uint) {
	first, mask := entries[0], uint64(1)<<width-1
	var pending uint64
	for _, v := range entries {
		pending |= (v - first) & mask << (low % 8)
		le.PutUint64(packed[low%pageBits/8:], pending)
		pending >>= (low%8 + width) & 56
		low += width
	}
}

// decodeSparse leaves the entries of p, repeats included, in buf.Values.
func decodeSparse(p *Page, buf *Run) bool {
	l := layoutOf(p)
	if l.entries == 0 || l.buckets == 0 || l.width > maxWidth || p[atStride] < 7 || p[atStride] > 9 ||
		p[atRepeats] > tabledRepeats || uint64(l.buckets-1)<<l.width>>l.width != uint64(l.buckets-1) ||
		l.end()+tailBits(p[atRepeats] != noRepeats, tableRows(p)) > pageBits {
		return false
	}
	highs, lows := l.highs(), l.lows()
	for i, pos := uint(0), highs; i < l.samples(); i++ {
		if sample(p, i) != pos {
			return false
		}
		pos = nthOne(p, pos, 1<<l.stride)
	}
	if bitsAt(p, highs)&1 == 0 || nthOne(p, highs, l.buckets) != lows-1 {
		return false
	}

	// Samples are 16 bits wide, so the highs start on a byte and loads are whole.
	var zeros [pageBits / 64]uint64
	words := (lows - highs + 63) / 64
	for i := range words {
		zeros[i] = ^bitsAt(p, highs+64*i)
	}
	zeros[words-1] &= math.MaxUint64 >> (64*words - (lows - highs))
	values := AppendBits(resize(buf.Values, int(l.entries)+64)[:0], zeros[:words], 0)
	buf.Values = values
	join(p, values, l.width, lows)
	sorted, repeats := order(values)
	return sorted && values[0] == First(p) && (!repeats || p[atRepeats] != noRepeats)
}

// joinGo replaces the position of each entry's zero among the highs with its
// value, from entry number from on. The low parts start at bit lows.
func joinGo(p *Page, values []uint64, from int, width, lows uint) {
	first, mask := First(p), uint64(1)<<width-1
	for i := from; i < len(values); i++ {
		values[i] = first + ((values[i]-uint64(i)-1)<<(width%64) | bitsAt(p, lows+uint(i)*width)&mask)
	}
}

// order reports whether values never descend, and if so whether any repeats.
func order(values []uint64) (sorted, repeats bool) {
	for n := Ascending(values); n < len(values); n = Ascending(values) {
		if values[n] != values[n-1] {
			return false, false
		}
		values, repeats = values[n:], true
	}
	return true, repeats
}

// joinRepeats turns the entries that decodeSparse left in buf into counts.
func joinRepeats(p *Page, buf *Run) (Run, error) {
	values := buf.Values
	counts := appendCounts(buf.Counts[:0], len(values), uint32(p[atUnit]))
	for i, previous := uint(0), -1; i < tableRows(p); i++ {
		r := rowAt(p, i)
		e := int(r.entry)
		if e <= previous || e >= len(values) || r.count == 0 ||
			e > 0 && values[e-1] == values[e] || e+1 < len(values) && values[e+1] == values[e] {
			return Run{}, ErrBadPage
		}
		counts[e], previous = r.count, e
	}
	*buf = JoinEqual(values, counts)
	if len(buf.Values) != int(field(p, PageSize-trailerSize)) {
		return Run{}, ErrBadPage
	}
	return *buf, nil
}
