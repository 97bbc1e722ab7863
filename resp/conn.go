package resp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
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

// conn is one client. All but its sender's backlog belongs to one goroutine.
type conn struct {
	*Server
	socket *socket

	in     []byte    // read and not yet executed
	began  time.Time // when the incomplete request in it was first waited for
	parser parser
	named  named
	run    run
	out    replies
	sender sender

	inputCost, wordsCost int64 // drawn from Server.memory

	session
}

func (s *Server) newConn(tcp *net.TCPConn) *conn {
	socket := newSocket(tcp)
	c := &conn{Server: s, socket: socket, in: make([]byte, 0, firstInput)}
	c.session = session{id: s.lastID.Add(1), connected: time.Now()}
	c.sender = sender{socket: socket, memory: s.memory, timeout: s.options.Timeout}
	c.parser = parser{limit: firstInput, reserve: c.reserveWords}
	if s.options.Password == "" {
		c.admit()
	}
	return c
}

// admit lifts the limits on a client that has not authenticated.
func (c *conn) admit() {
	c.admitted, c.parser.limit, c.sender.limit = true, c.options.MaxRequest, int64(c.options.MaxRequest)
}

func (c *conn) serve(draining context.Context) {
	defer c.socket.Close()
	stop := context.AfterFunc(draining, func() { _ = c.socket.SetReadDeadline(time.Now()) })
	for !c.closing && c.read(draining) {
		// What was on its way at the stop is answered, and nothing after it.
		if c.executeInput() && draining.Err() != nil {
			break
		}
	}
	stop()
	c.flush()
	c.in, c.parser.words = nil, nil
	c.memory.Release(c.inputCost + c.wordsCost)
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

// read waits for more input, and reports whether some came.
func (c *conn) read(draining context.Context) bool {
	for {
		deadline := c.deadline()
		_ = c.socket.SetReadDeadline(deadline) // if this fails, so does Read
		if draining.Err() != nil && len(c.in) == 0 {
			return false
		}
		n, err := c.socket.read(c.in[len(c.in):cap(c.in)])
		c.in = c.in[:len(c.in)+n]
		// The stop interrupts a read before its deadline, but a request that has begun may end.
		if !errors.Is(err, os.ErrDeadlineExceeded) || !time.Now().Before(deadline) {
			return n > 0
		}
	}
}

func (c *conn) deadline() time.Time {
	switch {
	case !c.admitted:
		return c.connected.Add(c.options.Timeout)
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
		if words, size, err = c.parser.next(c.in[done:]); size == 0 {
			break
		}
		if done += size; len(words) > 0 {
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
	if !c.draw(&c.inputCost, size, ownInput, costOfByte) {
		return errNoMemory
	}
	c.in = append(make([]byte, 0, size), rest...)
	// These would keep the old buffer alive.
	clear(c.parser.words)
	c.run.forget()
	return nil
}

func (c *conn) reserveWords(n int) bool {
	return !c.admitted || c.draw(&c.wordsCost, n, ownWords, costOfWord)
}

func (c *conn) shrinkWords() {
	if len(c.parser.words) > ownWords {
		c.parser.words, c.run = nil, run{}
		c.reserveWords(0)
	}
}

// draw makes held the cost of n things, of which some are free, if the memory allows.
// It never waits: connections that each held a part would wait for one another.
func (c *conn) draw(held *int64, n, free int, each int64) bool {
	cost := int64(max(n-free, 0)) * each
	if cost < *held {
		c.memory.Release(*held - cost)
	} else if cost > *held && !c.memory.TryAcquire(cost-*held) {
		return false
	}
	*held = cost
	return true
}

// refuse explains why the connection cannot go on.
func (c *conn) refuse(err error) {
	c.closing = true
	switch {
	case errors.Is(err, errNoMemory):
		c.out.error("OOM the memory for large requests is all in use; try again, or send fewer items at once")
	case !errors.Is(err, errTooLarge):
		c.out.error("ERR Protocol error: " + err.Error())
	case !c.admitted:
		c.out.error(string(errNoAuth))
	default:
		c.out.error(fmt.Sprintf("ERR Protocol error: a request has at most %d bytes and %d arguments; send fewer items at once",
			c.parser.limit, c.parser.limit/bytesPerWord))
	}
}

func (c *conn) flush() {
	if len(c.out.text) > 0 && c.sender.send(c.out.text) != nil {
		c.closing = true
	}
	if c.out.text = c.out.text[:0]; cap(c.out.text) > 2*ownOutput {
		c.out.text = nil
	}
}
