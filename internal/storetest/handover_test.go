package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/inbox"
	"github.com/filterstore/filterstore/internal/osfs"
)

func openGuest(t *testing.T, dir string) *filterstore.Store {
	t.Helper()
	guest, err := filterstore.Open(dir, &filterstore.Options{HandOver: true})
	Must(t, err)
	t.Cleanup(func() { guest.Close() })
	return guest
}

// wantNoGuests waits, because it is the writer that clears up after a guest that was killed, and on Windows after any.
func wantNoGuests(t *testing.T, writer *Store) {
	t.Helper()
	inbox.AwaitEmpty(t.Context(), writer.Dir, time.Minute)
	if left, _ := os.ReadDir(filepath.Join(writer.Dir, inbox.Name)); len(left) > 0 {
		t.Errorf("guests have left %v", left)
	}
}

func TestGuestMakesEveryChange(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		writer, keys, ctx := NewStore(t), KeyRange(0, 3000), t.Context()
		guest := openGuest(t, writer.Dir)
		l, err := guest.Rebuild("f", filterstore.Config{Kind: kind, Capacity: 10_000})
		Must(t, err)
		Must(t, l.AddBatch(keys[:1000]))
		Must(t, l.CommitContext(filterstore.WithOrigin(ctx, filterstore.Origin{Label: "monday"})))
		own := FilterOf(t, writer, "f")
		if history, err := own.History(); err != nil || history.Loads[0].Label != "monday" {
			t.Errorf("the history is %+v, %v", history, err)
		}
		f, err := guest.Filter("f")
		Must(t, err)
		Load(t, f, keys[1000:2000])
		Must(t, f.AddBatch(keys[2000:2999]))
		Must(t, f.Add(keys[2999]))
		Must(t, errors.Join(f.SetCursor([]byte("7")), f.Merge(ctx), guest.Sync()))
		WantAll(t, own, keys)
		WantAll(t, f, keys)

		var export bytes.Buffer
		Must(t, f.Export(ctx, &export))
		_, err = guest.Import(ctx, "cut", bytes.NewReader(export.Bytes()[:export.Len()/2]))
		WantError(t, err, filterstore.ErrCorrupt)
		copied, err := guest.Import(ctx, "copy", bytes.NewReader(export.Bytes()))
		Must(t, err)
		Must(t, copied.Replace(ctx, &export))
		WantError(t, guest.RenameFilter("copy", "f"), filterstore.ErrExists)
		Must(t, errors.Join(guest.DeleteFilter("f"), guest.RenameFilter("copy", "g"), guest.Close()))
		WantAll(t, FilterOf(t, writer, "g"), keys)
		if names, err := writer.Filters(); err != nil || !slices.Equal(names, []string{"g"}) {
			t.Errorf("the filters are %q, %v", names, err)
		}
		wantNoGuests(t, writer)
	})
}

func TestGuestJudgesAndCombines(t *testing.T) {
	writer, keys, ctx := NewStore(t), KeyRange(0, 300), t.Context()
	guest, cfg := openGuest(t, writer.Dir), filterstore.Config{Kind: filterstore.Exact}
	f, err := guest.CreateFilter("f", cfg)
	Must(t, err)
	Must(t, FilterOf(t, writer, "f").Add(keys[1]))
	if added, err := f.AddIfNewBatch(nil, keys[:3]); err != nil || !slices.Equal(added, []bool{true, false, true}) {
		t.Errorf("AddIfNewBatch = %v, %v", added, err)
	}
	elsewhere := Create(t, NewStore(t), "other", cfg)
	Load(t, elsewhere, keys[3:])
	union, err := guest.CreateUnion(ctx, "union", f, elsewhere)
	Must(t, err)
	Must(t, union.Subtract(ctx, f))
	own := FilterOf(t, writer, "union")
	if WantAll(t, own, keys[3:]); Hits(t, own, keys[:3]) > 0 {
		t.Error("the subtraction left keys")
	}
}

