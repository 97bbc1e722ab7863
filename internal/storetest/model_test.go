package storetest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore"
)

func numberKeys(numbers []uint64) (keys [][]byte) {
	for _, n := range numbers {
		keys = append(keys, strconv.AppendUint(nil, n, 10))
	}
	return keys
}

func numbersOf(t *testing.T, f *filterstore.Filter) (numbers []uint64) {
	t.Helper()
	for n, err := range f.Numbers() {
		Must(t, err)
		numbers = append(numbers, n)
	}
	return numbers
}

// drawNumbers mixes dense, consecutive, random and extreme numbers.
func drawNumbers(r *rand.Rand) []uint64 {
	numbers, style, start := make([]uint64, 1+r.IntN([]int{3, 300, 9000}[r.IntN(3)])), r.IntN(4), r.Uint64N(1<<20)
	for i := range numbers {
		numbers[i] = []uint64{r.Uint64N(40_000), start + uint64(i), r.Uint64(), r.Uint64N(4) - 2}[style]
	}
	return numbers
}

func TestExactEqualsMap(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			s := OpenStore(t, t.TempDir(), Options{Memory: 1 << 20, SegmentPages: 8})
			f, model := Create(t, s, "f", filterstore.Config{Kind: filterstore.Exact}), map[uint64]bool{}
			set := func(numbers []uint64, present bool) {
				for _, n := range numbers {
					if model[n] = true; !present {
						delete(model, n)
					}
				}
			}
			for step := range 60 {
				a, b := drawNumbers(r), drawNumbers(r)
				other := func() *filterstore.Filter {
					g := Create(t, s, fmt.Sprint(step), filterstore.Config{Kind: filterstore.Exact})
					Load(t, g, numberKeys(slices.Concat(a[:len(a)/2], b)))
					Must(t, g.RemoveBatch(numberKeys(b)))
					Must(t, g.AddUint64Batch(a))
					return g
				}
				switch r.IntN(12) {
				case 0, 1, 2:
					Must(t, f.AddUint64Batch(a))
					set(a, true)
				case 3, 4:
					Must(t, f.RemoveBatch(numberKeys(a)))
					set(a, false)
				case 5:
					for i, n := range a[:min(len(a), 500)] {
						was, err := f.RemoveIfPresent(numberKeys(a[i : i+1])[0])
						if Must(t, err); was != model[n] {
							t.Fatalf("step %d: RemoveIfPresent(%d) = %v", step, n, was)
						}
						Must(t, f.AddUint64(n^1))
						set([]uint64{n}, false)
						set([]uint64{n ^ 1}, true)
					}
				case 6:
					l, err := f.NewLoader()
					Must(t, err)
					Must(t, l.RemoveBatch(numberKeys(b)))
					Must(t, Commit(l, numberKeys(a)))
					set(b, false)
					set(a, true)
				case 7:
					Merge(t, f)
				case 8:
					s, f = Reopen(t, s, "f")
				case 9:
					Must(t, f.Union(t.Context(), other()))
					set(a, true)
				case 10:
					Must(t, f.Subtract(t.Context(), other()))
					set(a, false)
				case 11:
					a = append(a, slices.Sorted(maps.Keys(model))[:len(model)*9/10]...)
					Must(t, f.Intersect(t.Context(), other()))
					slices.Sort(a)
					maps.DeleteFunc(model, func(n uint64, _ bool) bool { _, ok := slices.BinarySearch(a, n); return !ok })
				}
				probes := slices.Concat(a, b)
				got, err := f.HasUint64Batch(nil, probes)
				Must(t, err)
				for i, n := range probes {
					if one, _ := f.HasUint64(n); got[i] != model[n] || one != model[n] {
						t.Fatalf("step %d: %d is %v in a batch and %v alone", step, n, got[i], one)
					}
				}
				if count := StatsOf(t, f).Count; count != uint64(len(model)) || step%4 == 3 && !slices.Equal(numbersOf(t, f), slices.Sorted(maps.Keys(model))) {
					t.Fatalf("step %d: counts %d and lists %d numbers, want %d", step, count, len(numbersOf(t, f)), len(model))
				}
			}
		})
	}
}

func TestNumbersOutlivesMerges(t *testing.T) {
	f := Create(t, OpenStore(t, t.TempDir(), Options{SegmentPages: 8}), "f", filterstore.Config{Kind: filterstore.Exact})
	want := []uint64{0, math.MaxUint64}
	for r := rand.New(rand.NewPCG(1, 0)); len(want) < 20_000; {
		want = append(want, r.Uint64()|1)
	}
	Must(t, f.AddUint64Batch(want))
	Merge(t, f)
	var got []uint64
	for n, err := range f.Numbers() {
		if Must(t, err); n%2 == 1 || n == 0 {
			got = append(got, n)
		}
		if len(got)%3000 == 0 && n%2 == 1 {
			Must(t, f.AddUint64(n+1))
			Merge(t, f)
		}
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("got %d numbers, want %d", len(got), len(want))
	}
}

