//go:build linux

package filterstore

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestTenThousandFilters(t *testing.T) {
	filters, memory := 10_000, int64(32<<20)
	if testing.Short() {
		filters = 1500
	}
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: min(1024, limit.Max), Max: limit.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	// Syncs are nearly all that this test would wait for on a disk.
	dir, err := os.MkdirTemp("/dev/shm", "filterstore-")
	var space syscall.Statfs_t
	if err != nil || syscall.Statfs(dir, &space) != nil || uint64(space.Bsize)*space.Bavail < 512<<20 {
		os.Remove(dir)
		dir, filters = t.TempDir(), 1500
	}
	t.Cleanup(func() { os.RemoveAll(dir) })

	before := liveHeap()
	s := openStore(t, dir, Options{Memory: memory})
	keysOf := func(i int) [][]byte { return keyRange(i*1000, i*1000+20+i%10/9*600) }
	for i := range filters {
		must(t, create(t, s, fmt.Sprint("user/", i), Config{Kind: allKinds[i%3], Capacity: 1000}).AddBatch(keysOf(i)))
	}
	for _, readOnly := range []bool{false, true} {
		if readOnly {
			must(t, s.Close())
			s = openStore(t, dir, Options{Memory: memory, ReadOnly: true})
		}
		for i := range filters {
			f, err := s.Filter(fmt.Sprint("user/", i))
			must(t, err)
			wantAll(t, f, keysOf(i))
		}
		s.commitMu.Lock() // stops background merges, whose garbage would count as live
		heap, used := liveHeap()-before, s.budget.Used()
		s.commitMu.Unlock()
		if used > memory || heap > used+int64(filters)<<11 { // each handle takes about 2 KiB
			t.Errorf("%d bytes of the budget and %d of the heap are in use", used, heap)
		}
	}
	must(t, s.Close())
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // pools keep their contents through one collection
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestFiltersShareTheBudget(t *testing.T) {
	const memory = 8 << 20
	s := openStore(t, t.TempDir(), Options{Memory: memory})
	var filters []*Filter
	for i := range 30 {
		filters = append(filters, create(t, s, fmt.Sprint(i), Config{Kind: allKinds[i%3]}))
	}
	keys := keyRange(0, 60_000) // all together take three times the budget
	for lot := range slices.Chunk(keys, 5000) {
		for _, f := range filters {
			if must(t, f.AddBatch(lot)); s.budget.Used() > memory+1<<20 {
				t.Fatalf("%d bytes in use", s.budget.Used())
			}
		}
	}
	for _, f := range filters {
		wantAll(t, f, keys)
	}
}

// BenchmarkCreateFilter shows whether creating slows as filters accumulate.
func BenchmarkCreateFilter(b *testing.B) {
	s := newStore(b)
	var tenths [10]time.Duration
	for i := range b.N {
		start := time.Now()
		create(b, s, fmt.Sprint("user/", i), Config{})
		tenths[10*i/b.N] += time.Since(start)
	}
	b.ReportMetric(10*float64(tenths[0])/float64(b.N), "ns/first-tenth")
	b.ReportMetric(10*float64(tenths[9])/float64(b.N), "ns/last-tenth")
}
