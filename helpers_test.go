package filterstore

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

var allKinds = []Kind{Bloom, Counting, Exact}

// openStore opens a store that is verified and closed when the test ends.
func openStore(t testing.TB, dir string, o Options) *Store {
	t.Helper()
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	s, err := Open(dir, &o)
	must(t, err)
	t.Cleanup(func() {
		if err := s.Verify(context.Background()); !errors.Is(err, ErrClosed) {
			must(t, err)
		}
		must(t, s.Close())
	})
	return s
}

func newStore(t testing.TB) *Store { return openStore(t, t.TempDir(), Options{}) }

// reopen closes a store and returns the new one, with its filter of that name.
func reopen(t testing.TB, s *Store, name string) (*Store, *Filter) {
	t.Helper()
	must(t, s.Close())
	s = openStore(t, s.dir, s.options)
	f, err := s.Filter(name)
	must(t, err)
	return s, f
}

func create(t testing.TB, s *Store, name string, cfg Config) *Filter {
	t.Helper()
	f, err := s.CreateFilter(name, cfg)
	must(t, err)
	return f
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// keyRange returns the decimal keys number from to number to-1, which suit every kind.
func keyRange(from, to int) [][]byte {
	keys, text := make([][]byte, 0, to-from), make([]byte, 0, 11*(to-from))
	for i := from; i < to; i++ {
		text = strconv.AppendInt(text, 13_000_000_000+3*int64(i), 10)
		keys = append(keys, text[len(text)-11:])
	}
	return keys
}

func hits(t testing.TB, f *Filter, keys [][]byte) (n int) {
	t.Helper()
	found, err := f.HasBatch(nil, keys)
	must(t, err)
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

func wantAll(t testing.TB, f *Filter, keys [][]byte) {
	t.Helper()
	if n := hits(t, f, keys); n != len(keys) {
		t.Fatalf("%d of %d keys are missing", len(keys)-n, len(keys))
	}
}

// wantRate allows three standard deviations, so that only a rate above the configured one fails.
func wantRate(t testing.TB, f *Filter, strangers [][]byte) {
	t.Helper()
	expected := f.Config().FPRate * float64(len(strangers))
	if n := hits(t, f, strangers); n > 0 && (float64(n)-expected)*max(float64(n)-expected, 0) > 9*expected+f.Config().FPRate {
		t.Fatalf("%d false positives in %d keys, at a rate of %g", n, len(strangers), f.Config().FPRate)
	}
}

func load(t testing.TB, f *Filter, keys [][]byte) {
	t.Helper()
	l, err := f.NewLoader()
	must(t, err)
	must(t, commit(l, keys))
}

func commit(l *Loader, keys [][]byte) error {
	defer l.Close()
	for lot := range slices.Chunk(keys, 50_000) {
		if err := l.AddBatch(lot); err != nil {
			return err
		}
	}
	return l.Commit()
}

func merge(t testing.TB, f *Filter) {
	t.Helper()
	must(t, f.Merge(context.Background()))
}

func statsOf(t testing.TB, f *Filter) Stats {
	t.Helper()
	stats, err := f.Stats()
	must(t, err)
	return stats
}

// dataBytes sums the files in a store's folder whose names match a pattern.
func dataBytes(t testing.TB, s *Store, pattern string) (bytes int64) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.folder.Dir, pattern))
	must(t, err)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

func eachKind(t *testing.T, test func(t *testing.T, kind Kind)) {
	for _, kind := range allKinds {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}
