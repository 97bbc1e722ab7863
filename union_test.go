package filterstore

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// filled has the first half of its keys in segments, and the second pending.
func filled(t *testing.T, s *Store, cfg Config, from, to int) *Filter {
	t.Helper()
	f := create(t, s, fmt.Sprint(cfg, from, to), cfg)
	must(t, f.AddBatch(keyRange(from, (from+to)/2)))
	merge(t, f)
	must(t, f.AddBatch(keyRange((from+to)/2, to)))
	return f
}

func TestUnion(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		s, elsewhere := openStore(t, t.TempDir(), Options{segmentPages: 8}), openStore(t, t.TempDir(), Options{segmentPages: 8})
		for _, capacity := range []uint64{200_000, 60_000, 0} {
			cfg := Config{Kind: kind, Capacity: capacity}
			f, a, b := filled(t, s, cfg, 0, 40_000), filled(t, s, cfg, 30_000, 70_000), filled(t, elsewhere, cfg, 70_000, 80_000)
			must(t, f.Union(t.Context(), a, b))
			want := map[Kind]float64{Bloom: 80_000, Exact: 80_000, Counting: 90_000}[kind]
			if stats := statsOf(t, f); math.Abs(float64(stats.Count)/want-1) > 0.02 || kind != Bloom && stats.Count != uint64(want) {
				t.Errorf("capacity %d: %+v", capacity, stats)
			}
			must(t, f.AddBatch(keyRange(80_000, 300_000)))
			s, f = reopen(t, s, f.Name())
			wantAll(t, f, keyRange(0, 300_000))
			wantRate(t, f, keyRange(1e6, 1.1e6))
		}
	})
}

func TestCreateUnion(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		s, cfg := openStore(t, t.TempDir(), Options{segmentPages: 8, manual: true}), Config{Kind: kind, Capacity: 100_000, Fixed: true}
		a, b := filled(t, s, cfg, 0, 40_000), filled(t, s, cfg, 40_000, 70_000)
		tooMany, files := filled(t, s, cfg, 70_000, 150_000), dataBytes(t, s, "*")
		_, err := s.CreateUnion(t.Context(), "all", a, b, tooMany)
		wantError(t, err, ErrFull)
		_, err = s.Filter("all")
		if wantError(t, err, ErrNotFound); dataBytes(t, s, "*") != files {
			t.Fatal("a failed union left files")
		}
		_, err = s.CreateUnion(t.Context(), a.Name(), b)
		wantError(t, err, ErrExists)

		_, err = s.CreateUnion(t.Context(), "all", a, b)
		must(t, err)
		_, f := reopen(t, s, "all")
		if wantAll(t, f, keyRange(0, 70_000)); f.Config() != a.Config() {
			t.Errorf("the union has %+v", f.Config())
		}
		wantRate(t, f, keyRange(1e6, 1.1e6))
		wantError(t, f.AddBatch(keyRange(2e6, 2e6+35_000)), ErrFull)
	})
}

func TestBadUnionChangesNothing(t *testing.T) {
	s := newStore(t)
	f := filled(t, s, Config{Capacity: 50_000}, 0, 50_000)
	for setting, cfg := range map[string]Config{
		"Capacity": {Capacity: 5}, "FPRate": {Capacity: 50_000, FPRate: 0.1}, "Kind": {Capacity: 50_000, Kind: Counting},
		"Keys": {Capacity: 50_000, Keys: "caseless"}, "Fixed": {Capacity: 50_000, Fixed: true}, "TTL": {Capacity: 50_000, TTL: time.Hour},
	} {
		err := f.Union(t.Context(), filled(t, s, cfg, 1e6, 1e6+100))
		if wantError(t, err, ErrConfigMismatch); !strings.Contains(err.Error(), setting) {
			t.Errorf("%q does not name %s", err, setting)
		}
	}
	full := filled(t, s, Config{Capacity: 50_000}, 1e6, 1e6+50_000)
	merge(t, f)
	merge(t, full)
	wantError(t, f.Union(t.Context(), full), ErrFull)
	must(t, f.Union(t.Context(), f))
	wantAll(t, f, keyRange(0, 50_000))
	wantRate(t, f, keyRange(1e6, 1e6+50_000))
}

