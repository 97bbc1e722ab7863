package resp

import (
	"errors"
	"path"
	"strings"

	"github.com/filterstore/filterstore"
)

const anyKind filterstore.Kind = ""

// find returns the filter of a name, or nil if there is none. An Exact filter passes for any kind.
func (s *Server) find(name string, kind filterstore.Kind) (*filterstore.Filter, error) {
	f, err := s.store.Filter(name)
	if errors.Is(err, filterstore.ErrNotFound) {
		return nil, nil
	}
	if err != nil || kind == anyKind {
		return f, err
	}
	if has := f.Config().Kind; has != kind && has != filterstore.Exact {
		return nil, errWrongType
	}
	return f, nil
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

func (s *Server) typeName(name string) (string, error) {
	switch f, err := s.find(name, anyKind); {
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
	const maxPattern = 4096
	pattern, wantedType := "*", []byte(nil)
	for rest := args[1:]; len(rest) > 0; rest = rest[2:] {
		switch {
		case len(rest) < 2:
			return errSyntax
		case is(rest[0], "match") && len(rest[1]) <= maxPattern:
			pattern = hideSlashes(string(rest[1]))
		case is(rest[0], "type"):
			wantedType = rest[1]
		case !is(rest[0], "count"):
			return errSyntax
		default:
			if n, ok := integer(rest[1]); !ok || n < 1 {
				return errNotInteger
			}
		}
	}
	names, err := c.store.Filters()
	if err != nil {
		return err
	}
	chosen := names[:0]
	for _, name := range names {
		match, err := path.Match(pattern, hideSlashes(name))
		if match && wantedType != nil {
			var has string
			has, err = c.typeName(name)
			match = is(wantedType, has)
		}
		if err != nil {
			return err
		}
		if match {
			chosen = append(chosen, name)
		}
	}
	c.out.array(2)
	c.out.bulks("0")
	c.out.array(len(chosen))
	c.out.bulks(chosen...)
	return nil
}

// hideSlashes lets path.Match's wildcards cross slashes, as in Redis. No name holds a NUL.
func hideSlashes(text string) string { return strings.ReplaceAll(text, "/", "\x00") }
