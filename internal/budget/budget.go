// Package budget accounts for a store's bulk memory. That lies outside the heap,
// so that it returns at once and not at some later collection. All calls may run
// side by side.
package budget

import (
	"runtime"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// Budget is an amount of memory, of which a part is set aside for building segments.
type Budget struct {
	total  int64
	used   atomic.Int64
	tables atomic.Int64 // the part of used that holds pending values
	builders
}

// New returns a budget of so many bytes.
func New(total int64) *Budget {
	const segment = format.MaxPages * format.PageSize
	n := max(1, min(total/8/segment, int64(runtime.GOMAXPROCS(0))))
	b := &Budget{total: total, builders: builders{tokens: make(chan struct{}, n)}}
	b.used.Store(min(n*segment, total/4))
	return b
}

// Total is the size of the budget.
func (b *Budget) Total() int64 { return b.total }

// Used is what is charged or set aside. It can pass Total.
func (b *Budget) Used() int64 { return b.used.Load() }

// Free is Total less Used.
func (b *Budget) Free() int64 { return b.total - b.Used() }

// TableLimit is the largest table of pending values. Two of them, and the
// smaller one that the second grows out of, fit beside the builders.
func (b *Budget) TableLimit() int64 { return b.total / 3 }

// AdmitsTable reports whether pending values may have so much more. They have
// a share of their own, or loads that sit idle would force a merge for each few adds.
func (b *Budget) AdmitsTable(bytes int64) bool {
	return bytes <= b.Free() || b.tables.Load()+bytes <= max(b.total/8, 512<<10)
}

// Spare is how much of want a load or merge may have: at least floor, and
// otherwise no more than leaves room for pending values.
func (b *Budget) Spare(want, floor int64) int64 {
	return min(want, max(b.Free()-b.total/8, floor))
}

// Block is zeroed memory that is charged to a budget.
type Block struct {
	Data []byte

	mapping      *osfs.Mapping
	budget       *Budget
	used, tables int64
}

// Alloc charges memory whether or not it is free. Callers size their request by Free or Spare.
func (b *Budget) Alloc(size int64) (*Block, error) { return b.alloc(osfs.Memory, size, size, 0) }

// AllocTable is Alloc for pending values. They must be held even if they do not
// fit, as those of a writer with a larger budget; the kernel may then page them out.
func (b *Budget) AllocTable(size int64) (*Block, error) {
	if size <= 1<<20 || b.AdmitsTable(size) {
		return b.alloc(osfs.Memory, size, size, size)
	}
	return b.alloc(osfs.PagedMemory, size, 0, size)
}

func (b *Budget) alloc(source func(size int64) (*osfs.Mapping, error), size, used, tables int64) (*Block, error) {
	m, err := source(size)
	if err != nil {
		return nil, err
	}
	b.used.Add(used)
	b.tables.Add(tables)
	return &Block{Data: m.Data, mapping: m, budget: b, used: used, tables: tables}, nil
}

// Release gives the memory back. It does nothing on nil.
func (k *Block) Release() {
	if k != nil {
		k.mapping.Close()
		k.refund()
	}
}

// Abandon is Release for memory that may still be read. Linux takes the pages
// back at once, and other systems when the caller closes the mapping.
func (k *Block) Abandon() *osfs.Mapping {
	k.mapping.Empty()
	k.refund()
	return k.mapping
}

func (k *Block) refund() {
	k.budget.used.Add(-k.used)
	k.budget.tables.Add(-k.tables)
}
