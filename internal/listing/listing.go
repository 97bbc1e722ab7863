// Package listing is what the catalog holds, within one bbolt transaction: the
// record of each filter by name, and a summary that vouches for the set of them.
package listing

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	bolt "go.etcd.io/bbolt"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/head"
	"github.com/filterstore/filterstore/internal/record"
)

// ErrNamesLost is the part of an error that says: a name that was not seen may exist.
var ErrNamesLost = errors.New("the list of filters fails its checksum")

var filterBucket = []byte("filters")

// Listing is good until its transaction ends. Its errors name the catalog's path.
type Listing struct {
	summary
	path    string
	filters *bolt.Bucket
}

// Create starts the listing of a new catalog, which Change then stores.
func Create(tx *bolt.Tx) (*Listing, error) {
	filters, err := tx.CreateBucket(filterBucket)
	return &Listing{path: tx.DB().Path(), filters: filters}, err
}

// Open checks a transaction against a stamp that was known before it began, if any.
func Open(tx *bolt.Tx, known head.Stamp) (*Listing, error) {
	in := &Listing{path: tx.DB().Path(), filters: tx.Bucket(filterBucket)}
	switch err := in.read(tx); {
	case err != nil:
		return nil, err
	case in.filters == nil:
		return nil, damage.In(in.path, "it holds no list of filters")
	case known != (head.Stamp{}) && (in.Store != known.Store || in.Generation < known.Generation):
		return nil, damage.In(in.path, "it is older than %s, or from another store", filepath.Join(filepath.Dir(in.path), head.Name))
	}
	return in, nil
}

// Find returns the record of a name; or, unless id is 0, of that filter, whose name may have changed.
func (in *Listing) Find(name string, id uint64) (found *record.Filter, err error) {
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
		return nil, cmp.Or(err, scanErr, record.ErrorOf(name, record.ErrNotFound))
	}
	return found, nil
}

func (in *Listing) decode(name string, data []byte) (*record.Filter, error) {
	r, err := record.Decode(in.path, data)
	if err == nil && r.Name != name {
		err = damage.In(in.path, "the record of %q stands under another name", r.Name)
	}
	if err != nil {
		return nil, record.ErrorOf(name, err)
	}
	return r, nil
}

// Each visits every filter in the byte order of names, with its record or the
// error of a damaged one. Its own error is about the list as a whole.
func (in *Listing) Each(visit func(name string, r *record.Filter, err error)) error {
	return in.scan(func(name string, data []byte) {
		r, err := in.decode(name, data)
		visit(name, r, err)
	})
}

// Names is Each without the records.
func (in *Listing) Names() (names []string, err error) {
	err = in.scan(func(name string, _ []byte) { names = append(names, name) })
	return names, err
}

// scan visits every entry and checks the whole against the summary. A damaged
// record is the visitor's to find, by decode.
func (in *Listing) scan(visit func(name string, data []byte)) error {
	found, intact, err := in.recount(visit)
	switch {
	case err != nil:
		return err
	case found.names != in.names:
		return fmt.Errorf("%w: %w", damage.In(in.path, "a filter's name is lost"), ErrNamesLost)
	case found.sums != in.sums && intact:
		return damage.In(in.path, "it holds a stale record")
	}
	return nil
}

func (in *Listing) recount(visit func(name string, data []byte)) (found summary, intact bool, err error) {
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

// Change removes one name, unless it is empty, and stores records and a new stamp.
func (in *Listing) Change(next head.Stamp, remove string, records []*record.Filter) error {
	intact := true
	drop := func(name string) error {
		data := in.filters.Get([]byte(name))
		if data == nil {
			return nil
		}
		_, err := in.decode(name, data)
		intact = in.count([]byte(name), data, -1) && intact && !errors.Is(err, damage.ErrCorrupt)
		return in.filters.Delete([]byte(name))
	}
	err := drop(remove)
	for _, r := range records {
		err = errors.Join(err, drop(r.Name), in.put(r))
	}
	if err == nil && !intact {
		// What a damaged entry once added to the summary cannot be taken out again.
		in.summary, _, err = in.recount(func(string, []byte) {})
	}
	if in.Stamp = next; err != nil {
		return err
	}
	return in.write(in.filters.Tx())
}

func (in *Listing) put(r *record.Filter) error {
	data, err := r.Encode()
	if err != nil {
		return err
	}
	in.count([]byte(r.Name), data, 1)
	return in.filters.Put([]byte(r.Name), data)
}
