package resp

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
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
	c.expect("RESET", "+RESET")
	c.expect("BF.EXISTS b a", noAuth)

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
	for address, want := range map[string]error{
		"127.0.0.1:1": nil, "127.8.9.1:1": nil, "[::1]:1": nil,
		"": ErrNoPassword, ":1": ErrNoPassword, "0.0.0.0:1": ErrNoPassword, "[::]:1": ErrNoPassword,
		"192.0.2.1:1": ErrNoPassword, "[::ffff:192.0.2.1]:1": ErrNoPassword, "[2001:db8::1]:1": ErrNoPassword,
	} {
		if _, err := allowedAddress(address, false); !errors.Is(err, want) {
			t.Errorf("%q: got %v; want %v", address, err, want)
		}
		if _, err := allowedAddress(address, true); err != nil {
			t.Errorf("%q with a password: %v", address, err)
		}
	}
	for _, opts := range []Options{
		{Password: strings.Repeat("x", maxPassword+1)}, {MaxConnections: -1}, {Timeout: -1},
		{MaxRequest: 100}, {MaxRequest: 1<<30 + 1}, {RequestMemory: DefaultMaxRequest},
	} {
		if _, err := opts.resolve(); err == nil {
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

// serverTLS borrows the certificate of package httptest.
func serverTLS() *tls.Config {
	web := httptest.NewTLSServer(nil)
	defer web.Close()
	return &tls.Config{Certificates: web.TLS.Certificates}
}

func trusting(server *tls.Config) *tls.Config {
	certificate, _ := x509.ParseCertificate(server.Certificates[0].Certificate[0])
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	return &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	f := start(t, Options{TLS: serverTLS(), Password: "sesame"})
	c := f.dial()
	c.expect("AUTH sesame", "+OK")
	c.expect("BF.ADD b a", ":1")
	c.pipelineMoreThanTheSocketsHold()
	c.expect("QUIT", "+OK")
	c.isClosed()

	plain, err := net.Dial("tcp", f.Addr().String())
	ok(t, err)
	newClient(t, plain).expect("PING", "-ERR this server needs TLS…")
}

func TestUnixSocket(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not tell an abandoned socket")
	}
	t.Chdir(t.TempDir()) // a socket's path must be short
	path := filepath.Join(".", "socket")
	abandoned, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	ok(t, err)
	abandoned.SetUnlinkOnClose(false)
	ok(t, abandoned.Close())
	ok(t, os.WriteFile("file", nil, 0o600))

	f := startAt(t, "unix:"+path, openStore(t, t.TempDir(), nil), Options{})
	for _, taken := range []string{"unix:" + path, "unix:file", "unix:", "unix:@abstract"} {
		if _, err := Listen(taken, nil); err == nil {
			t.Errorf("%s was bound", taken)
		}
	}
	c := f.dial()
	c.expect("BF.ADD b a", ":1")
	c.Close()
	ok(t, f.stop())
	if left, _ := filepath.Glob("*"); fmt.Sprint(left) != "[file]" {
		t.Errorf("the directory holds %v", left)
	}
}
