package static

import "math/bits"

// Builder makes pages. It holds the equations of one page, about 64 bytes for each slot.
// Its calls must not overlap, but any number of Builders may run side by side.
type Builder struct {
	layout  layout
	pending []equation // of the values that the page may take
	starts  []uint32   // how many of them start in each group of slots
	// rows is the page's equations in echelon form. The row of a slot is empty
	// (its low is 0), or has that slot as its lowest.
	rows []equation
}

// NewBuilder returns a Builder of pages with a valid shape.
func NewBuilder(shape Shape) *Builder {
	l := shape.layout()
	return &Builder{
		layout:  l,
		pending: make([]equation, shape.Slots),
		starts:  make([]uint32, (l.blocks-1)*blockSlots/groupSlots),
		rows:    make([]equation, l.blocks*blockSlots),
	}
}

// Append appends to pages the pages of values, which must be distinct and ascend.
// Each page takes as many of the next values as it can, and at least one, so the
// last page is usually part empty.
func (b *Builder) Append(pages []byte, values []uint64) []byte {
	for len(values) > 0 {
		count := b.fill(values)
		pages = append(pages, make([]byte, PageSize)...)
		page := (*Page)(pages[len(pages)-PageSize:])
		le.PutUint64(page[:], values[0])
		le.PutUint16(page[atCount:], uint16(count))
		b.solve(page)
		values = values[count:]
	}
	return pages
}

// fill makes the rows of a page from the first values, and returns how many it took.
//
// Counting where equations start foretells how many will fit, and is far cheaper
// than eliminating them. Now and then they are dependent all the same, and fill
// tries again with fewer. One equation alone always fits.
func (b *Builder) fill(values []uint64) (count int) {
	values = values[:min(len(values), len(b.pending))]
	for fewer := 16; ; fewer *= 2 {
		count = b.choose(values)
		clear(b.rows)
		if eliminate(b.rows, b.pending[:count]) {
			return count
		}
		values = values[:max(count-fewer, 1)]
	}
}

const (
	// groupSlots is how finely starts are counted.
	groupSlots = 8
	// spareSlots is left free in the most crowded stretch. With 8, one page in 40
	// needs a second try. With 4 one in three does, and pages hold only 0.2% more.
	spareSlots = 8
)

// choose puts the equations of values in pending, and returns the length of the
// longest prefix that is not crowded.
func (b *Builder) choose(values []uint64) (count int) {
	clear(b.starts)
	pending := b.pending[:len(values)]
	for i, v := range values {
		e := b.layout.equation(v)
		pending[i] = e
		b.starts[e.start/groupSlots]++
	}
	count = len(values)
	for excess := b.excess(); excess > 0; excess = b.excess() {
		// Dropping an equation lowers the excess by at most one.
		for _, e := range pending[count-excess : count] {
			b.starts[e.start/groupSlots]--
		}
		count -= excess
	}
	return count
}

// excess returns how many equations too many start in the most crowded stretch
// of slots. Each slot takes one, and those left over at the end of a block must
// all find room in the next block.
func (b *Builder) excess() int {
	const groups = blockSlots / groupSlots
	var waiting, most int64
	for rest := b.starts; len(rest) > 0; rest = rest[groups:] {
		for _, started := range rest[:groups] {
			waiting = max(waiting+int64(started)-groupSlots, 0)
		}
		most = max(most, waiting)
	}
	return int(most - (blockSlots - spareSlots))
}

// eliminateGo subtracts rows from each pending equation until its lowest slot has
// an empty row, which it then takes. It returns false if an equation vanishes,
// because it depends on others. It may spoil pending.
func eliminateGo(rows, pending []equation) bool {
	for _, e := range pending {
		block := e.start / blockSlots
		for {
			if e.low == 0 {
				if e.high == 0 {
					return false
				}
				e.low, e.high = e.high, 0
				block++
			}
			row := &rows[block*blockSlots+uint64(bits.TrailingZeros64(e.low))]
			if row.low == 0 {
				*row = e
				break
			}
			e.low ^= row.low
			e.high ^= row.high
			e.result ^= row.result
		}
	}
	return true
}

// maxColumns is the most columns of any block, rounded up to an even number.
const maxColumns = 52

// solve writes the columns into a page, by substituting from the last slot back.
// A slot whose row is empty is 0.
func (b *Builder) solve(page *Page) {
	var solved [maxColumns]uint64
	for left := b.layout.blocks; left > 0; left-- {
		n := left - 1
		at, stride, columns := b.layout.block(n)
		substitute((*[blockSlots]equation)(b.rows[n*blockSlots:]), &solved, columns)
		for c, column := range solved[:columns] {
			// In block 0 the missing slots are zeros, and leave their neighbours as they are.
			to := page[at+uint64(c)*stride:]
			le.PutUint64(to, le.Uint64(to)|column)
		}
	}
}

// substitute replaces the first columns of solved, which are those of the next
// block, with those of the block that has these rows. It may spoil the others.
func substitute(rows *[blockSlots]equation, solved *[maxColumns]uint64, columns uint64) {
	for c := uint64(0); c < columns; c += 2 {
		// Two columns at a time keep the processor busy while each waits for its last bit.
		var even, odd uint64
		nextEven, nextOdd := solved[c], solved[c+1]
		for slot := blockSlots - 1; slot >= 0; slot-- {
			row := &rows[slot]
			result := row.result >> (c % 64)
			even |= (uint64(bits.OnesCount64(row.low&even^row.high&nextEven)) ^ result) & 1 << slot
			odd |= (uint64(bits.OnesCount64(row.low&odd^row.high&nextOdd)) ^ result>>1) & 1 << slot
		}
		solved[c], solved[c+1] = even, odd
	}
}
