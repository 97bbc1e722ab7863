package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/osfs"
)

func TestSnapshotNeverChanges(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := OpenStore(t, memoryDir(t), Options{Manual: true})
		cfg := filterstore.Config{Kind: kind, FPRate: modelRate}
		f, keys, later := filled(t, s, cfg, 0, 2000), KeyRange(0, 2000), KeyRange(2000, 4000)
		var snapshots []*filterstore.Snapshot
		for _, handle := range []*filterstore.Filter{f, FilterOf(t, OpenStore(t, s.Dir, Options{ReadOnly: true}), f.Name())} {
			snapshot, err := handle.Snapshot()
			Must(t, err)
			snapshots = append(snapshots, snapshot)
		}
		count := StatsOf(t, snapshots[0].Filter).Count
		check := func() {
			t.Helper()
			for _, snapshot := range snapshots {
				WantAll(t, snapshot.Filter, keys)
				if n, now := Hits(t, snapshot.Filter, later), StatsOf(t, snapshot.Filter).Count; n != 0 || now != count {
					t.Fatalf("the snapshot has %d later keys, and its count went from %d to %d", n, count, now)
				}
			}
		}
		Must(t, f.AddBatch(later))
		if Removes(kind) {
			Must(t, f.RemoveBatch(keys[500:1500]))
		}
		check()
		Merge(t, f)
		check()
		l, err := s.Rebuild(f.Name(), cfg)
		Must(t, err)
		Must(t, Commit(l, later))
		check()
		Must(t, s.DeleteFilter(f.Name()))
		check()

		for _, snapshot := range snapshots {
			var export bytes.Buffer
			Must(t, snapshot.Export(t.Context(), &export))
			copied, err := OpenStore(t, memoryDir(t), Options{}).Import(t.Context(), "f", &export)
			Must(t, err)
			WantAll(t, copied, keys)
			WantRate(t, copied, later)

			_, addErr := snapshot.AddIfNew(later[0])
			_, loadErr := snapshot.NewLoader()
			for _, err := range []error{snapshot.Add(later[0]), loadErr, snapshot.SetCursor([]byte("c")), snapshot.ExpireAt(time.Now()), snapshot.Merge(t.Context())} {
				WantError(t, err, filterstore.ErrReadOnly)
			}
			if addErr == nil {
				t.Error("AddIfNew changed a snapshot")
			}
			Must(t, errors.Join(snapshot.Close(), snapshot.Close()))
			_, err = snapshot.Has(keys[0])
			WantError(t, err, filterstore.ErrClosed)
		}
	})
}

func TestSnapshotOfRuns(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		l := newLedger(t, kind, true)
		l.changeUntilRuns(t)
		snapshot, err := l.filter.Snapshot()
		Must(t, err)
		Must(t, l.filter.AddBatch(l.keys[110_000:]))
		Merge(t, l.filter)
		l.check(t, snapshot.Filter)
		Must(t, l.store.Close())
		_, err = snapshot.Has(l.keys[0])
		WantError(t, err, filterstore.ErrClosed)
	})
}

func historyOf(t *testing.T, f *filterstore.Filter) filterstore.History {
	t.Helper()
	h, err := f.History()
	Must(t, err)
	return h
}

func loadFrom(t *testing.T, f *filterstore.Filter, origin filterstore.Origin, added, removed [][]byte) {
	t.Helper()
	l, err := f.NewLoader()
	Must(t, err)
	defer l.Close()
	Must(t, errors.Join(l.AddBatch(added), l.RemoveBatch(removed)))
	Must(t, l.CommitContext(filterstore.WithOrigin(t.Context(), origin)))
}

