package filterstore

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
)

func eachHashedKind(t *testing.T, test func(t *testing.T, kind Kind)) {
	for _, kind := range []Kind{Bloom, Counting} {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

func TestRateOfTinyFilters(t *testing.T) {
	strangers := keyRange(1e6, 1.3e6)
	eachHashedKind(t, func(t *testing.T, kind Kind) {
		s := newStore(t)
		for _, n := range []int{1, 2, 10, 100} {
			f := create(t, s, fmt.Sprint(n), Config{Kind: kind, Capacity: uint64(n), FPRate: 1e-7})
			load(t, f, keyRange(0, n))
			if wantAll(t, f, keyRange(0, n)); hits(t, f, strangers) > 2 {
				t.Errorf("capacity %d: %d hits", n, hits(t, f, strangers))
			}
		}
	})
}

func TestRateOfRegularKeys(t *testing.T) {
	const n = 200_000
	var sharded [][]byte // as if by a caller who gives this filter one hash in sixteen
	for _, key := range keyRange(0, 17*2*n) {
		if xxhash.Sum64(key)>>60 == 3 {
			sharded = append(sharded, key)
		}
	}
	s := newStore(t)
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
		f := create(t, s, name, Config{Capacity: n})
		load(t, f, keys[:n])
		wantAll(t, f, keys[:n])
		if got, stats := hits(t, f, keys[n:]), statsOf(t, f); got > n/100 || stats.Layers != 1 || math.Abs(float64(got)/n/stats.FPRate-1) > 0.15 {
			t.Errorf("%s: %d false positives; %+v", name, got, stats)
		}
	}
}

func TestRateThroughGrowth(t *testing.T) {
	keys, strangers := keyRange(0, 1e6), keyRange(2e6, 2.2e6)
	eachHashedKind(t, func(t *testing.T, kind Kind) {
		for _, capacity := range []uint64{100, 0} {
			s := openStore(t, t.TempDir(), Options{segmentPages: 64})
			f := create(t, s, "f", Config{Kind: kind, Capacity: capacity})
			for from, to := 0, 50; from < len(keys); from, to = to, min(2*to, len(keys)) {
				must(t, f.AddBatch(keys[from:to]))
				if merge(t, f); to == 25_600 {
					s, f = reopen(t, s, "f")
				}
				if got, stats := hits(t, f, strangers), statsOf(t, f); got > len(strangers)/100 || stats.FPRate > 0.01 || stats.Layers > 7 {
					t.Fatalf("capacity %d, %d keys: %d false positives; %+v", capacity, to, got, stats)
				}
			}
			wantAll(t, f, keys)
		}
	})
}

func TestPlan(t *testing.T) {
	eachHashedKind(t, func(t *testing.T, kind Kind) {
		s := newStore(t)
		for _, p := range []float64{0.99, 1e-2, 1e-6} {
			cfg := Config{Kind: kind, Capacity: 300_000, FPRate: p}
			plan, err := Plan(cfg)
			must(t, err)
			f := create(t, s, fmt.Sprint(p), cfg)
			load(t, f, keyRange(0, 300_000))
			stats := statsOf(t, f)
			predicted, err := PredictRate(cfg, 300_000)
			if must(t, err); predicted != plan.FPRate || predicted > p || stats.Layers != 1 {
				t.Errorf("rate %g: predicted %g; %+v; %+v", p, predicted, plan, stats)
			}
			if p < 0.5 && (math.Abs(float64(stats.Bytes)/float64(plan.Bytes)-1) > 0.03 || math.Abs(stats.FPRate/predicted-1) > 0.05) {
				t.Errorf("rate %g: %+v; %+v", p, plan, stats)
			}
			if kind == Counting && p < 0.5 && 8*float64(stats.Bytes)/300_000 > math.Log2(1/p)+2.6 {
				t.Errorf("rate %g: %d bytes", p, stats.Bytes)
			}
			if grown, err := PredictRate(cfg, 1e10); err != nil || grown > p || grown < predicted {
				t.Errorf("rate %g, grown: %g, %v", p, grown, err)
			}
		}
	})
	for cfg, want := range map[Config][2]int64{{Capacity: 1e10, FPRate: 1e-8}: {48e9, 54e9}, {Capacity: 3, FPRate: 0.99}: {4096, 4200}} {
		if plan, err := Plan(cfg); err != nil || plan.Bytes < want[0] || plan.Bytes > want[1] {
			t.Errorf("%+v: %+v, %v", cfg, plan, err)
		}
	}
	if plan := PlanExact(5e9, 7e9); plan.Bytes < 875e6 || plan.Bytes > 900e6 {
		t.Errorf("PlanExact: %+v", plan)
	}
}

func TestFixed(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		s := newStore(t)
		cfg := Config{Kind: kind, Capacity: 5000, Fixed: true}
		f, keys := create(t, s, "f", cfg), keyRange(0, 6000)
		load(t, f, keys[:1000])
		accepted := 1000
		for ; f.Add(keys[accepted]) == nil; accepted++ {
			if accepted == 3000 {
				s, f = reopen(t, s, "f")
			}
		}
		if accepted < 5000 || accepted > 5060 || kind != Bloom && accepted != 5000 {
			t.Errorf("accepted %d keys", accepted)
		}
		merge(t, f)
		wantError(t, f.AddBatch(keys[accepted:]), ErrFull)
		l, err := f.NewLoader()
		must(t, err)
		wantError(t, commit(l, keys[accepted:]), ErrFull)
		if kind != Counting {
			must(t, f.Add(keys[0]))
		}
		if kind != Bloom {
			must(t, f.Remove(keys[0]))
			must(t, f.Add(keys[0]))
		}
		wantAll(t, f, keys[:accepted])
		wantRate(t, f, keyRange(1e6, 1.1e6))
		load(t, create(t, s, "to the brim", cfg), keys[:5000])
	})
}

