package storetest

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

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
)

// filled has the first half of its keys in segments, and the second pending.
func filled(t *testing.T, s *Store, cfg filterstore.Config, from, to int) *filterstore.Filter {
	t.Helper()
	f := Create(t, s, fmt.Sprint(cfg, from, to), cfg)
	Must(t, f.AddBatch(KeyRange(from, (from+to)/2)))
	Merge(t, f)
	Must(t, f.AddBatch(KeyRange((from+to)/2, to)))
	return f
}

func TestUnion(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s, elsewhere := OpenStore(t, t.TempDir(), Options{SegmentPages: 8}), OpenStore(t, t.TempDir(), Options{SegmentPages: 8})
		for _, capacity := range []uint64{200_000, 60_000, 0} {
			cfg := filterstore.Config{Kind: kind, Capacity: capacity}
			f, a, b := filled(t, s, cfg, 0, 40_000), filled(t, s, cfg, 30_000, 70_000), filled(t, elsewhere, cfg, 70_000, 80_000)
			Must(t, f.Union(t.Context(), a, b))
			want := map[filterstore.Kind]float64{filterstore.Bloom: 80_000, filterstore.Static: 80_000, filterstore.Exact: 80_000, filterstore.Counting: 90_000}[kind]
			if stats := StatsOf(t, f); math.Abs(float64(stats.Count)/want-1) > 0.02 || Removes(kind) && stats.Count != uint64(want) {
				t.Errorf("capacity %d: %+v", capacity, stats)
			}
			Must(t, f.AddBatch(KeyRange(80_000, 300_000)))
			s, f = Reopen(t, s, f.Name())
			WantAll(t, f, KeyRange(0, 300_000))
			WantRate(t, f, KeyRange(1e6, 1.1e6))
		}
	})
}

func TestCreateUnion(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s, cfg := OpenStore(t, t.TempDir(), Options{SegmentPages: 8, Manual: true}), filterstore.Config{Kind: kind, Capacity: 100_000, Fixed: true}
		a, b := filled(t, s, cfg, 0, 40_000), filled(t, s, cfg, 40_000, 70_000)
		tooMany, files := filled(t, s, cfg, 70_000, 150_000), DataBytes(t, s, "*")
		_, err := s.CreateUnion(t.Context(), "all", a, b, tooMany)
		WantError(t, err, filterstore.ErrFull)
		_, err = s.Filter("all")
		if WantError(t, err, filterstore.ErrNotFound); DataBytes(t, s, "*") != files {
			t.Fatal("a failed union left files")
		}
		_, err = s.CreateUnion(t.Context(), a.Name(), b)
		WantError(t, err, filterstore.ErrExists)

		_, err = s.CreateUnion(t.Context(), "all", a, b)
		Must(t, err)
		_, f := Reopen(t, s, "all")
		if WantAll(t, f, KeyRange(0, 70_000)); f.Config() != a.Config() {
			t.Errorf("the union has %+v", f.Config())
		}
		WantRate(t, f, KeyRange(1e6, 1.1e6))
		WantError(t, f.AddBatch(KeyRange(2e6, 2e6+35_000)), filterstore.ErrFull)
	})
}

func TestBadUnionChangesNothing(t *testing.T) {
	s := NewStore(t)
	f := filled(t, s, filterstore.Config{Capacity: 50_000}, 0, 50_000)
	for setting, cfg := range map[string]filterstore.Config{
		"Capacity": {Capacity: 5}, "FPRate": {Capacity: 50_000, FPRate: 0.1}, "Kind": {Capacity: 50_000, Kind: filterstore.Counting},
		"Keys": {Capacity: 50_000, Keys: "caseless"}, "Fixed": {Capacity: 50_000, Fixed: true}, "TTL": {Capacity: 50_000, TTL: time.Hour},
	} {
		err := f.Union(t.Context(), filled(t, s, cfg, 1e6, 1e6+100))
		if WantError(t, err, filterstore.ErrConfigMismatch); !strings.Contains(err.Error(), setting) {
			t.Errorf("%q does not name %s", err, setting)
		}
	}
	full := filled(t, s, filterstore.Config{Capacity: 50_000}, 1e6, 1e6+50_000)
	Merge(t, f)
	Merge(t, full)
	WantError(t, f.Union(t.Context(), full), filterstore.ErrFull)
	Must(t, f.Union(t.Context(), f))
	WantAll(t, f, KeyRange(0, 50_000))
	WantRate(t, f, KeyRange(1e6, 1e6+50_000))
}

