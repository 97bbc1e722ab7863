package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

// serve starts the server on a free loopback port, and connects to it.
func serve(t *testing.T, store, password string, flags ...string) (*exec.Cmd, *redis.Client) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "filterstore", append([]string{"serve", store, "--listen", "127.0.0.1:0"}, flags...)...)
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test kills it
	said, _ := bufio.NewReader(stderr).ReadString('\n')
	_, port, found := strings.Cut(strings.TrimSpace(said), " on 127.0.0.1:")
	if !found {
		t.Fatalf("the server said %q", said)
	}
	db := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port, Password: password, MaxRetries: -1})
	t.Cleanup(func() { db.Close() })
	return cmd, db
}

func TestServeKeepsWhatItAcknowledged(t *testing.T) {
	t.Parallel()
	for signal, status := range map[syscall.Signal]int{syscall.SIGTERM: 0, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			if runtime.GOOS == "windows" {
				t.Skip("Windows has no such signals")
			}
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
