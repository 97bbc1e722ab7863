package storetest

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/osfs"
)

// The rate is high, so that the mirror often takes a new key for one that it has.
var mirrorConfig = filterstore.Config{Capacity: 200_000, FPRate: 0.1}

// awaitMirror returns once the store holds memory for a copy of the filter's layer.
func awaitMirror(t *testing.T, s *Store, f *filterstore.Filter, keys [][]byte) {
	t.Helper()
	plan, err := filterstore.Plan(f.Config())
	Must(t, err)
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		_, err := f.AddIfNewBatch(nil, keys)
		Must(t, err)
		WantAll(t, f, keys)
		if memoryHeld(s) >= plan.Bytes*9/10 {
			return
		}
	}
	t.Fatal("the filter got no mirror")
}

// A key that the mirror calls seen need not be journaled, but must not be absent from the files.
func TestMirrorAgreesWithTheFiles(t *testing.T) {
	t.Parallel()
	for name, total := range map[string]int{"within capacity": 120_000, "past capacity": 260_000} {
		t.Run(name, func(t *testing.T) {
			s := OpenStore(t, memoryDir(t), Options{SegmentPages: 8})
			f, keys := Create(t, s, "f", mirrorConfig), KeyRange(0, total)
			seen := FilterOf(t, OpenStore(t, s.Dir, Options{ReadOnly: true}), "f")
			awaitMirror(t, s, f, keys[:100])
			for i, lot := range slices.Collect(slices.Chunk(keys, 10_000)) {
				_, err := f.AddIfNewBatch(nil, lot[:6000])
				Must(t, err)
				Must(t, f.AddBatch(lot[6000:7000]))
				for _, key := range lot[7000:] {
					_, err := f.AddIfNew(key)
					Must(t, err)
				}
				WantAll(t, f, lot)
				WantAll(t, seen, lot)
				if i == 5 {
					Merge(t, f)
				}
			}
			again, err := f.AddIfNewBatch(nil, keys)
			Must(t, err)
			if i := slices.Index(again, true); i >= 0 {
				t.Errorf("key %d is new a second time", i)
			}
			WantAll(t, seen, keys)
			_, f = Reopen(t, s, "f")
			WantAll(t, f, keys)
			WantRate(t, f, KeyRange(1e6, 1.05e6))
		})
	}
}

func TestAddIfNewBesideAMirrorAsksRunsAndEarlierLayers(t *testing.T) {
	for name, loads := range map[string][]int{"run": {100_000, 100_050}, "earlier layer": {250_000}} {
		t.Run(name, func(t *testing.T) {
			f, from := Create(t, OpenStore(t, memoryDir(t), Options{SegmentPages: 8}), "f", mirrorConfig), 0
			for _, to := range loads {
				Load(t, f, KeyRange(from, to))
				from = to
			}
			known := slices.Concat(KeyRange(0, 50), KeyRange(from-50, from))
			for i, fresh := range KeyRange(from, from+20_000) { // these have a mirror built
				_, err := f.AddIfNew(fresh)
				Must(t, err)
				added, err := f.AddIfNew(known[i%len(known)])
				if added || err != nil {
					t.Fatalf("the key %s was loaded, and AddIfNew gives %v, %v", known[i%len(known)], added, err)
				}
			}
		})
	}
}

func TestMirrorFollowsWholesaleChanges(t *testing.T) {
	s := OpenStore(t, memoryDir(t), Options{SegmentPages: 8})
	f, other := Create(t, s, "f", mirrorConfig), Create(t, s, "other", mirrorConfig)
	Load(t, other, KeyRange(30_000, 40_000))
	awaitMirror(t, s, f, KeyRange(0, 100))
	Load(t, f, KeyRange(100, 150))
	WantAll(t, f, KeyRange(0, 150))
	awaitMirror(t, s, f, KeyRange(150, 250))
	Load(t, f, KeyRange(250, 29_900))
	WantAll(t, f, KeyRange(0, 29_900))
	awaitMirror(t, s, f, KeyRange(29_900, 30_000))
	Must(t, f.Union(t.Context(), other))
	WantAll(t, f, KeyRange(0, 40_000))

	awaitMirror(t, s, f, KeyRange(40_000, 40_100))
	l, err := s.Rebuild("f", mirrorConfig)
	Must(t, err)
	// These keys are in the old contents, so only the rebuild needs them journaled.
	Must(t, f.AddBatch(KeyRange(0, 500)))
	_, err = f.AddIfNewBatch(nil, KeyRange(50_000, 50_100))
	Must(t, err)
	Must(t, Commit(l, KeyRange(500, 1000)))
	WantAll(t, f, KeyRange(0, 1000))
	WantRate(t, f, KeyRange(1000, 40_000))
}

