package filterstore

import (
	"context"
	"errors"
	"math"

	"github.com/filterstore/filterstore/internal/record"
)

// This file gives one job at a time the right to replace a filter's layers.

// loads is the part of a filter that loaders need.
type loads struct {
	stager     *stage // of the one load that may stage for the filter as it is
	claimed    uint64 // values that it has staged, which merges must leave room for
	stageStale bool   // a union or rebuild has changed the layers that it stages for
	committing bool   // values are arriving that nobody has counted
	reserved   uint64 // keys that a commit is about to add, which count against the limit
	replacing  bool   // a rebuild has sealed the last journal that it takes in
	rebuild    *rebuild
}

// rewrite runs a caller's job that may replace the filter's layers.
func (f *filter) rewrite(ctx context.Context, job func(context.Context) error) error {
	if err := f.writable(); err != nil {
		return err
	}
	return f.store.running(ctx, func(ctx context.Context) error { return f.exclusively(ctx, job) })
}

func (f *filter) exclusively(ctx context.Context, job func(context.Context) error) error {
	ctx, cancel := endingWith(ctx, f.ctx)
	defer cancel()
	select {
	case f.rewriting <- struct{}{}:
		defer func() { <-f.rewriting }()
	case <-ctx.Done():
	}
	if err := errors.Join(context.Cause(ctx), context.Cause(f.ctx)); err != nil {
		return err
	}
	// indexLag may take the view away at any time; a job needs only the layers.
	f.mu.Lock()
	segments := segmentsOf(f.layers)
	for _, s := range segments {
		s.Hold()
		defer s.Release()
	}
	f.mu.Unlock()
	return job(ctx)
}

// rewriteAll commits the layers that a job makes of the filter's, with at most
// so many more keys. Earlier changes are merged first wherever their order or
// number matters. own is the stage that the job brings in, if any.
func (f *filter) rewriteAll(ctx context.Context, own *stage, job func(*build, []*layer) ([]*layer, uint64, error)) error {
	if f.kind != Bloom || f.record.Load().Fixed {
		if err := f.mergeAll(WithProgress(ctx, nil)); err != nil {
			return err
		}
	}
	f.mu.Lock()
	layers, rebuilding := f.layers, f.rebuild != nil
	f.committing = true
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.committing, f.reserved, f.credit = false, 0, 0
	}()
	if rebuilding { // which keeps journals, and would lose this
		return record.ErrorOf(f.name(), errRebuilding)
	}

	b := f.newBuild(ctx)
	defer b.close()
	layers, added, err := job(b, layers)
	if err != nil {
		return err
	}
	f.mu.Lock()
	if own != nil && f.stager == own {
		f.stager, f.claimed = nil, 0
	}
	keys, _ := f.countAfter(b.settings, layers, f.stored+added) // pending keys count too, below
	f.reserved, f.credit = keys-min(keys, f.stored), 0
	full := f.reserved > 0 && f.held() > f.limit
	f.mu.Unlock()
	if full {
		return f.errFull(b.settings)
	}
	return b.commit(layers, nil, func(r *record.Filter) { setAccepted(r, keys) })
}

// countAfter returns the number of keys in new layers, of which an upper bound
// is known, and an error if they are too many.
func (f *filter) countAfter(settings record.Settings, layers []*layer, bound uint64) (uint64, error) {
	keys, limit := min(keysIn(layers, f.epoch()), bound), maxKeys(settings)
	switch {
	case keys <= limit:
		return keys, nil
	case f.kind == Bloom && float64(keys-limit) <= math.Sqrt(float64(limit)):
		return limit, nil // an estimate's error must not refuse exactly the capacity, with repeats
	}
	return keys, f.errFull(settings)
}

func setAccepted(r *record.Filter, keys uint64) {
	if r.Accepted = 0; r.Fixed && r.Kind == record.Bloom {
		r.Accepted = keys
	}
}
