package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// This file is what merges, loads, unions and imports share: the right to change
// a filter's layers and runs, and the commit of the result.

// token is a lock whose waiters take turns and can give up. It costs no memory until it is used.
type token struct{ held atomic.Pointer[chan struct{}] }

func (t *token) slot() chan struct{} {
	if t.held.Load() == nil {
		slot := make(chan struct{}, 1)
		t.held.CompareAndSwap(nil, &slot)
	}
	return *t.held.Load()
}

func (t *token) take(ctx context.Context) error {
	select {
	case t.slot() <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t *token) tryTake() bool {
	select {
	case t.slot() <- struct{}{}:
		return true
	default:
		return false
	}
}

func (t *token) isTaken() bool { return len(t.slot()) > 0 }

func (t *token) release() { <-t.slot() }

// holding runs a job with one of the filter's tokens. The job's context also ends when the filter does.
func (f *filter) holding(ctx context.Context, t *token, job func(context.Context) error) error {
	ctx, cancel := endingWith(ctx, f.ctx)
	defer cancel()
	if err := t.take(ctx); err != nil {
		return err
	}
	defer t.release()
	if err := cmp.Or(context.Cause(f.ctx), context.Cause(ctx)); err != nil {
		return err
	}
	return job(ctx)
}

// whileFlushing runs a caller's job that consumes journals or adds a run.
func (f *filter) whileFlushing(ctx context.Context, job func(context.Context) error) error {
	if err := f.writable(); err != nil {
		return err
	}
	return f.store.jobs.run(ctx, func(ctx context.Context) error { return f.holding(ctx, &f.flushing, job) })
}

// exclusively runs a caller's job beside which nothing else changes the filter's layers or runs.
func (f *filter) exclusively(ctx context.Context, job func(context.Context) error) error {
	return f.whileFlushing(ctx, func(ctx context.Context) error { return f.holding(ctx, &f.rewriting, job) })
}

// rewrite is one job that writes new files for a filter, and then commits them all or none.
type rewrite struct {
	build.Job
	*segmentSet
	filter   *filter
	journals []string // the paths of new ones, until they are committed
}

// space is what builders may use for this filter.
func (f *filter) space() build.Space {
	s := f.store
	return build.Space{
		Kind: f.kind, Budget: s.budget, SegmentPages: s.tuning.SegmentPages, Claims: &f.claims,
		NewScratch: func() *osfs.Scratch { return s.workFolder().Scratch(f.id) },
	}
}

func (f *filter) newRewrite(ctx context.Context) *rewrite {
	return f.newRewriteIn(ctx, f.store.workFolder())
}

func (f *filter) newRewriteIn(ctx context.Context, folder *format.Folder) *rewrite {
	w := &rewrite{filter: f, segmentSet: f.store.newSegmentSet(folder, f.id)}
	w.Job = build.Job{Space: f.space(), Ctx: ctx, Settings: f.record.Load().Settings, Files: w.segmentSet, Progress: progressOf(ctx)}
	return w
}

// current passes use the filter's contents, which stay as they are until it returns.
func (f *filter) current(use func(*contents)) error {
	if err := f.lock(); err != nil {
		return err
	}
	defer f.log.Unlock()
	use(f.contents)
	return nil
}

// takeLayers returns the filter's layers, to be read. The caller holds the rewriting token.
func (w *rewrite) takeLayers() (layers []format.Layer, err error) {
	err = w.filter.current(func(c *contents) {
		layers = c.record.Layers
		w.use(c, layers...)
	})
	return layers, err
}

// storedCounter counts values in the filter's layers and runs from an epoch on.
// The caller holds the flushing token, so folds move values between them but change no count.
func (f *filter) storedCounter(oldest int64) build.Counter {
	return func(values []uint64, counts []uint32) error {
		v := f.view.Load()
		for ; v != nil && !v.pin(); v = f.view.Load() {
		}
		if v == nil {
			return context.Cause(f.ctx)
		}
		defer v.release()
		return v.contents.counter(oldest)(values, counts)
	}
}

// counter counts values in the contents from an epoch on.
func (c *contents) counter(oldest int64) build.Counter {
	return func(values []uint64, counts []uint32) error {
		w := workspaces.Get().(*workspace)
		defer workspaces.Put(w)
		found, err := c.count(w, values, oldest)
		copy(counts, found)
		return err
	}
}

// sync makes the new files durable.
func (w *rewrite) sync() error {
	if err := errors.Join(w.syncs.Wait(), context.Cause(w.Ctx)); err != nil || len(w.made)+len(w.journals) == 0 {
		return err
	}
	return w.folder.FS.SyncDir(w.folder.Dir)
}

// mirrorFate says whether a commit leaves a filter's mirror usable. A mirror is usable as
// long as it has every key of the last layer, and the same size as that layer.
type mirrorFate bool

const (
	keepsMirror mirrorFate = true // the last layer gains only keys from the journals
	dropsMirror mirrorFate = false
)

// commit changes the filter's record in one durable transaction, and then shows the result to lookups.
func (w *rewrite) commit(fate mirrorFate, change func(*format.Filter)) error {
	f := w.filter
	if err := w.sync(); err != nil {
		return err
	}
	w.warm()
	f.committing.Lock()
	defer f.committing.Unlock()
	var committed *format.Filter
	err := f.amend(func(r *format.Filter) {
		r.State = f.window.Record()
		change(r)
		committed = r
	})
	if err == nil || errors.Is(err, catalog.ErrUnsettled) {
		w.keep(committed)
	}
	if err != nil {
		return err
	}
	f.merger.noteMerge()

	f.log.Lock()
	old, before := f.contents, f.view.Load()
	if before != nil {
		before.pin() // so that the old files are deleted after the lock is released
	}
	if old != nil {
		// The mirror of an empty filter stands for the first layer, so making that one changes nothing.
		madeFirstLayer := len(old.record.Layers) == 0 && len(committed.Layers) == 1
		sameLastLayer := len(committed.Layers) == len(old.record.Layers) || madeFirstLayer
		if fate == dropsMirror || !sameLastLayer {
			f.dropMirror()
		}
		f.log.Retain(f.record.Load().Journals)
		old.Hold()
		f.setContents(committed, w.made)
		old.markObsolete(f.contents.segments)
		old.Release()
	}
	f.log.Unlock()
	before.release()
	return nil
}

// keep spares the new files that a committed record names.
func (w *rewrite) keep(r *format.Filter) {
	w.segmentSet.keep(r)
	w.journals = nil
}

// warm does the first touches of the new segments, if lookups use most of the old
// ones. A filter that is only written, or little read, stays out of the process's memory.
func (w *rewrite) warm() {
	f := w.filter
	v := f.view.Load()
	if v == nil || 2*len(mappedSegments([]*filter{f})) <= len(v.contents.segments) {
		return
	}
	for _, s := range w.made {
		if w.Ctx.Err() == nil {
			_ = s.warm() // a lookup would meet the same error, and report it
		}
	}
}

// close deletes the files that were not committed.
func (w *rewrite) close() {
	w.segmentSet.close()
	w.folder.Remove(w.journals...)
}

// countAfter returns the number of keys in new layers and runs, of which an upper
// bound is known, and an error if they are too many.
func (w *rewrite) countAfter(layers []format.Layer, runs []format.Run, bound uint64) (uint64, error) {
	f := w.filter
	keys, most := min(keysIn(layers, runs, f.window.Epoch()), bound), f.kind.MaxKeys(w.Settings)
	// Only Bloom pages can seem to hold more keys than they were given.
	overcounts := slices.ContainsFunc(layers, func(l format.Layer) bool { return l.Codec() == format.BloomPages })
	switch {
	case keys <= most:
		return keys, nil
	case overcounts && float64(keys-most) <= math.Sqrt(float64(most)):
		return most, nil // an estimate's error must not refuse exactly the capacity, with repeats
	}
	return keys, f.errFull(w.Settings)
}

// setAccepted notes the number of keys in a record's layers and runs, where it is needed and they cannot tell it.
func (f *filter) setAccepted(r *format.Filter, keys uint64) {
	r.Accepted = 0
	if r.Fixed && f.kind.Estimates {
		r.Accepted = keys
	}
}

var errRebuilding = fmt.Errorf("%w: it is being rebuilt", ErrLocked)

// admitting runs a job that brings keys into the filter. The job calls admit with
// the number that the layers and runs will then hold, which counts against the
// limit from that moment on, so that adds beside the commit cannot pass it.
func (f *filter) admitting(job func(stored uint64, admit func(keys uint64) error) error) error {
	var stored uint64
	rebuilding := false
	err := f.current(func(*contents) { stored, rebuilding, f.limit.uncounted = f.limit.stored, f.rebuild != nil, true })
	if err != nil {
		return err
	}
	defer func() {
		f.log.Lock()
		defer f.log.Unlock()
		f.limit.uncounted, f.limit.reserved = false, 0
		f.log.RevokeCredit()
	}()
	if rebuilding { // it keeps only journals, and would lose these keys
		return format.ErrorOf(f.name(), errRebuilding)
	}
	if err := checkLoaded(f.record.Load()); err != nil {
		return err
	}
	return job(stored, func(keys uint64) error {
		f.log.Lock()
		defer f.log.Unlock()
		f.limit.reserved = keys - min(keys, stored)
		f.log.RevokeCredit()
		if f.limit.reserved > 0 && f.held() > f.limit.most {
			return f.errFull(f.record.Load().Settings)
		}
		return nil
	})
}

// changeLayers commits the layers that a job makes of the filter's, with at most
// added more keys, and notes the action in its history. Earlier changes are merged
// first wherever their order or number matters. The caller holds both tokens.
func (f *filter) changeLayers(ctx context.Context, action Action, added uint64, job func(*rewrite, []format.Layer) ([]format.Layer, error)) error {
	if f.kind.Removes || f.record.Load().Fixed {
		if err := f.mergeAll(WithProgress(ctx, nil)); err != nil {
			return err
		}
	}
	return f.admitting(func(stored uint64, admit func(uint64) error) error {
		w := f.newRewrite(ctx)
		defer w.close()
		old, err := w.takeLayers()
		if err != nil {
			return err
		}
		layers, err := job(w, old)
		if errors.Is(err, ErrFull) {
			err = format.ErrorOf(f.name(), err)
		}
		if err != nil {
			return err
		}
		keys, _ := w.countAfter(layers, f.record.Load().Runs, stored+added) // admit refuses too many, with the pending ones
		if err := admit(keys); err != nil {
			return err
		}
		o := Outcome{Count: keys, Added: added, Removed: w.Removed, Missing: w.Missing}
		if gained := format.SizeOf(layers...).Keys + w.Removed - format.SizeOf(old...).Keys; !f.kind.Estimates || action != ActionLoad {
			o.Added = uint64(max(int64(gained), 0))
		}
		o.judgeRisk(f.kind.Rate(old))
		entry, err := f.approve(ctx, action, o)
		if err != nil {
			return err
		}
		return w.commit(dropsMirror, func(r *format.Filter) {
			r.Layers = layers
			r.Note(entry)
			f.setAccepted(r, keys)
		})
	})
}

type progressKey struct{}

// WithProgress returns a context through which a long call, such as
// [Loader.CommitContext] or [Store.Verify], reports how far it is. The unit is
// the call's own, and total may grow when it finds more to do. Reports come one
// at a time, from any goroutine, and must not wait for the store.
func WithProgress(ctx context.Context, report func(done, total int64)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

func progressOf(ctx context.Context) *build.Progress {
	report, _ := ctx.Value(progressKey{}).(func(done, total int64))
	return &build.Progress{Report: report}
}
