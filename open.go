package filterstore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/filterstore/filterstore/internal/journal"
	"github.com/filterstore/filterstore/internal/osfs"
)

// This file is what Open does with the directory that it finds.

// exists tells a directory without a store from one whose catalog is lost.
func (s *Store) exists() (bool, error) {
	if _, err := s.options.fs.Size(s.catalog.path); !errors.Is(err, fs.ErrNotExist) {
		return true, err
	}
	files, err := s.folder.list()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	known, _ := s.catalog.head.read()
	return len(files) > 0 || known.Generation > 1, nil
}

func (s *Store) openReader() error {
	s.stopped.Store(&ErrReadOnly)
	if exists, err := s.exists(); err != nil || !exists {
		return cmp.Or(err, fmt.Errorf("store %s: %w", s.dir, ErrNotFound))
	}
	known, headErr := s.catalog.head.read()
	if err := s.catalog.vet(); err != nil {
		return err
	}
	if err := cmp.Or(s.catalog.read(known, func(*contents) error { return nil }), headErr); err != nil {
		return err
	}
	return s.catalog.head.watch()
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
	known, lastWriter, err := s.catalog.head.readAll()
	if err != nil && !errors.Is(err, ErrCorrupt) {
		return err
	}
	live, complete := map[string]bool{}, true
	var (
		found    stamp
		leftover []journal.ID
	)
	err = s.catalog.read(known, func(in *contents) error {
		found = in.stamp
		return in.scan(func(name string, data []byte) {
			s.names[name] = nil
			r, err := in.decode(name, data)
			if err != nil {
				complete = false
				return
			}
			for _, path := range s.folder.paths(r) {
				live[path] = true
			}
			if n := len(r.Journals); n > 0 && lastWriter != writerClosed {
				leftover = append(leftover, journal.ID{Filter: r.ID, File: r.Journals[n-1].File})
			}
		})
	})
	if errors.Is(err, errNamesLost) {
		s.namesLost, complete, err = err, false, nil
	}
	if err == nil {
		s.catalog.written = found
		err = cmp.Or(s.catalog.settle(), files.MakeDir(s.folder.dir))
	}
	if err == nil {
		err = s.catalog.head.write(found, writerOpen)
	}
	// Sync must cover a killed writer's changes too, in filters that nobody opens.
	for i := 0; err == nil && i < len(leftover); i++ {
		id := leftover[i]
		if err = journal.SyncLeftover(files, s.folder.path(id.Filter, id.File, journalSuffix), id); errors.Is(err, ErrCorrupt) {
			err = nil // that filter reports it, and the others stay usable
		}
	}
	if err != nil {
		return err
	}
	// Only a catalog that is whole can say that a file is not needed.
	paths, err := s.folder.list()
	s.folder.remove(slices.DeleteFunc(paths, func(path string) bool {
		return live[path] || !complete && filepath.Ext(path) != "."+scratchSuffix
	})...)
	return err
}
