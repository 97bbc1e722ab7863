// Package catalog is the only record of which filters and files a store has.
//
// It is a bbolt database of one record for each filter, with a summary that
// vouches for the set of them. The one writer changes it through bbolt. Everybody
// reads it without bbolt and without a lock, so that no process waits for
// another; see readTree. Beside it lies the head, a small file through which
// readers learn of commits.
package catalog

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

const reserveName = "reserve"

// Catalog is the catalog of one store. After OpenReader or OpenWriter, its calls may run
// side by side, except that Close runs alone and CheckReplaced not beside itself.
type Catalog struct {
	Path string
	Head Head

	fs osfs.FS
	// reserve lets a writer open the store, delete a filter and close again on a full disk.
	reserve *osfs.Reserve

	mu      sync.Mutex            // held while the files are being changed, or must not be
	written atomic.Pointer[stamp] // of the last commit; nil in a reader
}

// New returns the catalog of the store in a directory, and creates nothing.
func New(fs osfs.FS, dir string) *Catalog {
	path := filepath.Join(dir, format.CatalogName)
	return &Catalog{
		Path: path, Head: Head{fs: fs, path: headPathBeside(path)},
		fs: fs, reserve: osfs.NewReserve(fs, filepath.Join(dir, reserveName), path),
	}
}

func (c *Catalog) draftPath() string { return c.Path + ".new" }

// Paths lists the files that Create makes.
func (c *Catalog) Paths() []string { return []string{c.Path, c.draftPath(), c.Head.path} }

// Existed reports whether the catalog is there, or the head shows that it was.
func (c *Catalog) Existed() (bool, error) {
	if _, err := c.fs.Stat(c.Path); !errors.Is(err, fs.ErrNotExist) {
		return true, err
	}
	known, _, _ := c.Head.read()
	return known.generation > 1, nil
}

// Create makes a catalog of the records. It appears whole or not at all, and is
// durable once its directory is synced.
func (c *Catalog) Create(records []*format.Filter) error {
	draft := c.draftPath()
	if err := c.fs.Remove(draft); err != nil {
		return err
	}
	first := stamp{store: format.NewID(), generation: 1}
	err := createDatabase(c.fs, draft, func(db *bolt.DB) error {
		_, err := c.commit(db, func(tx *bolt.Tx) error {
			_, filtersErr := tx.CreateBucket(filterBucket)
			_, storeErr := tx.CreateBucket(storeBucket)
			if err := cmp.Or(filtersErr, storeErr); err != nil {
				return err
			}
			return c.change(tx, summary{stamp: first}, nil, records)
		})
		return err
	})
	if err != nil {
		return err
	}
	// Readers need a head from the moment that there is a catalog.
	if err := c.Head.write(first, anyFilter, false); err != nil {
		return err
	}
	dir := filepath.Dir(c.Path)
	if err := errors.Join(syncFile(c.fs, c.Head.path), c.fs.SyncDir(dir)); err != nil {
		return err
	}
	// Whoever made the directory may not have synced its parent.
	if err := c.fs.SyncParent(dir); err != nil {
		return err
	}
	return c.fs.Rename(draft, c.Path)
}

