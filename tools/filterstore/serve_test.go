package main

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore/internal/redistest"
)

// A server is a running 'filterstore serve'.
type server struct {
	*exec.Cmd
	t      *testing.T
	stderr *bufio.Reader
}

// serve starts the server on a free loopback port, and connects to it.
func serve(t *testing.T, store, password string, flags ...string) (*server, *redis.Client) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "filterstore", append([]string{"serve", store, "--listen", "127.0.0.1:0"}, flags...)...)
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test kills it
	s := &server{cmd, t, bufio.NewReader(stderr)}
	db := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + s.says(" on 127.0.0.1:"), Password: password, MaxRetries: -1})
	t.Cleanup(func() { db.Close() })
	return s, db
}

// says expects some words in the server's next message, and returns what follows them.
func (s *server) says(words string) string {
	s.t.Helper()
	said, _ := s.stderr.ReadString('\n')
	_, rest, found := strings.Cut(strings.TrimSpace(said), words)
	if !found {
		s.t.Fatalf("the server said %q; want %q", said, words)
	}
	return rest
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needSignals(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no such signals")
	}
}

func TestServeKeepsWhatItAcknowledged(t *testing.T) {
	t.Parallel()
	for signal, status := range map[syscall.Signal]int{syscall.SIGTERM: 0, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			needSignals(t)
			store := filepath.Join(t.TempDir(), "new")
			server, db := serve(t, store, "")
			const batch = 10
			acknowledged := 0
			for ; ; acknowledged += batch {
				if acknowledged == 100*batch {
					go server.Process.Signal(signal) //nolint:errcheck // the exit status shows it
				}
				pipe := db.Pipeline()
				for i := range batch {
					pipe.CFAdd(t.Context(), "f", acknowledged+i)
					pipe.BFAdd(t.Context(), "g", acknowledged+i)
				}
				if _, err := pipe.Exec(t.Context()); err != nil && acknowledged < 100*batch {
					t.Fatal(err)
				} else if err != nil {
					break
				}
			}
			if err := server.Wait(); server.ProcessState.ExitCode() != status {
				t.Fatalf("the server ended with %v", err)
			}
			_, db = serve(t, store, "")
			for _, name := range []string{"f", "g"} {
				if got := run(t, 0, string(numbers(0, acknowledged-1)), "check", store, name, "--count"); got != fmt.Sprintln(acknowledged) {
					t.Errorf("%s has %s of %d keys", name, got, acknowledged)
				}
				if found, err := db.BFExists(t.Context(), name, acknowledged-1).Result(); !found {
					t.Errorf("%s lacks the last key after a restart: %v", name, err)
				}
			}
		})
	}
}

func TestServePasswords(t *testing.T) {
	store, file := t.TempDir(), filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(file, []byte("\ufeffopen sesame\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("FILTERSTORE_PASSWORD", "hunter2")
	_, writer := serve(t, store, "hunter2")
	_, reader := serve(t, store, "open sesame", "--password-file", file, "--read-only")
	_, stranger := serve(t, store, "", "--read-only")
	if err := writer.BFAdd(t.Context(), "f", "a").Err(); err != nil {
		t.Fatal(err)
	}
	if found, err := reader.BFExists(t.Context(), "f", "a").Result(); !found {
		t.Errorf("the reader lacks the key: %v", err)
	}
	if err := reader.BFAdd(t.Context(), "f", "b").Err(); !redis.HasErrorPrefix(err, "READONLY") {
		t.Errorf("an add to the reader gave %v", err)
	}
	if err := stranger.BFExists(t.Context(), "f", "a").Err(); !redis.HasErrorPrefix(err, "NOAUTH") {
		t.Errorf("a lookup without the password gave %v", err)
	}
}

func TestServeMistakesLeaveNoStore(t *testing.T) {
	t.Parallel()
	store := filepath.Join(t.TempDir(), "new")
	for _, c := range [][]string{
		{"one line", "--password-file", os.DevNull},
		{"above 0", "--max-connections", "0"},
		{"5 times", "--max-request", "1GiB"},
		{"no store", "--read-only"},
		{"no store", "--standby"},
		{"not both", "--standby", "--read-only"},
		{"needs both", "--tls-cert", os.DevNull},
		{"cannot use the certificate", "--tls-cert", os.DevNull, "--tls-key", os.DevNull},
		{"--metrics", "--metrics", "9121"},
	} {
		p := start(t, append([]string{"serve", store, "--listen", "127.0.0.1:0"}, c[1:]...)...)
		if p.ends(2); !strings.Contains(p.stderr.String(), c[0]) {
			t.Errorf("%v: it said %q", c[1:], &p.stderr)
		}
	}
	if _, err := os.Stat(store); err == nil {
		t.Error("a store was made")
	}
}

func TestServeStandbyTakesOver(t *testing.T) {
	t.Parallel()
	needSignals(t)
	ctx, store := t.Context(), t.TempDir()
	writer, db := serve(t, store, "")
	for i, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		standby, next := serve(t, store, "", "--standby")
		noError(t, db.BFAdd(ctx, "f", i).Err())
		if err := next.BFAdd(ctx, "f", "early").Err(); !redis.HasErrorPrefix(err, "READONLY") {
			t.Fatalf("an add to the standby gave %v", err)
		}
		noError(t, writer.Process.Signal(signal))
		redistest.Await(t, "the standby to take adds", func() bool {
			if found, err := next.BFExists(ctx, "f", i).Result(); !found {
				t.Fatalf("the standby lacks a key: %v", err)
			}
			return next.BFAdd(ctx, "f", "late").Err() == nil
		})
		standby.says("now the writer")
		writer, db = standby, next
	}
	waiting, _ := serve(t, store, "", "--standby")
	noError(t, waiting.Process.Signal(syscall.SIGTERM))
	noError(t, waiting.Wait())
}

func TestServeFollowsASwappedStore(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not move a directory that is in use")
	}
	for name, swap := range map[string]func(live, next string) error{
		"symlink": func(live, next string) error {
			noError(t, os.Symlink(next, live+".new"))
			return os.Rename(live+".new", live)
		},
		"directory": func(live, next string) error {
			_ = os.Rename(live, next+".old") // there is none at first
			return os.Rename(next, live)
		},
		"removed": func(live, next string) error {
			noError(t, os.RemoveAll(live))
			return os.Rename(next, live)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			live := filepath.Join(dir, "live")
			var db *redis.Client
			for _, key := range []string{"one", "two", "three"} {
				run(t, 0, key+"\n", "create", filepath.Join(dir, key), "f", "-")
				noError(t, swap(live, filepath.Join(dir, key)))
				if db == nil {
					_, db = serve(t, live, "", "--read-only")
				}
				if found, err := db.BFExists(t.Context(), "f", key).Result(); !found {
					t.Fatalf("right after the swap, %q is not found: %v", key, err)
				}
			}
			noError(t, os.RemoveAll(live))
			if err := db.BFExists(t.Context(), "f", "three").Err(); err == nil {
				t.Error("a lookup was answered without a store")
			}
		})
	}
}