func TestHistory(t *testing.T) {
	var clock stillClock
	s, created := OpenStore(t, memoryDir(t), Options{Manual: true, Clock: clock.now}), clock.now()
	f := Create(t, s, "f", filterstore.Config{Kind: filterstore.Exact})
	origin := filterstore.Origin{Label: "monday", Files: []filterstore.OriginFile{{Name: "a.txt", SHA256: [32]byte{1, 31: 2}}}, Rejected: 3}
	clock.pass(time.Minute, s)
	loadFrom(t, f, origin, KeyRange(0, 100), nil)
	clock.pass(time.Minute, s)
	loadFrom(t, f, filterstore.Origin{Label: "tuesday"}, KeyRange(90, 120), KeyRange(0, 5))
	Must(t, f.Union(t.Context(), filled(t, s, f.Config(), 200, 300)))
	clock.pass(time.Minute, s)
	Must(t, f.AddUint64(1))
	Must(t, f.Sync())

	want := historyOf(t, f)
	if !want.Created.Equal(created) || !want.Updated.Equal(clock.now()) || len(want.Loads) != 3 {
		t.Fatalf("got %+v", want)
	}
	first, second := want.Loads[0], want.Loads[1]
	if !first.Time.Equal(created.Add(time.Minute)) || first.Action != filterstore.ActionLoad || first.Added != 100 || !reflect.DeepEqual(first.Origin, origin) {
		t.Errorf("the first load is %+v", first)
	}
	if second.Label != "tuesday" || second.Added != 20 || second.Removed != 5 || want.Loads[2].Action != filterstore.ActionUnion {
		t.Errorf("the later loads are %+v", want.Loads[1:])
	}

	var export bytes.Buffer
	Must(t, f.Export(t.Context(), &export))
	imported, err := OpenStore(t, memoryDir(t), Options{}).Import(t.Context(), "f", &export)
	Must(t, err)
	dir := filepath.Join(memoryDir(t), "backup")
	Must(t, s.Backup(t.Context(), dir))
	clock.pass(time.Minute, s)
	_, f = Reopen(t, s, "f")
	Merge(t, f)
	for where, handle := range map[string]*filterstore.Filter{
		"import": imported, "backup": FilterOf(t, OpenStore(t, dir, Options{}), "f"),
		"merged filter": f, "reader": FilterOf(t, OpenStore(t, s.Dir, Options{ReadOnly: true}), "f"),
	} {
		if got := historyOf(t, handle); !reflect.DeepEqual(got, want) {
			t.Errorf("the %s has %+v, want %+v", where, got, want)
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	f := Create(t, OpenStore(t, memoryDir(t), Options{}), "f", filterstore.Config{Kind: filterstore.Exact})
	for i := range 103 {
		loadFrom(t, f, filterstore.Origin{Label: fmt.Sprint(i)}, KeyRange(i, i+1), nil)
	}
	if loads := historyOf(t, f).Loads; len(loads) != 100 || loads[0].Label != "3" {
		t.Errorf("%d loads are kept, from %q on", len(loads), loads[0].Label)
	}
	loadFrom(t, f, filterstore.Origin{Label: strings.Repeat("x", 600) + "end", Files: make([]filterstore.OriginFile, 70)}, KeyRange(200, 201), nil)
	loads := historyOf(t, f).Loads
	last := loads[len(loads)-1]
	if len(last.Label) > 512 || !strings.HasSuffix(last.Label, "end") || len(last.Files) != 64 || last.OmittedFiles != 6 {
		t.Errorf("a label of %d bytes, %d files and %d omitted", len(last.Label), len(last.Files), last.OmittedFiles)
	}
}

// The reader runs inside the writer's transaction, so that a wait for it would never end.
func TestReaderDoesNotWaitForACommit(t *testing.T) {
	var inCommit atomic.Pointer[func()]
	fs := osfs.FS{Hook: func(e osfs.Event) error {
		if during := inCommit.Load(); during != nil && e.Op == osfs.OpCommit {
			(*during)()
		}
		return nil
	}}
	s := OpenStore(t, memoryDir(t), Options{FS: fs, Manual: true})
	f, reads := filled(t, s, filterstore.Config{}, 0, 1000), 0
	read := func() {
		reader, err := Open(s.Dir, &Options{ReadOnly: true})
		Must(t, err)
		defer reader.Close()
		wantNames(t, reader, f.Name())
		WantAll(t, FilterOf(t, reader, f.Name()), KeyRange(0, 1000))
		Must(t, reader.Verify(t.Context()))
		reads++
	}
	inCommit.Store(&read)
	Must(t, f.SetCursor([]byte("c")))
	inCommit.Store(nil)
	if reads == 0 {
		t.Error("there was no commit")
	}
}
