package filterstore

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/inbox"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending"
	"github.com/filterstore/filterstore/internal/window"
	"github.com/filterstore/filterstore/internal/work"
)

// This file moves pending changes into the layers. A flush takes one sealed
// journal either straight into the layers or, if they are large, into a new run.
// Compaction joins runs, and folds them into the layers a range at a time. The
// two run side by side, so a long fold does not hold up the adds. Compaction also
// builds the mirror, which shows lookups the pending adds as if they were merged.

const (
	// A journal is worth flushing unasked from this length on, if the policy says
	// so or it is so long that opening the filter would be slow.
	leastWorthWords  = 512
	alwaysWorthWords = 2 << 20
)

// startLane has a job run in the background with a token; see Merger.Start.
func (f *filter) startLane(lane work.Lane, t *work.Token, job func(context.Context) (more bool, err error)) {
	s := f.store
	if s.tuning.Manual {
		return
	}
	f.merger.Start(s.jobs, lane, func() (more bool, err error) {
		// Close does not cancel it, as it would only have to start again.
		err = f.life.Holding(context.Background(), t, func(ctx context.Context) (err error) {
			defer s.jobs.TakeSlot()()
			more, err = job(ctx)
			return err
		})
		f.failed("merge", err)
		return more, err
	})
}

func (f *filter) startFlush() {
	f.startLane(work.Flush, &f.flushing, func(ctx context.Context) (bool, error) { return false, f.flush(ctx, false) })
}

func (f *filter) startCompaction(paused bool) {
	f.startLane(work.Compaction, &f.rewriting, func(ctx context.Context) (bool, error) {
		if err := f.buildMirror(); err != nil {
			return false, err
		}
		return f.compact(ctx, paused)
	})
}

// sealAndFlush ends the active journal, and has it looked at in the background. The caller holds the log's lock.
func (f *filter) sealAndFlush() error {
	err := f.log.Seal()
	f.startFlush()
	return err
}

// failed reports an error of background work to the logger and to the next change.
func (f *filter) failed(job string, err error) {
	if err == nil || f.life.Err() != nil {
		return
	}
	f.merger.Fail(format.ErrorOf(f.name(), err))
	f.log.Lock()
	f.log.RevokeCredit()
	f.log.Unlock()
	f.store.logger.Error("filterstore: background "+job+" failed", "filter", f.name(), "error", err)
}

// policy returns the rules for the layers of an epoch, given the free space on the disk. The caller holds the log's lock.
func (f *filter) policy(epoch, freeDisk int64) build.Policy {
	c, s := f.contents, f.store
	if c.plan == nil {
		c.plan = f.kind.NewPlan(c.record.Settings, s.tuning.SegmentPages)
	}
	return c.plan.Policy(c.record.Layers, epoch, s.budget.Total(), freeDisk)
}

// survey returns the filter's layers and runs, and the rules for those of an epoch.
func (f *filter) survey(epoch int64) (r *format.Filter, p build.Policy, err error) {
	free := osfs.FreeSpace(f.store.folder.Dir)
	err = f.current(func(c *contents) { r, p = c.record, f.policy(epoch, free) })
	return r, p, err
}

// Merge folds all pending changes into the filter's layers, which makes lookups
// and opening as fast as they get, and deletes what has expired. The store does
// this by itself when it pays. It is durable on return; changes and lookups go
// on beside it.
func (f *Filter) Merge(ctx context.Context) error {
	if g := f.guest(); g != nil {
		return g.do(ctx, message{Verb: inbox.AskMerge, Filter: f.ref()})
	}
	return f.exclusively(ctx, f.mergeAll)
}

// mergeAll leaves nothing in journals or runs that was there when it began. The caller holds both tokens.
func (f *filter) mergeAll(ctx context.Context) error {
	if err := f.expire(ctx); err != nil {
		return err
	}
	if err := f.flushAll(ctx, true); err != nil {
		return err
	}
	for runs := f.record.Load().Runs; len(runs) > 0; runs = f.record.Load().Runs {
		if err := f.foldStep(ctx, build.NextFold(runs, runs[0].Epoch)); err != nil {
			return err
		}
	}
	return nil
}