// A loose rate makes prefixes collide all the time, within tiers and across them.
func TestCountingNeverLosesAKey(t *testing.T) {
	for seed := range uint64(3) {
		r := rand.New(rand.NewPCG(seed, 0))
		s := OpenStore(t, t.TempDir(), Options{Memory: 1 << 20, SegmentPages: 8})
		f := Create(t, s, "f", filterstore.Config{Kind: filterstore.Counting, Capacity: 2000, FPRate: 0.3})
		var held [][]byte // each copy of each key
		for step := range 50 {
			from := r.IntN(50_000)
			adds := KeyRange(from, from+r.IntN(200*step+100))
			r.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
			removes := held[:r.IntN(len(held)/3+1)]
			switch r.IntN(4) {
			case 0:
				l, err := f.NewLoader()
				Must(t, err)
				Must(t, l.RemoveBatch(removes))
				Must(t, Commit(l, adds))
			case 1:
				Must(t, f.RemoveBatch(removes))
				Must(t, f.AddBatch(adds))
				Merge(t, f)
			case 2:
				for _, key := range removes {
					Must(t, f.Remove(key))
				}
				Must(t, f.AddBatch(adds))
			case 3:
				Must(t, f.AddBatch(adds))
				Must(t, f.RemoveBatch(removes))
				s, f = Reopen(t, s, "f")
			}
			held = append(held[len(removes):], adds...)
			if WantAll(t, f, held); StatsOf(t, f).Count != uint64(len(held)) {
				t.Fatalf("seed %d, step %d: %+v, want %d keys", seed, step, StatsOf(t, f), len(held))
			}
		}
		WantRate(t, f, KeyRange(1e6, 1.02e6))
		if layers := StatsOf(t, f).Layers; layers < 3 {
			t.Errorf("only %d tiers were tested", layers)
		}
		Must(t, f.RemoveBatch(held))
		if Merge(t, f); StatsOf(t, f).Bytes != 0 {
			t.Errorf("emptied: %+v", StatsOf(t, f))
		}
	}
}

// modelled is a filter with the copies of keys that it must hold at least.
type modelled struct {
	*filterstore.Filter
	mu   sync.Mutex // orders changes and the model, as a database orders its rows
	held [][]byte
}

func (m *modelled) addAndRemove(r *rand.Rand) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if from := r.IntN(3000); r.IntN(2) == 0 || !Removes(m.Config().Kind) {
		keys := KeyRange(from, from+1+r.IntN(40))
		m.held = append(m.held[max(0, len(m.held)-4000):], keys...)
		return cmp.Or(m.AddBatch(keys), missing(m.Filter, m.held))
	}
	cut := len(m.held) - r.IntN(len(m.held)/2+1)
	gone := slices.Clone(m.held[cut:])
	if m.held = m.held[:cut]; m.Config().Kind == filterstore.Exact {
		isGone := map[string]bool{}
		for _, key := range gone {
			isGone[string(key)] = true
		}
		m.held = slices.DeleteFunc(m.held, func(key []byte) bool { return isGone[string(key)] })
	}
	return cmp.Or(m.RemoveBatch(gone), missing(m.Filter, m.held))
}

// changeWholesale loads, joins, rebuilds or replaces.
func (m *modelled) changeWholesale(r *rand.Rand, s *Store, other *filterstore.Filter) error {
	switch ctx := context.Background(); r.IntN(4) {
	case 0:
		from := 10_000 + 1000*r.IntN(1e6) // no removal beside the load names these
		if m.Config().Kind == filterstore.Counting {
			from = r.IntN(3000)
		}
		keys := KeyRange(from, from+[]int{3, 1000}[r.IntN(2)])
		l, err := m.NewLoader()
		if err == nil {
			err = Commit(l, keys)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.held = append(m.held, keys...)
		return err
	case 1:
		if err := m.Union(ctx, other); !errors.Is(err, filterstore.ErrFull) {
			return err
		}
		return nil
	case 2:
		l, err := s.Rebuild(m.Name(), m.Config())
		if err != nil {
			return err
		}
		m.mu.Lock()
		scanned := slices.Clone(m.held)
		m.mu.Unlock()
		return Commit(l, scanned)
	default:
		m.mu.Lock()
		unlock := sync.OnceFunc(m.mu.Unlock)
		defer unlock()
		var export bytes.Buffer // with a key, so that it has more than a header and Replace has begun at its end
		if err := cmp.Or(m.AddUint64(1), m.Export(ctx, &export)); err != nil {
			return err
		}
		start := bytes.NewReader(export.Next(export.Len() - 1))
		return m.Replace(ctx, io.MultiReader(start, pause(func() error { unlock(); return nil }), &export))
	}
}

func TestModelUnderConcurrentChanges(t *testing.T) {
	for _, cfg := range []filterstore.Config{{Capacity: 50_000}, {TTL: time.Hour}, {Kind: filterstore.Counting}, {Kind: filterstore.Exact}, {Kind: filterstore.Static}} {
		t.Logf("%+v", cfg)
		s := OpenStore(t, memoryDir(t), Options{Memory: 4 << 20, SegmentPages: 8})
		var filters [3]modelled
		for i := range filters {
			filters[i].Filter = Create(t, s, fmt.Sprint(i), cfg)
		}
		small := crowd{t: t}
		var wholesale errgroup.Group
		for i := range filters {
			m, seed := &filters[i], firstSeed(t)+uint64(i)
			r, r2 := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			small.loop(func(int) error { return m.addAndRemove(r) })
			wholesale.Go(func() (err error) {
				for step := effort(t, "FILTERSTORE_MODEL_STEPS", 25); step > 0 && err == nil; step-- {
					err = m.changeWholesale(r2, s, filters[(i+1)%len(filters)].Filter)
				}
				return err
			})
		}
		err := wholesale.Wait()
		small.stop()
		Must(t, err)
		for i := range filters {
			Merge(t, filters[i].Filter)
			WantAll(t, filters[i].Filter, filters[i].held)
		}
	}
}
