package main

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/filterstore/filterstore/internal/redistest"
)

func runRedisScript(t *testing.T, script string, env ...string) {
	testscript.Run(t, testscript.Params{
		Files: []string{filepath.Join("testdata", "redis", script)},
		Cmds:  map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "seq": seq},
		Setup: func(e *testscript.Env) error {
			e.Vars = append(e.Vars, env...)
			return nil
		},
	})
}

func TestRedisServer(t *testing.T) {
	t.Parallel()
	runRedisScript(t, "store.txtar", "URL=redis://"+redistest.Start(t).Addr+"/2")
}

func TestRedisCluster(t *testing.T) {
	t.Parallel()
	nodes := redistest.StartCluster(t)
	for _, node := range nodes {
		if err := node.Admin.ConfigSet(t.Context(), "requirepass", "hunter2").Err(); err != nil {
			t.Fatal(err)
		}
	}
	runRedisScript(t, "store.txtar", "URL=redis://"+nodes[1].Addr, "FILTERSTORE_REDIS_PASSWORD=hunter2")
}

func TestRedisPasswords(t *testing.T) {
	t.Parallel()
	stopped := redistest.Start(t)
	addrs := []string{
		"LOCKED=" + redistest.Start(t, "--requirepass", "hunter2/#").Addr,
		"ECHOING=" + redistest.Start(t, "--rename-command", "hello", "", "--rename-command", "auth", "").Addr,
		"STOPPED=" + stopped.Addr,
	}
	stopped.Kill(t)
	runRedisScript(t, "passwords.txtar", addrs...)
}

func TestRedisDataLost(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	url := "redis://" + server.Addr
	run(t, 0, "a\n", "create", url, "f", "-")
	shards := server.Admin.Keys(t.Context(), "filterstore:{f:*}").Val()
	if err := server.Admin.Del(t.Context(), shards...).Err(); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"check", "add", "info"} {
		p := start(t, command, url, "f")
		_, _ = p.stdin.Write([]byte("a\n")) // info may have ended already
		p.stdin.Close()
		if p.ends(2); !strings.Contains(p.stderr.String(), "data lost") {
			t.Errorf("%s said %q", command, &p.stderr)
		}
	}
	run(t, 0, "a\n", "create", url, "f", "-", "--replace")
	run(t, 0, "a\n", "check", url, "f")
}

func TestRedisTLS(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE is not read here")
	}
	web := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	web.Close()
	key, err := x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "server.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	addr := web.Listener.Addr().String()
	_, port, _ := net.SplitHostPort(addr)
	admin := redistest.Start(t).Admin
	err = admin.Do(t.Context(), "config", "set", "tls-cert-file", file, "tls-key-file", file, "tls-auth-clients", "no", "tls-port", port).Err()
	if err != nil && strings.Contains(err.Error(), "Unknown option") {
		t.Skip("this server was built without TLS")
	} else if err != nil {
		t.Fatal(err)
	}
	run(t, 2, "", "create", "rediss://"+addr+"?max_retries=-1", "f") // not trusted yet
	t.Setenv("SSL_CERT_FILE", file)
	run(t, 0, "a\n", "create", "rediss://"+addr, "f", "-")
	run(t, 0, "a\n", "check", "rediss://"+addr, "f")
}

func TestRedisAcceptLoss(t *testing.T) {
	t.Parallel()
	server, ctx := redistest.Start(t), t.Context()
	url := "redis://" + server.Addr
	run(t, 0, "old\n", "create", url, "f", "-", "--fp-rate", "1e-6")
	if err := server.Admin.Save(ctx).Err(); err != nil {
		t.Fatal(err)
	}
	run(t, 0, "recent\n", "add", url, "f")
	check := start(t, "check", url, "f")
	check.exchange("recent\n", "recent\n")
	server.Restart(t)
	_, _ = check.stdin.Write([]byte("recent\n"))
	check.stdin.Close()
	check.ends(2)
	if !strings.Contains(check.stderr.String(), "accept-loss") {
		t.Errorf("check said %q", &check.stderr)
	}
	run(t, 2, "old\n", "check", url, "f")
	run(t, 0, "", "accept-loss", url, "f")
	if found := run(t, 0, "old\nrecent\n", "check", url, "f"); found != "old\n" {
		t.Errorf("found %q", found)
	}
}

func TestRedisUserWithoutClusterSlots(t *testing.T) {
	t.Parallel()
	single, nodes := redistest.Start(t), redistest.StartCluster(t)
	allow := func(rights ...string) {
		for _, server := range append(nodes, single) {
			if err := server.Admin.ACLSetUser(t.Context(), "app", rights...).Err(); err != nil {
				t.Fatal(err)
			}
		}
	}
	allow("on", ">secret", "~filterstore:*", "+@all", "-cluster")
	run(t, 0, "", "create", "redis://app:secret@"+single.Addr, "f")
	url := "redis://app:secret@" + nodes[0].Addr
	p := start(t, "create", url, "f")
	p.ends(2)
	if !strings.Contains(p.stderr.String(), "+cluster|slots") {
		t.Errorf("create said %q", &p.stderr)
	}
	allow("+cluster|slots")
	run(t, 0, "", "create", url, "f")
}
