package guard_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/filterstore/filterstore/guard"
)

var errBroken = errors.New("broken")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// table is a database whose rows hold their own keys. A query reads at once and
// answers after delay.
type table struct {
	rows  sync.Map
	delay time.Duration
}

func (db *table) commit(key string) func() error {
	return func() error { db.rows.Store(key, key); return nil }
}

func (db *table) lookup(ctx context.Context, key string) (string, error) {
	_, ok := db.rows.Load(key)
	select {
	case <-time.After(db.delay):
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if !ok {
		return "", guard.ErrNotFound
	}
	return key, nil
}

func (db *table) scan(_ context.Context, add func(string) error) error {
	for key := range maps.Collect(db.rows.Range) {
		if err := add(key.(string)); err != nil {
			return err
		}
	}
	return nil
}

// set is an exact Filter. An Add takes effect at once and returns after delay.
type set struct {
	keys  sync.Map
	err   error
	delay time.Duration
}

func (s *set) Has(_ context.Context, key []byte) (bool, error) {
	_, ok := s.keys.Load(string(key))
	return ok && s.err == nil, s.err
}

func (s *set) Add(_ context.Context, key []byte) error {
	if s.err == nil {
		s.keys.Store(string(key), true)
	}
	time.Sleep(s.delay)
	return s.err
}

// emptied is a Loader for a set. It forgets the old keys at the start instead of
// at commit, which leaves the same keys in the end.
type emptied struct{ *set }

func (s *set) rebuild() emptied {
	s.keys.Clear()
	return emptied{s}
}

func (emptied) CommitContext(context.Context) error { return nil }

func (e emptied) AddBatch(keys [][]byte) error {
	for _, key := range keys {
		e.keys.Store(string(key), true)
	}
	return nil
}

func wantRow(t *testing.T, g *guard.Guard[string], key string) {
	t.Helper()
	if got, err := g.Get(t.Context(), key); err != nil || got != key {
		t.Errorf("Get(%q) = %q, %v", key, got, err)
	}
}

func wantError(t *testing.T, g *guard.Guard[string], key string, want error) {
	t.Helper()
	if got, err := g.Get(t.Context(), key); !errors.Is(err, want) {
		t.Errorf("Get(%q) = %q, %v; want %v", key, got, err, want)
	}
}

func wantStats(t *testing.T, g *guard.Guard[string], want guard.Stats) {
	t.Helper()
	if got := g.Stats(); got != want {
		t.Errorf("Stats = %+v, want %+v", got, want)
	}
}

func TestRejectsOnlyOnceLoaded(t *testing.T) {
	db := new(table)
	check(t, db.commit("old")())
	g := guard.New(new(set), db.lookup, nil)
	wantRow(t, g, "old")
	wantError(t, g, "absent", guard.ErrNotFound)
	wantStats(t, g, guard.Stats{Lookups: 2})

	check(t, g.Load(t.Context(), db.scan))
	wantRow(t, g, "old")
	wantError(t, g, "absent", guard.ErrNotFound)
	wantStats(t, g, guard.Stats{Loaded: true, Lookups: 3, Rejected: 1})
}

func TestIncompleteLoadIsNotBelieved(t *testing.T) {
	filter := new(set)
	g := guard.New(filter, new(table).lookup, nil)
	ctx, cancel := context.WithCancel(t.Context())
	for _, c := range []struct {
		want error
		scan guard.Scan
	}{
		{errBroken, func(context.Context, func(string) error) error { return errBroken }},
		{errBroken, func(_ context.Context, add func(string) error) error { // swallows add's error
			filter.err = errBroken
			for add("a") == nil {
			}
			filter.err = nil
			return nil
		}},
		{context.Canceled, func(context.Context, func(string) error) error { cancel(); return nil }},
	} {
		if err := g.Load(ctx, c.scan); !errors.Is(err, c.want) {
			t.Errorf("Load = %v, want %v", err, c.want)
		}
	}
	wantStats(t, g, guard.Stats{})
}

func TestFailingFilter(t *testing.T) {
	db := new(table)
	var reported []error
	g := guard.New(&set{err: errBroken}, db.lookup, &guard.Options{OnFilterError: func(err error) { reported = append(reported, err) }})
	check(t, g.MarkLoaded())
	check(t, db.commit("old")())
	wantRow(t, g, "old")
	if !slices.Equal(reported, []error{errBroken}) {
		t.Errorf("reported %v", reported)
	}
	if err := g.Insert(t.Context(), db.commit("new"), "new"); !errors.Is(err, errBroken) {
		t.Errorf("Insert = %v", err)
	}
	wantError(t, g, "new", guard.ErrNotFound) // the row was not committed
	wantStats(t, g, guard.Stats{Loaded: true, Lookups: 2, FilterErrors: 2})
}

func TestKeysAreInTheFilterBeforeCommit(t *testing.T) {
	db := new(table)
	g := guard.New(new(set), db.lookup, nil)
	check(t, g.MarkLoaded())
	check(t, g.Insert(t.Context(), func() error {
		for _, key := range []string{"a", "b"} {
			check(t, db.commit(key)())
			wantRow(t, g, key)
		}
		return nil
	}, "a", "b"))
}

// In each case the key is added before a rebuild begins, and the row appears
// after the rebuild has ended.
func TestRebuildKeepsOpenInserts(t *testing.T) {
	for name, c := range map[string]struct {
		add, commit time.Duration
		result      error
	}{
		"slow add":                     {add: time.Second},
		"slow commit":                  {commit: time.Second},
		"commit timed out, but landed": {result: context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db, filter := new(table), &set{delay: c.add}
				g := guard.New(filter, db.lookup, nil)
				var wg sync.WaitGroup
				wg.Go(func() {
					err := g.Insert(t.Context(), func() error { time.Sleep(c.commit); return c.result }, "a")
					if !errors.Is(err, c.result) {
						t.Errorf("Insert = %v", err)
					}
				})
				synctest.Wait()
				check(t, g.Rebuild(t.Context(), filter.rebuild(), db.scan))
				wg.Wait()
				check(t, db.commit("a")())
				wantRow(t, g, "a")

				// Once the insert is long over, a rebuild sheds the deleted row.
				time.Sleep(time.Hour)
				db.rows.Clear()
				check(t, g.Rebuild(t.Context(), filter.rebuild(), db.scan))
				wantError(t, g, "a", guard.ErrNotFound)
				wantStats(t, g, guard.Stats{Loaded: true, Lookups: 1, Rejected: 1})
			})
		})
	}
}

