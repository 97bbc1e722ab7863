package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/internal/pending"
	"github.com/filterstore/filterstore/internal/stack"
)

// Loader changes a filter by any number of keys, all or nothing, in bounded
// memory and much faster than adds would. Nothing is visible or durable before
// [Loader.Commit]. Its methods may be called from several goroutines, and the
// filter stays in use meanwhile. Always [Loader.Close] it.
//
// A load that is small against its filter is stored beside it, and a larger one
// rewrites the filter's files. The loader chooses by itself.
type Loader struct {
	valuer keys.Valuer
	filter *filter
	commit func(ctx context.Context) error

	settings format.Settings // of the new contents, in a rebuild

	mu    sync.Mutex // guards the rest
	load  load       // nil once the loader has ended
	added uint64
	err   error // why it has ended
}

// load is a [build.Load], which may be in another process; see hostedLoad.
type load interface {
	Collect(ctx context.Context, values []uint64, by int32) error
	FitsRun() bool
	Run(j *build.Job, epoch int64, held build.Counter, exactly bool) (format.Run, error)
	Apply(j *build.Job, layers []format.Layer, epoch int64) ([]format.Layer, error)
	Close()
}

var errLoaderClosed = fmt.Errorf("the loader is %w", ErrClosed)

// NewLoader starts a load that adds to the filter's contents.
func (f *Filter) NewLoader() (*Loader, error) {
	if err := f.loadable(); err != nil {
		return nil, err
	}
	r, policy, err := f.survey(f.window.Epoch())
	if err != nil {
		return nil, err
	}
	runLimit := policy.RunLimit()
	if len(r.Layers)+len(r.Runs) == 0 {
		// This is likely the first load, and large. What it sorts for a run before that shows is wasted.
		runLimit = min(runLimit, uint64(policy.Memory/64))
	}
	l, space := &Loader{valuer: f.valuer, filter: f.filter}, f.space()
	l.commit = l.commitOnTop
	if g := f.guest(); g != nil {
		space.Claims = nil // the writer's merges would not know of them
		l.commit = g.committer(l, message{Filter: f.ref()})
	}
	l.load = space.NewLoad(f.loadTarget, runLimit)
	return l.enrolled()
}

// loadable returns why no load of the filter can be committed, by this process or by the writer whose guest it is.
func (f *filter) loadable() error {
	if f.guest() != nil {
		return f.life.Err()
	}
	return f.writable()
}

// loadTarget is the build.Target of a load on top of the filter's contents.
func (f *filter) loadTarget() (settings format.Settings, layers []format.Layer, room uint64) {
	r := f.record.Load()
	_ = f.current(func(c *contents) { // the load's commit would meet the same error
		r = c.record
		if !f.limit.Uncounted && f.rebuild == nil && len(r.Layers) <= 1 {
			room = r.Capacity - min(f.held(), r.Capacity)
		}
	})
	return r.Settings, r.Layers, room
}

func (l *Loader) enrolled() (*Loader, error) {
	if err := l.filter.store.jobs.Enrol(l); err != nil {
		l.load.Close()
		return nil, err
	}
	return l, nil
}

// AddBatch adds keys to the load. If a key is bad it adds none, and the load
// may go on; any other error ends the load.
func (l *Loader) AddBatch(keys [][]byte) error { return l.collect(batch{Bytes: keys}, format.Add) }

// AddStringBatch is [Loader.AddBatch] for strings.
func (l *Loader) AddStringBatch(keys []string) error {
	return l.collect(batch{Strings: keys}, format.Add)
}

// AddUint64Batch is [Loader.AddBatch] for numbers.
func (l *Loader) AddUint64Batch(numbers []uint64) error {
	return l.collect(batch{Numbers: numbers}, format.Add)
}

// RemoveBatch is [Loader.AddBatch] for removals; see [Filter.Remove]. The order
// of calls does not matter: a key that one load both adds and removes ends up
// in an Exact filter, and in a Counting filter each add cancels one removal.
func (l *Loader) RemoveBatch(keys [][]byte) error {
	return l.collect(batch{Bytes: keys}, format.Remove)
}

// RemoveStringBatch is [Loader.RemoveBatch] for strings.
func (l *Loader) RemoveStringBatch(keys []string) error {
	return l.collect(batch{Strings: keys}, format.Remove)
}

// RemoveUint64Batch is [Loader.RemoveBatch] for numbers.
func (l *Loader) RemoveUint64Batch(numbers []uint64) error {
	return l.collect(batch{Numbers: numbers}, format.Remove)
}

func (l *Loader) collect(keys batch, by int32) error {
	if err := l.filter.allows(by); err != nil {
		return err
	}
	return l.valuer.EachChange(keys, func(values []uint64) error { return l.collectValues(values, by) })
}

