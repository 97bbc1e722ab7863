package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/filterstore/filterstore/internal/record"
)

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
	var old *record.Filter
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
	fresh, err := s.draftOver(name, cfg, old)
	if err != nil {
		return nil, err
	}
	l := &Loader{valuer: fresh.handle.valuer, filter: fresh, settings: fresh.record.Load().Settings}
	if existing != nil {
		err = l.startReplacing(existing)
	} else {
		l.finish = func(ctx context.Context) error { return l.create(ctx, damaged) }
		err = l.start()
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

// draftOver returns the draft of a filter that takes the place of old, if any.
func (s *Store) draftOver(name string, cfg Config, old *record.Filter) (*filter, error) {
	if old == nil {
		return s.draft(name, cfg)
	}
	was := configOf(old.Settings)
	cfg.Kind, cfg.Keys, cfg.TTL = cmp.Or(cfg.Kind, was.Kind), cmp.Or(cfg.Keys, was.Keys), cmp.Or(cfg.TTL, was.TTL)
	if old.RateYields {
		was.FPRate = LowRate // which may come out differently at the new capacity
	}
	cfg.FPRate = cmp.Or(cfg.FPRate, was.FPRate)
	settings, err := cfg.settings()
	if err := cmp.Or(s.writable(), err); err != nil {
		return nil, err
	}
	if err := old.SameMeaning(settings); err != nil {
		return nil, record.ErrorOf(name, fmt.Errorf("%w; to change that, build it under another name or delete it first", err))
	}
	r := old.Clone()
	settings.KeyRule = old.KeyRule
	r.Settings, r.Layers, r.Journals = settings, nil, nil
	return s.newFilter(r)
}

// rebuild keeps the journals of the changes made while it runs, even once they
// are merged into the old contents.
type rebuild struct {
	loader   *Loader
	journals []*pending
}

func (r *rebuild) keep(p *pending) {
	p.Hold()
	r.journals = append(r.journals, p)
}

func (r *rebuild) release() {
	for _, p := range r.journals {
		p.Release()
	}
}

func (l *Loader) startReplacing(existing *Filter) error {
	f := existing.filter
	l.valuer, l.filter, l.finish = existing.valuer, f, l.replace
	if err := l.start(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	// A commit that is running now ends first, so it is one from before the rebuild.
	err := f.rewrite(context.Background(), func(context.Context) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.rebuild != nil {
			return record.ErrorOf(f.name(), errRebuilding)
		}
		err := f.seal()
		if err == nil {
			f.rebuild = &rebuild{loader: l}
		}
		return err
	})
	if err != nil {
		l.end(err)
	}
	return err
}

// create commits a load as a filter that does not exist, or whose record or journal is damaged.
func (l *Loader) create(ctx context.Context, overDamaged bool) error {
	f := l.filter
	b := f.newBuild(ctx)
	defer b.close()
	layers, err := l.changes.apply(b, nil, f.epoch())
	if err == nil {
		err = l.approveContents(ctx, layers, l.count)
	}
	if err == nil {
		_, err = b.create(layers, l.count, overDamaged)
	}
	return err
}

// approveContents asks for approval of new contents, which have at most so many keys.
func (l *Loader) approveContents(ctx context.Context, layers []*layer, bound uint64) error {
	keys := min(sizeOf(layers...).keys, bound)
	return askApproval(ctx, Outcome{Count: keys, Added: keys})
}

// replace commits a load, and the changes made since it began, in place of the filter's contents.
func (l *Loader) replace(ctx context.Context) error {
	f := l.filter
	b := f.newBuild(ctx)
	defer b.close()
	b.settings = l.settings
	f.window.Restart()
	var layers []*layer
	if l.imported != nil {
		layers = l.imported.layers
	}
	f.mu.Lock()
	err := f.seal()
	superseded, since := f.pendings, slices.Clone(f.rebuild.journals)
	f.replacing = true
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.replacing = false
	}()
	if err != nil {
		return err
	}

	// In an Exact filter the order of changes matters, so they follow the load.
	// The others' join it.
	added := l.count
	for _, p := range since {
		added += uint64(p.journal.Len())
		if f.kind != Exact {
			if err := f.reread(p.journal.All(), l.carryOver(ctx)); err != nil {
				return err
			}
		}
	}
	layers, err = l.changes.apply(b, layers, f.epoch())
	for i := 0; err == nil && f.kind == Exact && i < len(since); i++ {
		layers, err = b.applyJournal(layers, since[i].journal.All(), 0)
	}
	if err != nil {
		return err
	}
	keys, err := f.countAfter(l.settings, layers, added)
	if err == nil {
		err = l.approveContents(ctx, layers, added)
	}
	if err != nil {
		return err
	}
	err = b.commit(layers, superseded, func(r *record.Filter) {
		if r.Settings = l.settings; l.imported != nil {
			r.Cursor = l.imported.record.Cursor
		}
		setAccepted(r, keys)
	})
	if err == nil {
		f.outdateStage()
		f.forgetDamage()
	}
	return err
}

// forgetDamage drops a background error that was about contents which are now replaced.
func (f *filter) forgetDamage() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if errors.Is(f.failure, ErrCorrupt) {
		f.failure = nil
	}
}

// carryOver collects a change that was made during a rebuild. Nobody knows
// whether the load has a copy that was removed meanwhile, so a removal is
// carried over only if no copy of its key is left. It then meets the load's
// whole hashes, and cannot take a stranger's prefix.
func (l *Loader) carryOver(ctx context.Context) func(values []uint64, by int32) error {
	return func(values []uint64, by int32) error {
		if by == remove {
			w := workspaces.Get().(*workspace)
			defer workspaces.Put(w)
			counts, err := l.filter.lookUp(w, values)
			if err != nil || l.imported != nil {
				return nil // keeping a key is safe, and damaged contents are what a rebuild is for
			}
			values, _ = w.undecided(values, counts)
		}
		return l.changes.collect(ctx, values, by)
	}
}
