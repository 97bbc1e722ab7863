package resp

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/adoption"
)

const anyKind filterstore.Kind = ""

// find returns the filter of a name, or nil if there is none. An Exact filter
// passes for any kind, and a Static one for a Bloom filter.
func (c *conn) find(name string, kind filterstore.Kind) (*filterstore.Filter, error) {
	f, err := c.store.Filter(name)
	if errors.Is(err, filterstore.ErrNotFound) {
		return nil, nil
	}
	if err != nil || kind == anyKind {
		return f, err
	}
	has := f.Config().Kind
	if has == filterstore.Static {
		has = filterstore.Bloom
	}
	if has != kind && has != filterstore.Exact {
		return nil, errWrongType
	}
	return f, nil
}

// withFilter runs use on the filter of a name, and reports whether there is one.
// It starts again if the filter is deleted between finding and using it.
func (c *conn) withFilter(name []byte, kind filterstore.Kind, use func(*filterstore.Filter) error) (found bool, err error) {
	var deleted *filterstore.Filter
	for {
		f, err := c.find(string(name), kind)
		if f == nil {
			return false, err
		}
		err = use(f)
		if !errors.Is(err, filterstore.ErrNotFound) || f == deleted {
			return true, err
		}
		deleted = f
	}
}

// statsOf describes a filter, or gives errMissing or errHalfLoaded.
func (c *conn) statsOf(name []byte, kind filterstore.Kind) (cfg filterstore.Config, stats filterstore.Stats, err error) {
	found, err := c.withFilter(name, kind, func(f *filterstore.Filter) (err error) {
		cfg = f.Config()
		stats, err = f.Stats()
		return err
	})
	if !found && err == nil {
		err = errMissing
	}
	if adoption.IsReserved(stats) {
		err = errHalfLoaded
	}
	return cfg, stats, err
}

// memoryUsage is MEMORY USAGE key [SAMPLES n]. It gives the filter's size on disk.
func (c *conn) memoryUsage(args [][]byte) error {
	if !is(args[0], "usage") || len(args) < 2 {
		return errSubcommand(args[0], "Try MEMORY USAGE, or INFO memory.")
	}
	if len(args) > 2 && (len(args) != 4 || !is(args[2], "samples")) {
		return errSyntax
	}
	_, stats, err := c.statsOf(args[1], anyKind)
	switch {
	case errors.Is(err, errMissing):
		c.out.null()
	case err != nil:
		return err
	default:
		c.out.integer(stats.Bytes + int64(len(args[1]))) // as in Redis, the name counts, so it is never 0
	}
	return nil
}

func (c *conn) reserve(name []byte, cfg filterstore.Config) error {
	_, err := c.store.CreateFilter(string(name), cfg)
	if errors.Is(err, filterstore.ErrExists) {
		if _, err = c.find(string(name), cfg.Kind); err == nil {
			err = replyError("ERR item exists")
		}
	}
	return c.ok(err)
}

func (c *conn) exists(names [][]byte) error {
	return c.countNames(names, func(name string) error {
		_, err := c.store.Filter(name)
		return err
	})
}

func (c *conn) del(names [][]byte) error { return c.countNames(names, c.store.DeleteFilter) }

func (c *conn) rename(args [][]byte) error {
	return c.ok(c.renameWith(args[0], args[1], c.store.RenameFilterOver))
}

func (c *conn) renameNX(args [][]byte) error {
	err := c.renameWith(args[0], args[1], c.store.RenameFilter)
	if err != nil && !errors.Is(err, filterstore.ErrExists) {
		return err
	}
	c.out.count(err == nil && !bytes.Equal(args[0], args[1]))
	return nil
}

// renameWith calls rename, unless the two names are the same.
func (c *conn) renameWith(from, to []byte, rename func(from, to string) error) (err error) {
	if bytes.Equal(from, to) {
		_, err = c.store.Filter(string(from))
	} else {
		err = rename(string(from), string(to))
	}
	if errors.Is(err, filterstore.ErrNotFound) {
		return replyError("ERR no such key")
	}
	return err
}

// countNames replies with the number of names that use finds.
func (c *conn) countNames(names [][]byte, use func(name string) error) error {
	var n int64
	for _, name := range names {
		if err := use(string(name)); err == nil {
			n++
		} else if !errors.Is(err, filterstore.ErrNotFound) {
			return err
		}
	}
	c.out.integer(n)
	return nil
}

func (c *conn) typeName(name string) (string, error) {
	switch f, err := c.find(name, anyKind); {
	case f == nil:
		return "none", err
	case f.Config().Kind == filterstore.Counting:
		return "MBbloomCF", nil
	}
	return "MBbloom--", nil
}

func (c *conn) typeOf(args [][]byte) error {
	name, err := c.typeName(string(args[0]))
	if err == nil {
		c.out.status(name)
	}
	return err
}

// scan is SCAN cursor [MATCH pattern] [COUNT n] [TYPE type]. COUNT is only a
// hint, and one reply with every name can miss none that a cursor would.
func (c *conn) scan(args [][]byte) error {
	if cursor, ok := integer(args[0]); !ok || cursor != 0 {
		return replyError("ERR invalid cursor")
	}
	pattern, wantedType := []byte("*"), []byte(nil)
	for rest := args[1:]; len(rest) > 0; rest = rest[2:] {
		switch {
		case len(rest) < 2:
			return errSyntax
		case is(rest[0], "match"):
			pattern = rest[1]
		case is(rest[0], "type"):
			wantedType = rest[1]
		case !is(rest[0], "count"):
			return errSyntax
		default:
			if n, ok := integer(rest[1]); !ok {
				return errNotInteger
			} else if n < 1 {
				return errSyntax
			}
		}
	}
	names, err := c.matchingNames(pattern, wantedType)
	if err != nil {
		return err
	}
	c.out.array(2)
	c.out.bulks("0")
	c.out.array(len(names))
	c.out.bulks(names...)
	return nil
}

func (c *conn) keys(args [][]byte) error {
	names, err := c.matchingNames(args[0], nil)
	if err != nil {
		return err
	}
	c.out.array(len(names))
	c.out.bulks(names...)
	return nil
}

// matchingNames lists the filters that fit a pattern and, unless it is nil, a type.
// It draws the memory for a reply with them.
func (c *conn) matchingNames(pattern, wantedType []byte) ([]string, error) {
	if len(pattern) > maxPattern {
		return nil, replyError(fmt.Sprintf("ERR a pattern has at most %d bytes", maxPattern))
	}
	names, err := c.store.Filters()
	if err != nil {
		return nil, err
	}
	chosen, glob := names[:0], string(pattern)
	var size int64
	for _, name := range names {
		if !matchPattern(glob, name) {
			continue
		}
		if wantedType != nil {
			has, err := c.typeName(name)
			if err != nil {
				return nil, err
			}
			if !is(wantedType, has) {
				continue
			}
		}
		chosen = append(chosen, name)
		size += int64(len(name) + len("$1024\r\n\r\n"))
	}
	if !c.coverReplies(size) {
		return nil, errOutOfMemory
	}
	return chosen, nil
}

func (c *conn) dbSize([][]byte) error {
	names, err := c.store.Filters()
	if err == nil {
		c.out.integer(int64(len(names)))
	}
	return err
}
