package storetest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/filterstore/filterstore"
)

func eachHashedKind(t *testing.T, test func(t *testing.T, kind filterstore.Kind)) {
	for _, kind := range []filterstore.Kind{filterstore.Bloom, filterstore.Counting} {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

func TestRateOfTinyFilters(t *testing.T) {
	strangers := KeyRange(1e6, 1.3e6)
	eachHashedKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := NewStore(t)
		for _, n := range []int{1, 2, 10, 100} {
			f := Create(t, s, fmt.Sprint(n), filterstore.Config{Kind: kind, Capacity: uint64(n), FPRate: 1e-7})
			Load(t, f, KeyRange(0, n))
			if WantAll(t, f, KeyRange(0, n)); Hits(t, f, strangers) > 2 {
				t.Errorf("capacity %d: %d hits", n, Hits(t, f, strangers))
			}
		}
	})
}

func TestRateOfRegularKeys(t *testing.T) {
	const n = 200_000
	var sharded [][]byte // as if by a caller who gives this filter one hash in sixteen
	for _, key := range KeyRange(0, 17*2*n) {
		if xxhash.Sum64(key)>>60 == 3 {
			sharded = append(sharded, key)
		}
	}
	s := NewStore(t)
	for name, key := range map[string]func(i int) []byte{
		"binary":  func(i int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(i)) },
		"decimal": func(i int) []byte { return fmt.Append(nil, i) },
		"prefix":  func(i int) []byte { return fmt.Append(bytes.Repeat([]byte("https://example.org/"), 4), i) },
		"sharded": func(i int) []byte { return sharded[i] },
	} {
		keys := make([][]byte, 2*n)
		for i := range keys {
			keys[i] = key(i)
		}
		f := Create(t, s, name, filterstore.Config{Capacity: n})
		Load(t, f, keys[:n])
		WantAll(t, f, keys[:n])
		if got, stats := Hits(t, f, keys[n:]), StatsOf(t, f); got > n/100 || stats.Layers != 1 || math.Abs(float64(got)/n/stats.FPRate-1) > 0.15 {
			t.Errorf("%s: %d false positives; %+v", name, got, stats)
		}
	}
}

func TestRateThroughGrowth(t *testing.T) {
	keys, strangers := KeyRange(0, 1e6), KeyRange(2e6, 2.2e6)
	eachHashedKind(t, func(t *testing.T, kind filterstore.Kind) {
		for _, capacity := range []uint64{100, 0} {
			s := OpenStore(t, t.TempDir(), Options{SegmentPages: 64})
			f := Create(t, s, "f", filterstore.Config{Kind: kind, Capacity: capacity})
			for from, to := 0, 50; from < len(keys); from, to = to, min(2*to, len(keys)) {
				Must(t, f.AddBatch(keys[from:to]))
				if Merge(t, f); to == 25_600 {
					s, f = Reopen(t, s, "f")
				}
				if got, stats := Hits(t, f, strangers), StatsOf(t, f); got > len(strangers)/100 || stats.FPRate > 0.01 || stats.Layers > 7 {
					t.Fatalf("capacity %d, %d keys: %d false positives; %+v", capacity, to, got, stats)
				}
			}
			WantAll(t, f, keys)
		}
	})
}

func TestPlan(t *testing.T) {
	eachHashedKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := NewStore(t)
		for _, p := range []float64{0.99, 1e-2, 1e-6} {
			cfg := filterstore.Config{Kind: kind, Capacity: 300_000, FPRate: p}
			plan, err := filterstore.Plan(cfg)
			Must(t, err)
			f := Create(t, s, fmt.Sprint(p), cfg)
			Load(t, f, KeyRange(0, 300_000))
			stats := StatsOf(t, f)
			predicted, err := filterstore.PredictRate(cfg, 300_000)
			if Must(t, err); predicted != plan.FPRate || predicted > p || stats.Layers != 1 {
				t.Errorf("rate %g: predicted %g; %+v; %+v", p, predicted, plan, stats)
			}
			if p < 0.5 && (math.Abs(float64(stats.Bytes)/float64(plan.Bytes)-1) > 0.03 || math.Abs(stats.FPRate/predicted-1) > 0.05) {
				t.Errorf("rate %g: %+v; %+v", p, plan, stats)
			}
			if kind == filterstore.Counting && p < 0.5 && 8*float64(stats.Bytes)/300_000 > math.Log2(1/p)+2.6 {
				t.Errorf("rate %g: %d bytes", p, stats.Bytes)
			}
			if grown, err := filterstore.PredictRate(cfg, 1e10); err != nil || grown > p || grown < predicted {
				t.Errorf("rate %g, grown: %g, %v", p, grown, err)
			}
		}
	})
	for cfg, want := range map[filterstore.Config][2]int64{{Capacity: 1e10, FPRate: 1e-8}: {48e9, 54e9}, {Capacity: 3, FPRate: 0.99}: {4096, 4200}} {
		if plan, err := filterstore.Plan(cfg); err != nil || plan.Bytes < want[0] || plan.Bytes > want[1] {
			t.Errorf("%+v: %+v, %v", cfg, plan, err)
		}
	}
	if plan := filterstore.PlanExact(5e9, 7e9); plan.Bytes < 875e6 || plan.Bytes > 900e6 {
		t.Errorf("PlanExact: %+v", plan)
	}
}