// flushAll seals the active journal and flushes every journal. The caller holds
// the flushing token, and with intoLayers the rewriting token too.
func (f *filter) flushAll(ctx context.Context, intoLayers bool) error {
	if err := f.lock(); err != nil {
		return err
	}
	err := f.log.Seal()
	sealed := len(f.log.Sealed())
	f.log.Unlock()
	for ; sealed > 0 && err == nil; sealed-- {
		err = f.flushOldest(ctx, intoLayers)
	}
	return err
}

// flush deletes what has expired, and flushes the sealed journals if that is
// asked for or worth it. The caller holds the flushing token.
func (f *filter) flush(ctx context.Context, always bool) error {
	if f.window != nil && f.withoutExpired(f.record.Load()) != nil {
		if err := f.life.Holding(ctx, &f.rewriting, f.expire); err != nil {
			return err
		}
	}
	if err := f.lock(); err != nil {
		return err
	}
	var err error
	if active := f.log.Active(); active != nil && active.Due {
		err = f.log.Seal()
	}
	sealed := len(f.log.Sealed())
	if !always && !f.worthFlushing(f.log.Sealed()) {
		sealed = 0
	}
	f.log.Unlock()
	for ; sealed > 0 && err == nil; sealed-- {
		err = f.flushOldest(ctx, false)
	}
	return err
}

// awaitFlush is what a change waits for when flushes are behind.
func (f *filter) awaitFlush() (overdraw bool, err error) {
	err = f.whileFlushing(context.Background(), func(ctx context.Context) error { return f.flush(ctx, true) })
	if err != nil {
		_ = f.merger.TakeFailure() // this call reports it
	}
	return false, err
}

// worthFlushing judges some journals. The caller holds the log's lock.
func (f *filter) worthFlushing(parts []*pending.Part) bool {
	if slices.ContainsFunc(parts, func(p *pending.Part) bool { return p.Due || p.Renews }) {
		return true
	}
	words := pending.Words(parts)
	return words >= alwaysWorthWords || words >= leastWorthWords && uint64(words) >= f.policy(parts[0].Epoch, math.MaxInt64).WorthRewrite(true)
}

// flushOldest flushes the oldest journal, which is sealed. Its tokens are those of flushAll.
func (f *filter) flushOldest(ctx context.Context, intoLayers bool) error {
	var (
		set    *pending.Frozen
		paused bool
	)
	err := f.current(func(*contents) {
		oldest := f.log.Parts()[0]
		set, paused = f.log.Freeze(oldest)[0], !oldest.Due
	})
	if err != nil {
		return err
	}
	defer set.Release()
	epoch := set.Epoch()
	if present := f.window.Epoch(); window.IsAhead(epoch, present) {
		epoch = present
	}
	r, policy, err := f.survey(epoch)
	if err != nil {
		return err
	}
	w := f.newRewrite(ctx)
	defer w.close()
	w.IsMerge = true
	defer f.merger.NoteFlushed(0, 1)
	report := w.Progress.Report
	w.Progress.Report = func(done, total int64) {
		f.merger.NoteFlushed(done, total)
		if report != nil {
			report(done, total)
		}
	}
	// A journal must not overtake the runs before it, which may hold the opposite change.
	direct := !slices.ContainsFunc(r.Runs, func(r format.Run) bool { return r.Epoch == epoch }) &&
		policy.CanRewriteAtOnce() && (intoLayers && policy.IsSmall() || policy.SkipsRun(uint64(set.Len()), paused))
	switch {
	case direct && intoLayers:
		return w.flushIntoLayers(set, epoch)
	case direct:
		return f.life.Holding(ctx, &f.rewriting, func(context.Context) error { return w.flushIntoLayers(set, epoch) })
	}
	if err := w.flushIntoRun(set, epoch); err != nil || intoLayers {
		return err
	}
	f.startCompaction(paused)
	return f.helpCompaction(ctx, paused)
}

func (w *rewrite) flushIntoLayers(set *pending.Frozen, epoch int64) error {
	layers, err := w.takeLayers()
	if err == nil {
		layers, err = w.Apply(layers, set, epoch)
	}
	if err != nil {
		return err
	}
	return w.commit(keepsMirror, func(r *format.Filter) {
		r.Layers = layers
		w.dropFlushed(r, set)
	})
}

