//go:build linux

package storetest

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
)

func TestTenThousandFilters(t *testing.T) {
	filters, memory := 10_000, int64(32<<20)
	if testing.Short() {
		filters = 1500
	}
	var limit syscall.Rlimit
	Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: min(1024, limit.Max), Max: limit.Max}))
	defer func() { Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	// Syncs are nearly all that this test would wait for on a disk.
	dir, err := os.MkdirTemp("/dev/shm", "filterstore-")
	var space syscall.Statfs_t
	if err != nil || syscall.Statfs(dir, &space) != nil || uint64(space.Bsize)*space.Bavail < 512<<20 {
		os.Remove(dir)
		dir, filters = t.TempDir(), 1500
	}
	t.Cleanup(func() { os.RemoveAll(dir) })

	before := liveHeap()
	s := OpenStore(t, dir, Options{Memory: memory})
	keysOf := func(i int) [][]byte { return KeyRange(i*1000, i*1000+20+i%10/9*600) }
	for i := range filters {
		Must(t, Create(t, s, fmt.Sprint("user/", i), filterstore.Config{Kind: AllKinds[i%len(AllKinds)], Capacity: 1000}).AddBatch(keysOf(i)))
	}
	for _, readOnly := range []bool{false, true} {
		if readOnly {
			Must(t, s.Close())
			s = OpenStore(t, dir, Options{Memory: memory, ReadOnly: true})
		}
		for i := range filters {
			f, err := s.Filter(fmt.Sprint("user/", i))
			Must(t, err)
			WantAll(t, f, keysOf(i))
		}
		s.Commits.Lock() // stops background merges, whose garbage would count as live
		heap, used := liveHeap()-before, s.Budget.Used()
		s.Commits.Unlock()
		if used > memory || heap > used+int64(filters)<<11 { // each handle takes about 2 KiB
			t.Errorf("%d bytes of the budget and %d of the heap are in use", used, heap)
		}
	}
	Must(t, s.Close())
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
	s := OpenStore(t, t.TempDir(), Options{Memory: memory})
	var filters []*filterstore.Filter
	for i := range 30 {
		filters = append(filters, Create(t, s, fmt.Sprint(i), filterstore.Config{Kind: AllKinds[i%len(AllKinds)]}))
	}
	keys := KeyRange(0, 60_000) // all together take three times the budget
	for lot := range slices.Chunk(keys, 5000) {
		for _, f := range filters {
			if Must(t, f.AddBatch(lot)); s.Budget.Used() > memory+1<<20 {
				t.Fatalf("%d bytes in use", s.Budget.Used())
			}
		}
	}
	for _, f := range filters {
		WantAll(t, f, keys)
	}
}

// BenchmarkCreateFilter shows whether creating slows as filters accumulate.
func BenchmarkCreateFilter(b *testing.B) {
	s := NewStore(b)
	var tenths [10]time.Duration
	for i := range b.N {
		start := time.Now()
		Create(b, s, fmt.Sprint("user/", i), filterstore.Config{})
		tenths[10*i/b.N] += time.Since(start)
	}
	b.ReportMetric(10*float64(tenths[0])/float64(b.N), "ns/first-tenth")
	b.ReportMetric(10*float64(tenths[9])/float64(b.N), "ns/last-tenth")
}
