package filterstore

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

// budget accounts for Options.Memory. All bulk memory comes from it, and lies
// outside the heap, so that it returns at once and not at some later collection.
type budget struct {
	total    int64
	used     atomic.Int64
	tables   atomic.Int64  // the part of used that holds pending values
	builders chan struct{} // a token for each segment that is being built
}

func newBudget(total int64) *budget {
	const segment = record.MaxPages * pageSize
	builders := max(1, min(total/8/segment, int64(runtime.GOMAXPROCS(0))))
	b := &budget{total: total, builders: make(chan struct{}, builders)}
	b.used.Store(min(builders*segment, total/4))
	return b
}

func (b *budget) free() int64 { return b.total - b.used.Load() }

// tableLimit is the largest table of pending values. Two of them, and the
// smaller one that the second grows out of, fit beside the builders.
func (b *budget) tableLimit() int64 { return b.total / 3 }

// admitsTable reports whether pending values may have so much more. They have
// a share of their own, or loads that sit idle would force a merge for each few adds.
func (b *budget) admitsTable(bytes int64) bool {
	return bytes <= b.free() || b.tables.Load()+bytes <= max(b.total/8, 512<<10)
}

// spare is how much of want a load or merge may have: at least floor, and
// otherwise no more than leaves room for pending values.
func (b *budget) spare(want, floor int64) int64 {
	return min(want, max(b.free()-b.total/8, floor))
}

// block is memory that is charged to a budget.
type block struct {
	*osfs.Mapping
	budget  *budget
	charged int64
}

// alloc charges memory whether or not it is free. Callers size their request by free or spare.
func (b *budget) alloc(size int64) (*block, error) {
	m, err := osfs.Memory(size)
	if err != nil {
		return nil, err
	}
	b.used.Add(size)
	return &block{Mapping: m, budget: b, charged: size}, nil
}

// allocOrPage is for what must be held though it does not fit, such as the
// pending values of a writer with a larger budget.
func (b *budget) allocOrPage(size int64) (*block, error) {
	if size <= 1<<20 || b.admitsTable(size) {
		return b.alloc(size)
	}
	m, err := osfs.PagedMemory(size)
	return &block{Mapping: m, budget: b}, err
}

func (k *block) release() {
	if k != nil {
		k.Close()
		k.budget.used.Add(-k.charged)
	}
}

// building runs f with zeroed memory for one segment, once a builder is free.
func (b *budget) building(ctx context.Context, size int, f func(memory []byte) error) error {
	select {
	case b.builders <- struct{}{}:
		defer func() { <-b.builders }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	m, err := osfs.Memory(int64(size))
	if err != nil {
		return err
	}
	defer m.Close()
	if size < 2<<20 { // too small for a huge page
		m.WillWrite(0, size)
	}
	return f(m.Data)
}

// inParallel calls job for 0 to n-1 on as many goroutines as may build segments.
func (b *budget) inParallel(ctx context.Context, n int, job func(ctx context.Context, i int) error) error {
	if n == 1 {
		return job(ctx, 0)
	}
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(cap(b.builders))
	for i := 0; i < n && inner.Err() == nil; i++ {
		group.Go(func() error { return job(inner, i) })
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}
