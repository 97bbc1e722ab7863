package filterstore

import (
	"context"
	"errors"
	"sync"
	"testing"
)

func TestRebuildRefusesWhatItWouldLose(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		s := newStore(t)
		cfg := Config{Kind: kind, Keys: "int", FPRate: 1e-6}
		f, other := create(t, s, "f", cfg), filled(t, s, cfg, 0, 100)
		waiting, err := f.NewLoader()
		must(t, err)
		must(t, waiting.AddBatch(keyRange(100, 200)))
		l, err := s.Rebuild("f", Config{})
		must(t, err)
		wantError(t, waiting.Commit(), ErrLocked)
		wantError(t, f.Union(t.Context(), other), ErrLocked)
		must(t, commit(l, keyRange(200, 300)))
		must(t, waiting.Commit())
		if wantAll(t, f, keyRange(100, 300)); f.Config() != other.Config() {
			t.Errorf("settings left at zero became %+v", f.Config())
		}
	})
}

func TestRebuildOverDamageKeepsSettingsAndReaders(t *testing.T) {
	s := newStore(t)
	f := create(t, s, "f", Config{Keys: "phone:US", FPRate: 1e-6})
	must(t, errors.Join(f.AddString("202 555 0143"), f.SetCursor([]byte("kept"))))
	seen, err := openStore(t, s.dir, Options{ReadOnly: true}).Filter("f")
	must(t, errors.Join(err, s.Close()))
	s.folder.Remove(s.folder.Paths(f.record.Load())[0]) // on Windows, os.Remove would leave its name to the reader

	s = openStore(t, s.dir, Options{})
	_, err = s.Filter("f")
	wantError(t, err, ErrCorrupt)
	l, err := s.Rebuild("f", Config{})
	must(t, err)
	must(t, commit(l, [][]byte{[]byte("(202) 555-0199")}))
	wantAll(t, seen, [][]byte{[]byte("+12025550199")})
	if cursor, _ := seen.Cursor(); string(cursor) != "kept" || seen.Config() != f.Config() {
		t.Errorf("cursor %q; %+v", cursor, seen.Config())
	}
}

// duringCommit commits l, and starts change once the commit is writing.
func duringCommit(t *testing.T, l *Loader, wait bool, change func() error) {
	t.Helper()
	var once sync.Once
	done := make(chan error, 1)
	must(t, l.CommitContext(WithProgress(context.Background(), func(_, _ int64) {
		once.Do(func() {
			go func() { done <- change() }()
			if wait {
				done <- <-done
			}
		})
	})))
	must(t, <-done)
}

func TestCountingRebuildNeverCountsTooFew(t *testing.T) {
	s := newStore(t)
	f, again, twice := create(t, s, "f", Config{Kind: Counting, FPRate: 0.1}), keyRange(0, 100), keyRange(100, 200)
	leftOut, loaded := keyRange(1000, 6000), keyRange(10_000, 25_000)
	must(t, errors.Join(f.AddBatch(again), f.AddBatch(twice), f.AddBatch(twice), f.AddBatch(leftOut)))
	l, err := s.Rebuild("f", Config{})
	must(t, err)
	// The scan comes between the removal and the add, and sees the one copy that is left.
	must(t, errors.Join(f.RemoveBatch(again), f.RemoveBatch(twice), l.AddBatch(twice), f.AddBatch(again), f.RemoveBatch(leftOut[:4000])))
	must(t, l.AddBatch(loaded))
	duringCommit(t, l, false, func() error { return f.RemoveBatch(loaded[:5000]) })
	merge(t, f)
	wantAll(t, f, keyRange(0, 200))
	wantAll(t, f, loaded[5000:])
	if n := hits(t, f, loaded[:5000]); n > 500 {
		t.Errorf("%d keys that were removed during the commit are still found", n)
	}
}

func TestRebuildToFixedKeepsTheRate(t *testing.T) {
	s := newStore(t)
	f := create(t, s, "f", Config{})
	l, err := s.Rebuild("f", Config{Capacity: 10_000, Fixed: true})
	must(t, err)
	must(t, l.AddBatch(keyRange(0, 9000)))
	duringCommit(t, l, true, func() error { return f.AddBatch(keyRange(9000, 29_000)) })
	merge(t, f)
	wantAll(t, f, keyRange(0, 29_000))
	wantRate(t, f, keyRange(1e6, 1.1e6))
}
