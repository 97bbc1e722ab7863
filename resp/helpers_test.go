package resp

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fixture is a server on a loopback port of its own.
type fixture struct {
	*Server
	t     testing.TB
	store *filterstore.Store
	stop  func() error // ends Serve and returns its result
}

func openStore(t testing.TB, dir string, opts *filterstore.Options) *filterstore.Store {
	t.Helper()
	store, err := filterstore.Open(dir, opts)
	ok(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func start(t testing.TB, opts Options) *fixture {
	t.Helper()
	return startOn(t, openStore(t, t.TempDir(), nil), opts)
}

func startOn(t testing.TB, store *filterstore.Store, opts Options) *fixture {
	t.Helper()
	return startAt(t, "127.0.0.1:0", store, opts)
}

func startAt(t testing.TB, address string, store *filterstore.Store, opts Options) *fixture {
	t.Helper()
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	server, err := Listen(address, &opts)
	ok(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, store) }()
	f := &fixture{server, t, store, sync.OnceValue(func() error { cancel(); return <-served })}
	t.Cleanup(func() {
		ok(t, f.stop())
		if server.Stats().RequestMemory != 0 {
			t.Error("request memory was not given back")
		}
	})
	return f
}

func (f *fixture) create(name string, cfg filterstore.Config) *filterstore.Filter {
	f.t.Helper()
	filter, err := f.store.CreateFilter(name, cfg)
	ok(f.t, err)
	return filter
}

// needs skips a test that lacks a program, or fails it if FILTERSTORE_REQUIRE_REDIS is 1.
func needs(t testing.TB, program string, lack error) {
	t.Helper()
	if lack != nil && os.Getenv("FILTERSTORE_REQUIRE_REDIS") == "1" {
		t.Fatalf("FILTERSTORE_REQUIRE_REDIS is set, and this needs %s: %v", program, lack)
	} else if lack != nil {
		t.Skipf("this needs %s: %v", program, lack)
	}
}

// tool prepares one of Redis's programs to run against addr.
func tool(t testing.TB, name, addr string, args ...string) *exec.Cmd {
	t.Helper()
	program, err := exec.LookPath(name)
	needs(t, name, err)
	host, port, err := net.SplitHostPort(addr)
	ok(t, err)
	return exec.CommandContext(t.Context(), program, append([]string{"-h", host, "-p", port}, args...)...)
}

// A client speaks the protocol by hand, so that tests see every byte.
type client struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

func (f *fixture) dial() *client {
	f.t.Helper()
	socket, err := net.Dial(f.Addr().Network(), f.Addr().String())
	ok(f.t, err)
	if f.options.TLS != nil {
		socket = tls.Client(socket, trusting(f.options.TLS))
	}
	return newClient(f.t, socket)
}

func newClient(t testing.TB, socket net.Conn) *client {
	t.Helper()
	t.Cleanup(func() { socket.Close() })
	ok(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	return &client{socket, t, bufio.NewReader(socket)}
}

func encode(words ...string) string {
	text := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		text = fmt.Appendf(text, "$%d\r\n%s\r\n", len(word), word)
	}
	return string(text)
}

func (c *client) send(text string) {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	ok(c.t, err)
}

// reply reads one reply, and joins its lines with spaces.
func (c *client) reply() string {
	c.t.Helper()
	line, err := c.in.ReadString('\n')
	ok(c.t, err)
	line, whole := strings.CutSuffix(line, "\r\n")
	if !whole {
		c.t.Fatalf("%q does not end in CRLF", line)
	}
	parts := []string{line}
	switch n, _ := strconv.Atoi(line[1:]); {
	case line[0] == '$' && n >= 0:
		text := make([]byte, n+2)
		_, err := io.ReadFull(c.in, text)
		ok(c.t, err)
		parts = append(parts, strings.TrimSuffix(string(text), "\r\n"))
	case line[0] == '%':
		n *= 2
		fallthrough
	case line[0] == '*':
		for range n {
			parts = append(parts, c.reply())
		}
	}
	return strings.Join(parts, " ")
}

// do sends the words of a command, which spaces part, and returns its reply.
func (c *client) do(command string) string {
	c.t.Helper()
	c.send(encode(strings.Split(command, " ")...))
	return c.reply()
}

// matches compares a reply with want, in which "…" stands for any text.
func matches(got, want string) bool {
	before, after, open := strings.Cut(want, "…")
	return got == want || open && strings.HasPrefix(got, before) && strings.HasSuffix(got, after)
}

func (c *client) expect(command, want string) {
	c.t.Helper()
	if got := c.do(command); !matches(got, want) {
		c.t.Errorf("%.80q: got %.300q; want %.300q", command, got, want)
	}
}

func (c *client) receives(want string) {
	c.t.Helper()
	if got := c.reply(); !matches(got, want) {
		c.t.Fatalf("got %.300q; want %.300q", got, want)
	}
}

func (c *client) isClosed() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.in); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got %.100q, %v; want the connection closed", rest, err)
	}
	c.Close()
}