func TestExportAndBackup(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		s := openStore(t, t.TempDir(), Options{segmentPages: 8, manual: true})
		f, keys := filled(t, s, Config{Kind: kind, Capacity: 1e6}, 0, 150_000), keyRange(0, 150_000)
		must(t, f.SetCursor([]byte("c")))
		check := func(copied *Filter, err error) {
			must(t, err)
			wantAll(t, copied, keys)
			strangers := keyRange(1e6, 1.05e6)
			if cursor, _ := copied.Cursor(); string(cursor) != "c" || copied.Config() != f.Config() || hits(t, copied, strangers) != hits(t, f, strangers) {
				t.Errorf("the copy differs: cursor %q, %+v", cursor, copied.Config())
			}
		}
		var stream bytes.Buffer
		must(t, f.Export(t.Context(), &stream))
		other, whole := newStore(t), stream.Bytes()
		for _, at := range []int{0, 9, 40, len(whole) / 3, len(whole) - 1} {
			flipped := bytes.Clone(whole)
			flipped[at] ^= 4
			for _, bad := range [][]byte{flipped, whole[:at]} {
				_, err := other.Import(t.Context(), "f", bytes.NewReader(bad))
				if wantError(t, err, ErrCorrupt); dataBytes(t, other, "*") != 0 {
					t.Fatal("a failed import left files")
				}
			}
		}
		check(other.Import(t.Context(), "f", &stream))
		_, err := other.Import(t.Context(), "f", bytes.NewReader(whole))
		wantError(t, err, ErrExists)

		stale := filled(t, other, Config{Kind: kind, Capacity: 1000}, 2e6, 2e6+1000)
		wantError(t, stale.Replace(t.Context(), bytes.NewReader(whole[:len(whole)-1])), ErrCorrupt)
		wantError(t, create(t, other, "phones", Config{Keys: "phone:CN"}).Replace(t.Context(), bytes.NewReader(whole)), ErrConfigMismatch)
		wantAll(t, stale, keyRange(2e6, 2e6+1000))
		meanwhile := WithProgress(t.Context(), func(done, _ int64) {
			if done == 0 {
				must(t, stale.AddBatch(keyRange(3e6, 3e6+1)))
			}
		})
		must(t, stale.Replace(meanwhile, bytes.NewReader(whole)))
		_, stale = reopen(t, other, stale.Name())
		wantAll(t, stale, append(keyRange(3e6, 3e6+1), keys...))
		if cursor, _ := stale.Cursor(); string(cursor) != "c" || stale.Config() != f.Config() || hits(t, stale, keyRange(2e6, 2e6+1000)) > 10 {
			t.Errorf("replaced: cursor %q, %+v", cursor, stale.Config())
		}

		dir := filepath.Join(t.TempDir(), "new", "backup")
		must(t, openStore(t, s.dir, Options{ReadOnly: true}).Backup(t.Context(), dir))
		wantError(t, s.Backup(t.Context(), dir), ErrExists)
		if _, err := os.Stat(filepath.Join(dir, catalogName)); err != nil {
			t.Fatal("a refused backup removed the earlier one")
		}
		check(openStore(t, dir, Options{}).Filter(f.Name()))
	})
}

func TestUnionIgnoresWhatItsSourceDoesLater(t *testing.T) {
	s, cfg, shared := newStore(t), Config{Kind: Counting}, keyRange(0, 2000)
	f, source := filled(t, s, cfg, 0, 2000), filled(t, s, cfg, 5000, 7000)
	must(t, source.AddBatch(keyRange(7000, 7010)))
	l, err := source.NewLoader()
	must(t, err)
	must(t, l.AddBatch(shared))
	// The union looks at its source during the load's commit, and goes on after the source has removed those keys.
	looked, resume, joined := make(chan struct{}), make(chan struct{}), make(chan error)
	stall := sync.OnceFunc(func() {
		close(looked)
		<-resume
	})
	duringCommit(t, l, true, func() error {
		err := source.AddBatch(keyRange(10_000, 16_000))
		go func() { joined <- f.Union(WithProgress(t.Context(), func(_, _ int64) { stall() }), source) }()
		<-looked
		return err
	})
	must(t, source.RemoveBatch(shared[:100]))
	wantAll(t, source, shared[100:])
	close(resume)
	must(t, <-joined)
	wantAll(t, f, shared)
}
