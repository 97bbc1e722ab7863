package storetest

import (
	"bytes"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
)

type fakeClock struct{ nanos atomic.Int64 }

func (c *fakeClock) now() time.Time { return time.Unix(1.7e9, c.nanos.Load()) }

func (c *fakeClock) pass(d time.Duration) { c.nanos.Add(int64(d)) }

func TestWindowKeepsAndForgets(t *testing.T) {
	const ttl, perStep, steps = 40 * time.Minute, 250, 300 // a step is half a TTL, less a little
	var clock fakeClock
	s := OpenStore(t, t.TempDir(), Options{Clock: clock.now})
	f := Create(t, s, "f", filterstore.Config{TTL: ttl, Capacity: 2 * perStep, FPRate: 1e-7})
	keysOf := func(step int) [][]byte { return KeyRange(step*perStep, (step+1)*perStep) }
	for step := range steps {
		Must(t, f.AddBatch(keysOf(step)))
		if step%3 == 0 {
			Merge(t, f)
		}
		if clock.pass(ttl/2 - time.Minute); step%50 == 7 {
			s, f = Reopen(t, s, "f")
		}
		if step < 3 {
			continue
		}
		WantAll(t, f, keysOf(step-1))
		if stats := StatsOf(t, f); Hits(t, f, keysOf(step-3)) > 0 || stats.Layers > 3 || DataBytes(t, s, "*") > 200<<10 {
			t.Fatalf("step %d: %d expired keys, %d bytes; %+v", step, Hits(t, f, keysOf(step-3)), DataBytes(t, s, "*"), stats)
		}
	}
	clock.pass(2 * ttl)
	Merge(t, f)
	clock.pass(ttl) // files go once the new time has lasted
	if Merge(t, f); DataBytes(t, s, "*") != 0 {
		t.Errorf("%d bytes outlive all keys", DataBytes(t, s, "*"))
	}
}

func TestWindowBounds(t *testing.T) {
	const ttl = time.Hour
	for _, offset := range []time.Duration{0, 1, ttl / 4, ttl/2 - 1} {
		var clock fakeClock
		clock.pass(ttl - time.Duration(clock.now().UnixNano())%ttl + offset)
		s := OpenStore(t, t.TempDir(), Options{Clock: clock.now})
		f, keys := Create(t, s, "f", filterstore.Config{TTL: ttl}), KeyRange(0, 3)
		seen, err := OpenStore(t, s.Dir, Options{Clock: clock.now, ReadOnly: true}).Filter("f")
		Must(t, err)
		Must(t, f.AddBatch(keys))
		Merge(t, f)
		clock.pass(ttl)
		WantAll(t, seen, keys)
		if added, err := f.AddIfNew(keys[0]); added || err != nil {
			t.Errorf("AddIfNew of a live key = %v, %v", added, err)
		}
		Must(t, f.Add(keys[1]))
		Merge(t, f)
		clock.pass(ttl / 2)
		if WantAll(t, seen, keys[:2]); Hits(t, f, keys[2:])+Hits(t, seen, keys[2:]) > 0 {
			t.Errorf("offset %v: a key outlives 1.5 TTL", offset)
		}
	}
}

func TestWindowWhenTheClockGoesBack(t *testing.T) {
	var clock fakeClock
	s := OpenStore(t, t.TempDir(), Options{Clock: clock.now})
	f, keys := Create(t, s, "f", filterstore.Config{TTL: time.Hour}), KeyRange(0, 2)
	Must(t, f.Add(keys[0]))
	clock.pass(-24 * time.Hour)
	_, f = Reopen(t, s, "f")
	Must(t, f.Add(keys[1]))
	clock.pass(25 * time.Hour) // it is put right, an hour later
	WantAll(t, f, keys)
}

