package resp

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/adoption"
)

const (
	errBadDump    replyError = "ERR received bad data"
	errCuckooDump replyError = "ERR received bad data: CF.LOADCHUNK takes only the dumps of filterstore, and not RedisBloom's cuckoo filters"
	errNoLoad     replyError = "ERR no load of this key is under way; start again from the first chunk"
	errHalfLoaded replyError = "ERR the filter has not been loaded in full; finish the load, or delete it"
	errChanged    replyError = "ERR the key was changed during its load; delete it, and load it again"
)

// unfinishedPrefix starts the name that a loaded filter has until it is renamed.
const unfinishedPrefix = "filterstore:unfinished-load:"

// A load builds a filter from the chunks of a dump. Meanwhile a reserved filter has
// the key, so that lookups are errors, even after a crash. The finished filter
// gets a name of its own, and is at once renamed over that one.
type load struct {
	store    *filterstore.Store
	name     string // of the finished filter, until it is renamed
	imported *adoption.Import
	// These two are nil for a dump of filterstore.
	redisBloom *adoption.Dump
	bits       *adoption.Writer
}

// loadChunk returns BF.LOADCHUNK or CF.LOADCHUNK, which take a key, a cursor and a chunk.
func loadChunk(kind filterstore.Kind) func(*conn, [][]byte) error {
	return func(c *conn, args [][]byte) error {
		cursor, ok := integer(args[1])
		switch {
		case !ok:
			return errNotInteger
		case c.isReadOnly():
			return errReadOnly
		case cursor == adoption.HeaderCursor:
			return c.ok(c.startLoad(string(args[0]), kind, args[2]))
		}
		return c.ok(c.continueLoad(string(args[0]), cursor, args[2]))
	}
}

// parseHeader reads the first chunk of a dump. It returns nil for a dump of filterstore.
func parseHeader(kind filterstore.Kind, chunk []byte) (*adoption.Dump, error) {
	switch {
	case string(chunk) == dumpMark:
		return nil, nil
	case kind == filterstore.Counting:
		return nil, errCuckooDump
	}
	d, err := adoption.ParseDump(chunk)
	if errors.Is(err, adoption.ErrBadHeader) {
		return nil, errBadDump
	}
	return d, err
}

// startLoad begins a load of a key that is free, or of one whose load was not finished.
func (c *conn) startLoad(key string, kind filterstore.Kind, header []byte) error {
	redisBloom, err := parseHeader(kind, header)
	if err != nil {
		return err
	}
	_, _, err = c.statsOf([]byte(key), anyKind)
	isFree := errors.Is(err, errMissing)
	switch {
	case err == nil:
		return replyError("ERR item exists")
	case !isFree && !errors.Is(err, errHalfLoaded):
		return err
	}
	c.dropUnfinished() // a standby has not done so yet
	c.transfers.cancel(transferKey{name: key})
	if err := c.transfers.admit(); err != nil {
		return err
	}
	l := &load{store: c.store, name: fmt.Sprintf("%s%016x", unfinishedPrefix, rand.Uint64()), redisBloom: redisBloom}
	l.imported = adoption.StartImport(context.Background(), l.store, l.name)
	if err := l.begin(key, isFree); err != nil {
		c.transfers.end(l)
		return err
	}
	c.transfers.keep(c.store, transferKey{name: key}, l)
	return nil
}

func (l *load) begin(key string, isFree bool) (err error) {
	if isFree {
		_, err = adoption.Reserve(context.Background(), l.store, key)
	}
	if err == nil && l.redisBloom != nil {
		l.bits, err = adoption.NewWriter(l.imported, key, l.redisBloom.Plan("BF.LOADCHUNK"))
	}
	return err
}

// continueLoad takes a chunk after the first. An error ends the load, and leaves the key half loaded.
func (c *conn) continueLoad(key string, cursor int64, chunk []byte) error {
	l, isUnderWay := c.transfers.take(transferKey{name: key}).(*load)
	_, _, err := c.statsOf([]byte(key), anyKind)
	done := false
	switch isReserved := errors.Is(err, errHalfLoaded); {
	case isReserved && isUnderWay:
		done, err = l.write(cursor, chunk)
	case isReserved, err == nil:
		err = errNoLoad
	}
	if done && err == nil {
		err = c.commitLoad(key, l)
	}
	switch {
	case !isUnderWay:
	case done || err != nil:
		c.transfers.end(l)
	default:
		c.transfers.keep(c.store, transferKey{name: key}, l)
	}
	return err
}

// write takes a chunk, and reports whether it was the last.
func (l *load) write(cursor int64, chunk []byte) (done bool, err error) {
	if l.redisBloom == nil {
		_, err := l.imported.Write(chunk)
		return cursor == lastCursor, err
	}
	bits, err := l.redisBloom.Take(cursor, chunk)
	if err != nil {
		return false, err
	}
	_, err = l.bits.Write(bits)
	return l.redisBloom.Done(), err
}

// commitLoad puts the finished filter in the place of the reserved one, unless the library or the command has rebuilt that.
func (c *conn) commitLoad(key string, l *load) error {
	if _, err := l.imported.Finish(nil); err != nil {
		return err
	}
	_, _, err := c.statsOf([]byte(key), anyKind)
	switch {
	case err == nil:
		return errChanged
	case !errors.Is(err, errHalfLoaded):
		return err
	}
	return l.store.RenameFilterOver(l.name, key)
}

func (l *load) end() {
	if _, err := l.imported.Finish(errNoLoad); err == nil {
		_ = l.store.DeleteFilter(l.name) // after a commit it is gone already
	}
}

// dropUnfinished deletes the filters that a crash left before their renaming. It does
// so once, at the first call that finds the store writable.
func (s *Server) dropUnfinished() {
	store, err := s.source()
	if err != nil || store.ReadOnly() {
		return
	}
	s.droppedUnfinished.Do(func() {
		names, err := store.Filters()
		for _, name := range names {
			if strings.HasPrefix(name, unfinishedPrefix) {
				err = errors.Join(err, store.DeleteFilter(name))
			}
		}
		if err != nil {
			s.log("cannot delete what unfinished loads have left", err)
		}
	})
}
