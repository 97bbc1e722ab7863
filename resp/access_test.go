package resp

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
)

const noAuth = "-NOAUTH Authentication required."

func TestPassword(t *testing.T) {
	t.Parallel()
	f := start(t, Options{Password: "sesame"})
	c := f.dial()
	for name, cmd := range commands {
		if cmd.traits&beforeAuth == 0 {
			c.expect(name+" b a", noAuth)
		}
	}
	c.expect("HELLO 3", noAuth)
	c.expect("AUTH sesam", "-WRONGPASS …")
	c.expect("AUTH other sesame", "-WRONGPASS …")
	c.expect("HELLO 3 AUTH default ", "-WRONGPASS …")
	c.expect("PING", noAuth)
	c.expect("AUTH sesame", "+OK")
	c.expect("BF.EXISTS b a", ":0")

	// A large command may follow the password without waiting for its reply.
	c = f.dial()
	c.send(encode("HELLO", "3", "AUTH", "default", "sesame") + encode("BF.ADD", "b", strings.Repeat("x", 1<<20)))
	c.receives("%7 …")
	c.receives("#t")

	c = f.dial()
	c.send(fmt.Sprintf("*2\r\n$4\r\nAUTH\r\n$%d\r\n", firstInput+1))
	c.receives(noAuth)
	c.isClosed()

	c = f.dial()
	c.send(strings.Repeat("AUTH guess\r\n", maxWrongPasswords) + "AUTH sesame\r\n")
	for range maxWrongPasswords {
		c.receives("-WRONGPASS …")
	}
	c.isClosed()
}

func TestOnlyLoopbackWithoutPassword(t *testing.T) {
	errAsked := errors.New("asked to bind")
	bind := func(string, *net.TCPAddr) (*net.TCPListener, error) { return nil, errAsked }
	for address, want := range map[string]error{
		"127.0.0.1:1": errAsked, "127.8.9.1:1": errAsked, "[::1]:1": errAsked,
		"": ErrNoPassword, ":1": ErrNoPassword, "0.0.0.0:1": ErrNoPassword, "[::]:1": ErrNoPassword,
		"192.0.2.1:1": ErrNoPassword, "[::ffff:192.0.2.1]:1": ErrNoPassword, "[2001:db8::1]:1": ErrNoPassword,
	} {
		if _, err := listen(address, nil, bind); !errors.Is(err, want) {
			t.Errorf("%q: got %v; want %v", address, err, want)
		}
		if _, err := listen(address, &Options{Password: "sesame"}, bind); !errors.Is(err, errAsked) {
			t.Errorf("%q with a password: %v", address, err)
		}
	}
	for _, opts := range []Options{
		{Password: strings.Repeat("x", maxPassword+1)}, {MaxConnections: -1}, {Timeout: -1},
		{MaxRequest: 100}, {MaxRequest: 1<<30 + 1}, {RequestMemory: DefaultMaxRequest},
	} {
		if _, err := listen("127.0.0.1:1", &opts, bind); errors.Is(err, errAsked) {
			t.Errorf("%+v was accepted", opts)
		}
	}
}

func TestHTTPIsNotExecuted(t *testing.T) {
	t.Parallel()
	f := start(t, Options{})
	for _, first := range []string{"POST / HTTP/1.1", "GET /' HTTP/1.0", "PRI * HTTP/2.0", "POST /" + strings.Repeat("a", maxInline) + " HTTP/1.1"} {
		c := f.dial()
		c.send(first + "\r\nHost: localhost\r\n\r\nBF.ADD b a\r\n" + encode("BF.ADD", "b", "a"))
		c.receives("-ERR Protocol error: …")
		c.isClosed()
	}
	f.dial().expect("EXISTS b", ":0")
}
