package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/budget"
)

// stillClock moves only when a test moves it.
type stillClock struct{ passed atomic.Int64 }

func (c *stillClock) now() time.Time {
	return time.Unix(1_800_000_000, c.passed.Load())
}

// pass moves the clock in steps that are too small to be taken for a wrong time.
func (c *stillClock) pass(d time.Duration, stores ...*Store) {
	for ; d > 0; d -= time.Minute {
		c.passed.Add(int64(min(d, time.Minute)))
		for _, s := range stores {
			s.Tick()
		}
	}
}

func wantNames(t *testing.T, s *Store, want ...string) {
	t.Helper()
	got, err := s.Filters()
	Must(t, err)
	if !slices.Equal(got, want) {
		t.Fatalf("the filters are %q, want %q", got, want)
	}
}

func wantGone(t *testing.T, handles ...*filterstore.Filter) {
	t.Helper()
	for _, f := range handles {
		_, err := f.HasUint64(1)
		WantError(t, err, filterstore.ErrNotFound)
	}
}

// memoryHeld is what a store has taken of its budget since it was opened.
func memoryHeld(s *Store) int64 { return s.Budget.Used() - budget.New(s.Budget.Total()).Used() }

// lull lets so much time pass that every small filter falls asleep.
func lull(t *testing.T, s *Store) {
	t.Helper()
	for range 45 {
		s.Tick()
	}
	if held := memoryHeld(s); held != 0 {
		t.Fatalf("idle filters hold %d bytes", held)
	}
}

func TestIdleFilterSleepsAndWakes(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := OpenStore(t, memoryDir(t), Options{Manual: true})
		f, keys := Create(t, s, "f", filterstore.Config{Kind: kind, FPRate: modelRate}), KeyRange(0, 400)
		reader := OpenStore(t, s.Dir, Options{ReadOnly: true, Manual: true})
		seen := FilterOf(t, reader, "f")
		for end := 100; end <= len(keys); end += 100 {
			Must(t, f.AddBatch(keys[end-100:end]))
			WantAll(t, f, keys[:end])
			WantAll(t, seen, keys[:end])
			if memoryHeld(s) == 0 {
				t.Fatal("a filter that is awake holds no memory, so its sleep would not show")
			}
			lull(t, s)
			lull(t, reader)
			if end == 200 {
				Merge(t, f)
			}
		}
		if got := StatsOf(t, f).Count; Removes(kind) && got != 400 {
			t.Errorf("the filter counts %d keys", got)
		}
		lull(t, s)
		Must(t, s.RenameFilter("f", "g"))
		WantAll(t, seen, keys)
		s, f = Reopen(t, s, "g")
		WantAll(t, f, keys)
		lull(t, s)
		lull(t, reader)
		Must(t, s.DeleteFilter("g"))
		wantGone(t, f, seen)
		if left := DataBytes(t, s, "*"); left != 0 {
			t.Errorf("a filter that was deleted in its sleep left %d bytes", left)
		}
	})
}

func TestMoreFiltersThanMayBeAwake(t *testing.T) {
	s := OpenStore(t, memoryDir(t), Options{Memory: 2 << 20})
	var filters []*filterstore.Filter
	for i := range 300 {
		filters = append(filters, Create(t, s, fmt.Sprint(i), filterstore.Config{Kind: AllKinds[i%len(AllKinds)], FPRate: modelRate}))
	}
	for round := range 3 {
		for i, f := range filters {
			Must(t, f.AddBatch(KeyRange(i+round, i+round+1)))
			if got := Hits(t, f, KeyRange(i, i+5)); got != round+1 {
				t.Fatalf("filter %d has %d keys in round %d", i, got, round)
			}
		}
	}
}