func TestGuestsLoadIsWholeOrAbsent(t *testing.T) {
	writer, keys := NewStore(t), KeyRange(0, 300_000)
	own := Create(t, writer, "f", filterstore.Config{Kind: filterstore.Exact})
	guest := openGuest(t, writer.Dir)
	start := func(guest *filterstore.Store) *filterstore.Loader {
		l, err := guest.Rebuild("f", filterstore.Config{})
		Must(t, err)
		Must(t, l.AddBatch(keys[1:]))
		return l
	}
	refusal := errors.New("not today")
	WantError(t, start(guest).CommitContext(filterstore.WithApproval(t.Context(), func(filterstore.Outcome) error { return refusal })), refusal)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	WantError(t, start(guest).CommitContext(filterstore.WithApproval(ctx, func(filterstore.Outcome) error { cancel(); return nil })), context.Canceled)
	start(guest)
	Must(t, guest.Close())
	if n := Hits(t, own, keys[:1000]); n > 0 {
		t.Fatalf("%d keys came from loads that were not committed", n)
	}

	guest = openGuest(t, writer.Dir)
	l := start(guest)
	Must(t, own.Add(keys[0])) // the writer's own adds outlive a guest's rebuild
	Must(t, l.Commit())
	WantAll(t, own, keys)

	l = start(guest)
	Must(t, writer.RenameFilter("f", "old"))
	if err := l.Commit(); err == nil {
		t.Error("a load went into a filter that no longer has its name")
	}
	Must(t, writer.RenameFilter("old", "f"))

	l = start(guest)
	Must(t, writer.Close())
	WantError(t, l.Commit(), filterstore.ErrClosed)
}

func TestGuestBuildsItsOwnLoads(t *testing.T) {
	keys := KeyRange(0, 120_000)
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		var writes atomic.Int64
		writer := OpenStore(t, memoryDir(t), Options{Memory: 64 << 10, SegmentPages: 8, FS: osfs.FS{Hook: func(e osfs.Event) error {
			if ext := filepath.Ext(e.Path); e.Op == osfs.OpWrite && (ext == format.SegmentExt || ext == format.ScratchExt) {
				writes.Add(1)
			}
			return nil
		}}})
		guest := OpenStore(t, writer.Dir, Options{HandOver: true, Memory: 384 << 10, SegmentPages: 8})
		l, err := guest.Rebuild("f", filterstore.Config{Kind: kind, Capacity: uint64(len(keys)), FPRate: modelRate})
		Must(t, err)
		Must(t, Commit(l, keys[:60_000]))
		f := FilterOf(t, guest, "f")
		Load(t, f, keys[60_000:119_990])
		if n := writes.Load(); n > 0 {
			t.Errorf("the writer made %d writes for the guest's loads", n)
		}
		Must(t, noStrayFiles(writer))
		Load(t, f, keys[119_990:]) // this one is a run
		WantAll(t, FilterOf(t, writer, "f"), keys)
	})
}

func TestGuestCountsWhatItRemoves(t *testing.T) {
	keys := KeyRange(0, 60_000)
	for _, kind := range []filterstore.Kind{filterstore.Counting, filterstore.Exact} {
		for _, n := range []int{3, 20_000} { // a run, and a rewrite
			writer := NewStore(t)
			own := Create(t, writer, "f", filterstore.Config{Kind: kind})
			Load(t, own, keys[:40_000])
			Must(t, own.AddBatch(keys[40_000:40_002])) // these are only in the journal
			f, err := openGuest(t, writer.Dir).Filter("f")
			Must(t, err)
			l, err := f.NewLoader()
			Must(t, err)
			gone := keys[40_002-n : 40_002]
			Must(t, errors.Join(l.RemoveBatch(gone), l.RemoveBatch(keys[50_000:50_002])))
			var seen filterstore.Outcome
			Must(t, l.CommitContext(filterstore.WithApproval(t.Context(), func(o filterstore.Outcome) error { seen = o; return nil })))
			if seen.Removed != uint64(n) || seen.Missing != 2 || seen.Count != uint64(40_002-n) || Hits(t, own, gone) > 0 {
				t.Errorf("removing %d keys from %s: %+v", n, kind, seen)
			}
			WantAll(t, own, keys[:40_002-n])
		}
	}
}

func TestGuestsRebuildKeepsTheWritersAdds(t *testing.T) {
	keys := KeyRange(0, 3000)
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		writer := NewStore(t)
		own := Create(t, writer, "f", filterstore.Config{Kind: kind, FPRate: modelRate})
		Load(t, own, keys[:1000])
		l, err := openGuest(t, writer.Dir).Rebuild("f", filterstore.Config{})
		Must(t, err)
		Must(t, own.AddBatch(keys[1000:2000]))
		Must(t, Commit(l, keys[2000:]))
		if WantAll(t, own, keys[1000:]); Hits(t, own, keys[:1000]) > 0 {
			t.Error("the rebuild kept old keys")
		}
	})
}

