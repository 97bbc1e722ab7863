package catalog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
)

// ErrNamesLost is the part of an error that says: a name that was not seen may exist.
var ErrNamesLost = errors.New("the list of filters fails its checksum")

// listing is one state of the catalog, while it is being read.
type listing struct {
	*tree
	summary
	filters []byte // the root page of their bucket
}

// known returns the stamp that the catalog has at least.
func (c *Catalog) known() (stamp, error) {
	if written := c.written.Load(); written != nil {
		return *written, nil
	}
	s, _, err := c.Head.read()
	if err == nil && c.Head.store != 0 && s.store != c.Head.store {
		return stamp{}, c.Head.errReplaced()
	}
	return s, err
}

// read passes use the latest state. Like readTree, it may call use more than once.
func (c *Catalog) read(known stamp, use func(*listing) error) error {
	return readTree(c.fs, c.Path, func(t *tree) error {
		root, err := t.page(t.root)
		if err != nil {
			return err
		}
		bucket := func(name []byte) ([]byte, error) {
			found, err := t.get(root, name)
			if err != nil {
				return nil, err
			}
			return t.open(found)
		}
		store, err := bucket(storeBucket)
		if err != nil {
			return err
		}
		found, err := t.get(store, summaryKey)
		if err != nil {
			return err
		}
		in := &listing{tree: t}
		if in.summary, err = decodeSummary(c.Path, found.value, known); err != nil {
			return err
		}
		if in.filters, err = bucket(filterBucket); err != nil {
			return err
		}
		return use(in)
	})
}

func (c *Catalog) decode(name string, data []byte) (*format.Filter, error) {
	r, err := format.Decode(c.Path, data)
	if err == nil && r.Name != name {
		err = damage.In(c.Path, "the record of %q stands under another name", r.Name)
	}
	if err != nil {
		return nil, format.ErrorOf(name, err)
	}
	return r, nil
}

// Find returns the record of a name; or, unless id is 0, of that filter, whose
// name may have changed. The record is at least as new as the generation.
func (c *Catalog) Find(name string, id uint64) (found *format.Filter, generation uint64, err error) {
	known, err := c.known()
	if err != nil {
		return nil, 0, err
	}
	var entry element
	err = c.read(known, func(in *listing) (err error) {
		entry, err = in.get(in.filters, []byte(name))
		return err
	})
	if err == nil && entry.value != nil {
		if found, err = c.decode(name, entry.value); err == nil && (id == 0 || found.ID == id) {
			return found, known.generation, nil
		}
	}
	if err != nil {
		return nil, 0, err
	}
	// Only a scan tells a missing filter from a damaged tree.
	var decodeErr error
	found = nil
	_, err = c.scan(known, func() { found, decodeErr = nil, nil }, func(at string, data []byte) {
		if id == 0 && at != name {
			return
		}
		if r, err := c.decode(at, data); err != nil {
			decodeErr = err
		} else if id == 0 || r.ID == id {
			found = r
		}
	})
	if found == nil {
		return nil, 0, cmp.Or(decodeErr, err, format.ErrorOf(name, format.ErrNotFound))
	}
	return found, known.generation, nil
}

// Names returns the names of the filters that have not expired by a time, in byte order.
func (c *Catalog) Names(now int64) (names []string, err error) {
	known, err := c.known()
	if err != nil {
		return nil, err
	}
	_, err = c.scan(known, func() { names = nil }, func(name string, data []byte) {
		if bytes.Contains(data, []byte(`"expires":`)) { // decoding every record would take ten times as long
			if r, err := c.decode(name, data); err == nil && r.Expires != 0 && r.Expires <= now {
				return
			}
		}
		names = append(names, name)
	})
	return names, err
}

// Records returns every record that is sound, in the byte order of names, and the errors of all that is not.
func (c *Catalog) Records() (records []*format.Filter, err error) {
	known, headErr := c.known()
	var damaged []error
	_, err = c.scan(known, func() { records, damaged = nil, nil }, func(name string, data []byte) {
		if r, err := c.decode(name, data); err != nil {
			damaged = append(damaged, err)
		} else {
			records = append(records, r)
		}
	})
	return records, errors.Join(append(damaged, err, headErr)...)
}

// Vet checks the database's own structure, and the head. A reader may have to
// leave out the first, since the writer can commit faster than all pages are read.
func (c *Catalog) Vet() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	tries := 0
	err := readTree(c.fs, c.Path, func(t *tree) error {
		tries++
		if tries > maxScans {
			return nil
		}
		return t.vet()
	})
	_, _, headErr := c.Head.read()
	return cmp.Or(err, headErr)
}

const (
	// A scan reads this much of one state, which takes far less than a commit does.
	scanBytes = 64 << 10
	// maxScans bounds how often a reader starts again because names have changed under it.
	maxScans = 8
)

// scan visits every entry, and checks the whole against the summary. A damaged
// record is the visitor's to find. It calls restart before it visits any again.
func (c *Catalog) scan(known stamp, restart func(), visit func(name string, data []byte)) (last summary, err error) {
	if c.written.Load() != nil { // the writer can keep itself from committing
		c.mu.Lock()
		defer c.mu.Unlock()
	}
	for try := 1; ; try++ {
		var (
			found, first summary
			from         []byte
			intact       = true
		)
		for more := true; more; {
			var entries []element
			if entries, last, more, err = c.readEntries(known, from); err != nil {
				return last, err
			}
			first = cmp.Or(first, last)
			for _, e := range entries {
				intact = found.count(e.key, e.value, 1) && intact
				visit(string(e.key), e.value)
				from = append(append(from[:0], e.key...), 0)
			}
		}
		switch whole := found.names == first.names || found.names == last.names; {
		case first != last && (whole || try == maxScans):
			return last, nil
		case first != last:
			restart()
		case !whole:
			return last, fmt.Errorf("%w: %w", damage.In(c.Path, "a filter's name is lost"), ErrNamesLost)
		case found.sums != last.sums && intact:
			return last, damage.In(c.Path, "it holds a stale record")
		default:
			return last, nil
		}
	}
}

// readEntries returns some entries from a key on, all of one state, and reports whether more follow.
func (c *Catalog) readEntries(known stamp, from []byte) (entries []element, state summary, more bool, err error) {
	err = c.read(known, func(in *listing) error {
		entries, state, more = entries[:0], in.summary, false
		bytes := 0
		return in.walk(in.filters, from, func(e element) error {
			more = bytes >= scanBytes
			if more {
				return errStop
			}
			entries, bytes = append(entries, e), bytes+len(e.key)+len(e.value)
			return nil
		})
	})
	return entries, state, more, err
}
