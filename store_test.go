package filterstore

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestKeysSurviveEveryWayIn(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		s := openStore(t, t.TempDir(), Options{Memory: 2 << 20, segmentPages: 8})
		f := create(t, s, "f", Config{Kind: kind, Capacity: 150_000})
		keys, strangers := keyRange(0, 400_000), keyRange(1e6, 1.1e6)
		for _, key := range keys[:5000] {
			must(t, f.Add(key))
		}
		wantAll(t, f, keys[:5000])
		must(t, f.AddBatch(keys[5000:200_000]))
		load(t, f, keys[200_000:399_000])
		must(t, f.AddBatch(keys[399_000:]))
		for range 2 {
			wantAll(t, f, keys)
			wantRate(t, f, strangers)
			if got := statsOf(t, f).Count; math.Abs(float64(got)/400_000-1) > 0.015 || kind != Bloom && got != 400_000 {
				t.Errorf("count %d, want 400000", got)
			}
			reader, err := openStore(t, s.dir, Options{ReadOnly: true}).Filter("f")
			must(t, err)
			wantAll(t, reader, keys)
			s, f = reopen(t, s, "f")
		}
	})
}

func TestCreateTwice(t *testing.T) {
	s := newStore(t)
	cfg := Config{Capacity: 100, FPRate: 0.001}
	must(t, create(t, s, "f", cfg).AddString("a"))
	_, err := s.CreateFilter("f", cfg)
	wantError(t, err, ErrExists)
	_, err = s.CreateFilterIfNotExists("f", Config{Capacity: 100, FPRate: 0.01})
	wantError(t, err, ErrConfigMismatch)
	if !strings.Contains(err.Error(), "FPRate") {
		t.Errorf("%q does not name the setting", err)
	}
	s, _ = reopen(t, s, "f")
	f, err := s.CreateFilterIfNotExists("f", cfg)
	must(t, err)
	wantAll(t, f, [][]byte{[]byte("a")})
}

func TestNamesStayText(t *testing.T) {
	parent := t.TempDir()
	s := openStore(t, filepath.Join(parent, "store"), Options{})
	names := []string{"..", "../escape", "/etc/x", "A", "C:\\x", "a", "{braces} and spaces", "电话"}
	for _, name := range names {
		must(t, create(t, s, name, Config{FPRate: 1e-6}).AddString(name))
	}
	if got, err := s.Filters(); err != nil || !slices.Equal(got, names) {
		t.Fatalf("Filters() = %q, %v", got, err)
	}
	if entries, _ := os.ReadDir(parent); len(entries) != 1 {
		t.Errorf("files outside the store: %v", entries)
	}
	for _, name := range []string{"", "a\nb", "\xff", strings.Repeat("x", 1025)} {
		if _, err := s.CreateFilter(name, Config{}); err == nil || !strings.Contains(err.Error(), "name") {
			t.Errorf("name %q: %v", name, err)
		}
	}
}

func TestBadSettingsNameTheCause(t *testing.T) {
	s := newStore(t)
	for cause, configs := range map[string][]Config{
		"between 0 and 1":                    {{FPRate: 1}, {FPRate: -1}, {FPRate: math.NaN()}, {FPRate: math.Inf(1)}},
		"lowest at this capacity is 1.1e-10": {{Capacity: 5e8, FPRate: 1e-12}},
		"limit":                              {{Capacity: math.MaxUint64}},
		"needs a capacity":                   {{Fixed: true}},
		"kinds are":                          {{Kind: "cuckoo"}},
		"caseless":                           {{Keys: "text"}},
		"holds numbers":                      {{Kind: Exact, Keys: "bytes"}},
		"TTL":                                {{TTL: -1}, {TTL: time.Hour, Kind: Counting}, {TTL: time.Hour, Fixed: true, Capacity: 1}},
	} {
		for _, cfg := range configs {
			if _, err := s.CreateFilter("f", cfg); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%+v: got %v, want %q", cfg, err, cause)
			}
		}
	}
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	for _, dir := range []string{"", file, filepath.Join(file, "below")} {
		if _, err := Open(dir, nil); err == nil || !strings.Contains(err.Error(), "directory") {
			t.Errorf("Open(%q): %v", dir, err)
		}
	}
	_, err := Open(filepath.Join(t.TempDir(), "missing"), &Options{ReadOnly: true})
	wantError(t, err, ErrNotFound)
}

func TestDefaults(t *testing.T) {
	for cfg, want := range map[Config]Config{
		{}:                             {Kind: Bloom, Keys: "bytes", FPRate: 0.01},
		{Keys: "INT"}:                  {Kind: Exact, Keys: "int"},
		{Keys: "phone:cn", FPRate: .1}: {Kind: Bloom, Keys: "phone:CN", FPRate: 0.1},
		{Keys: "int", TTL: time.Hour}:  {Kind: Bloom, Keys: "int", FPRate: 0.01, TTL: time.Hour},
		{Kind: Exact, FPRate: 0.01}:    {Kind: Exact, Keys: "int"},
	} {
		if got, err := cfg.Resolve(); err != nil || got != want {
			t.Errorf("%+v resolves to %+v, %v", cfg, got, err)
		}
	}
}

func TestEmptyFilterWritesNoPages(t *testing.T) {
	s := newStore(t)
	f := create(t, s, "f", Config{Capacity: 5e9})
	if n := hits(t, f, keyRange(0, 1000)); n != 0 || dataBytes(t, s, "*") != 0 {
		t.Fatalf("%d hits, %d bytes", n, dataBytes(t, s, "*"))
	}
	must(t, f.AddBatch(keyRange(0, 1000)))
	if s, f = reopen(t, s, "f"); dataBytes(t, s, "*") > 1<<20 {
		t.Fatalf("1,000 keys take %d bytes", dataBytes(t, s, "*"))
	}
	wantAll(t, f, keyRange(0, 1000))
}