func (l *Loader) collectValues(values []uint64, by int32) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.load == nil {
		return l.err
	}
	err := l.filter.loadable()
	if err == nil {
		err = l.load.Collect(l.filter.store.jobs.Ctx, values, by)
	}
	if err != nil {
		l.end(err)
	} else if by == format.Add {
		l.added += uint64(len(values))
	}
	return err
}

// Commit applies the load atomically and ends it. On return it is durable. With
// an error the filter is as it was, unless the error says that the catalog's
// state is unknown; the next Open then finds all of the load or none. A load
// that would overfill a fixed filter gives [ErrFull]. During a [Store.Rebuild]
// of the filter it gives [ErrLocked], and may be called again afterwards.
func (l *Loader) Commit() error { return l.CommitContext(context.Background()) }

// CommitContext is [Loader.Commit] with cancellation, [WithProgress], [WithApproval] and [WithOrigin].
func (l *Loader) CommitContext(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.load == nil {
		return l.err
	}
	err := l.commit(ctx)
	if !errors.Is(err, format.ErrRebuilding) {
		l.end(cmp.Or(err, errLoaderClosed))
	}
	return err
}

// Close ends the load and frees its memory and scratch files. Unless it was
// committed, the filter stays as it was.
func (l *Loader) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.load != nil {
		l.end(errLoaderClosed)
	}
	return nil
}

// end closes the loader for a reason. The caller holds l.mu.
func (l *Loader) end(why error) {
	f := l.filter
	l.load.Close()
	l.load, l.err = nil, why
	f.log.Lock()
	if own := f.rebuild; own != nil && own.loader == l {
		f.rebuild = nil
		defer own.release()
	}
	f.log.Unlock()
	f.store.jobs.Dismiss(l)
}

// commitOnTop commits a load on top of the filter's contents.
func (l *Loader) commitOnTop(ctx context.Context) error {
	f := l.filter
	if l.load.FitsRun() {
		return f.addRun(ctx, l.added, func(w *rewrite, epoch int64, held build.Counter) (format.Run, error) {
			return l.load.Run(&w.Job, epoch, held, w.Settings.Fixed)
		})
	}
	return f.exclusively(ctx, func(ctx context.Context) error {
		return f.changeLayers(ctx, ActionLoad, l.added, func(w *rewrite, layers []format.Layer) ([]format.Layer, error) {
			return l.load.Apply(&w.Job, layers, f.window.Epoch())
		})
	})
}

// addRun commits the run that a job makes of a load with so many adds.
func (f *filter) addRun(ctx context.Context, added uint64, job func(w *rewrite, epoch int64, held build.Counter) (format.Run, error)) error {
	return f.whileFlushing(ctx, func(ctx context.Context) error {
		// Earlier changes go first wherever their order or number matters.
		if f.kind.Removes || f.record.Load().Fixed {
			if err := f.flushAll(WithProgress(ctx, nil), false); err != nil {
				return err
			}
		}
		if err := f.helpCompaction(WithProgress(ctx, nil), true); err != nil {
			return err
		}
		defer f.startCompaction(true)
		return f.admitting(func(stored uint64, admit func(uint64) error) error {
			w, epoch := f.newRewrite(ctx), f.window.Epoch()
			defer w.close()
			run, err := job(w, epoch, f.storedCounter(epoch))
			if err != nil {
				return err
			}
			keys := uint64(max(int64(stored)+run.Net, 0))
			if err := admit(keys); err != nil {
				return err
			}
			o := Outcome{Count: keys, Added: added, Removed: w.Removed, Missing: w.Missing}
			if f.kind.Removes {
				o.Added = format.SizeOf(run.Adds).Keys
			}
			o.judgeRisk(f.kind.Rate(f.record.Load().Layers))
			entry, err := f.approve(ctx, ActionLoad, o)
			if err != nil {
				return err
			}
			return w.commit(keepsMirror, func(r *format.Filter) {
				if run.Values() > 0 {
					r.Runs = append(r.Runs, run)
				}
				r.Note(entry)
				f.kind.SetAccepted(r, keys)
			})
		})
	})
}