func TestPromote(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := OpenStore(t, memoryDir(t), Options{})
		f, keys := Create(t, s, "f", filterstore.Config{Kind: kind}), KeyRange(0, 400)
		doomed := Create(t, s, "doomed", filterstore.Config{})
		Must(t, f.AddBatch(keys[:100]))
		Must(t, s.Promote(t.Context()))
		next := OpenStore(t, s.Dir, Options{ReadOnly: true})
		heir, doomed := FilterOf(t, next, "f"), FilterOf(t, next, doomed.Name())
		onlooker := FilterOf(t, OpenStore(t, s.Dir, Options{ReadOnly: true}), "f")

		brief, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if err := next.Promote(brief); err == nil {
			t.Fatal("the store has two writers")
		}
		WantError(t, heir.Add(keys[0]), filterstore.ErrReadOnly)

		c := crowd{t: t}
		c.loop(func(i int) error { return checkAcknowledged(heir, keys, 100, i) })
		promoted := make(chan error, 1)
		go func() { promoted <- next.Promote(t.Context()) }()
		Must(t, f.AddBatch(keys[100:200]))
		Must(t, s.DeleteFilter("doomed"))
		Must(t, s.Close())
		Must(t, <-promoted)
		c.stop()

		Must(t, heir.AddBatch(keys[200:]))
		WantAll(t, heir, keys)
		WantAll(t, onlooker, keys)
		wantGone(t, doomed)
		_, err := Open(s.Dir, nil)
		WantError(t, err, filterstore.ErrLocked)
		Must(t, next.Close())
		WantError(t, next.Promote(t.Context()), filterstore.ErrClosed)
		WantAll(t, FilterOf(t, OpenStore(t, s.Dir, Options{}), "f"), keys)
	})
}

func TestExpireAt(t *testing.T) {
	var clock stillClock
	s := OpenStore(t, memoryDir(t), Options{Manual: true, Clock: clock.now})
	keys, end := KeyRange(0, 100), clock.now().Add(2*time.Minute)
	for _, name := range []string{"expiring", "reprieved"} {
		f := Create(t, s, name, filterstore.Config{FPRate: modelRate})
		if !f.Expiry().IsZero() {
			t.Errorf("a new filter expires at %v", f.Expiry())
		}
		Must(t, f.ExpireAt(end))
	}
	Must(t, FilterOf(t, s, "reprieved").ExpireAt(time.Time{}))
	Must(t, FilterOf(t, s, "expiring").AddBatch(keys))
	s, f := Reopen(t, s, "expiring")
	reader := OpenStore(t, s.Dir, Options{ReadOnly: true, Manual: true, Clock: clock.now})
	seen := FilterOf(t, reader, "expiring")
	WantError(t, seen.ExpireAt(time.Time{}), filterstore.ErrReadOnly)
	if !f.Expiry().Equal(end) || !seen.Expiry().Equal(end) {
		t.Errorf("the expiry is %v, and %v to a reader; want %v", f.Expiry(), seen.Expiry(), end)
	}

	clock.pass(2*time.Minute-time.Second, s, reader)
	WantAll(t, f, keys)
	wantNames(t, reader, "expiring", "reprieved")
	clock.pass(time.Second)
	for _, store := range []*Store{reader, s} {
		wantNames(t, store, "reprieved")
		_, err := store.Filter("expiring")
		WantError(t, err, filterstore.ErrNotFound)
	}
	s.Tick()
	wantGone(t, f, seen)
	if left := DataBytes(t, s, "*"); left != 0 {
		t.Errorf("%d bytes are left", left)
	}
}

func TestExpiredNameIsFreeAtOnce(t *testing.T) {
	for how, take := range map[string]func(s *Store) error{
		"create": func(s *Store) error {
			_, err := s.CreateFilter("f", filterstore.Config{})
			return err
		},
		"create if missing": func(s *Store) error {
			_, err := s.CreateFilterIfNotExists("f", filterstore.Config{})
			return err
		},
		"rename": func(s *Store) error { return s.RenameFilter("other", "f") },
		"rebuild": func(s *Store) error {
			l, err := s.Rebuild("f", filterstore.Config{})
			if err != nil {
				return err
			}
			return Commit(l, nil)
		},
	} {
		for _, reopen := range []bool{false, true} {
			t.Run(fmt.Sprint(how, " ", reopen), func(t *testing.T) {
				var clock stillClock
				s := OpenStore(t, memoryDir(t), Options{Manual: true, Clock: clock.now})
				Create(t, s, "other", filterstore.Config{})
				old := Create(t, s, "f", filterstore.Config{})
				Must(t, old.AddBatch(KeyRange(0, 100)))
				Must(t, old.ExpireAt(clock.now().Add(time.Second)))
				clock.pass(time.Second)
				if reopen {
					s, _ = Reopen(t, s, "other")
				}
				Must(t, take(s))
				clock.pass(2*time.Minute, s)
				f := FilterOf(t, s, "f")
				if n := Hits(t, f, KeyRange(0, 100)); n != 0 || !f.Expiry().IsZero() {
					t.Errorf("the new filter has %d old keys, and expires at %v", n, f.Expiry())
				}
			})
		}
	}
}

