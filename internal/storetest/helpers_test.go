package storetest_test

import (
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"testing"

	"github.com/filterstore/filterstore"
)

var allKinds = []filterstore.Kind{filterstore.Bloom, filterstore.Counting, filterstore.Exact}

var quiet = slog.New(slog.DiscardHandler)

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

// openStore opens a store that is closed when the test ends, if not before.
func openStore(t testing.TB, dir string, o filterstore.Options) *filterstore.Store {
	t.Helper()
	if o.Logger == nil {
		o.Logger = quiet
	}
	s, err := filterstore.Open(dir, &o)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func create(t testing.TB, s *filterstore.Store, name string, cfg filterstore.Config) *filterstore.Filter {
	t.Helper()
	f, err := s.CreateFilter(name, cfg)
	must(t, err)
	return f
}

func filterOf(t testing.TB, s *filterstore.Store, name string) *filterstore.Filter {
	t.Helper()
	f, err := s.Filter(name)
	must(t, err)
	return f
}

// keyRange returns the decimal keys number from to number to-1, which suit every kind.
func keyRange(from, to int) (keys [][]byte) {
	for i := from; i < to; i++ {
		keys = append(keys, strconv.AppendInt(nil, 13_000_000_000+3*int64(i), 10))
	}
	return keys
}

func wantAll(t testing.TB, f *filterstore.Filter, keys [][]byte) {
	t.Helper()
	found, err := f.HasBatch(nil, keys)
	must(t, err)
	if i := slices.Index(found, false); i >= 0 {
		t.Fatalf("key %d of %d is missing", i, len(keys))
	}
}
