package filterstore

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/osfs"
)

// These tests bound the work that a job takes, by counting it.

func TestIdleLoadersDoNotForceMerges(t *testing.T) {
	s := newStore(t)
	for i := range 8 {
		l, err := create(t, s, fmt.Sprint(i), Config{Kind: Exact}).NewLoader()
		must(t, err)
		must(t, l.AddUint64Batch([]uint64{1}))
	}
	f := create(t, s, "f", Config{})
	if must(t, f.AddBatch(keyRange(0, 200_000))); statsOf(t, f).Merges > 0 {
		t.Errorf("%+v", statsOf(t, f))
	}
}

func TestUnionKeepsFewCopies(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		shards, s, cfg := newStore(t), newStore(t), Config{Kind: kind, Capacity: 100_000}
		var sources []*Filter
		for i := range 12 {
			sources = append(sources, filled(t, shards, cfg, i*8000, (i+1)*8000))
		}
		f, peak := create(t, s, "f", cfg), int64(0)
		must(t, f.Union(WithProgress(t.Context(), func(_, _ int64) { peak = max(peak, dataBytes(t, s, "*")) }), sources...))
		if wantAll(t, f, keyRange(0, 96_000)); peak > 3*statsOf(t, f).Bytes {
			t.Errorf("%d bytes for a filter of %d", peak, statsOf(t, f).Bytes)
		}
	})
}

func TestLoadFarPastCapacityReadsItsSpillFewTimes(t *testing.T) {
	var reads atomic.Int64
	s := openStore(t, t.TempDir(), Options{segmentPages: 4, fs: osfs.FS{Hook: func(e osfs.Event) error {
		if e.Op == osfs.OpRead && strings.HasSuffix(e.Path, folder.ScratchExt) {
			reads.Add(1)
		}
		return nil
	}}})
	f, keys := create(t, s, "f", Config{Capacity: 1000}), keyRange(0, 1e6)
	load(t, f, keys)
	// Each of 128 segments would otherwise read all seven runs.
	if wantAll(t, f, keys); reads.Load() > 200 {
		t.Errorf("%d reads", reads.Load())
	}
}

func TestUncommittedLoadTakesNoRoom(t *testing.T) {
	f, keys := create(t, newStore(t), "f", Config{Capacity: 300_000, Fixed: true}), keyRange(0, 300_000)
	l, err := f.NewLoader()
	must(t, err)
	must(t, l.AddBatch(keyRange(1e6, 1.29e6)))
	must(t, f.AddBatch(keys))
	merge(t, f)
	wantError(t, l.Commit(), ErrFull)
	wantAll(t, f, keys)
	wantRate(t, f, keyRange(1e6, 1.29e6))
}

func TestAddEndsThoughEveryStepTakesAnEpoch(t *testing.T) {
	var clock fakeClock
	s := openStore(t, t.TempDir(), Options{Clock: clock.now, manual: true, fs: osfs.FS{Hook: func(osfs.Event) error {
		clock.pass(time.Second)
		return nil
	}}})
	f := create(t, s, "f", Config{TTL: time.Second})
	for _, key := range keyRange(0, 10) {
		must(t, f.Add(key))
	}
}

func TestReaderLetsGoOfDeletedFilters(t *testing.T) {
	s := newStore(t)
	filled(t, s, Config{}, 0, 100)
	names, err := s.Filters()
	must(t, err)
	reader := openStore(t, s.dir, Options{ReadOnly: true, manual: true})
	seen, err := reader.Filter(names[0])
	must(t, err)
	wantAll(t, seen, keyRange(0, 100))
	must(t, s.DeleteFilter(names[0]))
	if reader.dropDeleted(); len(reader.openFilters()) > 0 || holdings(t, s.folder.Dir) != "" {
		t.Errorf("the reader still has:\n%s", holdings(t, s.folder.Dir))
	}
}

func TestBusyReadersLetTheWriterIn(t *testing.T) {
	s := newStore(t)
	reader, c := openStore(t, s.dir, Options{ReadOnly: true}), crowd{t: t}
	for range 16 {
		c.loop(func(int) error {
			_, err := reader.Filters()
			return err
		})
	}
	defer c.stop()
	for i := range 5 {
		create(t, s, fmt.Sprint(i), Config{}) // a starved writer gives ErrLocked
	}
}
