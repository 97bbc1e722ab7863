package resp

import (
	"crypto/tls"
	"errors"
	"net"
	"syscall"
)

// A stream is a TCP or Unix connection.
type stream interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// abort makes all reads and writes fail. Any goroutine may call it. It does not
// wait, as Close does, for a call on the socket that the caller may be part of.
func (s *socket) abort() { go s.Close() }

// belowTLS is what TLS reads and writes. Its records go through the sender, so
// that a client which is slow to read is treated as it is without TLS.
type belowTLS struct {
	net.Conn
	sender *sender
}

func (b belowTLS) Write(records []byte) (int, error) {
	if err := b.sender.send(records); err != nil {
		return 0, err
	}
	return len(records), nil
}

// shakeHands starts TLS, and reports whether it could.
func (c *conn) shakeHands() bool {
	encrypted := tls.Server(belowTLS{c.socket, &c.sender}, c.options.TLS)
	err := encrypted.Handshake()
	if err == nil {
		c.encrypted = encrypted
	} else if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil {
		c.out.error("ERR this server needs TLS; use a rediss:// URL, or redis-cli --tls")
	}
	return err == nil
}
