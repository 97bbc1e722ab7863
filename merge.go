package filterstore

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending"
	"github.com/filterstore/filterstore/internal/window"
)

// This file moves pending changes into the layers. A flush takes one sealed
// journal either straight into the layers or, if they are large, into a new run.
// Compaction joins runs, and folds them into the layers a range at a time. The
// two run side by side, so a long fold does not hold up the adds.

const (
	// A journal is worth flushing unasked from this length on, if the policy says
	// so or it is so long that opening the filter would be slow.
	leastWorthWords  = 512
	alwaysWorthWords = 2 << 20

	mergeRetry = 30 * time.Second
)

// merger is the state of a filter's background work.
type merger struct {
	progress atomic.Uint32 // of the running flush: a float32 from 0 to 1

	mu                sync.Mutex // guards the rest
	flush, compaction lane
	merges, stalls    uint64
	synced            time.Time
	failure           error // until a call has returned it
	failedAt          int64 // in Unix nanoseconds
	wordsAtTick       int
}

// lane is one kind of background work, of which one runs at a time.
type lane struct {
	running bool
	again   bool // there is more for it to look at
}

func (m *merger) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *merger) noteMerge() { m.update(func() { m.merges++ }) }

func (m *merger) noteStall() { m.update(func() { m.stalls++ }) }

func (m *merger) noteSync(began time.Time) { m.update(func() { m.synced = began }) }

func (m *merger) takeFailure() (err error) {
	m.update(func() { err, m.failure = m.failure, nil })
	return err
}

// isBusy reports whether work is running, or has failed without a caller hearing of it.
func (m *merger) isBusy() (busy bool) {
	m.update(func() { busy = m.flush.running || m.compaction.running || m.failure != nil })
	return busy
}

// mayStart reports whether background work may start unasked, which it does not soon after a failure.
func (m *merger) mayStart() (may bool) {
	m.update(func() { may = m.failedAt == 0 || time.Since(time.Unix(0, m.failedAt)).Abs() > mergeRetry })
	return may
}

// flushedShare is how far the running flush is, or 1 if none runs.
func (m *merger) flushedShare() float64 {
	running := false
	m.update(func() { running = m.flush.running })
	if !running {
		return 1
	}
	return float64(math.Float32frombits(m.progress.Load()))
}

// startLane has a job run in the background, again and again while it is asked for or reports more to do.
func (f *filter) startLane(l *lane, t *token, job func(context.Context) (more bool, err error)) {
	m, s := &f.merger, f.store
	m.mu.Lock()
	defer m.mu.Unlock()
	l.again = true
	if l.running || s.tuning.Manual {
		return
	}
	l.running = s.jobs.start(func() {
		for more := true; more; {
			m.update(func() { l.again = false })
			// Close does not cancel it, as it would only have to start again.
			err := f.holding(context.Background(), t, func(ctx context.Context) (err error) {
				defer s.jobs.takeSlot()()
				more, err = job(ctx)
				return err
			})
			f.failed("merge", err)
			m.update(func() {
				more = (more || l.again) && err == nil && s.jobs.ctx.Err() == nil
				l.running = more
			})
		}
	})
}

func (f *filter) startFlush() {
	f.startLane(&f.merger.flush, &f.flushing, func(ctx context.Context) (bool, error) { return false, f.flush(ctx, false) })
}

