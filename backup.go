package filterstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/head"
	"github.com/filterstore/filterstore/internal/listing"
	"github.com/filterstore/filterstore/internal/record"
)

// Backup copies the store into dir, which must be empty or missing, and
// verifies all that it reads. On return the copy is durable, and opens as a
// store; one that was interrupted does not. A writer in any process may go on
// meanwhile: each filter is copied as it was at one moment during the call. The
// copy is closed to all whom the store is closed to.
func (s *Store) Backup(ctx context.Context, dir string) error {
	if dir == "" {
		return errors.New("the backup's directory is not named")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	return s.running(ctx, func(ctx context.Context) error {
		files := s.options.fs
		switch names, err := files.List(dir); {
		case len(names) > 0:
			return fmt.Errorf("%s %w and is not empty", dir, ErrExists)
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		}
		to, err := folder.NewCopy(files, dir, s.dir)
		if err != nil {
			return err
		}
		catalog := newCatalog(to.FS, dir)
		err = s.backUp(ctx, to, catalog)
		if err != nil {
			to.Remove(catalog.path, catalog.draftPath(), catalog.head.Path())
			paths, _ := to.List()
			to.Remove(append(paths, to.Dir)...)
		}
		return err
	})
}

func (s *Store) backUp(ctx context.Context, to *folder.Folder, catalog *catalog) error {
	// A filter that is renamed meanwhile must not be missed, so follow IDs.
	var listed []*record.Filter
	var damaged error
	err := s.readCatalog(func(in *listing.Listing) error {
		return in.Each(func(name string, r *record.Filter, err error) {
			if err != nil {
				damaged = err
			} else {
				listed = append(listed, &record.Filter{ID: r.ID, Name: name})
			}
		})
	})
	if err := errors.Join(err, damaged); err != nil {
		return err
	}
	progress := progressOf(ctx)
	var records []*record.Filter
	for _, entry := range listed {
		r, err := s.backUpFilter(ctx, entry, to, progress)
		if errors.Is(err, ErrNotFound) {
			continue // deleted meanwhile
		}
		if err != nil {
			return err
		}
		r.Name = entry.Name
		records = append(records, r)
	}
	if err := catalog.create(records); err != nil {
		return err
	}
	return to.FS.SyncDir(filepath.Dir(to.Dir))
}

func (s *Store) backUpFilter(ctx context.Context, entry *record.Filter, to *folder.Folder, progress *progress) (*record.Filter, error) {
	f, err := s.filterByID(entry.Name, entry.ID)
	if err != nil {
		return nil, err
	}
	snapshot, err := f.snapshot()
	if err != nil {
		return nil, err
	}
	defer snapshot.release()
	b := f.newBuild(ctx)
	defer b.close()
	b.folder, b.progress = to, progress
	r, err := b.copyIn(snapshot.record, snapshot)
	if err == nil {
		err = b.sync()
	}
	if err == nil {
		b.keep(r)
	}
	return r, err
}

// filterByID opens a filter that had a name, under the one that it has now.
func (s *Store) filterByID(name string, id uint64) (*Filter, error) {
	for {
		f, err := s.Filter(name)
		if err == nil && f.id == id || err != nil && !errors.Is(err, ErrNotFound) {
			return f, err
		}
		r, err := s.findByID(head.Stamp{}, name, id)
		if err != nil {
			return nil, err
		}
		name = r.Name
	}
}