func TestWindowsShareTheRate(t *testing.T) {
	var clock fakeClock
	f := Create(t, OpenStore(t, t.TempDir(), Options{Clock: clock.now}), "f", filterstore.Config{TTL: time.Hour, Capacity: 50_000})
	for step := range 4 {
		clock.pass(time.Hour / 2)
		Load(t, f, KeyRange(step*80_000, (step+1)*80_000))
	}
	WantAll(t, f, KeyRange(80_000, 320_000))
	WantRate(t, f, KeyRange(1e6, 1.3e6))
}

func TestWindowOutlivesALeapOfTheClock(t *testing.T) {
	const ttl = 24 * time.Hour
	for _, leap := range []time.Duration{2 * ttl, 365 * ttl} {
		for _, restart := range []bool{false, true} {
			var clock fakeClock
			s := OpenStore(t, t.TempDir(), Options{Clock: clock.now})
			f, keys := Create(t, s, "f", filterstore.Config{TTL: ttl, FPRate: 1e-9}), KeyRange(0, 500)
			step := func(d time.Duration) {
				if clock.pass(d); restart {
					s, f = Reopen(t, s, "f")
				}
			}
			Load(t, f, keys[:100])
			Must(t, f.AddBatch(keys[100:200]))
			step(leap)
			Must(t, f.AddBatch(keys[200:300]))
			Merge(t, f)
			step(time.Second)
			Must(t, f.Union(t.Context(), Create(t, s, "empty", f.Config())))
			Merge(t, f)
			Must(t, f.AddBatch(keys[300:400]))
			step(-leap)
			WantAll(t, f, keys[:400])
			Must(t, f.AddBatch(keys[400:]))
			Merge(t, f)
			step(ttl - time.Minute)
			WantAll(t, f, keys)
			step(ttl/2 + time.Minute)
			if n := Hits(t, f, keys[:200]) + Hits(t, f, keys[300:]); n > 0 {
				t.Errorf("leap of %v, restart %v: %d keys did not expire on time", leap, restart, n)
			}
			step(ttl / 2) // a layer from the leap takes the next free epoch
			if n := Hits(t, f, keys); n > 0 {
				t.Errorf("leap of %v, restart %v: %d keys did not expire", leap, restart, n)
			}
		}
	}
}

func TestRebuildAndUnionUnderAWrongClock(t *testing.T) {
	for _, wrongBy := range []time.Duration{-9 * time.Hour, 1000 * time.Hour} {
		var clock fakeClock
		s := OpenStore(t, t.TempDir(), Options{Clock: clock.now})
		f, keys := Create(t, s, "f", filterstore.Config{TTL: time.Hour}), KeyRange(0, 100)
		Must(t, f.AddBatch(keys))
		clock.pass(wrongBy)
		s, f = Reopen(t, s, "f")
		union, err := s.CreateUnion(t.Context(), "union", f)
		Must(t, err)
		l, err := s.Rebuild("f", filterstore.Config{})
		Must(t, err)
		Must(t, Commit(l, keys))
		clock.pass(time.Minute - wrongBy)
		WantAll(t, f, keys)
		WantAll(t, union, keys)
	}
}

func TestExportFromAClockThatIsAhead(t *testing.T) {
	var here, there fakeClock
	there.pass(2 * time.Minute)
	cfg, keys := filterstore.Config{TTL: time.Minute, FPRate: 1e-9}, KeyRange(0, 200)
	source := Create(t, OpenStore(t, t.TempDir(), Options{Clock: there.now}), "f", cfg)
	Load(t, source, keys[:100])
	var export bytes.Buffer
	Must(t, source.Export(t.Context(), &export))
	f := Create(t, OpenStore(t, t.TempDir(), Options{Clock: here.now}), "f", cfg)
	last := export.Len() - 1
	meanwhile := pause(func() error { return f.AddBatch(keys[100:]) })
	Must(t, f.Replace(t.Context(), io.MultiReader(bytes.NewReader(export.Bytes()[:last]), meanwhile, bytes.NewReader(export.Bytes()[last:]))))
	Merge(t, f)
	here.pass(time.Minute)
	WantAll(t, f, keys)
	if here.pass(time.Minute); Hits(t, f, keys) > 0 {
		t.Error("the keys do not expire")
	}
}
