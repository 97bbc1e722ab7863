package resp

import (
	"bufio"
	"context"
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
	dumpChunkSize = maxSpareBuffer - 4096 // which leaves room for the rest of a request or reply

	errNoDump replyError = "ERR no dump of this key is at this cursor; start again from cursor 0"
)

// A dump is an export that is read a chunk at a time.
type dump struct {
	pipe     *io.PipeReader
	export   *bufio.Reader
	chunk    []byte
	exported chan struct{}
}

func startDump(f *filterstore.Filter) *dump {
	r, w := io.Pipe()
	d := &dump{pipe: r, export: bufio.NewReader(r), chunk: newBuffer(maxSpareBuffer), exported: make(chan struct{})}
	go func() {
		defer close(d.exported)
		w.CloseWithError(f.Export(context.Background(), w))
	}()
	return d
}

// next returns a chunk that is good until the next call.
func (d *dump) next() (chunk []byte, isLast bool, err error) {
	// The pipe repeats its error, so Peek also tells why a chunk is short.
	n, _ := io.ReadFull(d.export, d.chunk[:dumpChunkSize])
	_, err = d.export.Peek(1)
	if err == io.EOF { // a failed export may wrap io.EOF, and is not whole
		return d.chunk[:n], true, nil
	}
	return d.chunk[:n], false, err
}

func (d *dump) end() {
	d.pipe.Close()
	<-d.exported
	recycle(d.chunk)
}

// scanDump returns BF.SCANDUMP or CF.SCANDUMP, which take a key and a cursor.
func scanDump(kind filterstore.Kind) func(*conn, [][]byte) error {
	return func(c *conn, args [][]byte) error {
		cursor, ok := integer(args[1])
		if !ok {
			return errNotInteger
		}
		return c.dumpChunk(string(args[0]), kind, cursor)
	}
}

// dumpChunk replies with the chunk that follows a cursor.
func (c *conn) dumpChunk(name string, kind filterstore.Kind, cursor int64) error {
	f, err := c.find(name, kind)
	switch {
	case err != nil:
		return err
	case f == nil:
		return errMissing
	case cursor == 0:
		if _, _, err := c.statsOf([]byte(name), kind); err != nil { // it may be half loaded
			return err
		}
		c.replyChunk(adoption.HeaderCursor, []byte(dumpMark))
		return nil
	case cursor == lastCursor:
		c.replyChunk(0, nil)
		return nil
	case !c.coverReplies(maxSpareBuffer):
		return errOutOfMemory
	}
	d, err := c.dumpAt(f, transferKey{name, cursor})
	if err != nil {
		return err
	}
	chunk, isLast, err := d.next()
	switch {
	case err != nil:
		c.transfers.end(d)
	case isLast:
		c.replyChunk(lastCursor, chunk)
		c.transfers.end(d)
	default:
		next := lastCursor + 1 + rand.Int64N(1<<52) // JavaScript's numbers hold it exactly
		c.replyChunk(next, chunk)
		c.transfers.keep(c.store, transferKey{name, next}, d)
	}
	return err
}

func (c *conn) replyChunk(cursor int64, chunk []byte) {
	c.out.array(2)
	c.out.integer(cursor)
	c.out.chunk(chunk)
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
