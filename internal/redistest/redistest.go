// Package redistest starts real Redis servers for tests, on loopback ports of its choosing.
//
// Where redis-server is not installed the test is skipped, or fails if
// FILTERSTORE_REQUIRE_REDIS is 1. FILTERSTORE_REDIS_SERVER names another
// program, such as valkey-server.
package redistest

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Server is a running server. It is stopped when its test ends.
type Server struct {
	Addr string
	// Admin is a client for the test's own commands.
	Admin *redis.Client

	dir     string
	command []string
	busPort string
	process *os.Process
	exited  chan struct{}
}

// Start starts an empty server that saves nothing. args are further options, as in "--maxmemory", "8mb".
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("FILTERSTORE_REDIS_SERVER"), "redis-server"))
	if err != nil && os.Getenv("FILTERSTORE_REQUIRE_REDIS") == "1" {
		t.Fatalf("FILTERSTORE_REQUIRE_REDIS is set: %v", err)
	} else if err != nil {
		t.Skipf("this test needs a Redis server: %v", err)
	}
	var log []byte
	for range 3 { // another program may take a port first
		dir := t.TempDir()
		if s := launch(t, program, dir, args); s != nil {
			return s
		}
		log, _ = os.ReadFile(filepath.Join(dir, "log"))
	}
	t.Fatalf("%s did not start:\n%s", program, log)
	return nil
}

// launch returns nil if the server exits at once.
func launch(t testing.TB, program, dir string, args []string) *Server {
	t.Helper()
	ports := freePorts(t)
	s := &Server{Addr: "127.0.0.1:" + ports[0], busPort: ports[1], dir: dir}
	s.command = append([]string{
		program, "--bind", "127.0.0.1", "--port", ports[0], "--cluster-port", ports[1], "--dir", dir, "--logfile", "log",
		"--save", "", "--repl-diskless-sync-delay", "0",
	}, args...)
	if !s.run(t) {
		return nil
	}
	s.Admin = redis.NewClient(&redis.Options{Addr: s.Addr})
	t.Cleanup(func() { s.Admin.Close() })
	return s
}

// run starts the server's process, and reports whether it came up.
func (s *Server) run(t testing.TB) (ready bool) {
	t.Helper()
	log := filepath.Join(s.dir, "log")
	_ = os.Remove(log) // there is none at the first start
	cmd := exec.Command(s.command[0], s.command[1:]...)
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(exited)
	}()
	t.Cleanup(s.stop)
	// Its own log, and not an answer on the port, shows that the port is this server's.
	Await(t, "the server to start", func() bool {
		select {
		case <-exited:
			return true
		default:
			text, _ := os.ReadFile(log)
			ready = strings.Contains(string(text), "Ready to accept connections")
			return ready
		}
	})
	return ready
}

// Restart kills the server and starts it again at the same address, from its last SAVE.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Kill(t)
	if !s.run(t) {
		t.Fatal("the server did not start again")
	}
}

func freePorts(t testing.TB) (ports [2]string) {
	t.Helper()
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		ports[i] = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// Kill stops the server at once. Its address then refuses connections: one that
// is left half closed keeps the system from giving the port to another test.
func (s *Server) Kill(t testing.TB) {
	t.Helper()
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if _, err = conn.Write([]byte("PING\r\n")); err == nil {
		_, err = conn.Read(make([]byte, 256)) // any reply shows that it was accepted
	}
	if s.stop(); err != nil {
		t.Fatal(err)
	}
}

func (s *Server) stop() {
	_ = s.process.Kill() // it may be dead already
	<-s.exited
}

// StartCluster starts three primaries that share the slots equally. args are as for [Start].
func StartCluster(t testing.TB, args ...string) []*Server {
	t.Helper()
	const nodes, slots = 3, 16384
	ctx := context.Background()
	var servers []*Server
	for i := range nodes {
		s := Start(t, append([]string{"--cluster-enabled", "yes"}, args...)...)
		commands := [][]any{
			{"cluster", "set-config-epoch", i + 1},
			{"cluster", "addslotsrange", i * slots / nodes, (i+1)*slots/nodes - 1},
		}
		for _, other := range servers {
			host, port, _ := net.SplitHostPort(other.Addr)
			commands = append(commands, []any{"cluster", "meet", host, port, other.busPort})
		}
		for _, command := range commands {
			if err := s.Admin.Do(ctx, command...).Err(); err != nil {
				t.Fatalf("%v: %v", command, err)
			}
		}
		servers = append(servers, s)
	}
	for _, s := range servers {
		Await(t, "the cluster to form", func() bool { return strings.Contains(s.Admin.ClusterInfo(ctx).Val(), "cluster_state:ok") })
	}
	return servers
}

// Await polls until done reports true, and fails the test if that takes half a minute.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
