package filterstore_test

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

	"github.com/filterstore/filterstore"
	. "github.com/filterstore/filterstore/internal/storetest"
)

func TestKeysSurviveEveryWayIn(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := OpenStore(t, t.TempDir(), Options{Memory: 2 << 20, SegmentPages: 8})
		f := Create(t, s, "f", filterstore.Config{Kind: kind, Capacity: 150_000})
		keys, strangers := KeyRange(0, 400_000), KeyRange(1e6, 1.1e6)
		for _, key := range keys[:5000] {
			Must(t, f.Add(key))
		}
		WantAll(t, f, keys[:5000])
		Must(t, f.AddBatch(keys[5000:200_000]))
		Load(t, f, keys[200_000:399_000])
		Must(t, f.AddBatch(keys[399_000:]))
		for range 2 {
			WantAll(t, f, keys)
			WantRate(t, f, strangers)
			if got := StatsOf(t, f).Count; math.Abs(float64(got)/400_000-1) > 0.015 || Removes(kind) && got != 400_000 {
				t.Errorf("count %d, want 400000", got)
			}
			reader, err := OpenStore(t, s.Dir, Options{ReadOnly: true}).Filter("f")
			Must(t, err)
			WantAll(t, reader, keys)
			s, f = Reopen(t, s, "f")
		}
	})
}

func TestCreateTwice(t *testing.T) {
	s := NewStore(t)
	cfg := filterstore.Config{Capacity: 100, FPRate: 0.001}
	Must(t, Create(t, s, "f", cfg).AddString("a"))
	_, err := s.CreateFilter("f", cfg)
	WantError(t, err, filterstore.ErrExists)
	_, err = s.CreateFilterIfNotExists("f", filterstore.Config{Capacity: 100, FPRate: 0.01})
	WantError(t, err, filterstore.ErrConfigMismatch)
	if !strings.Contains(err.Error(), "FPRate") {
		t.Errorf("%q does not name the setting", err)
	}
	s, _ = Reopen(t, s, "f")
	f, err := s.CreateFilterIfNotExists("f", cfg)
	Must(t, err)
	WantAll(t, f, [][]byte{[]byte("a")})
}

func TestNamesStayText(t *testing.T) {
	parent := t.TempDir()
	s := OpenStore(t, filepath.Join(parent, "store"), Options{})
	names := []string{"..", "../escape", "/etc/x", "A", "C:\\x", "a", "{braces} and spaces", "电话"}
	for _, name := range names {
		Must(t, Create(t, s, name, filterstore.Config{FPRate: 1e-6}).AddString(name))
	}
	if got, err := s.Filters(); err != nil || !slices.Equal(got, names) {
		t.Fatalf("Filters() = %q, %v", got, err)
	}
	if entries, _ := os.ReadDir(parent); len(entries) != 1 {
		t.Errorf("files outside the store: %v", entries)
	}
	for _, name := range []string{"", "a\nb", "\xff", strings.Repeat("x", 1025)} {
		if _, err := s.CreateFilter(name, filterstore.Config{}); err == nil || !strings.Contains(err.Error(), "name") {
			t.Errorf("name %q: %v", name, err)
		}
	}
}

func TestBadSettingsNameTheCause(t *testing.T) {
	s := NewStore(t)
	for cause, configs := range map[string][]filterstore.Config{
		"between 0 and 1":                    {{FPRate: 1}, {FPRate: -1}, {FPRate: math.NaN()}, {FPRate: math.Inf(1)}},
		"lowest at this capacity is 1.1e-10": {{Capacity: 5e8, FPRate: 1e-12}},
		"limit":                              {{Capacity: math.MaxUint64}},
		"needs a capacity":                   {{Fixed: true}},
		"kinds are":                          {{Kind: "cuckoo"}},
		"caseless":                           {{Keys: "text"}},
		"holds numbers":                      {{Kind: filterstore.Exact, Keys: "bytes"}},
		"TTL":                                {{TTL: -1}, {TTL: time.Hour, Kind: filterstore.Counting}, {TTL: time.Hour, Fixed: true, Capacity: 1}},
	} {
		for _, cfg := range configs {
			if _, err := s.CreateFilter("f", cfg); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%+v: got %v, want %q", cfg, err, cause)
			}
		}
	}
	file := filepath.Join(t.TempDir(), "file")
	Must(t, os.WriteFile(file, nil, 0o600))
	for _, dir := range []string{"", file, filepath.Join(file, "below")} {
		if _, err := Open(dir, nil); err == nil || !strings.Contains(err.Error(), "directory") {
			t.Errorf("Open(%q): %v", dir, err)
		}
	}
	_, err := Open(filepath.Join(t.TempDir(), "missing"), &Options{ReadOnly: true})
	WantError(t, err, filterstore.ErrNotFound)
}

