package filterstore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/head"
	"github.com/filterstore/filterstore/internal/journal"
	"github.com/filterstore/filterstore/internal/listing"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

// This file is what Open does with the directory that it finds.

// exists tells a directory without a store from one whose catalog is lost.
func (s *Store) exists() (bool, error) {
	if _, err := s.options.fs.Stat(s.catalog.path); !errors.Is(err, fs.ErrNotExist) {
		return true, err
	}
	files, err := s.folder.List()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	known, _ := s.catalog.head.Read()
	return len(files) > 0 || known.Generation > 1, nil
}

func (s *Store) openReader() error {
	s.stopped.Store(&ErrReadOnly)
	if exists, err := s.exists(); err != nil || !exists {
		return cmp.Or(err, fmt.Errorf("store %s: %w", s.dir, ErrNotFound))
	}
	known, headErr := s.catalog.head.Read()
	if err := s.catalog.vet(); err != nil {
		return err
	}
	if err := cmp.Or(s.catalog.read(known, func(*listing.Listing) error { return nil }), headErr); err != nil {
		return err
	}
	return s.catalog.head.Watch()
}

func (s *Store) openWriter() error {
	files := s.options.fs
	if err := files.MakeDir(s.dir); err != nil {
		return err
	}
	err := osfs.Retry(s.options.LockTimeout, func() (done bool, err error) {
		s.lock, err = files.TryLock(filepath.Join(s.dir, lockName))
		return s.lock != nil || err != nil, err
	})
	if s.lock == nil {
		return cmp.Or(err, fmt.Errorf("store %s is %w: another writer has it open", s.dir, ErrLocked))
	}
	exists, err := s.exists()
	if err == nil && !exists {
		err = s.catalog.create(nil)
	}
	if err == nil {
		err = s.catalog.vet()
	}
	if err != nil {
		return err
	}

	// A head that cannot be read says nothing, and is written anew.
	known, lastWriter, err := s.catalog.head.ReadAll()
	if err != nil && !errors.Is(err, ErrCorrupt) {
		return err
	}
	live, complete, overlay := map[string]bool{}, true, osfs.IsOverlay(s.dir)
	var (
		found    head.Stamp
		leftover []journal.ID
	)
	err = s.catalog.read(known, func(in *listing.Listing) error {
		found = in.Stamp
		return in.Each(func(name string, r *record.Filter, err error) {
			if s.names[name] = nil; err != nil {
				complete = false
				return
			}
			for _, path := range s.folder.Paths(r) {
				live[path] = true
			}
			if n := len(r.Journals); n > 0 && overlay {
				// Readers open their journals again when the head first changes, and not later.
				osfs.CopyUp(s.folder.JournalPath(r.ID, r.Journals[n-1].File))
			}
			if n := len(r.Journals); n > 0 && lastWriter != head.Closed {
				leftover = append(leftover, journal.ID{Filter: r.ID, File: r.Journals[n-1].File})
			}
		})
	})
	if errors.Is(err, listing.ErrNamesLost) {
		s.namesLost, complete, err = err, false, nil
	}
	if err == nil {
		s.catalog.written = found
		err = cmp.Or(s.catalog.settle(), files.MakeDir(s.folder.Dir))
	}
	if err == nil {
		err = s.catalog.writeHead(found, head.Open)
	}
	// Sync must cover a killed writer's changes too, in filters that nobody opens.
	for i := 0; err == nil && i < len(leftover); i++ {
		id := leftover[i]
		if err = journal.SyncLeftover(files, s.folder.JournalPath(id.Filter, id.File), id); errors.Is(err, ErrCorrupt) {
			err = nil // that filter reports it, and the others stay usable
		}
	}
	if err != nil {
		return err
	}
	// Only a catalog that is whole can say that a file is not needed.
	paths, err := s.folder.List()
	s.folder.Remove(slices.DeleteFunc(paths, func(path string) bool {
		return live[path] || !complete && filepath.Ext(path) != folder.ScratchExt
	})...)
	return err
}