func TestSingleLookupsEarnAMirror(t *testing.T) {
	t.Parallel()
	s := OpenStore(t, memoryDir(t), Options{SegmentPages: 8})
	f, keys := Create(t, s, "f", filterstore.Config{Capacity: 200_000}), KeyRange(0, 200_000)
	Load(t, f, keys[:150_000])
	strangers := KeyRange(1e6, 1.1e6)
	before := Hits(t, f, strangers)
	for deadline := time.Now().Add(time.Minute); memoryHeld(s) == 0; {
		if time.Now().After(deadline) {
			t.Fatal("the filter got no mirror")
		}
		for _, key := range keys[:150_000] {
			if found, err := f.Has(key); !found || err != nil {
				t.Fatalf("Has(%s) = %v, %v", key, found, err)
			}
		}
	}
	if after := Hits(t, f, strangers); after != before {
		t.Errorf("the files have %d false positives, and the mirror %d", before, after)
	}
	for _, key := range keys[150_000:151_000] {
		Must(t, f.Add(key))
		WantAll(t, f, [][]byte{key})
	}
	Merge(t, f)
	for deadline := time.Now().Add(time.Minute); memoryHeld(s) > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the idle filter keeps its mirror")
		}
	}
	WantAll(t, f, keys[:151_000])
}

func TestFlushRightAfterAMirrorIsBuiltLosesNoKey(t *testing.T) {
	var loaded, copying atomic.Bool
	proceed := make(chan struct{})
	s := OpenStore(t, memoryDir(t), Options{FS: osfs.FS{Hook: func(e osfs.Event) error {
		if e.Op == osfs.OpRead && loaded.Load() && !copying.Swap(true) { // lookups only map segments
			<-proceed
		}
		return nil
	}}})
	f, keys, later := Create(t, s, "f", mirrorConfig), KeyRange(0, 50_000), KeyRange(50_000, 50_100)
	Load(t, f, keys)
	loaded.Store(true)
	for i, deadline := 0, time.Now().Add(time.Minute); !copying.Load() && time.Now().Before(deadline); i++ {
		_, err := f.Has(keys[i%len(keys)])
		Must(t, err)
	}
	err := f.AddBatch(later)
	close(proceed)
	Must(t, err)
	if !copying.Load() {
		t.Fatal("the filter got no mirror")
	}
	Merge(t, f)
	WantAll(t, f, later)
}

func TestMirrorRacesLookupsAndMerges(t *testing.T) {
	s := OpenStore(t, memoryDir(t), Options{SegmentPages: 8})
	f, keys := Create(t, s, "f", mirrorConfig), KeyRange(0, 240_000)
	seen := FilterOf(t, OpenStore(t, s.Dir, Options{ReadOnly: true}), "f")
	awaitMirror(t, s, f, keys[:100])
	var acknowledged atomic.Int64
	c := crowd{t: t}
	for _, handle := range []*filterstore.Filter{f, seen} {
		c.loop(func(i int) error { return checkAcknowledged(handle, keys, int(acknowledged.Load()), i) })
	}
	c.loop(func(int) error {
		time.Sleep(5 * time.Millisecond)
		return f.Merge(t.Context())
	})
	for lot := range slices.Chunk(keys, 500) {
		_, err := f.AddIfNewBatch(nil, lot)
		Must(t, err)
		acknowledged.Add(int64(len(lot)))
	}
	c.stop()
	_, f = Reopen(t, s, "f")
	WantAll(t, f, keys)
}
