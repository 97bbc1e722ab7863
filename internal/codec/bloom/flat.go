package bloom

import (
	"math/bits"
	"unsafe"
)

// Flat is a whole layer in one piece of memory that can always be read. A lookup
// in it has no segment to find and no page to check, which halves its instructions.
type Flat struct {
	base   unsafe.Pointer
	pages  uint64
	groups []group
}

// NewFlat returns the layer of a shape whose segments follow each other in memory.
func NewFlat(shape Shape, memory []byte) Flat {
	// Segments are a power of two, so a value's segment and page are its page in one long segment.
	pages := shape.Segments * shape.Pages
	return Flat{base: unsafe.Pointer(&memory[:pages*PageSize][0]), pages: uint64(pages), groups: NewProbe(shape, nil).groups}
}

func (f *Flat) line(v uint64, g *group) (*Line, Pattern) {
	page, _ := bits.Mul64(v, f.pages)
	offset, pattern := g.line(v)
	return (*Line)(unsafe.Add(f.base, page*PageSize+uint64(offset))), pattern
}

func hasFlatPlain(f *Flat, v uint64) uint32 {
	answer := uint32(present)
	for i := range f.groups {
		line, pattern := f.line(v, &f.groups[i])
		answer &= pattern.In(line)
	}
	return answer
}

// Add sets the bits of values. Lookups may run beside it, and no other Add.
func (f *Flat) Add(values []uint64) {
	if len(values) != 1 {
		whole := Shape{Segments: 1, Pages: int(f.pages), Lines: len(f.groups)}
		whole.Add(unsafe.Slice((*byte)(f.base), f.pages*PageSize), values)
		return
	}
	f.AddOne(values[0])
}

// AddOne is Add for one value.
func (f *Flat) AddOne(v uint64) {
	for i := range f.groups {
		line, pattern := f.line(v, &f.groups[i])
		pattern.set(line)
	}
}
