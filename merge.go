package filterstore

import (
	"cmp"
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/filterstore/filterstore/internal/record"
)

// This file decides when pending changes are merged into segments, and does it.

const (
	// A journal is worth merging unasked if it is at least this long and this
	// share of the filter, or so long that opening would be slow.
	leastWorthWords  = 512
	worthShare       = 64
	alwaysWorthWords = 2 << 20

	mergeRetry = 30 * time.Second
)

// merger is the part of a filter that merges need.
type merger struct {
	merging      bool // a background merge is started
	again        bool // and there is more for it to look at
	relieved     bool
	mayOverdraw  bool // the memory is held by filters that are busy
	merges       uint64
	progress     atomic.Uint32 // of the running merge: a float32 from 0 to 1
	failedAt     time.Time
	wordsAtTick  int
	plannedBytes int64 // of an unwritten first layer, once computed
}

func (f *filter) mergedShare() float64 { return float64(math.Float32frombits(f.progress.Load())) }

// Merge folds all pending changes into the filter's segments, which makes
// lookups and opening as fast as they get, and deletes what has expired. The
// store does this by itself when it pays. It is durable on return; changes and
// lookups go on beside it.
func (f *Filter) Merge(ctx context.Context) error {
	return f.rewrite(ctx, f.mergeAll)
}

// mergeSealed is what a change waits for when merges are behind.
func (f *filter) mergeSealed() error {
	err := f.rewrite(context.Background(), func(ctx context.Context) error { return f.merge(ctx, true) })
	if err != nil {
		f.mu.Lock()
		f.failure = nil // this call reports it
		f.mu.Unlock()
	}
	return err
}

func (f *filter) mergeAll(ctx context.Context) error {
	f.mu.Lock()
	err := f.seal()
	f.mu.Unlock()
	if err != nil {
		return err
	}
	return f.merge(ctx, true)
}

// merge deletes what has expired, and merges the sealed journals if that is
// asked for or worth it. It needs f.rewriting.
func (f *filter) merge(ctx context.Context, always bool) (err error) {
	if err := f.expire(ctx); err != nil {
		return err
	}
	f.mu.Lock()
	sealed := f.sealed()
	wanted := always || f.worthMerging(sealed)
	f.mu.Unlock()
	for i := 0; wanted && err == nil && i < len(sealed); i++ {
		err = f.mergeOne(ctx, sealed[i])
	}
	return err
}

func (f *filter) sealed() []*pending {
	if f.active != nil {
		return f.pendings[:len(f.pendings)-1]
	}
	return f.pendings
}

func (f *filter) mergeOne(ctx context.Context, p *pending) error {
	f.mu.Lock()
	if f.ctx.Err() != nil {
		f.mu.Unlock()
		return context.Cause(f.ctx)
	}
	layers := f.layers
	p.Hold()
	if p.index != nil {
		p.index.Hold()
		defer p.index.Release()
	}
	f.mu.Unlock()
	defer p.Release()

	b := f.newBuild(ctx)
	defer b.close()
	b.isMerge = true
	defer f.progress.Store(0)
	report := b.progress.report
	b.progress.report = func(done, total int64) {
		f.progress.Store(math.Float32bits(float32(done) / float32(max(total, 1))))
		if report != nil {
			report(done, total)
		}
	}
	layers, err := b.applyPending(layers, p)
	if err != nil {
		return err
	}
	return b.commit(layers, []*pending{p}, func(r *record.Filter) {
		if r.Fixed && f.kind == Bloom {
			// A journal that was read back cannot tell renewals from new keys.
			estimate := sizeOf(layers...).keys
			r.Accepted = min(r.Accepted+uint64(p.net), estimate+uint64(math.Sqrt(float64(estimate))))
		}
	})
}

// worthMerging needs f.mu.
func (f *filter) worthMerging(pendings []*pending) bool {
	words := 0
	for _, p := range pendings {
		if words += p.journal.Len(); p.full || p.renews {
			return true
		}
	}
	if words < leastWorthWords {
		return false
	}
	return words >= alwaysWorthWords || int64(words)*8*worthShare >= f.mergeCost()
}

// mergeCost is the bytes that a merge writes. The caller holds f.mu.
func (f *filter) mergeCost() int64 {
	if f.kind == Bloom && f.settings.Capacity > 0 && f.plannedBytes == 0 {
		f.plannedBytes = f.firstLayer(f.settings).Bytes()
	}
	return max(sizeOf(f.layers...).bytes, f.plannedBytes)
}

// startMerge has the sealed journals looked at in the background. It needs f.mu.
func (f *filter) startMerge() {
	if f.again = true; f.merging || f.store.options.manual {
		return
	}
	f.merging = f.store.inBackground(func() {
		for more := true; more; {
			f.mu.Lock()
			f.again = false
			f.mu.Unlock()
			// Closing lets it finish, as it would otherwise have to start again.
			err := f.exclusively(context.Background(), func(ctx context.Context) error {
				defer f.store.takeMergeSlot()()
				return f.merge(ctx, false)
			})
			f.mu.Lock()
			more = f.again && err == nil
			f.merging = more
			f.mu.Unlock()
			f.failed("merge", err)
		}
	})
}

// failed reports an error of background work to the log and to the next call.
func (f *filter) failed(job string, err error) {
	if err == nil || f.ctx.Err() != nil {
		return
	}
	f.mu.Lock()
	f.failure, f.failedAt, f.credit = record.ErrorOf(f.name(), err), time.Now(), 0
	f.mu.Unlock()
	f.store.options.Logger.Error("filterstore: background "+job+" failed", "filter", f.name(), "error", err)
}

// tick is the writer's work of each second: sync, and merge if changes have paused.
func (f *filter) tick() {
	f.failed("sync", f.sync())
	f.mu.Lock()
	var err error
	words := 0
	for _, p := range f.pendings {
		words += p.journal.Len()
	}
	paused := words == f.wordsAtTick
	if f.wordsAtTick = words; !f.merging && time.Since(f.failedAt) > mergeRetry {
		if _, _, expired := f.expired(); paused && f.worthMerging(f.pendings) {
			err = f.seal()
			f.startMerge()
		} else if expired {
			f.startMerge()
		}
	}
	f.mu.Unlock()
	f.failed("sync", err)
}

// finish is the filter's part of Close.
func (f *filter) finish() error {
	f.mu.Lock()
	err := cmp.Or(f.seal(), f.takeFailure())
	f.mu.Unlock()
	if err != nil {
		return err
	}
	return f.exclusively(context.Background(), func(ctx context.Context) error { return f.merge(ctx, false) })
}
