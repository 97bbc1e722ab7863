package storetest

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/filterstore/filterstore"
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
	s = OpenStore(t, t.TempDir(), Options{Memory: memory, SegmentPages: 64, FS: osfs.FS{Hook: func(e osfs.Event) error {
		if s != nil && e.Op == osfs.OpCreate {
			scratchFiles.Add(1)
			mu.Lock()
			defer mu.Unlock()
			disk, bulk = max(disk, DataBytes(t, s, "*")), max(bulk, s.Budget.Used())
		}
		return nil
	}}})
	f, keys := Create(t, s, "f", filterstore.Config{Capacity: n}), KeyRange(0, n)
	Load(t, f, keys)
	stats := StatsOf(t, f)
	if disk > 3*stats.Bytes || bulk > memory || scratchFiles.Load() < 40 || stats.Layers != 1 || DataBytes(t, s, "*.tmp") != 0 {
		t.Errorf("%d bytes of disk, %d of memory, %d files; %+v", disk, bulk, scratchFiles.Load(), stats)
	}
	WantAll(t, f, keys)
	WantRate(t, f, KeyRange(n, n+200_000))
}

func TestLoadsBesideAddsKeepTheRate(t *testing.T) {
	const n = 300_000
	s := OpenStore(t, t.TempDir(), Options{Memory: 2 << 20, SegmentPages: 16})
	f, keys := Create(t, s, "f", filterstore.Config{Capacity: n}), KeyRange(0, 3*n)
	first, err := f.NewLoader()
	Must(t, err)
	second, err := f.NewLoader()
	Must(t, err)
	Must(t, first.AddBatch(keys[:n-n/5]))
	Must(t, f.AddBatch(keys[n:2*n]))
	Merge(t, f)
	Must(t, Commit(second, keys[2*n:]))
	if Hits(t, f, keys[:n]) > n/100 {
		t.Error("a load shows before its commit")
	}
	Must(t, Commit(first, keys[n-n/5:n]))
	WantAll(t, f, keys)
	WantRate(t, f, KeyRange(3*n, 4*n))
}

func TestRebuild(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := OpenStore(t, t.TempDir(), Options{Memory: 2 << 20})
		old, loaded, during := KeyRange(0, 5000), KeyRange(1e5, 3e5), KeyRange(1e6, 1e6+3000)
		cfg := filterstore.Config{Kind: kind, Capacity: 5000}
		l, err := s.Rebuild("f", cfg)
		Must(t, err)
		_, err = s.Filter("f")
		WantError(t, err, filterstore.ErrNotFound)
		Must(t, Commit(l, old))
		f, err := s.Filter("f")
		Must(t, err)
		Must(t, f.SetCursor([]byte("kept")))
		Must(t, f.AddBatch(KeyRange(5000, 6000)))
		seen, err := OpenStore(t, s.Dir, Options{ReadOnly: true}).Filter("f")
		Must(t, err)

		_, err = s.Rebuild("f", filterstore.Config{Kind: kind, Keys: "phone:CN"})
		WantError(t, err, filterstore.ErrConfigMismatch)
		cfg.Capacity, cfg.FPRate = 210_000, 1e-6
		l, err = s.Rebuild("f", cfg)
		Must(t, err)
		_, err = s.Rebuild("f", cfg)
		WantError(t, err, filterstore.ErrLocked)
		Must(t, l.AddBatch(loaded))
		for i, lot := range slices.Collect(slices.Chunk(during, 1000)) {
			if Must(t, f.AddBatch(lot)); i < 2 {
				Merge(t, f)
			}
		}
		if Removes(kind) {
			Must(t, f.RemoveBatch(slices.Concat(old[:100], during[:100])))
			old, during = slices.Concat(old[100:], during[:100]), during[100:]
		}
		WantAll(t, seen, KeyRange(100, 6000))
		Must(t, l.Commit())

		check := func(f *filterstore.Filter) {
			WantAll(t, f, slices.Concat(loaded, during))
			cursor, err := f.Cursor()
			if stale := Hits(t, f, slices.Concat(old, KeyRange(5000, 6000))); stale > 0 || f.Config().Capacity != 210_000 || string(cursor) != "kept" {
				t.Errorf("%d old keys; %+v; cursor %q, %v", stale, f.Config(), cursor, err)
			}
		}
		check(f)
		check(seen)
		if got, want := DataBytes(t, s, "*"), StatsOf(t, f).Bytes; got > want+want/50+4096 {
			t.Errorf("%d bytes on disk for a filter of %d", got, want)
		}
		_, f = Reopen(t, s, "f")
		check(f)
	})
}

// A load turns keys into bits of the first layer early, and must not lose them when that layer changes.
func TestLoadOutlivesChangesOfTheLayers(t *testing.T) {
	cfg, keys := filterstore.Config{Capacity: 400_000}, KeyRange(0, 300_000)
	for name, change := range map[string]func(*Store, *filterstore.Filter) error{
		"empty union": func(s *Store, f *filterstore.Filter) error { return f.Union(t.Context(), Create(t, s, "g", cfg)) },
		"union": func(s *Store, f *filterstore.Filter) error {
			return f.Union(t.Context(), filled(t, s, cfg, 200_000, 300_000))
		},
		"rebuild": func(s *Store, _ *filterstore.Filter) error {
			l, err := s.Rebuild("f", filterstore.Config{Capacity: 150_000})
			Must(t, err)
			return Commit(l, keys[200_000:])
		},
	} {
		s := OpenStore(t, t.TempDir(), Options{Memory: 1 << 20})
		f := Create(t, s, "f", cfg)
		l, err := f.NewLoader()
		Must(t, err)
		Must(t, l.AddBatch(keys[:200_000]))
		Must(t, change(s, f))
		Must(t, l.Commit())
		if WantAll(t, f, keys[:200_000]); name != "empty union" {
			WantAll(t, f, keys)
		}
		WantRate(t, f, KeyRange(1e6, 1.1e6))
	}
}

func TestCommitsHoldUpNoOtherFilter(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := OpenStore(t, memoryDir(t), Options{Memory: 4 << 20})
		var commits, started sync.WaitGroup
		resume := make(chan struct{})
		for i := range 5 {
			busy := Create(t, s, fmt.Sprint(i), filterstore.Config{Kind: kind})
			l, err := busy.NewLoader()
			Must(t, err)
			Must(t, l.AddBatch(KeyRange(0, 5000)))
			started.Add(1)
			stall := sync.OnceFunc(func() {
				started.Done()
				<-resume
			})
			commits.Go(func() {
				if err := l.CommitContext(filterstore.WithProgress(t.Context(), func(_, _ int64) { stall() })); err != nil {
					t.Error(err)
				}
			})
			started.Wait()
			promptly("an add beside its own filter's commit", func() { Must(t, busy.AddBatch(KeyRange(0, 60_000))) })
		}
		f, keys := Create(t, s, "f", filterstore.Config{Kind: kind}), KeyRange(0, 400_000)
		promptly("an add beside other filters' commits", func() { Must(t, f.AddBatch(keys)) })
		close(resume)
		commits.Wait()
		WantAll(t, f, keys)
	})
}