func TestExportAndBackup(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := OpenStore(t, t.TempDir(), Options{SegmentPages: 8, Manual: true})
		f, keys := filled(t, s, filterstore.Config{Kind: kind, Capacity: 1e6}, 0, 150_000), KeyRange(0, 150_000)
		Must(t, f.SetCursor([]byte("c")))
		check := func(copied *filterstore.Filter, err error) {
			Must(t, err)
			WantAll(t, copied, keys)
			strangers := KeyRange(1e6, 1.05e6)
			if cursor, _ := copied.Cursor(); string(cursor) != "c" || copied.Config() != f.Config() || Hits(t, copied, strangers) != Hits(t, f, strangers) {
				t.Errorf("the copy differs: cursor %q, %+v", cursor, copied.Config())
			}
		}
		var stream bytes.Buffer
		Must(t, f.Export(t.Context(), &stream))
		other, whole := NewStore(t), stream.Bytes()
		for _, at := range []int{0, 9, 40, len(whole) / 3, len(whole) - 1} {
			flipped := bytes.Clone(whole)
			flipped[at] ^= 4
			for _, bad := range [][]byte{flipped, whole[:at]} {
				_, err := other.Import(t.Context(), "f", bytes.NewReader(bad))
				if WantError(t, err, filterstore.ErrCorrupt); DataBytes(t, other, "*") != 0 {
					t.Fatal("a failed import left files")
				}
			}
		}
		check(other.Import(t.Context(), "f", &stream))
		_, err := other.Import(t.Context(), "f", bytes.NewReader(whole))
		WantError(t, err, filterstore.ErrExists)

		stale := filled(t, other, filterstore.Config{Kind: kind, Capacity: 1000}, 2e6, 2e6+1000)
		WantError(t, stale.Replace(t.Context(), bytes.NewReader(whole[:len(whole)-1])), filterstore.ErrCorrupt)
		WantError(t, Create(t, other, "phones", filterstore.Config{Keys: "phone:CN"}).Replace(t.Context(), bytes.NewReader(whole)), filterstore.ErrConfigMismatch)
		WantAll(t, stale, KeyRange(2e6, 2e6+1000))
		meanwhile := filterstore.WithProgress(t.Context(), func(done, _ int64) {
			if done == 0 {
				Must(t, stale.AddBatch(KeyRange(3e6, 3e6+1)))
			}
		})
		Must(t, stale.Replace(meanwhile, bytes.NewReader(whole)))
		_, stale = Reopen(t, other, stale.Name())
		WantAll(t, stale, append(KeyRange(3e6, 3e6+1), keys...))
		if cursor, _ := stale.Cursor(); string(cursor) != "c" || stale.Config() != f.Config() || Hits(t, stale, KeyRange(2e6, 2e6+1000)) > 10 {
			t.Errorf("replaced: cursor %q, %+v", cursor, stale.Config())
		}

		dir := filepath.Join(t.TempDir(), "new", "backup")
		Must(t, OpenStore(t, s.Dir, Options{ReadOnly: true}).Backup(t.Context(), dir))
		WantError(t, s.Backup(t.Context(), dir), filterstore.ErrExists)
		if _, err := os.Stat(filepath.Join(dir, format.CatalogName)); err != nil {
			t.Fatal("a refused backup removed the earlier one")
		}
		check(OpenStore(t, dir, Options{}).Filter(f.Name()))
	})
}

func TestUnionIgnoresWhatItsSourceDoesLater(t *testing.T) {
	s, cfg, shared := NewStore(t), filterstore.Config{Kind: filterstore.Counting}, KeyRange(0, 2000)
	f, source := filled(t, s, cfg, 0, 2000), filled(t, s, cfg, 5000, 7000)
	Must(t, source.AddBatch(KeyRange(7000, 7010)))
	l, err := source.NewLoader()
	Must(t, err)
	Must(t, l.AddBatch(shared))
	// The union looks at its source during the load's commit, and goes on after the source has removed those keys.
	looked, resume, joined := make(chan struct{}), make(chan struct{}), make(chan error)
	stall := sync.OnceFunc(func() {
		close(looked)
		<-resume
	})
	duringCommit(t, l, true, func() error {
		err := source.AddBatch(KeyRange(10_000, 16_000))
		go func() { joined <- f.Union(filterstore.WithProgress(t.Context(), func(_, _ int64) { stall() }), source) }()
		<-looked
		return err
	})
	Must(t, source.RemoveBatch(shared[:100]))
	WantAll(t, source, shared[100:])
	close(resume)
	Must(t, <-joined)
	WantAll(t, f, shared)
}