func syncFile(fs osfs.FS, path string) error {
	file, err := fs.Edit(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// OpenReader checks that the catalog can be read, and maps the head.
func (c *Catalog) OpenReader() error {
	known, headErr := c.known()
	if err := cmp.Or(c.read(known, func(*listing) error { return nil }), headErr); err != nil {
		return err
	}
	return c.Head.watch()
}

// Findings is what a new writer learns about its store.
type Findings struct {
	// Killed says that the last writer may not have closed the store.
	Killed bool
	// NamesLost is an ErrNamesLost, or nil.
	NamesLost error
}

// OpenWriter is for the holder of the store's lock, and may follow OpenReader. It
// visits every filter, with nil for a record that cannot be read.
func (c *Catalog) OpenWriter(visit func(name string, r *format.Filter)) (found Findings, err error) {
	if err := readTree(c.fs, c.Path, (*tree).vet); err != nil {
		return found, err
	}
	// A head that cannot be read says nothing, and is written anew.
	known, killed, err := c.Head.read()
	if err != nil && !errors.Is(err, damage.ErrCorrupt) {
		return found, err
	}
	found.Killed = killed
	last, err := c.scan(known, func() {}, func(name string, data []byte) {
		r, _ := c.decode(name, data)
		visit(name, r)
	})
	if errors.Is(err, ErrNamesLost) {
		found.NamesLost, err = err, nil
	}
	if err != nil {
		return found, err
	}
	// A process that was killed may have left its last commit half durable.
	if err := errors.Join(syncFile(c.fs, c.Path), c.fs.SyncDir(filepath.Dir(c.Path))); err != nil {
		return found, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.writeHead(last.stamp, anyFilter, true); err != nil {
		return found, err
	}
	c.written.Store(&last.stamp)
	return found, nil
}

// writeHead changes the head, even on a full disk.
func (c *Catalog) writeHead(s stamp, changed uint64, writerIsOpen bool) error {
	return c.reserve.Use(func() error { return c.Head.write(s, changed, writerIsOpen) })
}

// MarkClosed tells the next writer that this one has synced all its changes.
func (c *Catalog) MarkClosed() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writeHead(*c.written.Load(), anyFilter, false)
}

// CheckReplaced gives an error once the store's directory holds another store, or
// none. In a reader it also reports whether the store may have changed in a way
// that the head's generation does not show, so that all must be opened again.
func (c *Catalog) CheckReplaced() (reopen bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	written := c.written.Load()
	if written == nil {
		return c.Head.checkWatched()
	}
	// A head that is only damaged is written anew at the next commit.
	if now, isOpen, err := c.Head.read(); err == nil && (now != *written || !isOpen) {
		return false, c.Head.errReplaced()
	}
	return false, nil
}

// Close unmaps the head.
func (c *Catalog) Close() { c.Head.close() }

// ErrUnsettled is part of the error of a commit that may have taken effect.
var ErrUnsettled = errors.New("the catalog's state on disk is unknown")

// Update removes names and stores records, all in one durable transaction.
func (c *Catalog) Update(remove []string, records ...*format.Filter) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	written := *c.written.Load()
	next := stamp{store: written.store, generation: written.generation + 1}
	changed, touched := false, uint64(anyFilter)
	write := func() error {
		return withDatabase(c.Path, func(db *bolt.DB) (err error) {
			changed, err = c.commit(db, func(tx *bolt.Tx) error {
				store, filters := tx.Bucket(storeBucket), tx.Bucket(filterBucket)
				if store == nil || filters == nil {
					return damage.In(c.Path, "it holds no list of filters")
				}
				s, err := decodeSummary(c.Path, store.Get(summaryKey), written)
				if err != nil {
					return err
				}
				s.stamp, touched = next, c.onlyFilter(filters, remove, records)
				return c.change(tx, s, remove, records)
			})
			return err
		})
	}
	err := write()
	if errors.Is(err, syscall.ENOSPC) && !changed && len(records) == 0 {
		err = c.reserve.Spend(write) // deleting a filter is how room is made
	}
	if err == nil {
		err = c.writeHead(next, touched, true)
	}
	if err == nil {
		c.written.Store(&next)
	} else if changed {
		err = errors.Join(ErrUnsettled, err)
	}
	return err
}

// onlyFilter returns the ID of the filter that an update changes, or anyFilter if there may be several.
func (c *Catalog) onlyFilter(filters *bolt.Bucket, remove []string, records []*format.Filter) uint64 {
	if len(remove) == 0 && len(records) == 1 {
		return records[0].ID
	}
	if len(remove) == 1 && len(records) == 0 {
		if r, err := c.decode(remove[0], filters.Get([]byte(remove[0]))); err == nil {
			return r.ID
		}
	}
	return anyFilter
}

// change removes names, and stores records and the summary that results.
func (c *Catalog) change(tx *bolt.Tx, s summary, remove []string, records []*format.Filter) error {
	filters, intact := tx.Bucket(filterBucket), true
	drop := func(name string) error {
		data := filters.Get([]byte(name))
		if data == nil {
			return nil
		}
		_, err := c.decode(name, data)
		intact = s.count([]byte(name), data, -1) && intact && !errors.Is(err, damage.ErrCorrupt)
		return filters.Delete([]byte(name))
	}
	for _, name := range remove {
		if err := drop(name); err != nil {
			return err
		}
	}
	for _, r := range records {
		data, err := r.Encode()
		if err := cmp.Or(err, drop(r.Name)); err != nil {
			return err
		}
		s.count([]byte(r.Name), data, 1)
		if err := filters.Put([]byte(r.Name), data); err != nil {
			return err
		}
	}
	if !intact {
		// What a damaged entry once added to the summary cannot be taken out again.
		s = summary{stamp: s.stamp}
		cursor := filters.Cursor()
		for name, data := cursor.First(); name != nil; name, data = cursor.Next() {
			s.count(name, data, 1)
		}
	}
	return tx.Bucket(storeBucket).Put(summaryKey, s.encode())
}

// commit runs a write transaction, and reports whether it may have taken effect.
// An empty one follows, because bbolt answers a damaged meta page by silently
// undoing the last commit.
func (c *Catalog) commit(db *bolt.DB, change func(*bolt.Tx) error) (changed bool, err error) {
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
