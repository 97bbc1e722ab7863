package filterstore

import (
	"context"
	"sync"
)

type progressKey struct{}

// WithProgress returns a context through which a long call, such as
// [Loader.CommitContext] or [Store.Verify], reports how far it is. The unit is
// the call's own, and total may grow when it finds more to do. Reports come one
// at a time, from any goroutine, and must not wait for the store.
func WithProgress(ctx context.Context, report func(done, total int64)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

type progress struct {
	report      func(done, total int64)
	mu          sync.Mutex
	done, total int64
}

func progressOf(ctx context.Context) *progress {
	report, _ := ctx.Value(progressKey{}).(func(done, total int64))
	return &progress{report: report}
}

func (p *progress) expect(more int64) { p.move(0, more) }

func (p *progress) step(done int64) { p.move(done, 0) }

func (p *progress) move(done, more int64) {
	if p.report == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += done
	p.total += more
	p.report(p.done, max(p.total, p.done))
}