func TestConcurrentGetsShareALookup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &table{delay: time.Second}
		check(t, db.commit("a")())
		g := guard.New(new(set), db.lookup, nil)

		// The caller that started the lookup gives up; the others must not notice.
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := g.Get(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Get = %v", err)
		}
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() { wantRow(t, g, "a") })
		}
		wg.Wait()
		wantStats(t, g, guard.Stats{Lookups: 1})
	})
}

func TestMissFromBeforeTheCommitIsNotShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, filter := &table{delay: time.Second}, new(set)
		g, otherProcess := guard.New(filter, db.lookup, nil), guard.New(filter, db.lookup, nil)
		var wg sync.WaitGroup
		wg.Go(func() { wantError(t, g, "a", guard.ErrNotFound) })
		synctest.Wait()
		check(t, otherProcess.Insert(t.Context(), db.commit("a"), "a"))
		for range 50 {
			wg.Go(func() { wantRow(t, g, "a") })
		}
		wg.Wait()
		wantStats(t, g, guard.Stats{Lookups: 2})
	})
}

func TestLookupTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &table{delay: 2 * time.Second}
		wantError(t, guard.New(new(set), db.lookup, &guard.Options{Timeout: time.Second}), "a", context.DeadlineExceeded)
	})
}

func TestLookupPanicIsAnError(t *testing.T) {
	g := guard.New(new(set), func(context.Context, string) (int, error) { panic("boom") }, nil)
	if _, err := g.Get(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "boom") {
		t.Errorf("Get = %v", err)
	}
}

func TestLoadTakesEveryBatch(t *testing.T) {
	const rows = 40_000
	filter := new(set)
	check(t, guard.New(filter, new(table).lookup, nil).Load(t.Context(), func(_ context.Context, add func(string) error) error {
		for i := range rows {
			check(t, add(strconv.Itoa(i)))
		}
		return nil
	}))
	if got := len(maps.Collect(filter.keys.Range)); got != rows {
		t.Errorf("loaded %d keys of %d", got, rows)
	}
}
