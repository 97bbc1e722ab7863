package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/osfs"
)

// crowd runs loops on goroutines until stop, and fails the test with their errors.
type crowd struct {
	t       *testing.T
	stopped atomic.Bool
	group   sync.WaitGroup
}

func (c *crowd) loop(step func(i int) error) {
	c.group.Go(func() {
		for i := 0; i == 0 || !c.stopped.Load(); i++ {
			if err := step(i); err != nil {
				c.t.Error(err)
				return
			}
			runtime.Gosched()
		}
	})
}

func (c *crowd) stop() {
	c.stopped.Store(true)
	c.group.Wait()
}

// checkAcknowledged looks up the latest of the first n keys, and a stretch of earlier ones.
func checkAcknowledged(f *Filter, keys [][]byte, n, round int) error {
	if n == 0 {
		return nil
	}
	if ok, err := f.Has(keys[n-1]); !ok || err != nil {
		return errors.Join(fmt.Errorf("key %d, just added, was not found", n-1), err)
	}
	from := round * 7919 % n
	found, err := f.HasBatch(nil, keys[from:min(from+200, n)])
	for i, ok := range found {
		if !ok {
			return fmt.Errorf("key %d of %d was not found", from+i, n)
		}
	}
	return err
}

// The race detector sees the tables and segments that are small enough for the
// heap. Mapped ones are freed under the lookups here, and must give no wrong answer.
func TestLookupsRaceEverything(t *testing.T) {
	rounds := 60
	if testing.Short() {
		rounds = 15
	}
	for _, cfg := range []Config{{Capacity: 30_000}, {TTL: time.Hour}, {Kind: Counting}, {Kind: Exact}} {
		s := openStore(t, t.TempDir(), Options{Memory: 1 << 20, segmentPages: 8})
		f, keys := create(t, s, "f", cfg), keyRange(0, rounds*2000)
		seen, err := openStore(t, s.dir, Options{ReadOnly: true}).Filter("f")
		must(t, err)
		var acknowledged atomic.Int64
		c := crowd{t: t}
		for _, handle := range []*Filter{f, f, seen, seen} {
			c.loop(func(i int) error { return checkAcknowledged(handle, keys, int(acknowledged.Load()), i) })
		}
		c.loop(func(i int) error {
			passing := keyRange(1e6+i%50*100, 1e6+i%50*100+100)
			if err := f.AddBatch(passing); err != nil || f.kind == Bloom {
				return err
			}
			return f.RemoveBatch(passing)
		})
		c.loop(func(i int) error {
			time.Sleep(time.Millisecond)
			handle := []*Filter{f, seen}[i%2]
			_, err := handle.Stats()
			return errors.Join(err, f.Sync(), f.Merge(t.Context()), handle.Export(t.Context(), io.Discard), handle.store.Verify(t.Context()))
		})
		for round := range rounds {
			lot := keys[round*2000:][:2000]
			switch round % 3 {
			case 0:
				for _, key := range lot {
					must(t, f.Add(key))
					acknowledged.Add(1)
				}
			case 1:
				must(t, f.AddBatch(lot))
			case 2:
				load(t, f, lot)
			}
			acknowledged.Store(int64(round+1) * 2000)
		}
		c.stop()
		wantAll(t, seen, keys)
	}
}

func TestRebuildIsNeverSeenEmpty(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		s := newStore(t)
		f, keys := create(t, s, "f", Config{Kind: kind}), keyRange(0, 20_000)
		seen, err := openStore(t, s.dir, Options{ReadOnly: true}).Filter("f")
		must(t, err)
		var acknowledged atomic.Int64
		c := crowd{t: t}
		for _, handle := range []*Filter{f, seen} {
			c.loop(func(i int) error { return checkAcknowledged(handle, keys, int(acknowledged.Load()), i) })
		}
		var adding sync.Mutex // as a database's transaction would order a row and its key
		c.loop(func(i int) error {
			adding.Lock()
			defer adding.Unlock()
			if i >= len(keys) {
				return nil
			}
			defer acknowledged.Add(1)
			return f.Add(keys[i])
		})
		for range 10 {
			l, err := s.Rebuild("f", Config{Kind: kind})
			must(t, err)
			adding.Lock()
			scanned := keys[:acknowledged.Load()]
			adding.Unlock()
			must(t, commit(l, scanned))
		}
		c.stop()
	})
}

