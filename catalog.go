package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/inbox"
)

// This file leads from names to filters: it creates, opens, lists, renames and deletes them.

// checkFree gives ErrExists if a filter that has not expired has a name.
func (s *Store) checkFree(name string) error {
	taken, expired, err := s.names.Taken(name, s.clock.SteadyNanos())
	if taken && !expired {
		return format.ErrorOf(name, ErrExists)
	}
	return err
}

// checkExists is the opposite of checkFree.
func (s *Store) checkExists(name string) error {
	if err := s.checkFree(name); !errors.Is(err, ErrExists) {
		return cmp.Or(err, format.ErrorOf(name, ErrNotFound))
	}
	return nil
}

// administer runs a job that opens, creates, renames or deletes a filter.
func (s *Store) administer(job func() error) error {
	return s.jobs.Do(func() error {
		s.admin.Lock()
		defer s.admin.Unlock()
		return job()
	})
}

// commit removes names and stores records, in one durable transaction. The caller holds s.commitMu.
func (s *Store) commit(remove []string, records ...*format.Filter) error {
	if err := s.Err(); err != nil {
		return err
	}
	err := s.catalog.Update(remove, records...)
	if errors.Is(err, catalog.ErrUnsettled) {
		return s.fail(err)
	}
	return err
}

// CreateFilter makes an empty filter, durably, or gives [ErrExists]. A name is
// any text of up to 1,024 bytes without control characters; it is never used as
// a path. The filter takes no disk space until it has keys.
func (s *Store) CreateFilter(name string, cfg Config) (created *Filter, err error) {
	settings, err := cfg.settings()
	if err != nil {
		return nil, err
	}
	if s.guest != nil {
		return s.guest.create(context.Background(), message{Verb: inbox.AskCreate, Filter: inbox.Ref{Name: name}, Config: cfg.plain()}, nil)
	}
	return s.create(context.Background(), name, settings, func(*rewrite, *format.Filter) error { return nil })
}

// CreateFilterIfNotExists is [Store.CreateFilter], but returns the filter of
// that name if there is one, or [ErrConfigMismatch] if its settings differ.
// An FPRate or Keys left at zero matches whatever is stored, and so does [LowRate].
func (s *Store) CreateFilterIfNotExists(name string, cfg Config) (*Filter, error) {
	for {
		f, err := s.Filter(name)
		if errors.Is(err, ErrNotFound) {
			f, err = s.CreateFilter(name, cfg)
		}
		if errors.Is(err, ErrExists) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if err := build.Config[Kind, KeyType](cfg).Matches(f.record.Load().Settings); err != nil {
			return nil, format.ErrorOf(name, err)
		}
		return f, nil
	}
}

// draft returns a filter that no catalog has, to build segments for. It appears whole once it is installed.
func (s *Store) draft(name string, settings format.Settings) (*filter, error) {
	if err := cmp.Or(s.writable(), format.CheckName(name)); err != nil {
		return nil, err
	}
	r := build.NewRecord(name, settings)
	r.Created = s.clock.Now().UnixNano()
	r.Updated = r.Created
	return s.newFilter(s.catalog.Path, r)
}

// create makes a filter whose contents fill writes and enters in its record.
func (s *Store) create(ctx context.Context, name string, settings format.Settings, fill func(*rewrite, *format.Filter) error) (created *Filter, err error) {
	draft, err := s.draft(name, settings)
	if err := cmp.Or(err, s.checkFree(name)); err != nil {
		return nil, err
	}
	err = s.jobs.Run(ctx, func(ctx context.Context) error {
		w, r := draft.newRewrite(ctx), draft.record.Load().Clone()
		defer w.close()
		if err := fill(w, r); err != nil {
			return err
		}
		created, err = w.install(r, false)
		return err
	})
	return created, err
}