// Rebuild starts a load whose commit creates the named filter, or replaces its
// contents and its Capacity, FPRate and Fixed. Until then nothing changes. With
// no Capacity, the filter is sized for the keys loaded. FPRate, Kind, Keys and
// TTL that are left at zero stay as they are.
//
// Adds and removals made after Rebuild has returned are kept, and so is the
// cursor; other loads, unions and rebuilds of the filter give [ErrLocked]
// meanwhile. Handles on it, in other processes too, see the old contents and
// then the new. Another Kind, Keys or TTL gives [ErrConfigMismatch]. A damaged
// filter can be rebuilt too; if its record in the catalog is what is damaged,
// it is made anew, and nothing of it is kept.
//
// In a Counting filter, a key changed meanwhile may end up counted too often,
// never too seldom, and a key that the load leaves out counts as never added.
func (s *Store) Rebuild(name string, cfg Config) (*Loader, error) {
	if s.guest != nil {
		return s.guest.rebuild(name, cfg)
	}
	var old *format.Filter
	existing, err := s.Filter(name)
	damaged := errors.Is(err, ErrCorrupt)
	switch {
	case err == nil:
		old = existing.record.Load()
	case damaged:
		old, _ = s.find(name) // the damage may be in its journal alone
	case !errors.Is(err, ErrNotFound):
		return nil, err
	}
	draft, err := s.draftOver(name, cfg, old)
	if err != nil {
		return nil, err
	}
	settings := draft.record.Load().Settings
	if existing != nil {
		return existing.startRebuild(settings, nil)
	}
	l := draft.handle.newContentsLoader(settings)
	l.commit = func(ctx context.Context) error {
		return draft.exclusively(ctx, func(ctx context.Context) error { return l.commitAsNew(ctx, damaged) })
	}
	return l.enrolled()
}

// draftOver returns the draft of a filter that takes the place of old, if any.
func (s *Store) draftOver(name string, cfg Config, old *format.Filter) (*filter, error) {
	if old != nil {
		was := configOf(old.Settings)
		if old.RateYields {
			was.FPRate = LowRate // which may come out differently at the new capacity
		}
		cfg.Kind, cfg.Keys, cfg.TTL = cmp.Or(cfg.Kind, was.Kind), cmp.Or(cfg.Keys, was.Keys), cmp.Or(cfg.TTL, was.TTL)
		cfg.FPRate = cmp.Or(cfg.FPRate, was.FPRate)
	}
	settings, err := cfg.settings()
	if err := cmp.Or(err, s.writable()); err != nil {
		return nil, err
	}
	if old == nil {
		return s.draft(name, settings)
	}
	if err := old.SameMeaning(settings); err != nil {
		return nil, format.ErrorOf(name, fmt.Errorf("%w; to change that, build it under another name or delete it first", err))
	}
	r := old.Clone()
	settings.KeyRule = old.KeyRule
	r.Settings, r.Layers, r.Adopted, r.Runs, r.Journals = settings, nil, nil, nil, nil
	return s.newFilter(s.catalog.Path, r)
}

// newContentsLoader returns a loader that starts from nothing. It has the first layer to itself.
func (f *Filter) newContentsLoader(settings format.Settings) *Loader {
	space := f.space()
	space.Claims = new(build.Claims)
	target := func() (format.Settings, []format.Layer, uint64) { return settings, nil, settings.Capacity }
	return &Loader{valuer: f.valuer, filter: f.filter, settings: settings, load: space.NewLoad(target, 0)}
}

// commitAsNew commits a load as a filter that does not exist, or whose record or journal is damaged.
func (l *Loader) commitAsNew(ctx context.Context, overDamaged bool) error {
	f := l.filter
	w, r := f.newRewrite(ctx), f.record.Load().Clone()
	defer w.close()
	layers, err := l.load.Apply(&w.Job, nil, f.window.Epoch())
	if err != nil {
		return err
	}
	enter, err := w.asContents(layers, ActionRebuild, l.added)
	if err != nil {
		return err
	}
	enter(r)
	_, err = w.install(r, overDamaged)
	return err
}

// asContents checks layers of at most so many keys that are to be all that the
// filter holds, and asks for approval. It returns what enters them in a record.
func (w *rewrite) asContents(layers []format.Layer, action Action, bound uint64) (enter func(*format.Filter), err error) {
	keys, err := w.countAfter(layers, nil, bound)
	if err != nil {
		return nil, err
	}
	adoptedKeys, _ := format.MeasureAdopted(w.Spared)
	ofAllEpochs := min(format.SizeOf(layers...).Keys, bound) + adoptedKeys
	entry, err := w.filter.approve(w.Ctx, action, Outcome{Count: ofAllEpochs, Added: ofAllEpochs})
	return func(r *format.Filter) {
		r.Settings, r.Layers, r.Adopted, r.Runs = w.Settings, layers, nil, nil
		r.Edition = format.NewID()
		r.Note(entry)
		w.filter.kind.SetAccepted(r, keys)
	}, err
}

// rebuild is a load that will replace a filter's contents. It keeps the journals
// of the changes made while it runs, even once they are merged into the old contents.
type rebuild struct {
	loader     *Loader
	imported   *imported // or nil
	parts      []*pending.Part
	committing bool // it has sealed the last journal that it takes in
}

