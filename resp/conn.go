package resp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/filterstore/filterstore"
)

// What a connection holds without drawing on Options.RequestMemory.
const (
	firstInput = 4 << 10 // also the largest request before AUTH
	ownInput   = 64 << 10
	ownWords   = 1024
	ownOutput  = 32 << 10
)

// What a large request draws: its bytes may be echoed, and a word has a slice, an answer and a reply.
const (
	costOfByte = 2
	costOfWord = 40
)

// lingerTime is how long a closing connection waits for the client to read its last replies.
const lingerTime = 500 * time.Millisecond

// burstTime is how long a connection reads in the quick way before it takes the ordinary
// one again, and so the longest that it can miss the end of its input.
const burstTime = time.Second

// conn is one client. All but its sender's backlog and its account belongs to one goroutine.
type conn struct {
	*Server
	socket    *socket
	encrypted *tls.Conn // over the socket, or nil

	in     []byte    // read and not yet executed
	began  time.Time // when the incomplete request in it was first waited for
	parser parser
	named  named
	run    run
	tally  tally
	out    replies
	sender sender

	store       *filterstore.Store // from the first enter after a read until the next flush
	transaction *transaction       // between MULTI and EXEC
	inExec      bool

	account                         account
	inputCost, wordsCost, replyCost int64 // drawn from it

	session
}

func (s *Server) newConn(socket *socket) *conn {
	c := &conn{Server: s, socket: socket, in: make([]byte, 0, firstInput)}
	c.id = s.counters.connections.Add(1)
	c.account = account{pool: s.memory, abort: socket.abort}
	c.sender = sender{socket: socket, account: &c.account, timeout: s.options.Timeout}
	c.parser = parser{reserve: c.reserveWords}
	c.startSession()
	return c
}

// serve executes commands until the client or the server stops.
func (c *conn) serve(draining context.Context) {
	_ = c.socket.SetReadDeadline(time.Now().Add(c.options.Timeout)) // for the handshake
	defer context.AfterFunc(draining, func() { _ = c.socket.SetReadDeadline(time.Now()) })()
	if c.options.TLS != nil {
		c.closing = !c.shakeHands()
	}
	room := func() []byte { return c.in[len(c.in):cap(c.in)] }
	// received executes n new bytes, and reports whether the connection is between requests.
	received := func(n int) bool {
		c.in = c.in[:len(c.in)+n]
		c.counters.bytesIn.Add(int64(n))
		// What was on its way at the stop is answered, and nothing after it.
		if c.executeInput() && draining.Err() != nil {
			c.closing = true
		}
		return !c.closing && c.admitted && len(c.in) == 0
	}
	for !c.closing {
		n := c.read(draining, room())
		if n == 0 {
			return
		}
		if received(n) && c.encrypted == nil {
			_ = c.socket.SetReadDeadline(time.Now().Add(min(burstTime, c.options.IdleTimeout)))
			if draining.Err() == nil { // or the stop's own deadline may just have been undone
				c.socket.readEach(room, received)
			}
		}
	}
}

// close gives back the connection's memory, and ends it once the client has its replies.
func (c *conn) close() {
	defer c.socket.Close()
	c.flush()
	c.endTransaction()
	c.in, c.parser.words = nil, nil
	c.account.resize(&c.inputCost, 0)
	c.account.resize(&c.wordsCost, 0)
	if c.encrypted != nil && c.sender.wait() == nil {
		_ = c.encrypted.CloseWrite() // a client that has gone needs no notice
	}
	if c.sender.wait() == nil {
		c.linger()
	}
}

// linger ends the replies and discards input for a moment. Closing a socket with
// unread input resets it, and the client could lose the replies still on their way.
func (c *conn) linger() {
	if c.socket.CloseWrite() == nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, c.socket)
	}
}

// read waits for more input, and returns how much came. With 0, no more will.
func (c *conn) read(draining context.Context, into []byte) int {
	var input io.Reader = c.socket
	if c.encrypted != nil {
		input = c.encrypted
	}
	for {
		deadline := c.deadline()
		_ = c.socket.SetReadDeadline(deadline) // if this fails, so does Read
		if draining.Err() != nil && len(c.in) == 0 {
			return 0
		}
		n, err := input.Read(into)
		// The stop interrupts a read before its deadline, but a request that has begun may end.
		if n > 0 || !errors.Is(err, os.ErrDeadlineExceeded) || !time.Now().Before(deadline) {
			return n
		}
	}
}