func TestDeleteAndRename(t *testing.T) {
	s := newStore(t)
	f, keys := create(t, s, "old", Config{}), keyRange(0, 5000)
	create(t, s, "taken", Config{})
	load(t, f, keys[:4000])
	must(t, f.AddBatch(keys[4000:]))
	reader := openStore(t, s.dir, Options{ReadOnly: true})
	seen, err := reader.Filter("old")
	must(t, err)

	wantError(t, s.RenameFilter("old", "taken"), ErrExists)
	wantError(t, s.RenameFilter("none", "new"), ErrNotFound)
	must(t, s.RenameFilter("old", "new"))
	for _, store := range []*Store{s, reader} {
		_, err = store.Filter("old")
		wantError(t, err, ErrNotFound)
	}
	for _, handle := range []*Filter{f, seen} {
		if wantAll(t, handle, keys); handle.Name() != "new" {
			t.Errorf("the handle is named %q", handle.Name())
		}
	}

	must(t, s.DeleteFilter("new"))
	wantError(t, s.DeleteFilter("new"), ErrNotFound)
	// On Windows, the files that the reader still has mapped go by the names of scratch files.
	left := dataBytes(t, s, "*.seg") + dataBytes(t, s, "*.log")
	if n := hits(t, create(t, s, "new", Config{}), keys); n != 0 || left != 0 {
		t.Errorf("%d keys and %d bytes outlive their filter", n, left)
	}
	wantError(t, f.AddString("a"), ErrNotFound)
	for _, handle := range []*Filter{f, seen} {
		_, err = handle.HasString("a")
		wantError(t, err, ErrNotFound)
	}
}

func TestClosedAndReadOnly(t *testing.T) {
	s := newStore(t)
	f := create(t, s, "f", Config{Kind: Exact})
	must(t, f.AddUint64(1))
	abandoned, err := f.NewLoader()
	must(t, err)
	must(t, abandoned.AddBatch(keyRange(0, 10)))
	reader := openStore(t, s.dir, Options{ReadOnly: true})
	seen, err := reader.Filter("f")
	must(t, err)
	must(t, s.Close())

	for want, pair := range map[error]struct {
		s *Store
		f *Filter
	}{ErrClosed: {s, f}, ErrReadOnly: {reader, seen}} {
		s, f, key := pair.s, pair.f, []byte("1")
		second := func(_ bool, err error) error { return err }
		_, loadErr := f.NewLoader()
		_, createErr := s.CreateFilter("g", Config{})
		for _, err := range []error{
			f.Add(key), f.AddBatch(nil), second(f.AddIfNew(key)), f.Remove(key), f.Sync(), f.SetCursor(key), f.Merge(context.Background()),
			loadErr, createErr, s.DeleteFilter("f"), s.RenameFilter("f", "g"), s.Sync(),
		} {
			wantError(t, err, want)
		}
	}
	_, err = f.HasUint64(1)
	wantError(t, err, ErrClosed)
	_, err = s.Filter("f")
	wantError(t, err, ErrClosed)
	wantError(t, abandoned.Commit(), ErrClosed)
	if hits(t, seen, keyRange(0, 10)) != 0 {
		t.Error("a load that was never committed shows")
	}
}

func TestCursor(t *testing.T) {
	s := newStore(t)
	f := create(t, s, "f", Config{})
	must(t, f.SetCursor([]byte("offset 7")))
	if err := f.SetCursor(make([]byte, MaxCursor+1)); err == nil {
		t.Error("an oversized cursor was taken")
	}
	_, f = reopen(t, s, "f")
	if got, err := f.Cursor(); err != nil || !bytes.Equal(got, []byte("offset 7")) {
		t.Errorf("Cursor() = %q, %v", got, err)
	}
}

func TestLongCallsReportAndStop(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		s := openStore(t, t.TempDir(), Options{segmentPages: 4})
		f, other := create(t, s, "f", Config{Kind: kind, Capacity: 1e5}), create(t, s, "other", Config{Kind: kind, Capacity: 1e5})
		load(t, f, keyRange(0, 30_000))
		for name, call := range map[string]func(context.Context) error{
			"verify": s.Verify,
			"backup": func(ctx context.Context) error { return s.Backup(ctx, t.TempDir()) },
			"export": func(ctx context.Context) error { return f.Export(ctx, new(bytes.Buffer)) },
			"union":  func(ctx context.Context) error { return other.Union(ctx, f) },
			"load": func(ctx context.Context) error {
				l, err := other.NewLoader()
				return errors.Join(err, l.AddBatch(keyRange(0, 30_000)), l.CommitContext(ctx))
			},
		} {
			before := dataBytes(t, s, "*")
			ctx, cancel := context.WithCancel(context.Background())
			if err := call(WithProgress(ctx, func(_, _ int64) { cancel() })); !errors.Is(err, context.Canceled) || dataBytes(t, s, "*") != before {
				t.Errorf("%s, cancelled: %v, and %d bytes became %d", name, err, before, dataBytes(t, s, "*"))
			}
			var done, total int64
			must(t, call(WithProgress(context.Background(), func(d, t int64) { done, total = d, t })))
			if done == 0 || done != total {
				t.Errorf("%s ended at %d of %d", name, done, total)
			}
		}
	})
}
