package filterstore

import (
	"cmp"
	"context"
	"errors"

	"github.com/filterstore/filterstore/internal/listing"
	"github.com/filterstore/filterstore/internal/record"
)

// This file makes filters. Each begins as a draft that no catalog has, so that it appears whole.

// CreateFilter makes an empty filter, durably, or gives [ErrExists]. A name is
// any text of up to 1,024 bytes without control characters; it is never used as
// a path. The filter takes no disk space until it has keys.
func (s *Store) CreateFilter(name string, cfg Config) (*Filter, error) {
	draft, err := s.draft(name, cfg)
	if err != nil {
		return nil, err
	}
	var f *Filter
	err = s.running(context.Background(), func(ctx context.Context) error {
		f, err = draft.newBuild(ctx).install(draft.record.Load(), false)
		return err
	})
	return f, err
}

// CreateFilterIfNotExists is [Store.CreateFilter], but returns the filter of
// that name if there is one, or [ErrConfigMismatch] if its settings differ.
// An FPRate or Keys left at zero matches whatever is stored, and so does [LowRate].
func (s *Store) CreateFilterIfNotExists(name string, cfg Config) (*Filter, error) {
	for {
		f, err := s.Filter(name)
		if errors.Is(err, ErrNotFound) {
			if f, err = s.CreateFilter(name, cfg); errors.Is(err, ErrExists) {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		if err := record.Config[Kind, KeyType](cfg).Matches(f.record.Load().Settings); err != nil {
			return nil, record.ErrorOf(name, err)
		}
		return f, nil
	}
}

// draft returns a filter that is in no catalog, to build segments for.
func (s *Store) draft(name string, cfg Config) (*filter, error) {
	settings, err := cfg.settings()
	if err != nil {
		return nil, err
	}
	return s.draftWith(name, settings)
}

func (s *Store) draftWith(name string, settings record.Settings) (*filter, error) {
	if err := cmp.Or(s.writable(), record.CheckName(name)); err != nil {
		return nil, err
	}
	return s.newFilter(&record.Filter{Versions: record.Current(settings.Kind), ID: record.NewID(), Name: name, Settings: settings})
}

// create makes a filter of a draft and its layers, which have at most so many keys.
func (b *build) create(layers []*layer, bound uint64, overDamaged bool) (*Filter, error) {
	f := b.filter
	keys, err := f.countAfter(b.settings, layers, bound)
	if err != nil {
		return nil, err
	}
	r := f.record.Load().Clone()
	r.Layers, r.State = recordsOf(layers), f.window.Record()
	setAccepted(r, keys)
	return b.install(r, overDamaged)
}

// install enters a draft's record in the catalog, with the files that were built for it.
func (b *build) install(r *record.Filter, overDamaged bool) (*Filter, error) {
	s := b.filter.store
	if err := b.sync(); err != nil {
		return nil, err
	}
	s.admin.Lock()
	defer s.admin.Unlock()
	var damaged *record.Filter
	if err := s.checkFree(r.Name); err != nil {
		if _, openErr := s.open(r.Name); !overDamaged || !errors.Is(openErr, ErrCorrupt) || errors.Is(openErr, listing.ErrNamesLost) {
			return nil, err
		}
		damaged, _ = s.find(r.Name)
	}
	f, err := s.newFilter(r)
	if err == nil {
		err = f.load()
	}
	if err != nil {
		return nil, err
	}
	s.commitMu.Lock()
	err = s.commit("", r)
	f.listed = err == nil
	s.commitMu.Unlock()
	if err == nil || errors.Is(err, errUnsettled) {
		b.keep(r)
	}
	if err != nil {
		f.retire(err, false)
		return nil, err
	}
	s.forget(r.Name, damaged)
	s.register(f)
	return f.handle, nil
}

// keep spares the new files that a committed record names.
func (b *build) keep(r *record.Filter) {
	named := map[string]bool{}
	for _, path := range b.folder.Paths(r) {
		named[path] = true
	}
	for _, s := range b.made {
		s.Obsolete.Store(!named[s.path])
	}
	b.journals = nil
}