func TestHashesRunOut(t *testing.T) {
	f, keys := create(t, newStore(t), "f", Config{FPRate: 2e-14}), keyRange(0, 100_000)
	wantError(t, f.AddBatch(keys), ErrFull)
	wantAll(t, f, keys[:90_000])
}

func TestRepeatsTakeNoSpace(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		s := newStore(t)
		f, keys := create(t, s, "one", Config{Kind: kind, Capacity: 100}), keyRange(0, 200_000)
		for range 100_000 {
			must(t, f.Add(keys[0]))
		}
		s, f = reopen(t, s, "one")
		if n, err := f.Count(keys[0]); err != nil || n != map[Kind]uint64{Bloom: 1, Exact: 1, Counting: 100_000}[kind] || dataBytes(t, s, "*") > 8192 {
			t.Errorf("count %d, %v; %d bytes", n, err, dataBytes(t, s, "*"))
		}
		for _, capacity := range []uint64{200_000, 0} {
			f = create(t, s, fmt.Sprint(capacity), Config{Kind: kind, Capacity: capacity, FPRate: 0.01})
			load(t, f, nil)
			load(t, f, slices.Concat(keys, keys))
			load(t, f, keys)
			// A Counting filter has to store how often it saw each key.
			if wantAll(t, f, keys); statsOf(t, f).Bytes > map[Kind]int64{Bloom: 280_000, Exact: 90_000, Counting: 700_000}[kind] {
				t.Errorf("capacity %d: %+v", capacity, statsOf(t, f))
			}
		}
	})
}

func TestAddIfNewRace(t *testing.T) {
	for _, kind := range []Kind{Bloom, Exact} {
		s := openStore(t, t.TempDir(), Options{Memory: 1 << 20})
		f, keys := create(t, s, "f", Config{Kind: kind, FPRate: 1e-9}), keyRange(0, 10_000)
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
		wantAll(t, f, keys)
	}
}