func (w *rewrite) flushIntoRun(set *pending.Frozen, epoch int64) error {
	run, err := w.NewRun(set, epoch, w.filter.storedCounter(epoch))
	if err != nil {
		return err
	}
	return w.commit(keepsMirror, func(r *format.Filter) {
		if run.Values() > 0 {
			r.Runs = append(r.Runs, run)
		}
		w.dropFlushed(r, set)
	})
}

// dropFlushed takes a journal out of a record whose layers or runs now have its changes.
func (w *rewrite) dropFlushed(r *format.Filter, set *pending.Frozen) {
	r.Journals = slices.DeleteFunc(r.Journals, func(j format.Journal) bool { return j.File == set.Record.File })
	r.Updated = max(r.Updated, set.ChangedAt())
	// A journal that was read anew cannot tell keys that were written again from new ones, so the estimate bounds its count.
	estimate := build.KeysIn(r.Layers, r.Runs, 0)
	w.filter.kind.SetAccepted(r, min(r.Accepted+uint64(set.Net), estimate+uint64(math.Sqrt(float64(estimate)))))
}

// helpCompaction compacts for as long as that is far behind, which holds up the
// next run and in the end the adds. The caller holds the flushing token.
func (f *filter) helpCompaction(ctx context.Context, paused bool) error {
	for more := true; more; {
		r, policy, err := f.survey(f.window.Epoch())
		if err != nil || !f.store.tuning.Manual && !policy.IsFarBehind(r.Runs) {
			return err
		}
		err = f.life.Holding(ctx, &f.rewriting, func(ctx context.Context) (err error) {
			more, err = f.compact(ctx, paused)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// compact does the one step on the runs that is most due, and reports whether
// there was any. The caller holds the rewriting token.
func (f *filter) compact(ctx context.Context, paused bool) (did bool, err error) {
	if len(f.record.Load().Runs) == 0 {
		return false, nil
	}
	var (
		runs []format.Run
		join int
		fold []int
	)
	free := osfs.FreeSpace(f.store.folder.Dir)
	// The record may already name a run that a flush has not put in the contents yet, and which cannot be read.
	err = f.current(func(c *contents) {
		runs = c.record.Runs
		join, fold = build.NextStep(runs, paused, func(epoch int64) build.Policy { return f.policy(epoch, free) })
	})
	switch {
	case join > 0:
		return true, f.joinRuns(ctx, len(runs)-join, runs[len(runs)-join:])
	case fold != nil:
		return true, f.foldStep(ctx, fold)
	}
	return false, err
}

// joinRuns makes one run of some that start at an index.
func (f *filter) joinRuns(ctx context.Context, at int, runs []format.Run) error {
	w := f.newRewrite(ctx)
	defer w.close()
	w.IsMerge = true
	if err := f.current(func(c *contents) { w.useRuns(c, runs) }); err != nil {
		return err
	}
	joined, err := w.JoinRuns(runs)
	if err != nil {
		return err
	}
	return w.commit(keepsMirror, func(r *format.Filter) {
		r.Runs = slices.Replace(r.Runs, at, at+len(runs), joined)
		if joined.Values() == 0 {
			r.Runs = slices.Delete(r.Runs, at, at+1)
		}
	})
}

// foldStep folds the next range of the runs at some indexes into the layers.
func (f *filter) foldStep(ctx context.Context, indexes []int) error {
	runs := build.RunsAt(f.record.Load().Runs, indexes)
	_, policy, err := f.survey(runs[0].Epoch)
	if err != nil {
		return err
	}
	w := f.newRewrite(ctx)
	defer w.close()
	w.IsMerge = true
	layers, err := w.takeLayers()
	if err := cmp.Or(err, f.current(func(c *contents) { w.useRuns(c, runs) })); err != nil {
		return err
	}
	layers, rest, err := w.FoldStep(layers, runs, policy.FoldStepBytes())
	if err != nil {
		return err
	}
	return w.commit(dropsMirror, func(r *format.Filter) {
		r.Layers = layers
		build.ReplaceRuns(r, indexes, rest...)
	})
}

// withoutExpired is WithoutExpired at the present time.
func (f *filter) withoutExpired(old *format.Filter) *format.Filter {
	return old.WithoutExpired(f.window.OldestKept(), f.window.Epoch())
}

// expire deletes the expired files of a filter with a TTL. The caller holds both tokens.
func (f *filter) expire(ctx context.Context) error {
	if f.window == nil {
		return nil
	}
	if err := f.lock(); err != nil {
		return err
	}
	var err error
	old := f.record.Load()
	kept := f.withoutExpired(old)
	if active := f.log.Active(); kept != nil && active != nil && !slices.Contains(kept.Journals, old.Journals[len(old.Journals)-1]) {
		err = f.log.Seal()
	}
	f.log.Unlock()
	if kept == nil || err != nil {
		return err
	}
	w := f.newRewrite(ctx)
	defer w.close()
	return w.commit(dropsMirror, func(r *format.Filter) {
		r.Layers, r.Runs = kept.Layers, kept.Runs
		r.Journals = slices.DeleteFunc(r.Journals, func(j format.Journal) bool {
			same := func(other format.Journal) bool { return other.File == j.File }
			return slices.ContainsFunc(old.Journals, same) && !slices.ContainsFunc(kept.Journals, same)
		})
	})
}

// needsTick reports whether tick may have anything to do.
func (f *filter) needsTick() bool {
	const settledTicks = 3 // by then a pause has been noticed
	f.log.Lock()
	defer f.log.Unlock()
	if f.log.Unsynced() {
		f.idleTicks.Store(0)
	}
	if f.window != nil || f.idleTicks.Load() < settledTicks {
		return true
	}
	f.merger.NoteSync(f.store.clock.Now())
	return false
}

// tick is the writer's work of each second: sync, and merge if changes have paused.
func (f *filter) tick() {
	if f.store.jobs.Ctx.Err() != nil {
		return // Close is waiting, and syncs in less time
	}
	f.failed("sync", f.sync())
	f.log.Lock()
	err := f.startDueWork()
	f.log.Unlock()
	f.failed("sync", err)
}

// startDueWork is the part of tick that holds the log's lock.
func (f *filter) startDueWork() error {
	parts := f.log.Parts()
	paused := f.merger.HasPaused(pending.Words(parts))
	if f.contents == nil || !f.merger.MayStart() {
		return nil
	}
	if paused && len(f.contents.Runs) > 0 || f.wantsMirror() {
		f.startCompaction(paused)
	}
	present := f.window.Epoch()
	for _, p := range parts {
		p.Due = p.Due || window.IsAhead(p.Epoch, present) // its flush brings the keys back to the present
	}
	switch due := slices.ContainsFunc(parts, func(p *pending.Part) bool { return p.Due }); {
	case paused && f.worthFlushing(parts):
		return f.sealAndFlush()
	case due || f.window != nil && f.withoutExpired(f.record.Load()) != nil:
		f.startFlush()
	}
	return nil
}

// finish is the filter's part of Close.
func (f *filter) finish() error {
	f.log.Lock()
	awake := f.contents != nil && f.life.Err() == nil
	err := cmp.Or(f.life.Err(), f.log.SealLast(), f.merger.TakeFailure())
	f.log.Unlock()
	if err != nil || !awake {
		return err
	}
	return f.life.Holding(context.Background(), &f.flushing, func(ctx context.Context) error {
		if err := f.flush(ctx, false); err != nil {
			return err
		}
		return f.life.Holding(ctx, &f.rewriting, func(ctx context.Context) (err error) {
			for more := true; more && err == nil; {
				more, err = f.compact(ctx, true)
			}
			return err
		})
	})
}

// freeMemory is what a change waits for when its table cannot grow. It takes the
// memory of the filter that holds most. It waits only for f's own flush or for
// another's that is quick; if the memory is held by filters that are busy, f may overdraw.
func (f *filter) freeMemory() (overdraw bool, err error) {
	type holder struct {
		*filter
		bytes      int64
		slow, busy bool
	}
	var holders []holder
	for _, other := range f.store.awake.All() {
		h := holder{filter: other}
		h.log.Lock()
		for _, p := range h.log.Parts() {
			h.bytes += p.TableBytes()
		}
		if m := h.log.Mirror(); m != nil {
			h.bytes += m.Bytes()
		}
		if h.contents != nil && h.bytes > 0 {
			h.slow, h.busy = h.contents.bytes > format.MaxPages*pageSize, h.limit.Uncounted || other != f && h.flushing.IsTaken()
			holders = append(holders, h)
		}
		h.log.Unlock()
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, h := range holders {
		switch {
		case h.busy:
			overdraw = true
		case h.filter == f && overdraw:
			return true, nil
		case h.filter != f && h.slow:
			h.flushSoon()
			overdraw = true
		default:
			if err := h.giveUpMemory(); err == nil || h.filter == f {
				return h.bytes < 1<<10, err // If even the largest holder frees so little, the caller has to overdraw.
			}
		}
	}
	return true, nil
}

// giveUpMemory flushes the sealed journals or, if that frees nothing, all of them.
func (f *filter) giveUpMemory() error {
	return f.whileFlushing(context.Background(), func(ctx context.Context) error {
		before := f.store.budget.Free()
		if err := f.flush(ctx, true); err != nil || f.store.budget.Free() > before {
			return err
		}
		err := f.flushAll(ctx, false)
		return cmp.Or(err, f.current(func(*contents) {
			f.dropMirror()
			f.publish()
		}))
	})
}

// flushSoon has all of the filter's journals flushed in the background.
func (f *filter) flushSoon() {
	f.log.Lock()
	defer f.log.Unlock()
	if parts := f.log.Parts(); len(parts) > 0 && f.merger.MayStart() {
		parts[len(parts)-1].Due = true
		f.startFlush()
	}
}

// wantsMirror reports whether the filter lacks a mirror that would pay. The caller holds the log's lock.
func (f *filter) wantsMirror() bool {
	if !f.kind.Mirrors || f.log.Mirror() != nil {
		return false
	}
	use := build.Use{Held: f.held(), Pending: int64(pending.Words(f.log.Parts())), Watched: f.log.Watched(), Lookups: f.lookups.Load()}
	memory := f.store.budget
	return (use.Watched || use.Lookups > 0) && f.policy(0, math.MaxInt64).WantsMirror(f.contents.record, use, memory.Free()-memory.Total()/2)
}

// tendMirror drops a mirror that n more keys would fill past its rate, and has one
// built once that pays. The caller holds the log's lock.
func (f *filter) tendMirror(n int) {
	if f.log.Mirror() == nil {
		if f.wantsMirror() && f.merger.MayStart() {
			f.startCompaction(false)
		}
		return
	}
	_, capacity := f.kind.Mirrorable(f.contents.record)
	if f.held()+uint64(n) > capacity {
		f.dropMirror()
		f.publish()
	}
}

// dropIdleMirror is called each tick, and drops a mirror that has served neither adds nor single lookups since the last.
func (f *filter) dropIdleMirror() {
	if f.lookups.Swap(0) > 0 || !f.kind.Mirrors {
		return
	}
	f.log.Lock()
	defer f.log.Unlock()
	if f.log.Mirror() != nil && len(f.log.Parts()) == 0 {
		f.dropMirror()
		f.publish()
	}
}

// dropMirror goes back to tables. The caller holds the log's lock, and publishes.
func (f *filter) dropMirror() {
	if f.log.Mirror() != nil {
		f.log.SetMirror(nil)
	}
}

// buildMirror gives the filter a mirror, if it wants one. The caller holds the rewriting token.
func (f *filter) buildMirror() error {
	var (
		last     format.Layer
		wanted   bool
		segments segmentReader
	)
	err := f.current(func(c *contents) {
		last, _ = f.kind.Mirrorable(c.record)
		wanted, segments = f.wantsMirror(), c.segments
	})
	if err != nil || !wanted {
		return err
	}
	if len(last.Segments) == 0 {
		last = build.FirstBloomLayer(f.record.Load().Goal(), f.store.tuning.SegmentPages)
	}
	m, err := pending.NewMirror(f.store.budget, last.Bloom.Shape)
	if err != nil {
		return err
	}
	for i, s := range last.Segments {
		if s.File == 0 {
			clear(m.Segment(i)) // touches the pages now, and not under the lock
		} else if err := segments.Read(s, 0, m.Segment(i)); err != nil {
			m.Release()
			return err
		}
	}
	return f.current(func(*contents) {
		f.log.SetMirror(m)
		f.publish()
	})
}
