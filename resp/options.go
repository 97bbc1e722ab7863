package resp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// The defaults of [Options].
const (
	DefaultMaxConnections = 4096
	DefaultMaxRequest     = 64 << 20
	DefaultRequestMemory  = 512 << 20
	DefaultIdleTimeout    = time.Hour
	DefaultTimeout        = time.Minute
)

// ConnectionMemory is about the most bytes that a connection holds outside [Options.RequestMemory].
const ConnectionMemory = 256 << 10

const maxPassword = 1024

// Options are the settings of a server. The zero value of each is its default.
type Options struct {
	// Password, of at most 1,024 bytes, must be given by clients if it is set.
	Password string
	// TLS, if it is set, encrypts every connection. To change certificates
	// while the server runs, give it a GetCertificate.
	TLS *tls.Config
	// MaxConnections is the most clients at once; the next is told so and closed.
	MaxConnections int
	// MaxRequest is the most bytes in one command or one transaction, from 64 KiB
	// to 1 GiB. Either has at most a sixteenth as many arguments.
	MaxRequest int
	// RequestMemory bounds the bytes that all connections together hold for large
	// commands, transactions and unread replies. It is at least five times MaxRequest.
	// When it runs out, clients that have stopped reading their replies are closed.
	RequestMemory int64
	// IdleTimeout closes a connection that has sent nothing for so long.
	IdleTimeout time.Duration
	// Timeout is how long a client has to authenticate, to finish a command that
	// it has begun, and to take the next 64 KiB of its replies.
	Timeout time.Duration
	// Logger is told of damaged files and system errors; the default is slog.Default.
	Logger *slog.Logger
	// Finish, if it is set, is called when the server stops, in place of syncing the
	// store, and Serve returns its error. The last command has run by then, but clients
	// may still be reading, so closing the store here lets the next writer take over sooner.
	Finish func() error
}

func (o Options) resolve() (Options, error) {
	o.MaxConnections = cmp.Or(o.MaxConnections, DefaultMaxConnections)
	o.MaxRequest = cmp.Or(o.MaxRequest, DefaultMaxRequest)
	o.RequestMemory = cmp.Or(o.RequestMemory, DefaultRequestMemory)
	o.IdleTimeout = cmp.Or(o.IdleTimeout, DefaultIdleTimeout)
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	switch {
	case len(o.Password) > maxPassword:
		return o, fmt.Errorf("a password has at most %d bytes", maxPassword)
	case o.MaxConnections < 0 || o.IdleTimeout < 0 || o.Timeout < 0:
		return o, errors.New("the limits on connections and time cannot be negative")
	case o.MaxRequest < ownInput || o.MaxRequest > 1<<30:
		return o, fmt.Errorf("the limit on a request must lie between 64 KiB and 1 GiB; got %d bytes", o.MaxRequest)
	case o.RequestMemory < 5*int64(o.MaxRequest):
		return o, fmt.Errorf("the memory for requests must be at least 5 times the limit on one, so %d bytes", 5*int64(o.MaxRequest))
	}
	return o, nil
}