// imported is what a rebuild starts from, in place of nothing.
type imported struct {
	record  *format.Filter
	rewrite *rewrite // that has written the record's layers
}

func (r *rebuild) keep(p *pending.Part) {
	p.Hold()
	r.parts = append(r.parts, p)
}

func (r *rebuild) release() {
	for _, p := range r.parts {
		p.Release()
	}
}

// startRebuild returns a loader whose commit replaces the filter's contents.
func (f *Filter) startRebuild(settings format.Settings, from *imported) (*Loader, error) {
	own := &rebuild{loader: f.newContentsLoader(settings), imported: from}
	l := own.loader
	if from != nil {
		l.load = f.space().NewLoad(func() (format.Settings, []format.Layer, uint64) { return format.Settings{}, nil, 0 }, 0)
	}
	l.commit = func(ctx context.Context) error { return f.exclusively(ctx, own.commit) }
	if _, err := l.enrolled(); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.load == nil {
		return nil, l.err
	}
	// A commit that is running now ends first, so it is one from before the rebuild.
	err := f.whileFlushing(context.Background(), func(context.Context) error {
		if err := f.lock(); err != nil {
			return err
		}
		defer f.log.Unlock()
		if f.rebuild != nil {
			return format.ErrorOf(f.name(), format.ErrRebuilding)
		}
		if err := f.log.Seal(); err != nil {
			return err
		}
		f.rebuild = own
		return nil
	})
	if err != nil {
		l.end(err)
		return nil, err
	}
	return l, nil
}

// commit puts the load, and the changes made since it began, in place of the filter's contents.
func (r *rebuild) commit(ctx context.Context) error {
	f := r.loader.filter
	var w *rewrite
	if r.imported != nil {
		w = r.imported.rewrite
		w.Ctx = ctx
	} else {
		w = f.newRewrite(ctx)
		defer w.close()
	}
	w.Settings, w.Claims = r.loader.settings, nil
	if err := f.lock(); err != nil {
		return err
	}
	err := f.log.Seal()
	superseded, since := f.record.Load().Journals, f.log.Freeze(r.parts...)
	r.committing = true
	f.log.Unlock()
	defer since.Release()
	defer func() {
		f.log.Lock()
		defer f.log.Unlock()
		r.committing = false
	}()
	if err != nil {
		return err
	}
	layers, bound, err := r.build(w, since)
	if err != nil {
		return err
	}
	enter, err := w.asContents(layers, ActionRebuild, bound)
	if err != nil {
		return err
	}
	err = w.commit(dropsMirror, func(record *format.Filter) {
		enter(record)
		record.Journals = record.Journals[len(superseded):]
		if r.imported != nil {
			from := r.imported.record
			record.Cursor, record.History, record.Adopted = from.Cursor, from.History, from.Adopted
		}
	})
	if err != nil {
		return err
	}
	f.claims.Outdate()
	f.merger.ForgetFailure(ErrCorrupt) // it was about the old contents
	return nil
}

// build returns the new layers, and a bound on their keys.
func (r *rebuild) build(w *rewrite, since pending.FrozenSets) (layers []format.Layer, bound uint64, err error) {
	l, f := r.loader, r.loader.filter
	bound = l.added
	if r.imported != nil {
		layers, bound = r.imported.record.Layers, math.MaxInt64
	}
	// In an Exact filter the order of changes matters, so they follow the load. In the others they join it.
	for _, set := range since {
		bound += uint64(set.Len())
		if !f.kind.Exact {
			if err := set.Replay(r.carryOver(w.Ctx)); err != nil {
				return nil, 0, err
			}
		}
	}
	layers, err = l.load.Apply(&w.Job, layers, f.window.Epoch())
	for i := 0; err == nil && f.kind.Exact && i < len(since); i++ {
		layers, err = w.Apply(layers, since[i], 0)
	}
	return layers, bound, err
}

// carryOver collects a change that was made during the rebuild. Nobody knows
// whether the load has a copy that was removed meanwhile, so a removal is carried
// over only if no copy of its key is left. The load has whole 64-bit hashes, where
// layers have only their first bits, so there the removal cannot hit another key.
func (r *rebuild) carryOver(ctx context.Context) func(values []uint64, by int32) error {
	return func(values []uint64, by int32) error {
		if by == format.Remove {
			w := stack.Borrow()
			defer w.Return()
			counts, err := r.loader.filter.lookUp(w, values)
			if err != nil || r.imported != nil {
				return nil // keeping a key is safe, and damaged contents are what a rebuild is for
			}
			values = w.Absent(values, counts)
		}
		return r.loader.load.Collect(ctx, values, by)
	}
}