func (c *conn) deadline() time.Time {
	switch {
	case !c.admitted:
		return c.sessionBegan.Add(c.options.Timeout)
	case len(c.in) == 0:
		return time.Now().Add(c.options.IdleTimeout)
	case c.began.IsZero():
		c.began = time.Now()
	}
	return c.began.Add(c.options.Timeout)
}

// executeInput answers the whole requests in c.in, and reports whether there was one.
func (c *conn) executeInput() bool {
	var done int
	var err error
	for !c.closing {
		var words [][]byte
		var size int
		words, size, err = c.parser.next(c.in[done:])
		if size == 0 {
			break
		}
		done += size
		if len(words) > 0 {
			c.execute(words)
		}
		if len(c.out.text) >= ownOutput {
			c.flush()
		}
	}
	c.finishRun()
	if err == nil && !c.closing {
		err = c.keepInput(c.in[done:])
	}
	if err != nil {
		c.refuse(err)
	}
	c.flush()
	if done > 0 {
		c.began = time.Time{}
		c.shrinkWords()
	}
	return done > 0
}

// keepInput moves what is left of the input to the front of a buffer that has room for more.
func (c *conn) keepInput(rest []byte) error {
	size := cap(c.in)
	switch {
	case len(rest) == size: // the parser has checked that this is below its limit
		size += min(size, c.parser.limit-size)
	case size > ownInput && len(rest) < ownInput && len(rest) < len(c.in):
		size = ownInput
	case size < ownInput && len(c.in) == size && c.admitted:
		size *= 2
	}
	if size == cap(c.in) {
		if len(rest) < len(c.in) {
			c.in = append(c.in[:0], rest...)
		}
		return nil
	}
	if !c.account.resize(&c.inputCost, int64(size-ownInput)*costOfByte) {
		return errNoMemory
	}
	c.in = moved(c.in, rest, size)
	// These would keep the old buffer alive.
	clear(c.parser.words)
	c.run.forget()
	return nil
}

func (c *conn) reserveWords(n int) bool {
	return !c.admitted || c.account.resize(&c.wordsCost, int64(n-ownWords)*costOfWord)
}

func (c *conn) shrinkWords() {
	if len(c.parser.words) > ownWords {
		c.parser.words, c.run = nil, run{}
		c.reserveWords(0)
	}
}

// coverReplies draws memory for the replies that are not sent yet and for extra
// bytes of them, and reports whether there was enough. If their requests have paid
// for some, extra is negative.
func (c *conn) coverReplies(extra int64) bool {
	cost := int64(len(c.out.text)) + extra - 2*ownOutput
	return cost <= c.replyCost || c.account.resize(&c.replyCost, cost+drawStep)
}

// refuse explains why the connection cannot go on.
func (c *conn) refuse(err error) {
	c.closing = true
	c.counters.errors.Add(1)
	switch {
	case errors.Is(err, errNoMemory):
		c.out.error(string(errOutOfMemory))
	case !errors.Is(err, errTooLarge):
		c.out.error("ERR Protocol error: " + err.Error())
	case !c.admitted:
		c.out.error(string(errNoAuth))
	default:
		c.out.error(fmt.Sprintf("ERR Protocol error: a request has at most %d bytes and %d arguments; send fewer items at once",
			c.parser.limit, c.parser.limit/bytesPerWord))
	}
}

// flush sends the replies so far.
func (c *conn) flush() {
	c.retally(nil)
	c.store = nil
	if len(c.out.text) == 0 {
		return
	}
	c.counters.bytesOut.Add(int64(len(c.out.text)))
	var err error
	if c.encrypted != nil {
		_, err = c.encrypted.Write(c.out.text)
	} else {
		err = c.sender.send(c.out.text)
	}
	c.closing = c.closing || err != nil
	c.out.text = c.out.text[:0]
	if cap(c.out.text) > 2*ownOutput {
		recycle(c.out.text)
		c.out.text = nil
	}
	c.account.resize(&c.replyCost, 0)
}