func TestLifetimeRace(t *testing.T) {
	dir, keys := t.TempDir(), keyRange(0, 20_000)
	var current atomic.Pointer[Filter]
	expected := func(err error) error {
		if errors.Is(err, ErrClosed) || errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	}
	before := holdings(t, dir)
	c := crowd{t: t}
	for role := range 5 {
		c.loop(func(i int) error {
			f := current.Load()
			if f == nil {
				return nil
			}
			switch role {
			case 0:
				return expected(f.AddBatch(keyRange(1e6+i%100*500, 1e6+i%100*500+500)))
			case 1:
				l, err := f.NewLoader()
				if err == nil {
					err = commit(l, keys[:100])
				}
				return cmp.Or(expected(err), expected(f.Sync()), expected(f.Merge(context.Background())))
			}
			return expected(checkAcknowledged(f, keys, len(keys), i))
		})
	}
	for round := range 12 {
		s, err := Open(dir, &Options{Memory: 2 << 20})
		must(t, err)
		for i := range 2 {
			f := create(t, s, fmt.Sprint(round, i), Config{Kind: allKinds[round%3]})
			load(t, f, keys[:1000])
			must(t, f.AddBatch(keys[1000:]))
			current.Store(f)
			if time.Sleep(3 * time.Millisecond); i == 0 {
				must(t, s.DeleteFilter(f.Name()))
			}
		}
		must(t, s.Close())
		if now := holdings(t, dir); now != before {
			t.Fatalf("after Close the process still has:\n%s", now)
		}
	}
	c.stop()
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(time.Millisecond) {
		stacks := make([]byte, 1<<20)
		text := string(stacks[:runtime.Stack(stacks, true)])
		if !strings.Contains(text, "created by github.com/filterstore/filterstore") {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("goroutines outlive Close:\n%s", text)
		}
	}
}

// holdings lists this process's descriptors and mappings of files below dir, where /proc tells.
func holdings(t *testing.T, dir string) string {
	t.Helper()
	maps, _ := os.ReadFile("/proc/self/maps")
	lines := strings.Split(string(maps), "\n")
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	must(t, err)
	for _, fd := range descriptors {
		target, _ := os.Readlink(fd)
		lines = append(lines, target)
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, dir) }), "\n")
}

func TestCloseReturnsAllMemory(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		s := openStore(t, t.TempDir(), Options{Memory: 4 << 20})
		idle := s.budget.Used()
		f := create(t, s, "f", Config{Kind: kind, Capacity: 1e6})
		must(t, f.AddBatch(keyRange(0, 300_000)))
		l, err := s.Rebuild("f", f.Config())
		must(t, err)
		must(t, errors.Join(l.AddBatch(keyRange(0, 300_000)), f.AddUint64(1), s.Close()))
		if used := s.budget.Used(); used != idle || dataBytes(t, s, "*.tmp") != 0 {
			t.Errorf("%d bytes of memory and %d of scratch files are left", used-idle, dataBytes(t, s, "*.tmp"))
		}
	})
}

func TestStoreSyncsAndMergesByItself(t *testing.T) {
	t.Parallel()
	f := create(t, newStore(t), "f", Config{})
	must(t, f.AddBatch(keyRange(0, 5000)))
	added := time.Now()
	must(t, osfs.Retry(time.Minute, func() (bool, error) {
		stats := statsOf(t, f)
		if stats.LastSync.After(added) && stats.PendingKeys == 0 && stats.Merges == 1 {
			return true, nil
		}
		return false, fmt.Errorf("still %+v", stats)
	}))
}

func TestBackgroundFailureIsLoggedAndReturned(t *testing.T) {
	var (
		broken atomic.Bool
		log    syncBuffer
	)
	s := openStore(t, t.TempDir(), Options{Memory: 1 << 20, Logger: slog.New(slog.NewTextHandler(&log, nil)), fs: osfs.FS{Hook: func(e osfs.Event) error {
		if broken.Load() && e.Op == osfs.OpWrite && strings.HasSuffix(e.Path, folder.SegmentExt) {
			return syscall.ENOSPC
		}
		return nil
	}}})
	f, keys := create(t, s, "f", Config{}), keyRange(0, 40_000) // more than one table takes
	broken.Store(true)
	reported := f.AddBatch(keys)
	must(t, osfs.Retry(time.Minute, func() (bool, error) {
		if strings.Contains(log.String(), "background merge failed") {
			return true, nil
		}
		return false, errors.New("nothing was logged")
	}))
	broken.Store(false)
	wantError(t, cmp.Or(reported, f.Sync()), syscall.ENOSPC)
	must(t, f.AddBatch(keys))
	merge(t, f)
	wantAll(t, f, keys)
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func TestUnionKeepsABackgroundFailure(t *testing.T) {
	s := newStore(t)
	f := create(t, s, "f", Config{})
	f.failed("merge", syscall.EIO)
	must(t, f.Union(t.Context(), create(t, s, "g", Config{})))
	wantError(t, f.Sync(), syscall.EIO)
}
