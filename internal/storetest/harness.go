// Package storetest tests whole stores: it crashes, kills, damages, fills and
// races them. It uses the public API, and package tuning to get between a store
// and its files. This file is the harness that all its tests share.
package storetest

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/tuning"
)

// AllKinds is the kinds that every test of a promise runs on.
var AllKinds = []filterstore.Kind{filterstore.Bloom, filterstore.Counting, filterstore.Exact, filterstore.Static}

var quiet = slog.New(slog.DiscardHandler)

// Options is filterstore.Options and tuning.Settings in one.
type Options struct {
	ReadOnly    bool
	HandOver    bool
	Memory      int64
	LockTimeout time.Duration
	Logger      *slog.Logger
	Clock       func() time.Time

	FS           osfs.FS
	SegmentPages int
	Manual       bool
}

// Store is an open store with what a test knows about it.
type Store struct {
	*filterstore.Store
	tuning.Insides
	Dir     string
	Options Options
	Folder  *format.Folder
	ahead   atomic.Int64 // is added to Options.Clock
}

// Open is filterstore.Open.
func Open(dir string, opts *Options) (*Store, error) {
	o := *cmp.Or(opts, new(Options))
	s := &Store{Dir: dir, Options: o, Folder: format.NewFolder(osfs.FS{}, dir)}
	settings := tuning.Settings{FS: o.FS, SegmentPages: o.SegmentPages, Manual: o.Manual, Opened: func(in tuning.Insides) { s.Insides = in }}
	public := filterstore.Options{
		ReadOnly: o.ReadOnly, HandOver: o.HandOver, Memory: o.Memory, LockTimeout: o.LockTimeout,
		Logger: slog.New(tuning.Handler{Handler: cmp.Or(o.Logger, quiet).Handler(), Settings: settings}),
	}
	if o.Clock != nil {
		public.Clock = func() time.Time { return o.Clock().Add(time.Duration(s.ahead.Load())) }
	}
	var err error
	if s.Store, err = filterstore.Open(dir, &public); err != nil {
		return nil, err
	}
	return s, nil
}

// Record returns what the catalog has for a filter.
func (s *Store) Record(t testing.TB, name string) *format.Filter {
	t.Helper()
	r, _, err := catalog.New(osfs.FS{}, s.Dir).Find(name, 0)
	Must(t, err)
	return r
}

// FilterOf returns a filter that exists.
func FilterOf(t testing.TB, s *Store, name string) *filterstore.Filter {
	t.Helper()
	f, err := s.Filter(name)
	Must(t, err)
	return f
}

// OpenStore opens a store that is verified and closed when the test ends.
func OpenStore(t testing.TB, dir string, o Options) *Store {
	t.Helper()
	s, err := Open(dir, &o)
	Must(t, err)
	t.Cleanup(func() {
		if err := s.Verify(context.Background()); !errors.Is(err, filterstore.ErrClosed) {
			Must(t, err)
		}
		Must(t, s.Close())
	})
	return s
}

// NewStore opens an empty store.
func NewStore(t testing.TB) *Store { return OpenStore(t, t.TempDir(), Options{}) }

// Reopen closes a store and returns the new one, with its filter of that name.
func Reopen(t testing.TB, s *Store, name string) (*Store, *filterstore.Filter) {
	t.Helper()
	Must(t, s.Close())
	s = OpenStore(t, s.Dir, s.Options)
	f, err := s.Filter(name)
	Must(t, err)
	return s, f
}

// Create makes a filter.
func Create(t testing.TB, s *Store, name string, cfg filterstore.Config) *filterstore.Filter {
	t.Helper()
	f, err := s.CreateFilter(name, cfg)
	Must(t, err)
	return f
}

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless an error matches another.
func WantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// KeyRange returns the decimal keys number from to number to-1, which suit every kind.
func KeyRange(from, to int) [][]byte {
	keys, text := make([][]byte, 0, to-from), make([]byte, 0, 11*(to-from))
	for i := from; i < to; i++ {
		text = strconv.AppendInt(text, 13_000_000_000+3*int64(i), 10)
		keys = append(keys, text[len(text)-11:])
	}
	return keys
}

// Hits counts the keys that a filter finds, and holds single lookups to the same answers.
func Hits(t testing.TB, f *filterstore.Filter, keys [][]byte) (n int) {
	t.Helper()
	found, err := f.HasBatch(nil, keys)
	Must(t, err)
	for i, ok := range found {
		if ok {
			n++
		}
		if i%37 == 0 {
			if one, err := f.Has(keys[i]); err != nil || one != ok {
				t.Fatalf("Has(%s) = %v, %v; HasBatch says %v", keys[i], one, err, ok)
			}
		}
	}
	return n
}

// WantAll ends the test if a key is missing.
func WantAll(t testing.TB, f *filterstore.Filter, keys [][]byte) {
	t.Helper()
	if n := Hits(t, f, keys); n != len(keys) {
		t.Fatalf("%d of %d keys are missing", len(keys)-n, len(keys))
	}
}

// WantRate allows three standard deviations, so that only a rate above the configured one fails.
func WantRate(t testing.TB, f *filterstore.Filter, strangers [][]byte) {
	t.Helper()
	expected := f.Config().FPRate * float64(len(strangers))
	if n := Hits(t, f, strangers); n > 0 && (float64(n)-expected)*max(float64(n)-expected, 0) > 9*expected+f.Config().FPRate {
		t.Fatalf("%d false positives in %d keys, at a rate of %g", n, len(strangers), f.Config().FPRate)
	}
}

// Load adds keys by a loader.
func Load(t testing.TB, f *filterstore.Filter, keys [][]byte) {
	t.Helper()
	l, err := f.NewLoader()
	Must(t, err)
	Must(t, Commit(l, keys))
}

// Commit adds keys to a loader, commits it and closes it.
func Commit(l *filterstore.Loader, keys [][]byte) error {
	defer l.Close()
	for lot := range slices.Chunk(keys, 50_000) {
		if err := l.AddBatch(lot); err != nil {
			return err
		}
	}
	return l.Commit()
}

// Merge merges all of a filter's pending changes.
func Merge(t testing.TB, f *filterstore.Filter) {
	t.Helper()
	Must(t, f.Merge(context.Background()))
}

// StatsOf returns a filter's statistics.
func StatsOf(t testing.TB, f *filterstore.Filter) filterstore.Stats {
	t.Helper()
	stats, err := f.Stats()
	Must(t, err)
	return stats
}

// DataBytes sums the files in a store's folder whose names match a pattern.
func DataBytes(t testing.TB, s *Store, pattern string) (bytes int64) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.Folder.Dir, pattern))
	Must(t, err)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

// EachKind runs a test on every kind.
func EachKind(t *testing.T, test func(t *testing.T, kind filterstore.Kind)) {
	for _, kind := range AllKinds {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

// Removes reports whether a kind removes keys. Those that do also count them exactly.
func Removes(kind filterstore.Kind) bool {
	return kind == filterstore.Counting || kind == filterstore.Exact
}
