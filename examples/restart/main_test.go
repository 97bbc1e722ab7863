package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if os.Getenv("RESTART_CHILD") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// process is one run of the service.
type process struct {
	cmd      *exec.Cmd
	address  string
	stopping atomic.Bool
}

func start(t *testing.T, dir string) *process {
	t.Helper()
	cmd := exec.Command(os.Args[0], "-listen", "127.0.0.1:0", dir)
	cmd.Env, cmd.Stderr = append(os.Environ(), "RESTART_CHILD=1"), os.Stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	p := &process{cmd: cmd}
	t.Cleanup(func() { p.stop(t, os.Kill) })
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		t.Fatalf("the service did not start: %v", err)
	}
	p.address = strings.TrimSpace(strings.TrimPrefix(line, "serving on "))
	return p
}

func (p *process) stop(t *testing.T, signal os.Signal) {
	t.Helper()
	if p.stopping.Swap(true) {
		return
	}
	if runtime.GOOS == "windows" {
		signal = os.Kill // it has no other signal to send
	}
	if err := p.cmd.Process.Signal(signal); err != nil {
		t.Error(err)
	}
	if err := p.cmd.Wait(); err != nil && signal != os.Kill {
		t.Errorf("the service ended with: %v", err)
	}
}

// expect makes a request, and returns an error unless it gets the reply.
func (p *process) expect(method, path, reply string) error {
	request, err := http.NewRequest(method, "http://"+p.address+path, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && string(body) != reply+"\n" {
		err = fmt.Errorf("%s %s: got %q, want %q", method, path, body, reply)
	}
	return err
}

func pathOf(key int64) string { return fmt.Sprintf("/tenant%d/key%d", key%40, key) }

// load is a client that adds the keys 0, 1, 2 and so on, and another that looks up those that were acknowledged.
type load struct {
	writer atomic.Pointer[process]
	route  sync.Mutex // held during a lookup, so that none is on its way to a process that was replaced
	reader *process

	acknowledged, lookups atomic.Int64
}

func (l *load) add(ctx context.Context, t *testing.T) {
	for ctx.Err() == nil {
		p := l.writer.Load()
		err := p.expect(http.MethodPut, pathOf(l.acknowledged.Load()), "added")
		switch {
		case err == nil:
			l.acknowledged.Add(1)
		case p.stopping.Load():
			time.Sleep(time.Millisecond) // and send the key again
		default:
			t.Error(err)
			return
		}
	}
}

func (l *load) lookUp(ctx context.Context, t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for ctx.Err() == nil {
		key := l.acknowledged.Load() - 1 // every other lookup is of the newest key
		if l.lookups.Add(1)%2 == 0 {
			key = random.Int64N(key + 1)
		}
		l.route.Lock()
		err := l.reader.expect(http.MethodGet, pathOf(key), "true")
		l.route.Unlock()
		if err != nil {
			t.Error(err)
			return
		}
	}
}

// awaitMore returns once a counter has risen by a hundred.
func awaitMore(t *testing.T, counter *atomic.Int64) {
	t.Helper()
	for goal := counter.Load() + 100; counter.Load() < goal; time.Sleep(time.Millisecond) {
		if t.Failed() {
			t.FailNow()
		}
	}
}

func TestRestartsUnderLoad(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	current := start(t, dir)
	l := &load{reader: current}
	l.writer.Store(current)

	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, stopClients := context.WithCancel(t.Context())
	defer stopClients()
	clients.Go(func() { l.add(ctx, t) })
	awaitMore(t, &l.acknowledged)
	clients.Go(func() { l.lookUp(ctx, t) })

	for _, signal := range []os.Signal{os.Interrupt, os.Kill, os.Interrupt, os.Kill} {
		next := start(t, dir)
		l.route.Lock()
		l.reader = next
		l.route.Unlock()
		awaitMore(t, &l.lookups) // answered while the old process is still the writer

		current.stop(t, signal)
		current = next
		l.writer.Store(current)
		awaitMore(t, &l.acknowledged)
	}
	stopClients()
	clients.Wait()

	current.stop(t, os.Kill)
	last := start(t, dir)
	for key := range l.acknowledged.Load() {
		if err := last.expect(http.MethodGet, pathOf(key), "true"); err != nil {
			t.Fatal(err)
		}
	}
	if err := last.expect(http.MethodGet, "/tenant0/never-added", "false"); err != nil {
		t.Error(err)
	}
}
