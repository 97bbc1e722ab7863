package filterstore

import (
	"errors"
	"path/filepath"
	"sync"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"github.com/filterstore/filterstore/internal/boltfile"
	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/head"
	"github.com/filterstore/filterstore/internal/listing"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

const (
	catalogName = folder.CatalogName
	reserveName = "reserve"
)

// catalog is the only record of which filters and files exist.
type catalog struct {
	fs   osfs.FS
	path string
	head *head.File
	// reserve lets a writer open the store, delete a filter and close again on a full disk.
	reserve *osfs.Reserve

	mu      sync.RWMutex // spares this process's goroutines the polling for the file lock
	written head.Stamp   // in the writer: of the last commit
}

func newCatalog(fs osfs.FS, dir string) *catalog {
	path := filepath.Join(dir, catalogName)
	return &catalog{fs: fs, path: path, head: head.New(fs, dir), reserve: osfs.NewReserve(fs, filepath.Join(dir, reserveName), path)}
}

// writeHead changes the head, even on a full disk.
func (c *catalog) writeHead(stamp head.Stamp, writer head.Writer) error {
	return c.reserve.Use(func() error { return c.head.Write(stamp, writer) })
}

func (c *catalog) draftPath() string { return c.path + ".new" }

// create makes a catalog of the records. It appears whole or not at all.
func (c *catalog) create(records []*record.Filter) error {
	draft := c.draftPath()
	if err := c.fs.Remove(draft); err != nil {
		return err
	}
	first := head.Stamp{Store: record.NewID(), Generation: 1}
	err := boltfile.Create(c.fs, draft, func(db *bolt.DB) error {
		_, err := c.commit(db, func(tx *bolt.Tx) error {
			in, err := listing.Create(tx)
			if err != nil {
				return err
			}
			return in.Change(first, "", records)
		})
		return err
	})
	if err != nil {
		return err
	}
	// Readers need a head from the moment that there is a catalog.
	if err := c.head.Write(first, head.Closed); err != nil {
		return err
	}
	dir := filepath.Dir(c.path)
	if err := errors.Join(syncFile(c.fs, c.head.Path()), c.fs.SyncDir(dir)); err != nil {
		return err
	}
	// Whoever made the directory may not have synced its parent.
	if err := c.fs.SyncParent(dir); err != nil {
		return err
	}
	return c.fs.Rename(draft, c.path)
}

// settle makes durable what a process that was killed may have left half so.
func (c *catalog) settle() error {
	return errors.Join(syncFile(c.fs, c.path), c.fs.SyncDir(filepath.Dir(c.path)))
}

func syncFile(fs osfs.FS, path string) error {
	file, err := fs.Edit(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// read runs one read transaction. The writer passes its own stamp, and readers that of the head.
func (c *catalog) read(known head.Stamp, use func(*listing.Listing) error) error {
	if err := c.fs.Announce(osfs.OpOpen, c.path); err != nil {
		return err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.written != (head.Stamp{}) {
		known = c.written
	} else {
		c.head.GiveWay()
	}
	return boltfile.With(c.path, false, nil, func(db *bolt.DB) error {
		return db.View(func(tx *bolt.Tx) error {
			in, err := listing.Open(tx, known)
			if err != nil {
				return err
			}
			return use(in)
		})
	})
}

// vet checks the database's own structure, before anything is read through it.
func (c *catalog) vet() error {
	if err := c.fs.Announce(osfs.OpRead, c.path); err != nil {
		return err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return boltfile.Vet(c.path)
}

// errUnsettled is part of the error of a commit that may have taken effect.
var errUnsettled = errors.New("the catalog's state on disk is unknown")

// update removes one name, unless it is empty, and stores records, all in one transaction.
func (c *catalog) update(remove string, records ...*record.Filter) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := head.Stamp{Store: c.written.Store, Generation: c.written.Generation + 1}
	changed, waited := false, false
	// Readers' locks can overlap for ever, so ask them to pause. It is only a courtesy.
	waiting := func() { waited = c.head.Write(c.written, head.Waiting) == nil }
	write := func() error {
		return boltfile.With(c.path, true, waiting, func(db *bolt.DB) (err error) {
			changed, err = c.commit(db, func(tx *bolt.Tx) error {
				in, err := listing.Open(tx, c.written)
				if err != nil {
					return err
				}
				return in.Change(next, remove, records)
			})
			return err
		})
	}
	err := write()
	if errors.Is(err, syscall.ENOSPC) && !changed && len(records) == 0 {
		err = c.reserve.Spend(write) // deleting a filter is how room is made
	}
	if err == nil {
		err = c.writeHead(next, head.Open)
	}
	switch {
	case err == nil:
		c.written = next
	case changed:
		err = errors.Join(errUnsettled, err)
	case waited:
		_ = c.head.Write(c.written, head.Open)
	}
	return err
}

// commit runs a write transaction, and reports whether it may have taken effect.
// An empty one follows, because bbolt answers a damaged meta page by silently
// undoing the last commit.
func (c *catalog) commit(db *bolt.DB, change func(*bolt.Tx) error) (changed bool, err error) {
	if err := c.fs.Announce(osfs.OpCommit, db.Path()); err != nil {
		return false, err
	}
	var id int
	err = db.Update(func(tx *bolt.Tx) error {
		id = tx.ID()
		return change(tx)
	})
	if err != nil {
		changed = true
		_ = db.View(func(tx *bolt.Tx) error { // if this fails too, nothing is known
			changed = tx.ID() == id
			return nil
		})
		return changed, err
	}
	_ = db.Update(func(*bolt.Tx) error { return nil }) // the change stands without it, and the head guards it
	return true, c.fs.Announce(osfs.OpCommitted, db.Path())
}
