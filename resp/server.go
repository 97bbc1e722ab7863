// Package resp serves a [filterstore.Store] to Redis clients, with the BF and CF
// commands of RedisBloom, in RESP2 and RESP3.
//
// A change is as durable as [filterstore.Filter.Add] makes it by the time its
// reply is sent. Pipelined commands on one filter are answered as one batch,
// in order. The commands and their replies are listed in docs/server.md.
package resp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/filterstore/filterstore"
)

// ErrNoPassword means that an address other than loopback was given without a password.
var ErrNoPassword = errors.New("only a loopback address is served without a password")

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

// Options are the settings of a server. The zero value of each is its default.
type Options struct {
	// Password, of at most 1,024 bytes, must be given by clients if it is set.
	Password string
	// MaxConnections is the most clients at once; the next is told so and closed.
	MaxConnections int
	// MaxRequest is the most bytes in one command, from 64 KiB to 1 GiB.
	// A command has at most a sixteenth as many arguments.
	MaxRequest int
	// RequestMemory bounds the bytes that all connections together hold for large
	// commands and unread replies. It is at least five times MaxRequest.
	RequestMemory int64
	// IdleTimeout closes a connection that has sent nothing for so long.
	IdleTimeout time.Duration
	// Timeout is how long a client has to authenticate, to finish a command that
	// it has begun, and to take the next 64 KiB of its replies.
	Timeout time.Duration
	// Logger is told of damaged files and system errors; the default is slog.Default.
	Logger *slog.Logger
}

const (
	maxPassword = 1024
	// After the stop, commands are still taken for drainGrace, since clients have some under way.
	drainGrace = 100 * time.Millisecond
	drainLimit = 5 * time.Second
)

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

// Server answers Redis clients at one address. Its methods may run beside each other.
type Server struct {
	options  Options
	password [sha256.Size]byte // hashed, so that comparing tells nothing of its length
	listener *net.TCPListener
	store    *filterstore.Store
	started  time.Time

	memory  *semaphore.Weighted // of RequestMemory
	clients atomic.Int64
	lastID  atomic.Int64
	lastLog atomic.Int64 // in Unix seconds

	// counting makes CF.ADDNX's lookup and add one step. A hash of the filter chooses its lock.
	counting [64]sync.Mutex
	seed     maphash.Seed
}

// Listen binds a TCP address, such as "127.0.0.1:6380". Without a password, any
// address but loopback gives [ErrNoPassword] before anything is bound.
// A nil opts means the defaults.
func Listen(address string, opts *Options) (*Server, error) {
	return listen(address, opts, net.ListenTCP)
}

func listen(address string, opts *Options, bind func(network string, address *net.TCPAddr) (*net.TCPListener, error)) (*Server, error) {
	options, err := cmp.Or(opts, &Options{}).resolve()
	if err != nil {
		return nil, err
	}
	// A name is resolved once, so what is bound is what was judged.
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if options.Password == "" && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("cannot listen on %q: %w", address, ErrNoPassword)
	}
	listener, err := bind("tcp", resolved)
	if err != nil {
		return nil, err
	}
	return &Server{
		options: options, password: sha256.Sum256([]byte(options.Password)), listener: listener,
		memory: semaphore.NewWeighted(options.RequestMemory), seed: maphash.MakeSeed(),
	}, nil
}

// Addr returns the address that is bound, with its port if 0 was asked for.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Close releases the address, and makes [Server.Serve] stop as its context would. It does not wait.
func (s *Server) Close() error {
	if err := s.listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// Serve answers clients from store, which may be read-only, until ctx ends. Then
// it answers the commands that are under way, closes every connection within
// five seconds, and syncs the store: if it returns nil, all that was acknowledged
// is proof against power loss. The store stays open, and the caller may use it
// meanwhile. Call Serve once.
func (s *Server) Serve(ctx context.Context, store *filterstore.Store) error {
	s.store, s.started = store, time.Now()
	defer context.AfterFunc(ctx, func() { s.Close() })()
	draining, drain := context.WithCancel(context.Background())
	expired, expire := context.WithCancel(context.Background())
	defer drain()
	defer expire()

	var connections sync.WaitGroup
	for {
		socket, err := s.listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil { // out of descriptors, most likely, which passes
			s.log("cannot accept a connection", err)
			time.Sleep(50 * time.Millisecond)
			continue
		}
		if s.clients.Load() >= int64(s.options.MaxConnections) {
			_, _ = socket.Write([]byte("-ERR max number of clients reached\r\n")) // fits a new socket's buffer
			socket.Close()
			continue
		}
		s.clients.Add(1)
		connections.Go(func() {
			defer s.clients.Add(-1)
			defer context.AfterFunc(expired, func() { socket.Close() })()
			s.newConn(socket).serve(draining)
		})
	}
	defer time.AfterFunc(drainGrace, drain).Stop()
	defer time.AfterFunc(drainLimit, expire).Stop()
	connections.Wait()
	if err := store.Sync(); !errors.Is(err, filterstore.ErrReadOnly) {
		return err
	}
	return nil
}

// log writes at most a line a second, since clients can repeat a failure at will.
func (s *Server) log(message string, err error) {
	if now := time.Now().Unix(); s.lastLog.Swap(now) != now {
		s.options.Logger.Error(message, "error", err)
	}
}
