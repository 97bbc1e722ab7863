package budget

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore/internal/osfs"
)

// builders bounds the segments that are in memory at once.
type builders struct {
	tokens chan struct{} // one for each segment that is being built

	// Fresh memory costs more than filling a segment does, so a builder's is kept
	// for the next, for as long as a call of InParallel runs.
	mu   sync.Mutex
	jobs int
	idle []*osfs.Mapping
}

// patience is how long a job waits for a builder. Another filter's long merge
// may hold them all, so after that the job takes its memory beside them.
const patience = 250 * time.Millisecond

// Builders is the number of segments that may be built at once.
func (b *builders) Builders() int { return cap(b.tokens) }

// Building runs f with memory for one segment, of any contents, once a builder is free.
func (b *builders) Building(ctx context.Context, size int, f func(memory []byte) error) error {
	select {
	case b.tokens <- struct{}{}:
		defer func() { <-b.tokens }()
	case <-ctx.Done():
	case <-time.After(patience):
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	m, err := b.take(size)
	if err != nil {
		return err
	}
	defer b.leave(m, 0)
	return f(m.Data[:size:size])
}

func (b *builders) take(size int) (m *osfs.Mapping, err error) {
	b.mu.Lock()
	if n := len(b.idle); n > 0 {
		m, b.idle = b.idle[n-1], b.idle[:n-1]
	}
	b.mu.Unlock()
	if m != nil && len(m.Data) >= size {
		return m, nil
	}
	m.Close()
	if m, err = osfs.Memory(int64(size)); err == nil && size < 2<<20 { // too small for a huge page
		m.WillWrite(0, size)
	}
	return m, err
}

// leave takes back a builder's memory, if any, and counts jobs that begin or end.
func (b *builders) leave(m *osfs.Mapping, jobs int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m != nil {
		b.idle = append(b.idle, m)
	}
	if b.jobs += jobs; b.jobs == 0 {
		for _, m := range b.idle {
			m.Close()
		}
		b.idle = nil
	}
}

// InParallel calls job for 0 to n-1 on as many goroutines as there are builders.
func (b *builders) InParallel(ctx context.Context, n int, job func(ctx context.Context, i int) error) error {
	if n == 1 {
		return job(ctx, 0)
	}
	b.leave(nil, 1)
	defer b.leave(nil, -1)
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(b.Builders())
	for i := 0; i < n && inner.Err() == nil; i++ {
		group.Go(func() error { return job(inner, i) })
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}