func TestFixed(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := NewStore(t)
		cfg := filterstore.Config{Kind: kind, Capacity: 5000, Fixed: true}
		f, keys := Create(t, s, "f", cfg), KeyRange(0, 6000)
		Load(t, f, keys[:1000])
		accepted := 1000
		for ; f.Add(keys[accepted]) == nil; accepted++ {
			if accepted == 3000 {
				s, f = Reopen(t, s, "f")
			}
		}
		if accepted < 5000 || accepted > 5060 || Removes(kind) && accepted != 5000 {
			t.Errorf("accepted %d keys", accepted)
		}
		Merge(t, f)
		WantError(t, f.AddBatch(keys[accepted:]), filterstore.ErrFull)
		l, err := f.NewLoader()
		Must(t, err)
		WantError(t, Commit(l, keys[accepted:]), filterstore.ErrFull)
		if kind != filterstore.Counting {
			Must(t, f.Add(keys[0]))
		}
		if Removes(kind) {
			Must(t, f.Remove(keys[0]))
			Must(t, f.Add(keys[0]))
		}
		WantAll(t, f, keys[:accepted])
		WantRate(t, f, KeyRange(1e6, 1.1e6))
		Load(t, Create(t, s, "to the brim", cfg), keys[:5000])
	})
}

func TestHashesRunOut(t *testing.T) {
	f, keys := Create(t, NewStore(t), "f", filterstore.Config{FPRate: 2e-14}), KeyRange(0, 100_000)
	WantError(t, f.AddBatch(keys), filterstore.ErrFull)
	WantAll(t, f, keys[:90_000])
}

func TestRepeatsTakeNoSpace(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := NewStore(t)
		f, keys := Create(t, s, "one", filterstore.Config{Kind: kind, Capacity: 100}), KeyRange(0, 200_000)
		for range 100_000 {
			Must(t, f.Add(keys[0]))
		}
		s, f = Reopen(t, s, "one")
		if n, err := f.Count(keys[0]); err != nil || n != map[filterstore.Kind]uint64{filterstore.Bloom: 1, filterstore.Static: 1, filterstore.Exact: 1, filterstore.Counting: 100_000}[kind] || DataBytes(t, s, "*") > 8192 {
			t.Errorf("count %d, %v; %d bytes", n, err, DataBytes(t, s, "*"))
		}
		for _, capacity := range []uint64{200_000, 0} {
			f = Create(t, s, fmt.Sprint(capacity), filterstore.Config{Kind: kind, Capacity: capacity, FPRate: 0.01})
			Load(t, f, nil)
			Load(t, f, slices.Concat(keys, keys))
			Load(t, f, keys)
			// A Counting filter has to store how often it saw each key.
			if WantAll(t, f, keys); StatsOf(t, f).Bytes > map[filterstore.Kind]int64{filterstore.Bloom: 280_000, filterstore.Static: 220_000, filterstore.Exact: 90_000, filterstore.Counting: 700_000}[kind] {
				t.Errorf("capacity %d: %+v", capacity, StatsOf(t, f))
			}
		}
	})
}

func TestAddIfNewRace(t *testing.T) {
	for _, kind := range []filterstore.Kind{filterstore.Bloom, filterstore.Exact} {
		s := OpenStore(t, t.TempDir(), Options{Memory: 1 << 20})
		f, keys := Create(t, s, "f", filterstore.Config{Kind: kind, FPRate: 1e-9}), KeyRange(0, 10_000)
		wins := make([]atomic.Int32, len(keys))
		var group sync.WaitGroup
		for g := range 8 {
			group.Go(func() {
				for at := 0; at < len(keys); at += 100 {
					added, err := f.AddIfNewBatch(nil, keys[at:at+100*(g%2)])
					for i := len(added); i < 100 && err == nil; i++ {
						added = append(added, false)
						added[i], err = f.AddIfNew(keys[at+i])
					}
					if g == 0 && at%2500 == 0 {
						err = errors.Join(err, f.Merge(t.Context()))
					}
					if err != nil {
						t.Error(err)
					}
					for i, ok := range added {
						if ok {
							wins[at+i].Add(1)
						}
					}
				}
			})
		}
		group.Wait()
		for i := range wins {
			if wins[i].Load() != 1 {
				t.Fatalf("%s: key %d was new %d times", kind, i, wins[i].Load())
			}
		}
		WantAll(t, f, keys)
	}
}
