package filterstore

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/filterstore/filterstore/internal/osfs"
)

func TestLoadKeepsToMemoryAndDisk(t *testing.T) {
	const n, memory = 2_000_000, 1 << 20
	var (
		s            *Store
		mu           sync.Mutex
		disk, bulk   int64
		scratchFiles atomic.Int32
	)
	s = openStore(t, t.TempDir(), Options{Memory: memory, segmentPages: 64, fs: osfs.FS{Hook: func(e osfs.Event) error {
		if s != nil && e.Op == osfs.OpCreate {
			scratchFiles.Add(1)
			mu.Lock()
			defer mu.Unlock()
			disk, bulk = max(disk, dataBytes(t, s, "*")), max(bulk, s.budget.Used())
		}
		return nil
	}}})
	f, keys := create(t, s, "f", Config{Capacity: n}), keyRange(0, n)
	load(t, f, keys)
	stats := statsOf(t, f)
	if disk > 3*stats.Bytes || bulk > memory || scratchFiles.Load() < 40 || stats.Layers != 1 || dataBytes(t, s, "*.tmp") != 0 {
		t.Errorf("%d bytes of disk, %d of memory, %d files; %+v", disk, bulk, scratchFiles.Load(), stats)
	}
	wantAll(t, f, keys)
	wantRate(t, f, keyRange(n, n+200_000))
}

func TestLoadsBesideAddsKeepTheRate(t *testing.T) {
	const n = 300_000
	s := openStore(t, t.TempDir(), Options{Memory: 2 << 20, segmentPages: 16})
	f, keys := create(t, s, "f", Config{Capacity: n}), keyRange(0, 3*n)
	first, err := f.NewLoader()
	must(t, err)
	second, err := f.NewLoader()
	must(t, err)
	must(t, first.AddBatch(keys[:n-n/5]))
	must(t, f.AddBatch(keys[n:2*n]))
	merge(t, f)
	must(t, commit(second, keys[2*n:]))
	if hits(t, f, keys[:n]) > n/100 {
		t.Error("a load shows before its commit")
	}
	must(t, commit(first, keys[n-n/5:n]))
	wantAll(t, f, keys)
	wantRate(t, f, keyRange(3*n, 4*n))
}

func TestRebuild(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		s := openStore(t, t.TempDir(), Options{Memory: 2 << 20})
		old, loaded, during := keyRange(0, 5000), keyRange(1e5, 3e5), keyRange(1e6, 1e6+3000)
		cfg := Config{Kind: kind, Capacity: 5000}
		l, err := s.Rebuild("f", cfg)
		must(t, err)
		_, err = s.Filter("f")
		wantError(t, err, ErrNotFound)
		must(t, commit(l, old))
		f, err := s.Filter("f")
		must(t, err)
		must(t, f.SetCursor([]byte("kept")))
		must(t, f.AddBatch(keyRange(5000, 6000)))
		seen, err := openStore(t, s.dir, Options{ReadOnly: true}).Filter("f")
		must(t, err)

		_, err = s.Rebuild("f", Config{Kind: kind, Keys: "phone:CN"})
		wantError(t, err, ErrConfigMismatch)
		cfg.Capacity, cfg.FPRate = 210_000, 1e-6
		l, err = s.Rebuild("f", cfg)
		must(t, err)
		_, err = s.Rebuild("f", cfg)
		wantError(t, err, ErrLocked)
		must(t, l.AddBatch(loaded))
		for i, lot := range slices.Collect(slices.Chunk(during, 1000)) {
			if must(t, f.AddBatch(lot)); i < 2 {
				merge(t, f)
			}
		}
		if kind != Bloom {
			must(t, f.RemoveBatch(slices.Concat(old[:100], during[:100])))
			old, during = slices.Concat(old[100:], during[:100]), during[100:]
		}
		wantAll(t, seen, keyRange(100, 6000))
		must(t, l.Commit())

		check := func(f *Filter) {
			wantAll(t, f, slices.Concat(loaded, during))
			cursor, err := f.Cursor()
			if stale := hits(t, f, slices.Concat(old, keyRange(5000, 6000))); stale > 0 || f.Config().Capacity != 210_000 || string(cursor) != "kept" {
				t.Errorf("%d old keys; %+v; cursor %q, %v", stale, f.Config(), cursor, err)
			}
		}
		check(f)
		check(seen)
		if got, want := dataBytes(t, s, "*"), statsOf(t, f).Bytes; got > want+want/50+4096 {
			t.Errorf("%d bytes on disk for a filter of %d", got, want)
		}
		_, f = reopen(t, s, "f")
		check(f)
	})
}

// A load turns keys into bits of the first layer early, and must not lose them when that layer changes.
func TestLoadOutlivesChangesOfTheLayers(t *testing.T) {
	cfg, keys := Config{Capacity: 400_000}, keyRange(0, 300_000)
	for name, change := range map[string]func(*Store, *Filter) error{
		"empty union": func(s *Store, f *Filter) error { return f.Union(t.Context(), create(t, s, "g", cfg)) },
		"union":       func(s *Store, f *Filter) error { return f.Union(t.Context(), filled(t, s, cfg, 200_000, 300_000)) },
		"rebuild": func(s *Store, _ *Filter) error {
			l, err := s.Rebuild("f", Config{Capacity: 150_000})
			must(t, err)
			return commit(l, keys[200_000:])
		},
	} {
		s := openStore(t, t.TempDir(), Options{Memory: 1 << 20})
		f := create(t, s, "f", cfg)
		l, err := f.NewLoader()
		must(t, err)
		must(t, l.AddBatch(keys[:200_000]))
		must(t, change(s, f))
		must(t, l.Commit())
		if wantAll(t, f, keys[:200_000]); name != "empty union" {
			wantAll(t, f, keys)
		}
		wantRate(t, f, keyRange(1e6, 1.1e6))
	}
}

func TestCommitsHoldUpNoOtherFilter(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		s := openStore(t, memoryDir(t), Options{Memory: 4 << 20})
		var commits, started sync.WaitGroup
		resume := make(chan struct{})
		for i := range 5 {
			busy := create(t, s, fmt.Sprint(i), Config{Kind: kind})
			l, err := busy.NewLoader()
			must(t, err)
			must(t, l.AddBatch(keyRange(0, 5000)))
			started.Add(1)
			stall := sync.OnceFunc(func() {
				started.Done()
				<-resume
			})
			commits.Go(func() {
				if err := l.CommitContext(WithProgress(t.Context(), func(_, _ int64) { stall() })); err != nil {
					t.Error(err)
				}
			})
			started.Wait()
			promptly("an add beside its own filter's commit", func() { must(t, busy.AddBatch(keyRange(0, 60_000))) })
		}
		f, keys := create(t, s, "f", Config{Kind: kind}), keyRange(0, 400_000)
		promptly("an add beside other filters' commits", func() { must(t, f.AddBatch(keys)) })
		close(resume)
		commits.Wait()
		wantAll(t, f, keys)
	})
}
