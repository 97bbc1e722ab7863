package table

import (
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/filterstore/filterstore/internal/osfs"
)

func memoryFor(mode Mode, values int) []byte { return osfs.Bytes(make([]uint64, mode.Bytes(values)/8)) }

func TestEqualsMap(t *testing.T) {
	t.Run("default", testEqualsMap)
	defer func(was bool) { vector = was }(vector)
	vector = false
	t.Run("plain Go", testEqualsMap)
}

func testEqualsMap(t *testing.T) {
	for _, mode := range []Mode{Presence, Latest, Balance} {
		r := rand.New(rand.NewPCG(uint64(mode), 0))
		table, model := New(mode, memoryFor(mode, 1)), map[uint64]int32{}
		for range 300 {
			values, by := make([]uint64, 1+r.IntN(100)), int32(1)
			if mode != Presence && r.IntN(3) == 0 {
				by = -1
			}
			for i := range values {
				values[i] = r.Uint64N(5000) << (r.UintN(2) * 50)
				if mode != Balance {
					model[values[i]] = 0
				}
				model[values[i]] += by
			}
			if table.Room() < len(values) {
				if table = table.Grown(memoryFor(mode, table.Len()+len(values))); table.Room() < len(values) {
					t.Fatalf("mode %d: room for %d, want %d", mode, table.Room(), len(values))
				}
			}
			table.Change(values, by)
			for i := range values {
				values[i] += uint64(i % 2)
			}
			nets := make([]int32, len(values))
			table.Nets(values, nets)
			for i, v := range values {
				if nets[i] != model[v] || table.Net(v) != model[v] {
					t.Fatalf("mode %d: net of %d is %d and %d, want %d", mode, v, nets[i], table.Net(v), model[v])
				}
			}
		}
		if _, hasZero := model[0]; table.Len() != len(model)-int(is(hasZero)) {
			t.Errorf("mode %d: %d slots for %d values", mode, table.Len(), len(model))
		}
		listed := map[uint64]int32{}
		_ = table.Each(func(values []uint64, nets []int32) error {
			for i, v := range values {
				listed[v] += nets[i]
			}
			return nil
		})
		if maps.DeleteFunc(model, func(_ uint64, net int32) bool { return net == 0 }); !maps.Equal(listed, model) {
			t.Errorf("mode %d: lists %d values, want %d", mode, len(listed), len(model))
		}
	}
}

func TestRepeatsAreCounted(t *testing.T) {
	var repeats Repeats
	r := rand.New(rand.NewPCG(1, 0))
	for _, n := range []int{0, 1, 2, 1000, MaxBatch, 7} {
		values, seen := make([]uint64, n), map[uint64]int32{}
		for i := range values {
			values[i] = r.Uint64N(uint64(n)) << 40
		}
		for i, earlier := range repeats.Count(values) {
			if earlier != seen[values[i]] {
				t.Fatalf("value %d of %d stands %d times before, not %d", i, n, seen[values[i]], earlier)
			}
			seen[values[i]]++
		}
	}
}

func BenchmarkTable(b *testing.B) {
	const n = 8 << 20
	r := rand.New(rand.NewPCG(1, 0))
	values, nets := make([]uint64, 2*n), make([]int32, 8192)
	for i := range values {
		values[i] = r.Uint64()
	}
	var adding, finding, findingInFull time.Duration
	for b.Loop() {
		memory, err := osfs.Memory(Presence.Bytes(n))
		if err != nil {
			b.Fatal(err)
		}
		table := New(Presence, memory.Data)
		for at := 0; at < n; at += len(nets) {
			start := time.Now()
			table.Change(values[at:][:len(nets)], 1)
			added := time.Now()
			table.Nets(values[n+at:][:len(nets)], nets)
			adding, finding = adding+added.Sub(start), finding+time.Since(added)
		}
		start := time.Now()
		for at := 0; at < n; at += 200 {
			table.Nets(values[n+at:min(n+at+200, 2*n)], nets)
		}
		findingInFull += time.Since(start)
		memory.Close()
	}
	b.ReportMetric(float64(adding)/n/float64(b.N), "ns/add")
	b.ReportMetric(float64(finding)/n/float64(b.N), "ns/miss")
	b.ReportMetric(float64(findingInFull)/n/float64(b.N), "ns/miss-when-full")
}