func TestDefaults(t *testing.T) {
	for cfg, want := range map[filterstore.Config]filterstore.Config{
		{}:                                      {Kind: filterstore.Bloom, Keys: "bytes", FPRate: 0.01},
		{Keys: "INT"}:                           {Kind: filterstore.Exact, Keys: "int"},
		{Keys: "phone:cn", FPRate: .1}:          {Kind: filterstore.Bloom, Keys: "phone:CN", FPRate: 0.1},
		{Keys: "int", TTL: time.Hour}:           {Kind: filterstore.Bloom, Keys: "int", FPRate: 0.01, TTL: time.Hour},
		{Kind: filterstore.Exact, FPRate: 0.01}: {Kind: filterstore.Exact, Keys: "int"},
	} {
		if got, err := cfg.Resolve(); err != nil || got != want {
			t.Errorf("%+v resolves to %+v, %v", cfg, got, err)
		}
	}
}

func TestEmptyFilterWritesNoPages(t *testing.T) {
	s := NewStore(t)
	f := Create(t, s, "f", filterstore.Config{Capacity: 5e9})
	if n := Hits(t, f, KeyRange(0, 1000)); n != 0 || DataBytes(t, s, "*") != 0 {
		t.Fatalf("%d hits, %d bytes", n, DataBytes(t, s, "*"))
	}
	Must(t, f.AddBatch(KeyRange(0, 1000)))
	if s, f = Reopen(t, s, "f"); DataBytes(t, s, "*") > 1<<20 {
		t.Fatalf("1,000 keys take %d bytes", DataBytes(t, s, "*"))
	}
	WantAll(t, f, KeyRange(0, 1000))
}

func TestDeleteAndRename(t *testing.T) {
	s := NewStore(t)
	f, keys := Create(t, s, "old", filterstore.Config{}), KeyRange(0, 5000)
	Create(t, s, "taken", filterstore.Config{})
	Load(t, f, keys[:4000])
	Must(t, f.AddBatch(keys[4000:]))
	reader := OpenStore(t, s.Dir, Options{ReadOnly: true})
	seen, err := reader.Filter("old")
	Must(t, err)

	WantError(t, s.RenameFilter("old", "taken"), filterstore.ErrExists)
	WantError(t, s.RenameFilter("none", "new"), filterstore.ErrNotFound)
	Must(t, s.RenameFilter("old", "new"))
	for _, store := range []*Store{s, reader} {
		_, err = store.Filter("old")
		WantError(t, err, filterstore.ErrNotFound)
	}
	for _, handle := range []*filterstore.Filter{f, seen} {
		if WantAll(t, handle, keys); handle.Name() != "new" {
			t.Errorf("the handle is named %q", handle.Name())
		}
	}

	Must(t, s.DeleteFilter("new"))
	WantError(t, s.DeleteFilter("new"), filterstore.ErrNotFound)
	// On Windows, the files that the reader still has mapped go by the names of scratch files.
	left := DataBytes(t, s, "*.seg") + DataBytes(t, s, "*.log")
	if n := Hits(t, Create(t, s, "new", filterstore.Config{}), keys); n != 0 || left != 0 {
		t.Errorf("%d keys and %d bytes outlive their filter", n, left)
	}
	WantError(t, f.AddString("a"), filterstore.ErrNotFound)
	for _, handle := range []*filterstore.Filter{f, seen} {
		_, err = handle.HasString("a")
		WantError(t, err, filterstore.ErrNotFound)
	}
}

