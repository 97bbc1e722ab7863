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
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filterstore/filterstore"
)

const (
	// After the stop, commands are still taken for drainGrace, since clients have some under way.
	drainGrace = 100 * time.Millisecond
	drainLimit = 5 * time.Second
)

// Server answers Redis clients at one address. Its methods may run beside each other.
type Server struct {
	options  Options
	password [sha256.Size]byte // hashed, so that comparing tells nothing of its length
	listener net.Listener
	source   func() (*filterstore.Store, error)
	started  time.Time

	memory    *memoryPool
	locks     *nameLocks
	transfers transfers
	counters  counters
	census    census
	lastLog   atomic.Int64 // in Unix seconds

	droppedUnfinished sync.Once
}

// Listen binds a TCP address, such as "127.0.0.1:6380", or a Unix socket, such as
// "unix:/run/filterstore.sock". Without a password, any TCP address but loopback
// gives [ErrNoPassword] before anything is bound. A nil opts means the defaults.
func Listen(address string, opts *Options) (*Server, error) {
	options, err := cmp.Or(opts, &Options{}).resolve()
	if err != nil {
		return nil, err
	}
	listener, err := bind(address, options.Password != "")
	if err != nil {
		return nil, err
	}
	return &Server{
		options:  options,
		password: sha256.Sum256([]byte(options.Password)),
		listener: listener,
		memory:   newMemoryPool(options.RequestMemory),
		locks:    newNameLocks(),
		counters: counters{commands: make([]commandCounters, len(commands))},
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
	return s.ServeFrom(ctx, func() (*filterstore.Store, error) { return store, nil })
}

// ServeFrom is [Server.Serve] for a read-only store that may be exchanged for
// another meanwhile. It calls current, from many goroutines, after it has read
// commands and before it runs them. An error becomes the reply.
func (s *Server) ServeFrom(ctx context.Context, current func() (*filterstore.Store, error)) error {
	s.source, s.started = current, time.Now()
	s.dropUnfinished()
	defer context.AfterFunc(ctx, func() { s.Close() })()
	draining, drain := context.WithCancel(context.Background())
	expired, expire := context.WithCancel(context.Background())
	defer drain()
	defer expire()

	var executing, connected sync.WaitGroup
	for socket := s.accept(); socket != nil; socket = s.accept() {
		c := s.newConn(socket)
		s.counters.clients.Add(1)
		executing.Add(1)
		connected.Go(func() {
			defer s.counters.clients.Add(-1)
			defer context.AfterFunc(expired, socket.abort)()
			c.serve(draining)
			executing.Done()
			c.close()
		})
	}
	defer time.AfterFunc(drainGrace, drain).Stop()
	defer time.AfterFunc(drainLimit, expire).Stop()
	executing.Wait()
	s.transfers.close()
	err := s.finish()
	connected.Wait()
	return err
}

// accept returns the next client that there is room for, or nil once the listener is closed.
func (s *Server) accept() *socket {
	for {
		client, err := s.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil
		case err != nil: // out of descriptors, most likely, which passes
			s.log("cannot accept a connection", err)
			time.Sleep(50 * time.Millisecond)
		case s.counters.clients.Load() < int64(s.options.MaxConnections):
			return newSocket(client.(stream))
		default:
			s.counters.rejected.Add(1)
			if s.options.TLS == nil {
				_, _ = client.Write([]byte("-ERR max number of clients reached\r\n")) // fits a new socket's buffer
			}
			client.Close()
		}
	}
}

// finish makes all changes durable.
func (s *Server) finish() error {
	if s.options.Finish != nil {
		return s.options.Finish()
	}
	if s.isReadOnly() {
		return nil
	}
	store, err := s.source()
	if err != nil {
		return err
	}
	return store.Sync()
}

// isReadOnly reports whether the store refuses changes now.
func (s *Server) isReadOnly() bool {
	store, err := s.source()
	return err != nil || store.ReadOnly()
}

// log writes at most a line a second, since clients can repeat a failure at will.
func (s *Server) log(message string, err error) {
	if now := time.Now().Unix(); s.lastLog.Swap(now) != now {
		s.options.Logger.Error(message, "error", err)
	}
}