func (f *filter) startCompaction(paused bool) {
	f.startLane(&f.merger.compaction, &f.rewriting, func(ctx context.Context) (bool, error) {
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
	if err == nil || f.ctx.Err() != nil {
		return
	}
	m := &f.merger
	m.update(func() { m.failure, m.failedAt = format.ErrorOf(f.name(), err), time.Now().UnixNano() })
	f.log.Lock()
	f.log.RevokeCredit()
	f.log.Unlock()
	f.store.logger.Error("filterstore: background "+job+" failed", "filter", f.name(), "error", err)
}

// policy returns the rules for the layers of an epoch, as if the disk had no end. The caller holds the log's lock.
func (f *filter) policy(epoch int64) build.Policy {
	c, s := f.contents, f.store
	if c.planned == 0 {
		c.planned = f.kind.PlannedBytes(c.record.Goal(), s.tuning.SegmentPages)
	}
	var bytes int64
	for _, l := range c.record.Layers {
		if l.Epoch == epoch && !l.IsFinal() {
			bytes += format.SizeOf(l).Bytes
		}
	}
	return build.Policy{Kind: f.kind, LayerBytes: max(bytes, c.planned), Memory: s.budget.Total(), FreeDisk: math.MaxInt64, SegmentPages: s.tuning.SegmentPages}
}

// survey returns the filter's layers and runs, and the rules for those of an epoch.
func (f *filter) survey(epoch int64) (r *format.Filter, p build.Policy, err error) {
	err = f.current(func(c *contents) { r, p = c.record, f.policy(epoch) })
	p.FreeDisk = osfs.FreeSpace(f.store.folder.Dir)
	return r, p, err
}

// Merge folds all pending changes into the filter's layers, which makes lookups
// and opening as fast as they get, and deletes what has expired. The store does
// this by itself when it pays. It is durable on return; changes and lookups go
// on beside it.
func (f *Filter) Merge(ctx context.Context) error {
	if g := f.guest(); g != nil {
		return g.do(ctx, message{Verb: askMerge, Filter: f.ref()})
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
		if err := f.foldStep(ctx, nextFold(runs, runs[0].Epoch)); err != nil {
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
		if err := f.holding(ctx, &f.rewriting, f.expire); err != nil {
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
		_ = f.merger.takeFailure() // this call reports it
	}
	return false, err
}

// worthFlushing judges some journals. The caller holds the log's lock.
func (f *filter) worthFlushing(parts []*pending.Part) bool {
	if slices.ContainsFunc(parts, func(p *pending.Part) bool { return p.Due || p.Renews }) {
		return true
	}
	words := pending.Words(parts)
	return words >= alwaysWorthWords || words >= leastWorthWords && uint64(words) >= f.policy(parts[0].Epoch).WorthRewrite(true)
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
	defer f.merger.progress.Store(0)
	report := w.Progress.Report
	w.Progress.Report = func(done, total int64) {
		f.merger.progress.Store(math.Float32bits(float32(done) / float32(max(total, 1))))
		if report != nil {
			report(done, total)
		}
	}
	// A journal must not overtake the runs before it, which may hold the opposite change.
	direct := !slices.ContainsFunc(r.Runs, func(r format.Run) bool { return r.Epoch == epoch }) &&
		policy.CanRewriteAtOnce() && (intoLayers || uint64(set.Len()) >= policy.WorthRewrite(paused))
	switch {
	case direct && intoLayers:
		return w.flushIntoLayers(set, epoch)
	case direct:
		return f.holding(ctx, &f.rewriting, func(context.Context) error { return w.flushIntoLayers(set, epoch) })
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
	estimate := keysIn(r.Layers, r.Runs, 0)
	w.filter.setAccepted(r, min(r.Accepted+uint64(set.Net), estimate+uint64(math.Sqrt(float64(estimate)))))
}

// helpCompaction compacts for as long as that is far behind, which holds up the
// next run and in the end the adds. The caller holds the flushing token.
func (f *filter) helpCompaction(ctx context.Context, paused bool) error {
	for more := true; more; {
		r, policy, err := f.survey(f.window.Epoch())
		if err != nil || !f.store.tuning.Manual && !policy.IsFarBehind(r.Runs) {
			return err
		}
		err = f.holding(ctx, &f.rewriting, func(ctx context.Context) (err error) {
			more, err = f.compact(ctx, paused)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// nextFold returns the indexes of the runs that are being folded or, if none is, of those of an epoch.
func nextFold(runs []format.Run, epoch int64) (indexes []int) {
	folding := slices.ContainsFunc(runs, func(r format.Run) bool { return r.Folding })
	for i, r := range runs {
		if r.Folding || !folding && r.Epoch == epoch {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func runsAt(runs []format.Run, indexes []int) (chosen []format.Run) {
	for _, i := range indexes {
		chosen = append(chosen, runs[i])
	}
	return chosen
}

// replaceRuns puts runs in the place of those at some indexes. Indexes stay good
// under the rewriting token, since others only add runs at the end.
func replaceRuns(r *format.Filter, indexes []int, with ...format.Run) {
	for _, i := range slices.Backward(indexes) {
		r.Runs = slices.Delete(r.Runs, i, i+1)
	}
	r.Runs = slices.Insert(r.Runs, indexes[0], with...)
}

// compact does the one step on the runs that is most due, and reports whether
// there was any. The caller holds the rewriting token.
func (f *filter) compact(ctx context.Context, paused bool) (did bool, err error) {
	if len(f.record.Load().Runs) == 0 {
		return false, nil
	}
	// The record may already name a run that a flush has not put in the contents yet, and which cannot be read.
	var runs []format.Run
	if err := f.current(func(c *contents) { runs = c.record.Runs }); err != nil || len(runs) == 0 {
		return false, err
	}
	var fold []int
	for i, r := range runs {
		if fold != nil || i > 0 && r.Epoch == runs[i-1].Epoch {
			continue
		}
		_, policy, err := f.survey(r.Epoch)
		if err != nil {
			return false, err
		}
		if indexes := nextFold(runs, r.Epoch); runs[indexes[0]].Folding || policy.FoldIsDue(runsAt(runs, indexes), paused) {
			fold = indexes
		}
	}
	newest := len(runs)
	for newest > 0 && runs[newest-1].Epoch == runs[len(runs)-1].Epoch && !runs[newest-1].Folding && !slices.Contains(fold, newest-1) {
		newest--
	}
	if n := build.ToJoin(runs[newest:]); n > 0 {
		return true, f.joinRuns(ctx, len(runs)-n, runs[len(runs)-n:])
	}
	if fold == nil {
		return false, nil
	}
	return true, f.foldStep(ctx, fold)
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
	runs := runsAt(f.record.Load().Runs, indexes)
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
		replaceRuns(r, indexes, rest...)
	})
}

// withoutExpired returns a record without what has expired, and with what a wrong
// clock put in the future moved to the present. It returns nil if nothing changes.
func (f *filter) withoutExpired(old *format.Filter) *format.Filter {
	r, oldest := old.Clone(), f.window.OldestKept()
	r.Layers = slices.DeleteFunc(r.Layers, func(l format.Layer) bool { return l.Epoch < oldest })
	r.Runs = slices.DeleteFunc(r.Runs, func(r format.Run) bool { return r.Epoch < oldest })
	r.Journals = slices.DeleteFunc(r.Journals, func(j format.Journal) bool { return j.Epoch < oldest })
	moved := r.BringBack(f.window.Epoch())
	if moved || len(r.Layers)+len(r.Runs)+len(r.Journals) < len(old.Layers)+len(old.Runs)+len(old.Journals) {
		return r
	}
	return nil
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
	f.merger.noteSync(f.store.clock.Now())
	return false
}

// tick is the writer's work of each second: sync, and merge if changes have paused.
func (f *filter) tick() {
	if f.store.jobs.ctx.Err() != nil {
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
	parts, m, paused := f.log.Parts(), &f.merger, false
	words := pending.Words(parts)
	m.update(func() { paused, m.wordsAtTick = words == m.wordsAtTick, words })
	if f.contents == nil || !m.mayStart() {
		return nil
	}
	if paused && len(f.contents.runs) > 0 || f.wantsMirror(1) {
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
	awake := f.contents != nil && f.ctx.Err() == nil
	err := cmp.Or(context.Cause(f.ctx), f.log.SealLast(), f.merger.takeFailure())
	f.log.Unlock()
	if err != nil || !awake {
		return err
	}
	return f.holding(context.Background(), &f.flushing, func(ctx context.Context) error {
		if err := f.flush(ctx, false); err != nil {
			return err
		}
		return f.holding(ctx, &f.rewriting, func(ctx context.Context) (err error) {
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
	for _, other := range f.store.awake.all() {
		h := holder{filter: other}
		h.log.Lock()
		for _, p := range h.log.Parts() {
			h.bytes += p.TableBytes()
		}
		if m := h.log.Mirror(); m != nil {
			h.bytes += m.Bytes()
		}
		if h.contents != nil && h.bytes > 0 {
			h.slow, h.busy = h.contents.bytes > format.MaxPages*pageSize, h.limit.uncounted || other != f && h.flushing.isTaken()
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
	if parts := f.log.Parts(); len(parts) > 0 && f.merger.mayStart() {
		parts[len(parts)-1].Due = true
		f.startFlush()
	}
}
