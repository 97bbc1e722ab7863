package filterstore

import (
	"bytes"
	"io"
	"sync/atomic"
	"testing"
	"time"
)

type fakeClock struct{ nanos atomic.Int64 }

func (c *fakeClock) now() time.Time { return time.Unix(1.7e9, c.nanos.Load()) }

func (c *fakeClock) pass(d time.Duration) { c.nanos.Add(int64(d)) }

func TestWindowKeepsAndForgets(t *testing.T) {
	const ttl, perStep, steps = 40 * time.Minute, 250, 300 // a step is half a TTL, less a little
	var clock fakeClock
	s := openStore(t, t.TempDir(), Options{Clock: clock.now})
	f := create(t, s, "f", Config{TTL: ttl, Capacity: 2 * perStep, FPRate: 1e-7})
	keysOf := func(step int) [][]byte { return keyRange(step*perStep, (step+1)*perStep) }
	for step := range steps {
		must(t, f.AddBatch(keysOf(step)))
		if step%3 == 0 {
			merge(t, f)
		}
		if clock.pass(ttl/2 - time.Minute); step%50 == 7 {
			s, f = reopen(t, s, "f")
		}
		if step < 3 {
			continue
		}
		wantAll(t, f, keysOf(step-1))
		if stats := statsOf(t, f); hits(t, f, keysOf(step-3)) > 0 || stats.Layers > 3 || dataBytes(t, s, "*") > 200<<10 {
			t.Fatalf("step %d: %d expired keys, %d bytes; %+v", step, hits(t, f, keysOf(step-3)), dataBytes(t, s, "*"), stats)
		}
	}
	clock.pass(2 * ttl)
	merge(t, f)
	clock.pass(ttl) // files go once the new time has lasted
	if merge(t, f); dataBytes(t, s, "*") != 0 {
		t.Errorf("%d bytes outlive all keys", dataBytes(t, s, "*"))
	}
}

func TestWindowBounds(t *testing.T) {
	const ttl = time.Hour
	for _, offset := range []time.Duration{0, 1, ttl / 4, ttl/2 - 1} {
		var clock fakeClock
		clock.pass(ttl - time.Duration(clock.now().UnixNano())%ttl + offset)
		s := openStore(t, t.TempDir(), Options{Clock: clock.now})
		f, keys := create(t, s, "f", Config{TTL: ttl}), keyRange(0, 3)
		seen, err := openStore(t, s.dir, Options{Clock: clock.now, ReadOnly: true}).Filter("f")
		must(t, err)
		must(t, f.AddBatch(keys))
		merge(t, f)
		clock.pass(ttl)
		wantAll(t, seen, keys)
		if added, err := f.AddIfNew(keys[0]); added || err != nil {
			t.Errorf("AddIfNew of a live key = %v, %v", added, err)
		}
		must(t, f.Add(keys[1]))
		merge(t, f)
		clock.pass(ttl / 2)
		if wantAll(t, seen, keys[:2]); hits(t, f, keys[2:])+hits(t, seen, keys[2:]) > 0 {
			t.Errorf("offset %v: a key outlives 1.5 TTL", offset)
		}
	}
}

func TestWindowWhenTheClockGoesBack(t *testing.T) {
	var clock fakeClock
	s := openStore(t, t.TempDir(), Options{Clock: clock.now})
	f, keys := create(t, s, "f", Config{TTL: time.Hour}), keyRange(0, 2)
	must(t, f.Add(keys[0]))
	clock.pass(-24 * time.Hour)
	_, f = reopen(t, s, "f")
	must(t, f.Add(keys[1]))
	clock.pass(25 * time.Hour) // it is put right, an hour later
	wantAll(t, f, keys)
}

func TestWindowsShareTheRate(t *testing.T) {
	var clock fakeClock
	f := create(t, openStore(t, t.TempDir(), Options{Clock: clock.now}), "f", Config{TTL: time.Hour, Capacity: 50_000})
	for step := range 4 {
		clock.pass(time.Hour / 2)
		load(t, f, keyRange(step*80_000, (step+1)*80_000))
	}
	wantAll(t, f, keyRange(80_000, 320_000))
	wantRate(t, f, keyRange(1e6, 1.3e6))
}

func TestWindowOutlivesALeapOfTheClock(t *testing.T) {
	const ttl = 24 * time.Hour
	for _, leap := range []time.Duration{2 * ttl, 365 * ttl} {
		for _, restart := range []bool{false, true} {
			var clock fakeClock
			s := openStore(t, t.TempDir(), Options{Clock: clock.now})
			f, keys := create(t, s, "f", Config{TTL: ttl, FPRate: 1e-9}), keyRange(0, 500)
			step := func(d time.Duration) {
				if clock.pass(d); restart {
					s, f = reopen(t, s, "f")
				}
			}
			load(t, f, keys[:100])
			must(t, f.AddBatch(keys[100:200]))
			step(leap)
			must(t, f.AddBatch(keys[200:300]))
			merge(t, f)
			step(time.Second)
			must(t, f.Union(t.Context(), create(t, s, "empty", f.Config())))
			merge(t, f)
			must(t, f.AddBatch(keys[300:400]))
			step(-leap)
			wantAll(t, f, keys[:400])
			must(t, f.AddBatch(keys[400:]))
			merge(t, f)
			step(ttl - time.Minute)
			wantAll(t, f, keys)
			step(ttl/2 + time.Minute)
			if n := hits(t, f, keys[:200]) + hits(t, f, keys[300:]); n > 0 {
				t.Errorf("leap of %v, restart %v: %d keys did not expire on time", leap, restart, n)
			}
			step(ttl / 2) // a layer from the leap takes the next free epoch
			if n := hits(t, f, keys); n > 0 {
				t.Errorf("leap of %v, restart %v: %d keys did not expire", leap, restart, n)
			}
		}
	}
}

func TestRebuildForgetsAWrongTimeThatLasted(t *testing.T) {
	var clock fakeClock
	s := openStore(t, t.TempDir(), Options{Clock: clock.now})
	clock.pass(1000 * time.Hour)
	f, keys := create(t, s, "f", Config{TTL: time.Hour, FPRate: 1e-9}), keyRange(0, 100)
	clock.pass(-1000 * time.Hour)
	l, err := s.Rebuild("f", Config{})
	must(t, err)
	must(t, commit(l, keys))
	wantAll(t, f, keys)
	if clock.pass(2 * time.Hour); hits(t, f, keys) > 0 {
		t.Error("the keys do not expire")
	}
}

func TestExportFromAClockThatIsAhead(t *testing.T) {
	var here, there fakeClock
	there.pass(2 * time.Minute)
	cfg, keys := Config{TTL: time.Minute, FPRate: 1e-9}, keyRange(0, 200)
	source := create(t, openStore(t, t.TempDir(), Options{Clock: there.now}), "f", cfg)
	load(t, source, keys[:100])
	var export bytes.Buffer
	must(t, source.Export(t.Context(), &export))
	f := create(t, openStore(t, t.TempDir(), Options{Clock: here.now}), "f", cfg)
	last := export.Len() - 1
	meanwhile := pause(func() error { return f.AddBatch(keys[100:]) })
	must(t, f.Replace(t.Context(), io.MultiReader(bytes.NewReader(export.Bytes()[:last]), meanwhile, bytes.NewReader(export.Bytes()[last:]))))
	merge(t, f)
	here.pass(time.Minute)
	wantAll(t, f, keys)
	if here.pass(time.Minute); hits(t, f, keys) > 0 {
		t.Error("the keys do not expire")
	}
}
