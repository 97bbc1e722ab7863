package filterstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/cespare/xxhash/v2"
	bolt "go.etcd.io/bbolt"

	"github.com/filterstore/filterstore/internal/boltfile"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

const catalogName = "catalog.db"

var (
	storeBucket  = []byte("store")
	summaryKey   = []byte("summary")
	filterBucket = []byte("filters")
)

// catalog is the only record of which filters and files exist.
type catalog struct {
	fs   osfs.FS
	path string
	head *head

	mu      sync.RWMutex // spares this process's goroutines the polling for the file lock
	written stamp        // in the writer: of the last commit
}

// summary vouches for the set of records, as each one's checksum does for its
// bytes: bbolt would not notice a record that is lost, or a stale one.
type summary struct {
	Format uint32
	stamp
	Names uint64 // the sum of the XXH64 of all names
	Sums  uint64 // the sum of all records' checksums
}

func (s *summary) count(name, data []byte, sign int64) (intact bool) {
	sum, intact := record.Checksum(data)
	s.Names += uint64(sign) * xxhash.Sum64(name)
	s.Sums += uint64(sign) * uint64(sum)
	return intact
}

const summarySize = 36

func (s summary) encode() []byte {
	b := binary.LittleEndian.AppendUint32(nil, s.Format)
	for _, n := range []uint64{s.Store, s.Generation, s.Names, s.Sums} {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	return binary.LittleEndian.AppendUint32(b, damage.Sum(b))
}

func newCatalog(fs osfs.FS, dir string) *catalog {
	return &catalog{fs: fs, path: filepath.Join(dir, catalogName), head: newHead(fs, dir)}
}

func (c *catalog) draftPath() string { return c.path + ".new" }

// create makes a catalog of the records. It appears whole or not at all.
func (c *catalog) create(records []*record.Filter) error {
	draft := c.draftPath()
	if err := c.fs.Remove(draft); err != nil {
		return err
	}
	if err := c.fs.Announce(osfs.OpCreate, draft); err != nil {
		return err
	}
	db, err := bolt.Open(draft, 0o666, &bolt.Options{Timeout: boltfile.Wait})
	if err != nil {
		return err
	}
	first := stamp{Store: record.NewID(), Generation: 1}
	_, err = c.commit(db, func(tx *bolt.Tx) error {
		filters, err := tx.CreateBucket(filterBucket)
		if err != nil {
			return err
		}
		s := summary{Format: damage.Format, stamp: first}
		for _, r := range records {
			if err := putRecord(filters, &s, r); err != nil {
				return err
			}
		}
		return putSummary(tx, s)
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	// Readers need a head from the moment that there is a catalog.
	if err := c.head.write(first, writerClosed); err != nil {
		return err
	}
	dir := filepath.Dir(c.path)
	if err := errors.Join(syncFile(c.fs, c.head.path), c.fs.SyncDir(dir)); err != nil {
		return err
	}
	// Whoever made the directory may not have synced its parent, which need not be readable.
	if err := c.fs.SyncDir(filepath.Dir(dir)); err != nil && !errors.Is(err, fs.ErrPermission) {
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

func putSummary(tx *bolt.Tx, s summary) error {
	bucket, err := tx.CreateBucketIfNotExists(storeBucket)
	if err != nil {
		return err
	}
	return bucket.Put(summaryKey, s.encode())
}

func putRecord(filters *bolt.Bucket, s *summary, r *record.Filter) error {
	data, err := r.Encode()
	if err != nil {
		return err
	}
	s.count([]byte(r.Name), data, 1)
	return filters.Put([]byte(r.Name), data)
}

// contents is the catalog within one transaction.
type contents struct {
	summary
	path    string
	filters *bolt.Bucket
}

// open checks a transaction against a stamp that was known before it began.
func (c *catalog) open(tx *bolt.Tx, known stamp) (*contents, error) {
	var b []byte
	if bucket := tx.Bucket(storeBucket); bucket != nil {
		b = bucket.Get(summaryKey)
	}
	le, body := binary.LittleEndian, len(b)-4
	if body < 4 || body > pageSize || le.Uint32(b[body:]) != damage.Sum(b[:body]) {
		return nil, damage.In(c.path, "its summary is missing or fails its checksum")
	}
	if err := damage.CheckVersion(c.path, "format", int(le.Uint32(b)&(1<<31-1)), damage.Format); err != nil {
		return nil, err
	}
	in := &contents{path: c.path, filters: tx.Bucket(filterBucket)}
	if body != summarySize || in.filters == nil {
		return nil, damage.In(c.path, "it holds no list of filters")
	}
	in.summary = summary{le.Uint32(b), stamp{le.Uint64(b[4:]), le.Uint64(b[12:])}, le.Uint64(b[20:]), le.Uint64(b[28:])}
	if known != (stamp{}) && (in.Store != known.Store || in.Generation < known.Generation) {
		return nil, damage.In(c.path, "it is older than %s, or from another store", c.head.path)
	}
	return in, nil
}

// read runs one read transaction. The writer passes its own stamp, and readers that of the head.
func (c *catalog) read(known stamp, use func(*contents) error) error {
	if err := c.fs.Announce(osfs.OpOpen, c.path); err != nil {
		return err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.written != (stamp{}) {
		known = c.written
	} else {
		c.head.giveWay()
	}
	return boltfile.With(c.path, false, nil, func(db *bolt.DB) error {
		return db.View(func(tx *bolt.Tx) error {
			in, err := c.open(tx, known)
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

// find returns the record of a name; or, unless id is 0, of that filter, whose name may have changed.
func (in *contents) find(name string, id uint64) (found *record.Filter, err error) {
	consider := func(at string, data []byte) {
		if id == 0 && at != name {
			return
		}
		if r, decodeErr := in.decode(at, data); decodeErr != nil {
			err = decodeErr
		} else if id == 0 || r.ID == id {
			found = r
		}
	}
	if data := in.filters.Get([]byte(name)); data != nil {
		if consider(name, data); found != nil || err != nil {
			return found, err
		}
	}
	// Only a scan tells a missing filter from a damaged tree.
	if scanErr := in.scan(consider); found == nil {
		return nil, cmp.Or(err, scanErr, errFilter(name, ErrNotFound))
	}
	return found, nil
}

func (in *contents) decode(name string, data []byte) (*record.Filter, error) {
	r, err := record.Decode(in.path, data)
	if err == nil && r.Name != name {
		err = damage.In(in.path, "the record of %q stands under another name", r.Name)
	}
	if err != nil {
		return nil, errFilter(name, err)
	}
	return r, nil
}

// errNamesLost is the part of a scan's error that says: a name that was not seen may exist.
var errNamesLost = errors.New("the list of filters fails its checksum")

// scan visits every entry and checks the whole against the summary. A damaged
// record is the visitor's to find, by decode.
func (in *contents) scan(visit func(name string, data []byte)) error {
	found, intact, err := in.recount(visit)
	switch {
	case err != nil:
		return err
	case found.Names != in.Names:
		return fmt.Errorf("%w: %w", damage.In(in.path, "a filter's name is lost"), errNamesLost)
	case found.Sums != in.Sums && intact:
		return damage.In(in.path, "it holds a stale record")
	}
	return nil
}

func (in *contents) recount(visit func(name string, data []byte)) (found summary, intact bool, err error) {
	intact = true
	room := in.filters.Tx().Size() // damaged pages can claim any length, or repeat for ever
	err = in.filters.ForEach(func(name, data []byte) error {
		if room -= int64(len(name) + len(data) + 1); room < 0 || len(name) > record.MaxNameBytes {
			return damage.In(in.path, "its entries do not fit in it")
		}
		intact = found.count(name, data, 1) && intact
		visit(string(name), data)
		return nil
	})
	return found, intact, err
}

// errUnsettled is part of the error of a commit that may have taken effect.
var errUnsettled = errors.New("the catalog's state on disk is unknown")

// update removes one name, unless it is empty, and stores records, all in one transaction.
func (c *catalog) update(remove string, records ...*record.Filter) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := stamp{c.written.Store, c.written.Generation + 1}
	changed, waited := false, false
	// Readers' locks can overlap for ever, so ask them to pause. It is only a courtesy.
	waiting := func() { waited = c.head.write(c.written, writerWaiting) == nil }
	err := boltfile.With(c.path, true, waiting, func(db *bolt.DB) (err error) {
		changed, err = c.commit(db, func(tx *bolt.Tx) error {
			in, err := c.open(tx, c.written)
			if err != nil {
				return err
			}
			in.stamp = next
			if err := in.change(remove, records); err != nil {
				return err
			}
			return putSummary(tx, in.summary)
		})
		return err
	})
	if err == nil {
		err = c.head.write(next, writerOpen)
	}
	switch {
	case err == nil:
		c.written = next
	case changed:
		err = errors.Join(errUnsettled, err)
	case waited:
		_ = c.head.write(c.written, writerOpen)
	}
	return err
}

func (in *contents) change(remove string, records []*record.Filter) error {
	intact := true
	drop := func(name string) error {
		data := in.filters.Get([]byte(name))
		if data == nil {
			return nil
		}
		_, err := in.decode(name, data)
		intact = in.count([]byte(name), data, -1) && intact && !errors.Is(err, ErrCorrupt)
		return in.filters.Delete([]byte(name))
	}
	err := drop(remove)
	for _, r := range records {
		err = errors.Join(err, drop(r.Name), putRecord(in.filters, &in.summary, r))
	}
	if err != nil || intact {
		return err
	}
	// What a damaged entry once added to the summary cannot be taken out again.
	found, _, err := in.recount(func(string, []byte) {})
	in.Names, in.Sums = found.Names, found.Sums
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