// install enters a draft's record in the catalog, with the files that were built
// for it. With overDamaged it takes the place of a filter that cannot be opened.
func (w *rewrite) install(r *format.Filter, overDamaged bool) (*Filter, error) {
	s := w.filter.store
	if err := w.sync(); err != nil {
		return nil, err
	}
	s.admin.Lock()
	defer s.admin.Unlock()
	if err := s.checkFree(r.Name); err != nil {
		_, openErr := s.open(r.Name)
		if !overDamaged || !errors.Is(openErr, ErrCorrupt) || errors.Is(openErr, catalog.ErrNamesLost) {
			return nil, err
		}
	}
	r.State = w.filter.window.Record()
	f, err := s.newFilter(s.catalog.Path, r)
	if err != nil {
		return nil, err
	}
	// Journals that come from outside are read before the catalog names them.
	if len(r.Journals) > 0 {
		if err := f.open(); err != nil {
			return nil, err
		}
	}
	err = s.displace(r.Name, func(remove []string) error {
		err := s.commit(remove, r)
		f.listed = err == nil
		return err
	})
	if err == nil || errors.Is(err, catalog.ErrUnsettled) {
		w.keep(r)
	}
	if err != nil {
		f.retire(err, false)
		return nil, err
	}
	s.names.Enter(f, f.record.Load())
	return &f.handle, nil
}

// displace runs a commit that removes a name, if that is taken, and then drops
// what is left of the filter that had it. The caller holds s.admin.
func (s *Store) displace(name string, commit func(remove []string) error) error {
	s.commitMu.Lock()
	var (
		remove []string
		old    *format.Filter
	)
	if taken, _, _ := s.names.Taken(name, 0); taken {
		remove = []string{name}
		old, _, _ = s.catalog.Find(name, 0) // the next Open deletes the files of a record that cannot be read
	}
	err := commit(remove)
	if f := s.names.Named(name); err == nil && f != nil {
		f.listed = false
	}
	s.commitMu.Unlock()
	if err != nil {
		return err
	}
	f := s.names.Forget(name)
	wasAwake := f != nil && f.retire(format.ErrorOf(name, ErrNotFound), true)
	if old != nil && !wasAwake {
		s.folder.Remove(s.folder.Paths(old)...)
	}
	return nil
}

// Filter returns the filter of a name, or [ErrNotFound]. The first call reads
// the filter's journal; later ones are cheap, and return the same handle.
func (s *Store) Filter(name string) (handle *Filter, err error) {
	if f := s.opened(name); f != nil {
		return &f.handle, nil
	}
	if err := format.CheckName(name); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotFound, err)
	}
	err = s.administer(func() error {
		handle, err = s.open(name)
		return err
	})
	return handle, err
}

// opened returns the filter of a name if it is open and sound.
func (s *Store) opened(name string) *filter {
	f := s.names.Named(name)
	if f == nil || f.life.Err() != nil || s.jobs.Ctx.Err() != nil {
		return nil
	}
	// In a read-only store, the writer may have given the name to another.
	if f.following.Load() && (f.catchUp() != nil || f.name() != name) {
		return nil
	}
	if expires := f.record.Load().Expires; expires != 0 && catalog.HasExpired(expires, s.clock.SteadyNanos()) {
		return nil
	}
	return f
}

// open returns the filter of a name, and opens it if need be. The caller holds s.admin.
func (s *Store) open(name string) (*Filter, error) {
	if f := s.opened(name); f != nil {
		return &f.handle, nil
	}
	r, err := s.find(name)
	if err != nil {
		return nil, err
	}
	f := s.names.WithID(r.ID)
	if f != nil {
		err = cmp.Or(f.life.Err(), f.catchUp())
	} else if f, err = s.newFilter(s.catalog.Path, r); err == nil {
		f.listed = true
		f.following.Store(s.readOnly.Load())
		err = f.open()
	}
	if err != nil {
		return nil, err
	}
	s.names.Enter(f, f.record.Load())
	return &f.handle, nil
}

// find reads the record of a name.
func (s *Store) find(name string) (*format.Filter, error) {
	check := s.Err()
	if !s.readOnly.Load() {
		check = s.checkExists(name)
	} else if s.export != nil {
		check = cmp.Or(check, format.ErrorOf(name, ErrNotFound)) // its one filter is open from the start
	}
	if check != nil {
		return nil, check
	}
	r, _, err := s.catalog.Find(name, 0)
	if err == nil && catalog.HasExpired(r.Expires, s.clock.SteadyNanos()) {
		return nil, format.ErrorOf(name, ErrNotFound)
	}
	return r, err
}