func TestRenameFilterOver(t *testing.T) {
	s, cfg := OpenStore(t, memoryDir(t), Options{Manual: true}), filterstore.Config{Kind: filterstore.Exact}
	live, next := Create(t, s, "live", cfg), Create(t, s, "next", cfg)
	Load(t, live, KeyRange(0, 100))
	Must(t, next.AddBatch(KeyRange(100, 200)))
	reader := OpenStore(t, s.Dir, Options{ReadOnly: true})
	seenLive, seenNext := FilterOf(t, reader, "live"), FilterOf(t, reader, "next")

	WantError(t, s.RenameFilter("next", "live"), filterstore.ErrExists)
	WantError(t, s.RenameFilterOver("missing", "live"), filterstore.ErrNotFound)
	WantError(t, reader.RenameFilterOver("next", "live"), filterstore.ErrReadOnly)
	Must(t, s.RenameFilterOver("live", "live"))
	WantAll(t, live, KeyRange(0, 100))

	Must(t, s.RenameFilterOver("next", "live"))
	for _, f := range []*filterstore.Filter{FilterOf(t, reader, "live"), FilterOf(t, s, "live"), next, seenNext} {
		WantAll(t, f, KeyRange(100, 200))
		WantRate(t, f, KeyRange(0, 100))
	}
	wantGone(t, live, seenLive)
	wantNames(t, reader, "live")
	if left := DataBytes(t, s, "*.seg"); left != 0 {
		t.Errorf("the replaced filter left %d bytes", left)
	}
	Must(t, s.RenameFilterOver("live", "free"))
	_, f := Reopen(t, s, "free")
	WantAll(t, f, KeyRange(100, 200))
}

func TestAddOnceDoesNotRenew(t *testing.T) {
	var clock stillClock
	s := OpenStore(t, memoryDir(t), Options{Manual: true, Clock: clock.now})
	f := Create(t, s, "f", filterstore.Config{TTL: time.Hour, FPRate: modelRate})
	var renewed, once, batched []time.Duration
	for passed := time.Duration(0); passed < 5*time.Hour; passed += 10 * time.Minute {
		added, err := f.AddIfNewString("renewed")
		Must(t, err)
		if added {
			renewed = append(renewed, passed)
		}
		added, err = f.AddOnceString("once")
		Must(t, err)
		if added {
			once = append(once, passed)
		}
		results, err := f.AddOnceUint64Batch(nil, []uint64{7, 7})
		Must(t, err)
		if results[1] {
			t.Fatal("a key was new twice in one batch")
		}
		if results[0] {
			batched = append(batched, passed)
		}
		clock.pass(10*time.Minute, s)
	}
	if len(renewed) != 1 || len(once) < 4 || !slices.Equal(once, batched) {
		t.Fatalf("AddIfNew added at %v, AddOnce at %v, and its batch at %v", renewed, once, batched)
	}
	for i := 1; i < len(once); i++ {
		if gap := once[i] - once[i-1]; gap < time.Hour || gap > 90*time.Minute {
			t.Errorf("AddOnce added at %v", once)
		}
	}
}

func TestAddOnceWithoutTTL(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		f := Create(t, OpenStore(t, memoryDir(t), Options{}), "f", filterstore.Config{Kind: kind, FPRate: modelRate})
		got, err := f.AddOnceStringBatch(nil, []string{"1", "2", "1"})
		if kind == filterstore.Counting {
			WantError(t, err, errors.ErrUnsupported)
			return
		}
		Must(t, err)
		again, err := f.AddOnceUint64(2)
		Must(t, err)
		if again || !slices.Equal(got, []bool{true, true, false}) {
			t.Errorf("got %v, and then %v", got, again)
		}
	})
}
