package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/filterstore/filterstore/internal/head"
	"github.com/filterstore/filterstore/internal/listing"
	"github.com/filterstore/filterstore/internal/record"
)

// This file opens, lists, renames and deletes filters by name.

func (s *Store) checkFree(name string) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if _, taken := s.names[name]; taken {
		return record.ErrorOf(name, ErrExists)
	}
	return s.namesLost
}

func (s *Store) register(f *filter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.names[f.name()], s.byID[f.id] = f, f
}

// Filter returns the filter of a name, or [ErrNotFound]. The first call reads
// the filter's journal; later ones are cheap, and return the same handle.
func (s *Store) Filter(name string) (handle *Filter, err error) {
	if f := s.opened(name); f != nil {
		return f.handle, nil
	}
	if err := record.CheckName(name); err != nil {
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
	s.mu.RLock()
	f := s.names[name]
	s.mu.RUnlock()
	// In a read-only store, the writer may have given the name to another.
	if f == nil || f.head != nil && (f.catchUp() != nil || f.name() != name) || f.ctx.Err() != nil || s.ctx.Err() != nil {
		return nil
	}
	return f
}

func (s *Store) administer(job func() error) error {
	return s.running(context.Background(), func(context.Context) error {
		s.admin.Lock()
		defer s.admin.Unlock()
		return job()
	})
}

// open needs s.admin.
func (s *Store) open(name string) (*Filter, error) {
	if f := s.opened(name); f != nil {
		return f.handle, nil
	}
	r, err := s.find(name)
	if err != nil {
		return nil, err
	}
	s.mu.RLock()
	f := s.byID[r.ID]
	s.mu.RUnlock()
	if f != nil {
		err = cmp.Or(context.Cause(f.ctx), f.catchUp())
	} else if f, err = s.newFilter(r); err == nil {
		f.listed = true
		err = f.load()
	}
	if err != nil {
		return nil, err
	}
	s.register(f)
	return f.handle, nil
}

// find reads the record of a name.
func (s *Store) find(name string) (r *record.Filter, err error) {
	if !s.options.ReadOnly {
		if err := s.checkFree(name); !errors.Is(err, ErrExists) {
			return nil, cmp.Or(err, record.ErrorOf(name, ErrNotFound))
		}
	}
	err = s.readCatalog(func(in *listing.Listing) error {
		r, err = in.Find(name, 0)
		return err
	})
	return r, err
}

// findByID reads the record of a filter that may have been renamed.
func (s *Store) findByID(known head.Stamp, name string, id uint64) (r *record.Filter, err error) {
	err = s.catalog.read(known, func(in *listing.Listing) error {
		r, err = in.Find(name, id)
		return err
	})
	return r, err
}

func (s *Store) readCatalog(use func(*listing.Listing) error) (err error) {
	var known head.Stamp
	if s.options.ReadOnly {
		if err := s.failed(); err != nil {
			return err
		}
		if known, err = s.catalog.head.Read(); err != nil {
			return err
		}
	}
	return s.catalog.read(known, use)
}

// Filters returns the names of all filters, in byte order.
func (s *Store) Filters() (names []string, err error) {
	err = s.running(context.Background(), func(context.Context) error {
		return s.readCatalog(func(in *listing.Listing) error {
			names, err = in.Names()
			return err
		})
	})
	return names, err
}

// DeleteFilter removes a filter and its files, durably, even if it is damaged.
func (s *Store) DeleteFilter(name string) error {
	return s.administer(func() error {
		if err := s.writable(); err != nil {
			return err
		}
		if err := s.checkFree(name); !errors.Is(err, ErrExists) {
			return cmp.Or(err, record.ErrorOf(name, ErrNotFound))
		}
		s.commitMu.Lock()
		r, _ := s.find(name) // the next Open sweeps up after a record that cannot be read
		err := s.commit(name)
		if f := s.holder(name); err == nil && f != nil {
			f.listed = false
		}
		s.commitMu.Unlock()
		if err == nil {
			s.forget(name, r)
		}
		return err
	})
}

func (s *Store) holder(name string) *filter {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.names[name]
}

// forget drops what is left of a filter that the catalog no longer has: its
// name, its handle if it is open, and the files of its record if that is known.
func (s *Store) forget(name string, r *record.Filter) {
	f := s.holder(name)
	s.mu.Lock()
	if delete(s.names, name); f != nil {
		delete(s.byID, f.id)
	}
	s.mu.Unlock()
	if f != nil && f.retire(record.ErrorOf(name, ErrNotFound), true) {
		return
	}
	if r != nil {
		s.folder.Remove(s.folder.Paths(r)...)
	}
}

// RenameFilter gives a filter a name that is not taken, atomically and durably.
// Handles on it stay good.
func (s *Store) RenameFilter(from, to string) error {
	return s.administer(func() error {
		if err := cmp.Or(s.writable(), record.CheckName(to)); err != nil {
			return err
		}
		f, err := s.open(from)
		if err := cmp.Or(err, s.checkFree(to)); err != nil {
			return err
		}
		if err := f.amend(func(r *record.Filter) { r.Name = to }); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.names, from)
		s.names[to] = f.filter
		return nil
	})
}