func TestServeWarnsOfAFilterThatHasGone(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not replace a file that is in use")
	}
	store, export := t.TempDir(), filepath.Join(t.TempDir(), "live")
	for _, name := range []string{"old", "new"} {
		run(t, 0, "a\n", "create", store, name, "-")
	}
	run(t, 0, "", "export", store, "old", export)
	p, db := serve(t, export, "", "--read-only")
	run(t, 0, "", "export", store, "new", export)
	noError(t, db.BFExists(t.Context(), "old", "a").Err())
	p.says("following the new store")
	p.says(`no longer has 1 filter, such as "old"`)
}

// writeCertificate puts a new certificate and its key in one file, and returns settings that trust only it.
func writeCertificate(t *testing.T, path string) *tls.Config {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	noError(t, err)
	template := &x509.Certificate{DNSNames: []string{"server.test"}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	noError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	noError(t, err)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	noError(t, os.WriteFile(path, append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	return &tls.Config{RootCAs: roots, ServerName: "server.test"}
}

func TestServeReloadsItsCertificate(t *testing.T) {
	t.Parallel()
	needSignals(t)
	file := filepath.Join(t.TempDir(), "server.pem")
	first := writeCertificate(t, file)
	s, plain := serve(t, t.TempDir(), "", "--tls-cert", file, "--tls-key", file)
	connect := func(trusted *tls.Config) *redis.Client {
		db := redis.NewClient(&redis.Options{Addr: plain.Options().Addr, TLSConfig: trusted, MaxRetries: -1})
		t.Cleanup(func() { db.Close() })
		noError(t, db.Ping(t.Context()).Err())
		return db
	}
	early := connect(first)

	noError(t, os.WriteFile(file, []byte("half written"), 0o600))
	noError(t, s.Process.Signal(syscall.SIGHUP))
	s.says("the old certificate stays in use")
	connect(first)

	second := writeCertificate(t, file)
	noError(t, s.Process.Signal(syscall.SIGHUP))
	s.says("reloaded the certificate")
	connect(second)
	noError(t, early.Ping(t.Context()).Err())
}

func TestServeMetrics(t *testing.T) {
	t.Parallel()
	store := filepath.Join(t.TempDir(), "store")
	s, db := serve(t, store, "", "--metrics", "127.0.0.1:0")
	site := strings.TrimSuffix(s.says("metrics are at "), "/metrics")
	get := func(path string) (status int, text string) {
		reply, err := http.Get(site + path)
		noError(t, err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		noError(t, err)
		return reply.StatusCode, string(body)
	}
	noError(t, db.BFAdd(t.Context(), "f", "a").Err())
	noError(t, db.BFMExists(t.Context(), "f", "a", "y", "z").Err())
	_, text := get("/metrics")
	for _, line := range []string{
		"filterstore_up 1", `filterstore_filter_keys{filter="f"} 1`, "filterstore_server_clients 1",
		`filterstore_server_commands_total{command="bf.add"} 1`, `filterstore_server_lookups_total{answer="absent"} 2`,
	} {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
	if status, text := get("/healthz"); status != http.StatusOK {
		t.Fatalf("the health check gave %d: %s", status, text)
	}
	if err := os.RemoveAll(store); err != nil {
		t.Skipf("open files cannot be removed here: %v", err)
	}
	redistest.Await(t, "the health check to fail", func() bool {
		status, _ := get("/healthz")
		return status == http.StatusServiceUnavailable
	})
}

func TestServeIsNotTakenForRedis(t *testing.T) {
	t.Parallel()
	_, db := serve(t, t.TempDir(), "")
	p := start(t, "info", "redis://"+db.Options().Addr)
	p.ends(2)
	if !strings.Contains(p.stderr.String(), "is 'filterstore serve'") {
		t.Errorf("it said %q", &p.stderr)
	}
}