func TestGuestsLoadWaitsForARebuild(t *testing.T) {
	writer, keys := NewStore(t), KeyRange(0, 200)
	own := Create(t, writer, "f", filterstore.Config{Kind: filterstore.Exact})
	rebuild, err := writer.Rebuild("f", filterstore.Config{})
	Must(t, err)
	rebuilt := make(chan error)
	time.AfterFunc(300*time.Millisecond, func() { rebuilt <- Commit(rebuild, keys[:100]) })
	f, err := openGuest(t, writer.Dir).Filter("f")
	Must(t, err)
	Load(t, f, keys[100:])
	Must(t, <-rebuilt)
	WantAll(t, own, keys)
}

// Each round kills one side at some point of a series of loads, while this process is the other side.
func TestKillDuringHandOver(t *testing.T) {
	loadFrom := func(s *Store, done func(n int)) error {
		f, err := s.Filter("f")
		for err == nil {
			var (
				stats filterstore.Stats
				l     *filterstore.Loader
			)
			if stats, err = f.Stats(); err == nil {
				l, err = f.NewLoader()
			}
			n := int(stats.Count) + victimLoad
			if err == nil {
				err = Commit(l, KeyRange(n-victimLoad, n))
			}
			if err == nil {
				done(n)
			}
		}
		return err
	}
	if dir, side, ok := asVictim(); ok {
		s, err := Open(dir, &Options{HandOver: side == "guest"})
		orDie(err)
		if side == "guest" {
			fmt.Println("ready")
			panic(loadFrom(s, func(n int) { fmt.Println(n) }))
		}
		orDie(os.WriteFile(filepath.Join(dir, "open"), nil, 0o600))
		for f, _ := s.Filter("f"); ; time.Sleep(time.Millisecond) {
			if history, _ := f.History(); len(history.Loads) > 0 {
				fmt.Println("ready")
				select {}
			}
		}
	}
	r := rand.New(rand.NewPCG(firstSeed(t), 0))
	for round := range effort(t, "FILTERSTORE_KILLS", 10) {
		writer, acknowledged := OpenStore(t, memoryDir(t), Options{}), 0
		Create(t, writer, "f", filterstore.Config{Kind: filterstore.Exact})
		wait := time.Duration(r.IntN(30_000)) * time.Microsecond
		if round%2 == 0 {
			for _, line := range killAfter(t, writer.Dir, "guest", wait) {
				acknowledged, _ = strconv.Atoi(line)
			}
			wantNoGuests(t, writer)
		} else {
			Must(t, writer.Close())
			var guest sync.WaitGroup
			guest.Go(func() {
				for _, err := os.Stat(filepath.Join(writer.Dir, "open")); err != nil && t.Context().Err() == nil; time.Sleep(time.Millisecond) {
					_, err = os.Stat(filepath.Join(writer.Dir, "open"))
				}
				if s, err := Open(writer.Dir, &Options{HandOver: true}); err == nil && t.Context().Err() == nil {
					if err := loadFrom(s, func(n int) { acknowledged = n }); !errors.Is(err, filterstore.ErrClosed) {
						t.Errorf("the guest of a killed writer got %v", err)
					}
					_ = s.Close()
				}
			})
			killAfter(t, writer.Dir, "writer", wait)
			guest.Wait()
			writer = OpenStore(t, writer.Dir, Options{})
		}
		f := FilterOf(t, writer, "f")
		if count := int(StatsOf(t, f).Count); count != acknowledged && count != acknowledged+victimLoad {
			t.Fatalf("after loads of %d keys, there are %d", acknowledged, count)
		}
		WantAll(t, f, KeyRange(0, acknowledged))
		Must(t, errors.Join(f.Merge(t.Context()), noStrayFiles(writer)))
	}
}

func TestBriefWritersTakeTurns(t *testing.T) {
	dir := t.TempDir()
	first := openGuest(t, dir)
	time.AfterFunc(200*time.Millisecond, func() { first.Close() })
	second := openGuest(t, dir)
	Must(t, second.Promote(t.Context())) // which only a writer or a reader accepts
	_, err := second.CreateFilter("f", filterstore.Config{})
	Must(t, err)
}
