package guard_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/guard"
)

var localConfig = filterstore.Config{Capacity: 1000, FPRate: 1e-6}

func openStore(t *testing.T, dir string, opts *filterstore.Options) *filterstore.Store {
	t.Helper()
	store, err := filterstore.Open(dir, opts)
	check(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func newStore(t *testing.T, dir string, cfg filterstore.Config) (*filterstore.Store, *filterstore.Filter) {
	t.Helper()
	store := openStore(t, dir, nil)
	f, err := store.CreateFilter("rows", cfg)
	check(t, err)
	return store, f
}

func guardOn(t *testing.T, store *filterstore.Store, db *table) *guard.Guard[string] {
	t.Helper()
	f, err := store.Filter("rows")
	check(t, err)
	filter, err := guard.Local(f)
	check(t, err)
	return guard.New(filter, db.lookup, nil)
}

func TestLocalRemembersBeingLoaded(t *testing.T) {
	dir, db := t.TempDir(), new(table)
	check(t, db.commit("old")())
	store, _ := newStore(t, dir, localConfig)
	writer := guardOn(t, store, db)
	reader := guardOn(t, openStore(t, dir, &filterstore.Options{ReadOnly: true}), db)
	wantRow(t, reader, "old")
	wantStats(t, reader, guard.Stats{Lookups: 1})

	check(t, writer.Load(t.Context(), db.scan))
	check(t, writer.Insert(t.Context(), db.commit("new"), "new"))
	if err := reader.Insert(t.Context(), db.commit("absent"), "absent"); !errors.Is(err, filterstore.ErrReadOnly) {
		t.Errorf("Insert through a reader = %v", err)
	}
	wantLoaded := func(g *guard.Guard[string], lookups uint64) {
		wantRow(t, g, "old")
		wantRow(t, g, "new")
		wantError(t, g, "absent", guard.ErrNotFound)
		wantStats(t, g, guard.Stats{Loaded: true, Lookups: lookups, Rejected: 1})
	}
	wantLoaded(reader, 3)

	check(t, store.Close())
	wantRow(t, writer, "old") // a closed filter is bypassed
	wantLoaded(guardOn(t, openStore(t, dir, nil), db), 2)
}

func TestLocalSyncsBeforeCommit(t *testing.T) {
	store, f := newStore(t, t.TempDir(), localConfig)
	began := time.Now()
	check(t, guardOn(t, store, new(table)).Insert(t.Context(), func() error {
		stats, err := f.Stats()
		if stats.LastSync.Before(began) {
			t.Errorf("last sync at %v, insert began at %v", stats.LastSync, began)
		}
		return err
	}, "a"))
}

func TestLocalRebuildKeepsRowsThatTheScanMissed(t *testing.T) {
	db := new(table)
	store, f := newStore(t, t.TempDir(), localConfig)
	g := guardOn(t, store, db)
	check(t, f.AddBatch([][]byte{[]byte("deleted"), []byte("restored")}))
	check(t, f.Merge(t.Context()))

	check(t, g.Insert(t.Context(), func() error {
		loader, err := store.Rebuild("rows", localConfig)
		check(t, err)
		defer loader.Close()
		check(t, g.Rebuild(t.Context(), loader, func(ctx context.Context, _ func(string) error) error {
			return errors.Join(g.Insert(ctx, db.commit("during"), "during"), g.Insert(ctx, db.commit("restored"), "restored"))
		}))
		return db.commit("straddling")()
	}, "straddling"))

	for _, key := range []string{"during", "restored", "straddling"} {
		wantRow(t, g, key)
	}
	wantError(t, g, "deleted", guard.ErrNotFound)
	wantStats(t, g, guard.Stats{Loaded: true, Lookups: 3, Rejected: 1})
}

func TestLocalRefusesAWindow(t *testing.T) {
	_, f := newStore(t, t.TempDir(), filterstore.Config{Capacity: 1000, TTL: time.Hour})
	if _, err := guard.Local(f); err == nil {
		t.Error("a filter with a TTL was accepted")
	}
}

func TestLocalIsUnloadedByAnotherRebuild(t *testing.T) {
	dir, db := t.TempDir(), new(table)
	check(t, db.commit("old")())
	store, f := newStore(t, dir, localConfig)
	writer := guardOn(t, store, db)
	reader := guardOn(t, openStore(t, dir, &filterstore.Options{ReadOnly: true}), db)
	empty := func() {
		loader, err := store.Rebuild("rows", localConfig)
		check(t, err)
		check(t, loader.Commit())
	}
	wantLoaded := func(want bool) {
		t.Helper()
		for _, g := range []*guard.Guard[string]{writer, reader, guardOn(t, store, db)} {
			wantRow(t, g, "old")
			if g.Stats().Loaded != want {
				t.Errorf("Loaded is not %v", want)
			}
		}
	}
	for range 2 {
		check(t, writer.Load(t.Context(), db.scan))
		wantLoaded(true)
		empty()
		wantLoaded(false)
	}
	check(t, writer.Load(t.Context(), func(context.Context, func(string) error) error {
		empty()
		return nil
	}))
	wantLoaded(false)

	check(t, writer.Load(t.Context(), db.scan))
	var export bytes.Buffer
	check(t, errors.Join(f.Export(t.Context(), &export), f.Replace(t.Context(), &export)))
	wantLoaded(false) // the export may be older than some rows
}

func TestLocalBelievesTheMarkOfTheFirstRelease(t *testing.T) {
	store, f := newStore(t, t.TempDir(), localConfig)
	check(t, f.SetCursor([]byte("guard: loaded")))
	wantStats(t, guardOn(t, store, new(table)), guard.Stats{Loaded: true})
}

func TestLocalRefusesTheLoaderOfAnotherFilter(t *testing.T) {
	db := new(table)
	check(t, db.commit("old")())
	store, _ := newStore(t, t.TempDir(), localConfig)
	g := guardOn(t, store, db)
	loader, err := store.Rebuild("other", localConfig)
	check(t, err)
	defer loader.Close()
	if g.Rebuild(t.Context(), loader, db.scan) == nil {
		t.Error("the loader was accepted")
	}
	wantRow(t, g, "old")
}
