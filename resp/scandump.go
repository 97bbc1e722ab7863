package resp

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math/rand/v2"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/adoption"
)

// A dump of this server begins with dumpMark, at the cursor of RedisBloom's header.
// The other chunks are the filter's export. The last has lastCursor, and each
// before it has a random cursor by which the dump is found again.
const (
	dumpMark      = "filterstore dump 1"
	lastCursor    = 2
	dumpChunkSize = 1 << 20

	errNoDump replyError = "ERR no dump of this key is at this cursor; start again from cursor 0"
)

// A dump is an export that is read a chunk at a time.
type dump struct {
	pipe     *io.PipeReader
	export   *bufio.Reader
	exported chan struct{}
}

func startDump(f *filterstore.Filter) *dump {
	r, w := io.Pipe()
	d := &dump{pipe: r, export: bufio.NewReader(r), exported: make(chan struct{})}
	go func() {
		defer close(d.exported)
		w.CloseWithError(f.Export(context.Background(), w))
	}()
	return d
}

func (d *dump) next() (chunk []byte, isLast bool, err error) {
	chunk, err = io.ReadAll(io.LimitReader(d.export, dumpChunkSize))
	if err != nil {
		return nil, false, err
	}
	_, err = d.export.Peek(1)
	if errors.Is(err, io.EOF) {
		return chunk, true, nil
	}
	return chunk, false, err
}

func (d *dump) end() {
	d.pipe.Close()
	<-d.exported
}

// scanDump returns BF.SCANDUMP or CF.SCANDUMP, which take a key and a cursor.
func scanDump(kind filterstore.Kind) func(*conn, [][]byte) error {
	return func(c *conn, args [][]byte) error {
		cursor, ok := integer(args[1])
		if !ok {
			return errNotInteger
		}
		next, chunk, err := c.dumpChunk(string(args[0]), kind, cursor)
		if err != nil {
			return err
		}
		c.out.array(2)
		c.out.integer(next)
		c.out.bulks(string(chunk))
		return nil
	}
}

func (c *conn) dumpChunk(name string, kind filterstore.Kind, cursor int64) (next int64, chunk []byte, err error) {
	f, err := c.find(name, kind)
	switch {
	case err != nil:
		return 0, nil, err
	case f == nil:
		return 0, nil, errMissing
	case cursor == 0:
		if _, _, err := c.statsOf([]byte(name), kind); err != nil { // it may be half loaded
			return 0, nil, err
		}
		return adoption.HeaderCursor, []byte(dumpMark), nil
	case cursor == lastCursor:
		return 0, nil, nil
	case !c.coverReplies(dumpChunkSize):
		return 0, nil, errOutOfMemory
	}
	d, err := c.dumpAt(f, transferKey{name, cursor})
	if err != nil {
		return 0, nil, err
	}
	chunk, isLast, err := d.next()
	if err != nil || isLast {
		c.transfers.end(d)
		return lastCursor, chunk, err
	}
	next = lastCursor + 1 + rand.Int64N(1<<52) // JavaScript's numbers hold it exactly
	c.transfers.keep(transferKey{name, next}, d)
	return next, chunk, nil
}

// dumpAt starts a dump, or takes the one that waits at a cursor.
func (c *conn) dumpAt(f *filterstore.Filter, key transferKey) (*dump, error) {
	if key.cursor == adoption.HeaderCursor {
		if err := c.transfers.admit(); err != nil {
			return nil, err
		}
		return startDump(f), nil
	}
	d, ok := c.transfers.take(key).(*dump)
	if !ok {
		return nil, errNoDump
	}
	return d, nil
}
