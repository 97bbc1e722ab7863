package storetest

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

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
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
func checkAcknowledged(f *filterstore.Filter, keys [][]byte, n, round int) error {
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
	for _, cfg := range []filterstore.Config{{Capacity: 30_000}, {TTL: time.Hour}, {Kind: filterstore.Counting}, {Kind: filterstore.Exact}, {Kind: filterstore.Static}} {
		s := OpenStore(t, t.TempDir(), Options{Memory: 1 << 20, SegmentPages: 8})
		f, keys := Create(t, s, "f", cfg), KeyRange(0, rounds*2000)
		reader := OpenStore(t, s.Dir, Options{ReadOnly: true})
		seen := FilterOf(t, reader, "f")
		var acknowledged atomic.Int64
		c := crowd{t: t}
		for _, handle := range []*filterstore.Filter{f, f, seen, seen} {
			c.loop(func(i int) error { return checkAcknowledged(handle, keys, int(acknowledged.Load()), i) })
		}
		c.loop(func(i int) error {
			passing := KeyRange(1e6+i%50*100, 1e6+i%50*100+100)
			if err := f.AddBatch(passing); err != nil || !Removes(f.Config().Kind) {
				return err
			}
			return f.RemoveBatch(passing)
		})
		c.loop(func(i int) error {
			time.Sleep(time.Millisecond)
			handle := []*filterstore.Filter{f, seen}[i%2]
			_, err := handle.Stats()
			return errors.Join(err, f.Sync(), f.Merge(t.Context()), handle.Export(t.Context(), io.Discard), []*Store{s, reader}[i%2].Verify(t.Context()))
		})
		for round := range rounds {
			lot := keys[round*2000:][:2000]
			switch round % 3 {
			case 0:
				for _, key := range lot {
					Must(t, f.Add(key))
					acknowledged.Add(1)
				}
			case 1:
				Must(t, f.AddBatch(lot))
			case 2:
				Load(t, f, lot)
			}
			acknowledged.Store(int64(round+1) * 2000)
		}
		c.stop()
		WantAll(t, seen, keys)
	}
}

func TestRebuildIsNeverSeenEmpty(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := NewStore(t)
		f, keys := Create(t, s, "f", filterstore.Config{Kind: kind}), KeyRange(0, 20_000)
		seen, err := OpenStore(t, s.Dir, Options{ReadOnly: true}).Filter("f")
		Must(t, err)
		var acknowledged atomic.Int64
		c := crowd{t: t}
		for _, handle := range []*filterstore.Filter{f, seen} {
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
			l, err := s.Rebuild("f", filterstore.Config{Kind: kind})
			Must(t, err)
			adding.Lock()
			scanned := keys[:acknowledged.Load()]
			adding.Unlock()
			Must(t, Commit(l, scanned))
		}
		c.stop()
	})
}

func TestLifetimeRace(t *testing.T) {
	dir, keys := t.TempDir(), KeyRange(0, 20_000)
	var current atomic.Pointer[filterstore.Filter]
	expected := func(err error) error {
		if errors.Is(err, filterstore.ErrClosed) || errors.Is(err, filterstore.ErrNotFound) {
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
				return expected(f.AddBatch(KeyRange(1e6+i%100*500, 1e6+i%100*500+500)))
			case 1:
				l, err := f.NewLoader()
				if err == nil {
					err = Commit(l, keys[:100])
				}
				return cmp.Or(expected(err), expected(f.Sync()), expected(f.Merge(context.Background())))
			}
			return expected(checkAcknowledged(f, keys, len(keys), i))
		})
	}
	for round := range 12 {
		s, err := Open(dir, &Options{Memory: 2 << 20})
		Must(t, err)
		for i := range 2 {
			f := Create(t, s, fmt.Sprint(round, i), filterstore.Config{Kind: AllKinds[round%len(AllKinds)]})
			Load(t, f, keys[:1000])
			Must(t, f.AddBatch(keys[1000:]))
			current.Store(f)
			if time.Sleep(3 * time.Millisecond); i == 0 {
				Must(t, s.DeleteFilter(f.Name()))
			}
		}
		Must(t, s.Close())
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
	Must(t, err)
	for _, fd := range descriptors {
		target, _ := os.Readlink(fd)
		lines = append(lines, target)
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, dir) }), "\n")
}

func TestCloseReturnsAllMemory(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := OpenStore(t, t.TempDir(), Options{Memory: 4 << 20})
		idle := s.Budget.Used()
		f := Create(t, s, "f", filterstore.Config{Kind: kind, Capacity: 1e6})
		Must(t, f.AddBatch(KeyRange(0, 300_000)))
		l, err := s.Rebuild("f", f.Config())
		Must(t, err)
		Must(t, errors.Join(l.AddBatch(KeyRange(0, 300_000)), f.AddUint64(1), s.Close()))
		if used := s.Budget.Used(); used != idle || DataBytes(t, s, "*.tmp") != 0 {
			t.Errorf("%d bytes of memory and %d of scratch files are left", used-idle, DataBytes(t, s, "*.tmp"))
		}
	})
}

func TestStoreSyncsAndMergesByItself(t *testing.T) {
	t.Parallel()
	f := Create(t, NewStore(t), "f", filterstore.Config{})
	Must(t, f.AddBatch(KeyRange(0, 5000)))
	added := time.Now()
	Must(t, osfs.Retry(time.Minute, func() (bool, error) {
		stats := StatsOf(t, f)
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
	s := OpenStore(t, t.TempDir(), Options{Memory: 1 << 20, Logger: slog.New(slog.NewTextHandler(&log, nil)), FS: osfs.FS{Hook: func(e osfs.Event) error {
		if broken.Load() && e.Op == osfs.OpWrite && strings.HasSuffix(e.Path, format.SegmentExt) {
			return syscall.ENOSPC
		}
		return nil
	}}})
	f, keys := Create(t, s, "f", filterstore.Config{}), KeyRange(0, 40_000) // more than one table takes
	broken.Store(true)
	reported := f.AddBatch(keys)
	Must(t, osfs.Retry(time.Minute, func() (bool, error) {
		if strings.Contains(log.String(), "background merge failed") {
			return true, nil
		}
		return false, errors.New("nothing was logged")
	}))
	broken.Store(false)
	WantError(t, cmp.Or(reported, f.Sync()), syscall.ENOSPC)
	Must(t, f.AddBatch(keys))
	Merge(t, f)
	WantAll(t, f, keys)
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
	var broken atomic.Bool
	s := OpenStore(t, t.TempDir(), Options{Manual: true, FS: osfs.FS{Hook: func(e osfs.Event) error {
		if broken.Load() && e.Op == osfs.OpOpen && strings.HasSuffix(e.Path, format.JournalExt) {
			return syscall.EIO
		}
		return nil
	}}})
	f := Create(t, s, "f", filterstore.Config{})
	Must(t, f.AddString("a"))
	broken.Store(true)
	s.Tick()
	broken.Store(false)
	Must(t, f.Union(t.Context(), Create(t, s, "g", filterstore.Config{})))
	WantError(t, f.Sync(), syscall.EIO)
}