func TestClosedAndReadOnly(t *testing.T) {
	s := NewStore(t)
	f := Create(t, s, "f", filterstore.Config{Kind: filterstore.Exact})
	Must(t, f.AddUint64(1))
	abandoned, err := f.NewLoader()
	Must(t, err)
	Must(t, abandoned.AddBatch(KeyRange(0, 10)))
	reader := OpenStore(t, s.Dir, Options{ReadOnly: true})
	seen, err := reader.Filter("f")
	Must(t, err)
	Must(t, s.Close())

	for want, pair := range map[error]struct {
		s *Store
		f *filterstore.Filter
	}{filterstore.ErrClosed: {s, f}, filterstore.ErrReadOnly: {reader, seen}} {
		s, f, key := pair.s, pair.f, []byte("1")
		second := func(_ bool, err error) error { return err }
		_, loadErr := f.NewLoader()
		_, createErr := s.CreateFilter("g", filterstore.Config{})
		for _, err := range []error{
			f.Add(key), f.AddBatch(nil), second(f.AddIfNew(key)), f.Remove(key), f.Sync(), f.SetCursor(key), f.Merge(context.Background()),
			loadErr, createErr, s.DeleteFilter("f"), s.RenameFilter("f", "g"), s.Sync(),
		} {
			WantError(t, err, want)
		}
	}
	_, err = f.HasUint64(1)
	WantError(t, err, filterstore.ErrClosed)
	_, err = s.Filter("f")
	WantError(t, err, filterstore.ErrClosed)
	WantError(t, abandoned.Commit(), filterstore.ErrClosed)
	if Hits(t, seen, KeyRange(0, 10)) != 0 {
		t.Error("a load that was never committed shows")
	}
}

func TestCursor(t *testing.T) {
	s := NewStore(t)
	f := Create(t, s, "f", filterstore.Config{})
	Must(t, f.SetCursor([]byte("offset 7")))
	if err := f.SetCursor(make([]byte, filterstore.MaxCursor+1)); err == nil {
		t.Error("an oversized cursor was taken")
	}
	_, f = Reopen(t, s, "f")
	if got, err := f.Cursor(); err != nil || !bytes.Equal(got, []byte("offset 7")) {
		t.Errorf("Cursor() = %q, %v", got, err)
	}
}

func TestLongCallsReportAndStop(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := OpenStore(t, t.TempDir(), Options{SegmentPages: 4})
		f, other := Create(t, s, "f", filterstore.Config{Kind: kind, Capacity: 1e5}), Create(t, s, "other", filterstore.Config{Kind: kind, Capacity: 1e5})
		joined := Create(t, s, "joined", f.Config()) // a Static filter that was loaded takes no union
		Load(t, f, KeyRange(0, 30_000))
		for name, call := range map[string]func(context.Context) error{
			"verify": s.Verify,
			"backup": func(ctx context.Context) error { return s.Backup(ctx, t.TempDir()) },
			"export": func(ctx context.Context) error { return f.Export(ctx, new(bytes.Buffer)) },
			"union":  func(ctx context.Context) error { return joined.Union(ctx, f) },
			"load": func(ctx context.Context) error {
				l, err := other.NewLoader()
				return errors.Join(err, l.AddBatch(KeyRange(0, 30_000)), l.CommitContext(ctx))
			},
		} {
			before := DataBytes(t, s, "*")
			ctx, cancel := context.WithCancel(context.Background())
			if err := call(filterstore.WithProgress(ctx, func(_, _ int64) { cancel() })); !errors.Is(err, context.Canceled) || DataBytes(t, s, "*") != before {
				t.Errorf("%s, cancelled: %v, and %d bytes became %d", name, err, before, DataBytes(t, s, "*"))
			}
			var done, total int64
			Must(t, call(filterstore.WithProgress(context.Background(), func(d, t int64) { done, total = d, t })))
			if done == 0 || done != total {
				t.Errorf("%s ended at %d of %d", name, done, total)
			}
		}
	})
}

func TestNormalizedValuesStandForTheirKeys(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		f := Create(t, NewStore(t), "f", filterstore.Config{Kind: kind, Keys: "phone:CN", FPRate: 1e-9})
		keys := KeyRange(0, 40_000)
		values, err := f.Normalize(nil, keys)
		Must(t, errors.Join(err, f.AddNormalized(values[:10_000]), f.AddBatch(keys[10_000:20_000])))
		WantAll(t, f, keys[:20_000])
		found, err := f.HasNormalized(nil, values)
		if err != nil || slices.Contains(found[:20_000], false) || slices.Contains(found[20_000:], true) {
			t.Errorf("the values give other answers than their keys, or %v", err)
		}
	})
}
