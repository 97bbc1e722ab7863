package storetest

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// victimOrders holds, in a child process of these tests, what it is to do.
const victimOrders = "FILTERSTORE_TEST_VICTIM"

// killAfter runs the test again as a child with orders. Once the child has said
// "ready" and some time has passed, it kills it, and returns all else that it said.
func killAfter(t *testing.T, dir, orders string, wait time.Duration) (lines []string) {
	t.Helper()
	name, _, _ := strings.Cut(t.Name(), "/")
	child := exec.Command(os.Args[0], "-test.run=^"+name+"$")
	child.Env, child.Stderr = append(os.Environ(), victimOrders+"="+dir+"\n"+orders), os.Stderr
	input, err := child.StdinPipe()
	Must(t, err)
	defer input.Close()
	out, err := child.StdoutPipe()
	Must(t, err)
	if err := child.Start(); err != nil {
		t.Skipf("this test binary cannot be started directly, as under emulation: %v", err)
	}
	killed := make(chan error, 1)
	for said := bufio.NewScanner(out); said.Scan(); {
		if said.Text() == "ready" {
			time.AfterFunc(wait, func() { killed <- child.Process.Kill() })
		} else {
			lines = append(lines, said.Text())
		}
	}
	_ = child.Wait()
	if code := child.ProcessState.ExitCode(); code != -1 && code != 1 || len(lines) > 0 && strings.HasPrefix(lines[len(lines)-1], "FAIL") {
		t.Fatalf("the child ended by itself, with status %d: %q", code, lines[max(len(lines)-10, 0):])
	}
	Must(t, <-killed)
	return lines
}

// asVictim returns a child's orders, or false in the parent. A child does not outlive its parent.
func asVictim() (dir, orders string, ok bool) {
	if dir, orders, ok = strings.Cut(os.Getenv(victimOrders), "\n"); ok {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(3)
		}()
	}
	return dir, orders, ok
}

func orDie(err error) {
	if err != nil {
		panic(err)
	}
}

const victimLoad = 3000 // keys

// victimJobs each change a filter of their own from key n on, and return the next key.
var victimJobs = []struct {
	cfg filterstore.Config
	do  func(f *filterstore.Filter, n int) (int, error)
}{
	{filterstore.Config{Kind: filterstore.Bloom, FPRate: 1e-6}, addSome},
	{filterstore.Config{Kind: filterstore.Counting, FPRate: 1e-6}, addSome},
	{filterstore.Config{Kind: filterstore.Exact}, addSome},
	{filterstore.Config{Kind: filterstore.Static, FPRate: 1e-6}, addSome},
	{filterstore.Config{Kind: filterstore.Bloom, FPRate: 1e-6, TTL: 24 * time.Hour}, addSome},
	{filterstore.Config{Kind: filterstore.Exact}, func(f *filterstore.Filter, n int) (int, error) {
		l, err := f.NewLoader()
		if err != nil {
			return n, err
		}
		return n + victimLoad, Commit(l, KeyRange(n, n+victimLoad))
	}},
}

func addSome(f *filterstore.Filter, n int) (int, error) {
	if rand.IntN(8) > 0 {
		return n + 1, f.Add(KeyRange(n, n+1)[0])
	}
	more := 1 + rand.IntN(1<<rand.IntN(11))
	return n + more, f.AddBatch(KeyRange(n, n+more))
}

var victimOptions = Options{Memory: 2 << 20, SegmentPages: 16}

// changeUntilKilled says how far each job has got, whenever a call has returned.
// The orders begin with when it is ready for the kill: "early", "late", or "busy" with its first change made.
func changeUntilKilled(dir, orders string) {
	var once sync.Once
	readyIf := func(when string) {
		if strings.HasPrefix(orders, when) {
			once.Do(func() { fmt.Println("ready") })
		}
	}
	readyIf("early")
	s, err := Open(dir, &victimOptions)
	orDie(err)
	var filters []*filterstore.Filter
	for i, job := range victimJobs {
		f, err := s.CreateFilterIfNotExists(fmt.Sprint(i), job.cfg)
		orDie(err)
		filters = append(filters, f)
	}
	for i, text := range strings.Fields(orders)[1:] {
		go func() {
			var n int
			_, err := fmt.Sscan(text, &n)
			for orDie(err); ; readyIf("busy") {
				n, err = victimJobs[i].do(filters[i], n)
				orDie(err)
				fmt.Println(i, n)
			}
		}()
	}
	readyIf("late")
	for {
		orDie(filters[rand.IntN(len(filters))].Merge(context.Background()))
	}
}