// Filters returns the names of all filters, in byte order.
func (s *Store) Filters() (names []string, err error) {
	err = s.jobs.Do(func() error {
		if err := s.Err(); err != nil && s.readOnly.Load() {
			return err
		}
		if s.export != nil {
			names = []string{s.export.filter.name()}
			return nil
		}
		names, err = s.catalog.Names(s.clock.SteadyNanos())
		return err
	})
	return names, err
}

// DeleteFilter removes a filter and its files, durably, even if it is damaged.
func (s *Store) DeleteFilter(name string) error {
	if s.guest != nil {
		return s.guest.do(context.Background(), message{Verb: inbox.AskDelete, Filter: inbox.Ref{Name: name}})
	}
	return s.administer(func() error {
		if err := cmp.Or(s.writable(), s.checkExists(name)); err != nil {
			return err
		}
		return s.delete(name)
	})
}

func (s *Store) delete(name string) error {
	return s.displace(name, func(remove []string) error { return s.commit(remove) })
}

// deleteExpired deletes the filters whose time has come.
func (s *Store) deleteExpired() {
	for _, name := range s.names.Expired(s.clock.SteadyNanos()) {
		err := s.administer(func() error {
			if _, expired, _ := s.names.Taken(name, s.clock.SteadyNanos()); !expired {
				return nil
			}
			return s.delete(name)
		})
		if err != nil && !errors.Is(err, ErrClosed) {
			s.logger.Error("filterstore: deleting an expired filter failed", "filter", name, "error", err)
			return
		}
	}
}

// RenameFilter gives a filter a name that is not taken, atomically and durably.
// Handles on it stay good.
func (s *Store) RenameFilter(from, to string) error { return s.rename(from, to, false) }

// RenameFilterOver is [Store.RenameFilter], and in the same step deletes a filter that has the new name.
func (s *Store) RenameFilterOver(from, to string) error { return s.rename(from, to, true) }

func (s *Store) rename(from, to string, over bool) error {
	if s.guest != nil {
		return s.guest.do(context.Background(), message{Verb: inbox.AskRename, Filter: inbox.Ref{Name: from}, To: to, Over: over})
	}
	return s.administer(func() error {
		if err := cmp.Or(s.writable(), format.CheckName(to)); err != nil {
			return err
		}
		f, err := s.open(from)
		if err != nil || over && from == to {
			return err
		}
		if err := s.checkFree(to); err != nil && (!over || !errors.Is(err, ErrExists)) {
			return err
		}
		err = s.displace(to, func(remove []string) error {
			return f.amendLocked(append(remove, from), func(r *format.Filter) { r.Name = to })
		})
		if err == nil {
			s.names.Enter(f.filter, f.record.Load(), from)
		}
		return err
	})
}

// ExpireAt has the whole filter deleted at a time; the zero time cancels that. It
// is durable on return. From that time on the filter's name is free, and the
// store's writer deletes its files within seconds, or as soon as there is one.
func (f *Filter) ExpireAt(t time.Time) error {
	if g := f.guest(); g != nil {
		return g.do(context.Background(), message{Verb: inbox.AskExpire, Filter: f.ref(), Expires: nanosOf(t)})
	}
	return f.store.administer(func() error {
		if err := f.writable(); err != nil {
			return err
		}
		err := f.amend(func(r *format.Filter) { r.Expires = nanosOf(t) })
		if err == nil {
			f.store.names.Enter(f.filter, f.record.Load())
		}
		return err
	})
}

// Expiry returns the time given to [Filter.ExpireAt], or the zero time.
func (f *Filter) Expiry() time.Time {
	if f.following.Load() {
		_ = f.catchUp() // a filter that is gone keeps its last time
	}
	return timeOf(f.record.Load().Expires)
}

// nanosOf returns a time as records keep it: 0 for none, and clamped to what they can hold.
func nanosOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return max(int64(t.Sub(time.Unix(0, 0))), 1)
}

func timeOf(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos)
}
