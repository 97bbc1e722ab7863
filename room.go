package filterstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/filterstore/filterstore/internal/record"
	"github.com/filterstore/filterstore/internal/window"
)

// This file makes room for changes, and holds them back when merges are behind. It all needs f.mu.

func storedKeys(r *record.Filter, layers []*layer) uint64 {
	if r.Fixed && r.Kind == record.Bloom {
		return r.Accepted
	}
	return keysIn(layers, r.Epoch)
}

func keysIn(layers []*layer, epoch int64) (keys uint64) {
	for _, l := range layers {
		if l.epoch == epoch {
			keys += sizeOf(l).keys
		}
	}
	return keys
}

// held is the number of keys that count against the limit.
func (f *filter) held() uint64 {
	var (
		n     = int64(f.stored + f.reserved)
		epoch = f.record.Load().Epoch
	)
	for _, p := range f.pendings {
		if p.epoch == epoch {
			n += p.net
		}
	}
	return uint64(max(n, 0))
}

func (f *filter) writable() error {
	if f.ctx.Err() != nil {
		return context.Cause(f.ctx)
	}
	return f.store.writable()
}

func (f *filter) hasCredit(n int) bool { return f.credit >= n && f.store.stopped.Load() == nil }

// epochEnded reports whether the active journal is too old for new adds.
func (f *filter) epochEnded() bool { return f.active.epoch != f.epoch() }

// room makes sure that the active journal and its table take n more changes.
// It may let go of f.mu meanwhile.
func (f *filter) room(n int, by int32) error {
	// A removal that was matched in the old contents could take a stranger's prefix in the new.
	held := func() bool { return f.replacing && by == remove && f.kind == Counting }
	if f.hasCredit(n) && !f.epochEnded() && !held() {
		return nil
	}
	// The epoch is read once: starting a journal may take longer than a short one lasts.
	for epoch := f.epoch(); ; {
		f.credit = 0
		err := cmp.Or(f.writable(), f.indexLag(), f.takeFailure())
		wait := f.awaitRewrite
		if err == nil && !held() {
			wait, err = f.findRoom(n, epoch)
		}
		if err != nil || f.credit > 0 {
			return err
		}
		if wait != nil {
			f.stalls++
			f.mu.Unlock()
			err = wait()
			f.mu.Lock()
			if epoch = f.epoch(); err != nil {
				return err
			}
		}
	}
}

func (f *filter) awaitRewrite() error {
	return f.rewrite(context.Background(), func(context.Context) error { return nil })
}

func (f *filter) takeFailure() error {
	err := f.failure
	f.failure = nil
	return err
}

// findRoom takes one step towards credit for n changes, or says what to wait for.
func (f *filter) findRoom(n int, epoch int64) (wait func() error, err error) {
	p := f.active
	switch {
	case p == nil && len(f.pendings) >= maxSealed:
		return f.mergeSealed, nil
	case p == nil:
		return nil, f.startJournal()
	case p.epoch < epoch, window.IsAhead(p.epoch, f.epoch()):
		err = f.seal()
		f.startMerge()
		return nil, err
	}

	// A single change takes two words where journals have runs, a batch one a value.
	budget, mode, words := f.store.budget, f.kind.tableMode(), 1
	if f.kind.hasRuns() {
		words = 2
	}
	largest := max(min(budget.TableLimit(), 2<<30), mode.Bytes(2*maxAppend))
	most := mode.Capacity(largest)
	used := float64(max(p.values()+n, p.journal.Len()/words+n)) / float64(most)
	behind := slices.ContainsFunc(f.pendings, func(p *pending) bool { return p.full })
	switch {
	case used > 1 && behind:
		return f.mergeSealed, nil
	case used > 1:
		p.full = true
		err = f.seal()
		f.startMerge()
		return nil, err
	case behind && f.merging && used > 0.5+0.5*f.mergedShare():
		// Keeping step with the merge spreads the wait over many calls.
		return func() error { time.Sleep(200 * time.Microsecond); return nil }, nil
	}

	if p.room() < n {
		need := mode.Bytes(p.values() + n)
		bytes := min(max(need, 2*p.tableBytes()), largest)
		if ample := 4 * p.tableBytes(); behind && largest <= budget.Free() {
			bytes = largest // the stream that filled the last table goes on
		} else if ample > bytes && ample <= min(largest, budget.Free()/4) {
			bytes = ample
			// A table much larger than the filter's capacity would only miss the cache more.
			if planned := mode.Bytes(int(min(f.settings.Capacity/4*5, uint64(most)))); planned >= need {
				bytes = min(ample, planned)
			}
		}
		if !budget.AdmitsTable(bytes) && (p.values() > 0 || !f.relieved) && !f.mayOverdraw {
			f.relieved = true // an empty table gets its few bytes at the second try
			return f.relieve, nil
		}
		f.relieved, f.mayOverdraw = false, false
		if err := f.growIndex(p, bytes); err != nil {
			return nil, err
		}
	}
	if err := p.journal.Grow(n * words); err != nil {
		return nil, err
	}
	f.credit = min(max(n, maxLag), p.room(), p.journal.Room()/words)
	f.counted = f.settings.Fixed || f.held()+uint64(f.credit) > f.limit
	return nil, nil
}

// relieve frees memory by merging the filter that holds most. It runs without
// f.mu. It waits only for f's own merge or for another's that is quick, and
// leaves the rest to the background.
func (f *filter) relieve() error {
	s := f.store
	type holder struct {
		*filter
		bytes, cost int64
		committing  bool
	}
	var holders []holder
	for _, open := range s.openFilters() {
		h := holder{filter: open}
		h.mu.Lock()
		for _, p := range h.pendings {
			h.bytes += p.tableBytes()
		}
		h.cost, h.committing = h.mergeCost(), open.committing
		h.mu.Unlock()
		if h.bytes > 0 {
			holders = append(holders, h)
		}
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	busy := false
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.mayOverdraw = busy
	}()
	for _, h := range holders {
		if h.committing || h.filter != f && (len(h.rewriting) > 0 || h.cost > record.MaxPages*pageSize) {
			h.mergeSoon()
			busy = true
			continue
		}
		if busy && h.filter == f {
			return nil
		}
		err := h.rewrite(context.Background(), func(ctx context.Context) error {
			before := s.budget.Free()
			if err := h.merge(ctx, true); err != nil || s.budget.Free() > before {
				return err
			}
			return h.mergeAll(ctx)
		})
		if h.filter == f || err == nil {
			busy = false
			return err
		}
	}
	return nil
}

// mergeSoon has all of the filter's pending changes merged in the background.
func (f *filter) mergeSoon() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.pendings) > 0 && !f.committing && !f.merging && time.Since(f.failedAt) > mergeRetry {
		f.pendings[len(f.pendings)-1].full = true // the merge seals it
		f.startMerge()
	}
}
