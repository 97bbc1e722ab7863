package storetest

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/filterstore/filterstore"
)

func TestRebuildRefusesWhatItWouldLose(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := NewStore(t)
		cfg := filterstore.Config{Kind: kind, Keys: "int", FPRate: 1e-6}
		f, other := Create(t, s, "f", cfg), filled(t, s, cfg, 0, 100)
		waiting, err := f.NewLoader()
		Must(t, err)
		Must(t, waiting.AddBatch(KeyRange(100, 200)))
		l, err := s.Rebuild("f", filterstore.Config{})
		Must(t, err)
		WantError(t, waiting.Commit(), filterstore.ErrLocked)
		WantError(t, f.Union(t.Context(), other), filterstore.ErrLocked)
		Must(t, Commit(l, KeyRange(200, 300)))
		Must(t, waiting.Commit())
		if WantAll(t, f, KeyRange(100, 300)); f.Config() != other.Config() {
			t.Errorf("settings left at zero became %+v", f.Config())
		}
	})
}

func TestRebuildOverDamageKeepsSettingsAndReaders(t *testing.T) {
	s := NewStore(t)
	f := Create(t, s, "f", filterstore.Config{Keys: "phone:US", FPRate: 1e-6})
	Must(t, errors.Join(f.AddString("202 555 0143"), f.SetCursor([]byte("kept"))))
	seen, err := OpenStore(t, s.Dir, Options{ReadOnly: true}).Filter("f")
	Must(t, errors.Join(err, s.Close()))
	s.Folder.Remove(s.Folder.Paths(s.Record(t, "f"))[0]) // on Windows, os.Remove would leave its name to the reader

	s = OpenStore(t, s.Dir, Options{})
	_, err = s.Filter("f")
	WantError(t, err, filterstore.ErrCorrupt)
	l, err := s.Rebuild("f", filterstore.Config{})
	Must(t, err)
	Must(t, Commit(l, [][]byte{[]byte("(202) 555-0199")}))
	WantAll(t, seen, [][]byte{[]byte("+12025550199")})
	if cursor, _ := seen.Cursor(); string(cursor) != "kept" || seen.Config() != f.Config() {
		t.Errorf("cursor %q; %+v", cursor, seen.Config())
	}
}

// duringCommit commits l, and starts change once the commit is writing.
func duringCommit(t *testing.T, l *filterstore.Loader, wait bool, change func() error) {
	t.Helper()
	var once sync.Once
	done := make(chan error, 1)
	Must(t, l.CommitContext(filterstore.WithProgress(context.Background(), func(_, _ int64) {
		once.Do(func() {
			go func() { done <- change() }()
			if wait {
				done <- <-done
			}
		})
	})))
	Must(t, <-done)
}

func TestCountingRebuildNeverCountsTooFew(t *testing.T) {
	s := NewStore(t)
	f, again, twice := Create(t, s, "f", filterstore.Config{Kind: filterstore.Counting, FPRate: 0.1}), KeyRange(0, 100), KeyRange(100, 200)
	leftOut, loaded := KeyRange(1000, 6000), KeyRange(10_000, 25_000)
	Must(t, errors.Join(f.AddBatch(again), f.AddBatch(twice), f.AddBatch(twice), f.AddBatch(leftOut)))
	l, err := s.Rebuild("f", filterstore.Config{})
	Must(t, err)
	// The scan comes between the removal and the add, and sees the one copy that is left.
	Must(t, errors.Join(f.RemoveBatch(again), f.RemoveBatch(twice), l.AddBatch(twice), f.AddBatch(again), f.RemoveBatch(leftOut[:4000])))
	Must(t, l.AddBatch(loaded))
	duringCommit(t, l, false, func() error { return f.RemoveBatch(loaded[:5000]) })
	Merge(t, f)
	WantAll(t, f, KeyRange(0, 200))
	WantAll(t, f, loaded[5000:])
	if n := Hits(t, f, loaded[:5000]); n > 500 {
		t.Errorf("%d keys that were removed during the commit are still found", n)
	}
}

func TestRebuildToFixedKeepsTheRate(t *testing.T) {
	s := NewStore(t)
	f := Create(t, s, "f", filterstore.Config{})
	l, err := s.Rebuild("f", filterstore.Config{Capacity: 10_000, Fixed: true})
	Must(t, err)
	Must(t, l.AddBatch(KeyRange(0, 9000)))
	duringCommit(t, l, true, func() error { return f.AddBatch(KeyRange(9000, 29_000)) })
	Merge(t, f)
	WantAll(t, f, KeyRange(0, 29_000))
	WantRate(t, f, KeyRange(1e6, 1.1e6))
}
