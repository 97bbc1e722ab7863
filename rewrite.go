package filterstore

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/stack"
)

// This file is what merges, loads, unions and imports share: the right to change
// a filter's layers and runs, the commit of the result, and what their caller can ask for through the context.

// whileFlushing runs a caller's job that consumes journals or adds a run.
func (f *filter) whileFlushing(ctx context.Context, job func(context.Context) error) error {
	if err := f.writable(); err != nil {
		return err
	}
	return f.store.jobs.Run(ctx, func(ctx context.Context) error { return f.life.Holding(ctx, &f.flushing, job) })
}

// exclusively runs a caller's job beside which nothing else changes the filter's layers or runs.
func (f *filter) exclusively(ctx context.Context, job func(context.Context) error) error {
	return f.whileFlushing(ctx, func(ctx context.Context) error { return f.life.Holding(ctx, &f.rewriting, job) })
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
			return f.life.Err()
		}
		defer v.release()
		f.noteTraffic(v.contents, len(values))
		return v.contents.Counter(oldest)(values, counts)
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
	f.merger.Merges.Add(1)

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
	if v == nil || 2*len(v.contents.mapped()) <= len(v.contents.segments) {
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
	keys, most := min(build.KeysIn(layers, runs, f.window.Epoch()), bound), f.kind.MaxKeys(w.Settings)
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

// admitting runs a job that brings keys into the filter. The job calls admit with
// the number that the layers and runs will then hold, which counts against the
// limit from that moment on, so that adds beside the commit cannot pass it.
func (f *filter) admitting(job func(stored uint64, admit func(keys uint64) error) error) error {
	var stored uint64
	rebuilding := false
	err := f.current(func(*contents) { stored, rebuilding, f.limit.Uncounted = f.limit.Stored, f.rebuild != nil, true })
	if err != nil {
		return err
	}
	defer func() {
		f.log.Lock()
		defer f.log.Unlock()
		f.limit.Uncounted, f.limit.Reserved = false, 0
		f.log.RevokeCredit()
	}()
	if rebuilding { // it keeps only journals, and would lose these keys
		return format.ErrorOf(f.name(), format.ErrRebuilding)
	}
	if err := stack.CheckLoaded(f.record.Load()); err != nil {
		return err
	}
	return job(stored, func(keys uint64) error {
		f.log.Lock()
		defer f.log.Unlock()
		f.limit.Reserved = keys - min(keys, stored)
		f.log.RevokeCredit()
		if f.limit.Reserved > 0 && f.held() > f.limit.Most {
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
			f.kind.SetAccepted(r, keys)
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

// Outcome is what a load is about to do to a filter. A key that the load both
// adds and removes counts as added in an Exact filter, and as neither in a
// Counting filter.
type Outcome struct {
	// Count is the number of keys that the filter will hold. It may be an estimate.
	Count uint64
	// Added is the number of keys that go in. In an Exact filter it leaves out
	// those that are there already; the other kinds cannot tell.
	Added uint64
	// Removed is the number of keys that come out.
	Removed uint64
	// Missing is the number of keys to remove that the filter does not hold.
	Missing uint64
	// Risk is the chance that the removals from a Counting filter take a key that
	// they do not name. Missing keys show that the load names keys which were
	// never added, and some of those may have been mistaken for others.
	Risk float64
}

// judgeRisk sets Risk for a filter that has false positives at a rate.
func (o *Outcome) judgeRisk(rate float64) {
	if o.Removed > 0 {
		o.Risk = -math.Expm1(-float64(o.Missing) * rate / (1 - min(rate, 0.99)))
	}
}

type approvalKey struct{}

// WithApproval returns a context through which loads, rebuilds, unions and
// the like ask for approval just before they commit. If approve returns
// an error, nothing changes and the call returns that error. Other jobs on the
// filter may be waiting meanwhile, so approve must not call the store.
func WithApproval(ctx context.Context, approve func(Outcome) error) context.Context {
	return context.WithValue(ctx, approvalKey{}, approve)
}

// approve asks the context for approval of an action, and returns its entry for the filter's history.
func (f *filter) approve(ctx context.Context, action Action, o Outcome) (format.Load, error) {
	entry, _ := ctx.Value(originKey{}).(format.Load)
	entry.Time, entry.Action, entry.Added, entry.Removed = f.store.clock.Now().UnixNano(), string(action), o.Added, o.Removed
	return entry, approvalOf(ctx, o)
}

func approvalOf(ctx context.Context, o Outcome) error {
	if approve, _ := ctx.Value(approvalKey{}).(func(Outcome) error); approve != nil {
		return approve(o)
	}
	return nil
}

// shortened keeps the end of a text, which in a path says most.
func shortened(text string) string {
	return strings.ToValidUTF8(text[max(len(text)-format.MaxLoadText, 0):], "")
}

// Origin says where the keys of a load came from.
type Origin struct {
	// Label is any text of the caller's. Its last 512 bytes are kept.
	Label string
	// Files are those that were read. The first 64 are kept.
	Files []OriginFile
	// Rejected is the number of keys that were left out as bad.
	Rejected uint64
}

// OriginFile is a file that keys were read from.
type OriginFile struct {
	Name   string
	SHA256 [32]byte
}

type originKey struct{}

// WithOrigin returns a context that has a load, rebuild, union or the like enter
// the origin of its keys in the filter's [History], in the same commit.
func WithOrigin(ctx context.Context, origin Origin) context.Context {
	entry := format.Load{Label: shortened(origin.Label), Rejected: origin.Rejected, Omitted: max(len(origin.Files)-format.MaxLoadFiles, 0)}
	for _, file := range origin.Files[:len(origin.Files)-entry.Omitted] {
		entry.Files = append(entry.Files, format.LoadFile{Name: shortened(file.Name), SHA256: file.SHA256[:]})
	}
	return context.WithValue(ctx, originKey{}, entry)
}
