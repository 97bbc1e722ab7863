package storetest

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// These tests bound the work that a job takes, by counting it.

func TestIdleLoadersDoNotForceMerges(t *testing.T) {
	s := NewStore(t)
	for i := range 8 {
		l, err := Create(t, s, fmt.Sprint(i), filterstore.Config{Kind: filterstore.Exact}).NewLoader()
		Must(t, err)
		Must(t, l.AddUint64Batch([]uint64{1}))
	}
	f := Create(t, s, "f", filterstore.Config{})
	if Must(t, f.AddBatch(KeyRange(0, 200_000))); StatsOf(t, f).Merges > 0 {
		t.Errorf("%+v", StatsOf(t, f))
	}
}

func TestUnionKeepsFewCopies(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		shards, s, cfg := NewStore(t), NewStore(t), filterstore.Config{Kind: kind, Capacity: 100_000}
		var sources []*filterstore.Filter
		for i := range 12 {
			sources = append(sources, filled(t, shards, cfg, i*8000, (i+1)*8000))
		}
		f, peak := Create(t, s, "f", cfg), int64(0)
		Must(t, f.Union(filterstore.WithProgress(t.Context(), func(_, _ int64) { peak = max(peak, DataBytes(t, s, "*")) }), sources...))
		if WantAll(t, f, KeyRange(0, 96_000)); peak > 3*StatsOf(t, f).Bytes {
			t.Errorf("%d bytes for a filter of %d", peak, StatsOf(t, f).Bytes)
		}
	})
}

func TestLoadFarPastCapacityReadsItsSpillFewTimes(t *testing.T) {
	var reads atomic.Int64
	s := OpenStore(t, t.TempDir(), Options{SegmentPages: 4, FS: osfs.FS{Hook: func(e osfs.Event) error {
		if e.Op == osfs.OpRead && strings.HasSuffix(e.Path, format.ScratchExt) {
			reads.Add(1)
		}
		return nil
	}}})
	f, keys := Create(t, s, "f", filterstore.Config{Capacity: 1000}), KeyRange(0, 1e6)
	Load(t, f, keys)
	// Each of 128 segments would otherwise read all seven runs.
	if WantAll(t, f, keys); reads.Load() > 200 {
		t.Errorf("%d reads", reads.Load())
	}
}

func TestUncommittedLoadTakesNoRoom(t *testing.T) {
	f, keys := Create(t, NewStore(t), "f", filterstore.Config{Capacity: 300_000, Fixed: true}), KeyRange(0, 300_000)
	l, err := f.NewLoader()
	Must(t, err)
	Must(t, l.AddBatch(KeyRange(1e6, 1.29e6)))
	Must(t, f.AddBatch(keys))
	Merge(t, f)
	WantError(t, l.Commit(), filterstore.ErrFull)
	WantAll(t, f, keys)
	WantRate(t, f, KeyRange(1e6, 1.29e6))
}

func TestAddEndsThoughEveryStepTakesAnEpoch(t *testing.T) {
	var clock fakeClock
	s := OpenStore(t, t.TempDir(), Options{Clock: clock.now, Manual: true, FS: osfs.FS{Hook: func(osfs.Event) error {
		clock.pass(time.Second)
		return nil
	}}})
	f := Create(t, s, "f", filterstore.Config{TTL: time.Second})
	for _, key := range KeyRange(0, 10) {
		Must(t, f.Add(key))
	}
}

func TestReaderLetsGoOfDeletedFilters(t *testing.T) {
	s := NewStore(t)
	filled(t, s, filterstore.Config{}, 0, 100)
	names, err := s.Filters()
	Must(t, err)
	reader := OpenStore(t, s.Dir, Options{ReadOnly: true, Manual: true})
	seen, err := reader.Filter(names[0])
	Must(t, err)
	WantAll(t, seen, KeyRange(0, 100))
	Must(t, s.DeleteFilter(names[0]))
	for range 10 {
		reader.Tick()
	}
	if holdings(t, s.Folder.Dir) != "" {
		t.Errorf("the reader still has:\n%s", holdings(t, s.Folder.Dir))
	}
}

func TestBusyReadersLetTheWriterIn(t *testing.T) {
	s := NewStore(t)
	reader, c := OpenStore(t, s.Dir, Options{ReadOnly: true}), crowd{t: t}
	for range 16 {
		c.loop(func(int) error {
			_, err := reader.Filters()
			return err
		})
	}
	defer c.stop()
	for i := range 5 {
		Create(t, s, fmt.Sprint(i), filterstore.Config{}) // a starved writer gives ErrLocked
	}
}