func TestKillLosesNothing(t *testing.T) {
	if dir, orders, ok := asVictim(); ok {
		changeUntilKilled(dir, orders)
	}
	const killsPerStore = 10
	r, total := rand.New(rand.NewPCG(firstSeed(t), 0)), 0
	kills := effort(t, "FILTERSTORE_KILLS", 20)
	for left := kills; left > 0; left -= killsPerStore {
		dir := t.TempDir()
		s := OpenStore(t, dir, Options{})
		for i, job := range victimJobs {
			Create(t, s, fmt.Sprint(i), job.cfg)
		}
		Must(t, s.Close())
		follower, done := OpenStore(t, dir, Options{ReadOnly: true}), make([]int, len(victimJobs))
		check := func(s *Store) {
			for i, n := range done {
				f, err := s.Filter(fmt.Sprint(i))
				Must(t, err)
				Must(t, missing(f, KeyRange(0, n)))
				if i == len(done)-1 {
					if count := int(StatsOf(t, f).Count); count != n && count != n+victimLoad {
						t.Fatalf("after loads of %d keys, there are %d", n, count)
					}
				}
			}
		}
		for kill := range min(left, killsPerStore) {
			when, wait := "late ", time.Duration(r.IntN(40_000))*time.Microsecond
			if kill == 0 {
				when = "busy " // however slow the disk is
			} else if r.IntN(5) == 0 {
				when, wait = "early ", wait/4 // while it recovers from the last kill
			}
			for _, line := range killAfter(t, dir, when+strings.Trim(fmt.Sprint(done), "[]"), wait) {
				var job, n int
				_, err := fmt.Sscan(line, &job, &n)
				Must(t, err)
				done[job] = n
			}
			check(follower)
			if r.IntN(3) == 0 { // else the next child recovers
				s := OpenStore(t, dir, Options{Manual: true})
				check(s)
				Must(t, cmp.Or(noStrayFiles(s), s.Verify(context.Background()), s.Close()))
			}
		}
		Must(t, cmp.Or(follower.Verify(context.Background()), follower.Close(), os.RemoveAll(dir)))
		for _, n := range done {
			total += n
		}
	}
	if t.Logf("%d kills, %d keys acknowledged", kills, total); total == 0 {
		t.Error("no child lived to add a key")
	}
}

func TestKilledLoadLeavesNoTrace(t *testing.T) {
	old, loaded := KeyRange(0, 1000), KeyRange(1000, 80_000)
	if dir, _, ok := asVictim(); ok {
		// It stops with its scratch files and new segments written, just short of the commit.
		s, err := Open(dir, &Options{Memory: 384 << 10, SegmentPages: 8, Manual: true, FS: osfs.FS{Hook: func(e osfs.Event) error {
			if e.Op == osfs.OpCommit {
				fmt.Println("ready")
				time.Sleep(time.Hour)
			}
			return nil
		}}})
		orDie(err)
		f, err := s.Filter("a")
		orDie(err)
		l, err := f.NewLoader()
		orDie(err)
		panic(Commit(l, loaded))
	}
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := OpenStore(t, memoryDir(t), Options{SegmentPages: 8})
		f := Create(t, s, "a", filterstore.Config{Kind: kind, Capacity: 100_000, FPRate: 1e-9})
		Load(t, f, old)
		Must(t, s.Close())
		before := filesIn(t, s.Folder.Dir)
		killAfter(t, s.Dir, "", 0)
		if scratch, _ := filepath.Glob(filepath.Join(s.Folder.Dir, "*"+format.ScratchExt)); len(scratch) == 0 {
			t.Fatal("the load had no scratch file")
		}
		s, f = Reopen(t, s, "a")
		WantAll(t, f, old)
		if n := Hits(t, f, loaded); n > 0 {
			t.Errorf("%d keys of the killed load are there", n)
		}
		if after := filesIn(t, s.Folder.Dir); len(after) != len(before) {
			t.Errorf("%d files have become %d", len(before), len(after))
		}
	})
}
