package storetest

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// ledger is a filter whose layers are large against the store's memory, so that
// its changes become sorted runs, with the number of copies that it must hold of each key.
type ledger struct {
	store  *Store
	filter *filterstore.Filter
	random *rand.Rand
	keys   [][]byte
	copies map[string]int
}

func newLedger(t *testing.T, kind filterstore.Kind, manual bool) *ledger {
	t.Helper()
	const keys, loaded = 130_000, 100_000
	l := &ledger{random: rand.New(rand.NewPCG(firstSeed(t), 7)), copies: map[string]int{}}
	l.store = OpenStore(t, memoryDir(t), Options{Memory: 256 << 10, SegmentPages: 16, Manual: manual})
	l.filter = Create(t, l.store, "f", filterstore.Config{Kind: kind, Capacity: keys + keys/2, FPRate: modelRate})
	for range keys {
		l.keys = append(l.keys, strconv.AppendUint(nil, l.random.Uint64(), 10))
	}
	// Only the second load gives a Static filter a layer that changes go to.
	Load(t, l.filter, l.keys[:1000])
	Load(t, l.filter, l.keys[1000:loaded])
	Merge(t, l.filter)
	l.noteAdded(l.keys[:loaded])
	return l
}

func (l *ledger) noteAdded(keys [][]byte) {
	counts := l.filter.Config().Kind == filterstore.Counting
	for _, key := range keys {
		if counts || l.copies[string(key)] == 0 {
			l.copies[string(key)]++
		}
	}
}

// draw returns keys of which some were loaded and some were not. Calls overlap, so that runs contradict each other.
func (l *ledger) draw(n int) [][]byte {
	from := 90_000 + l.random.IntN(20_000)
	return l.keys[from : from+n]
}

// change adds a batch and, where the kind allows it, removes another.
func (l *ledger) change(t *testing.T) {
	t.Helper()
	added := l.draw(1 + l.random.IntN(1500))
	Must(t, l.filter.AddBatch(added))
	l.noteAdded(added)
	if Removes(l.filter.Config().Kind) {
		removed := l.draw(1 + l.random.IntN(1000))
		Must(t, l.filter.RemoveBatch(removed))
		for _, key := range removed {
			l.copies[string(key)] = max(l.copies[string(key)]-1, 0)
		}
	}
}

// changeUntilRuns returns once the filter has a run, and further changes in a journal.
func (l *ledger) changeUntilRuns(t *testing.T) {
	t.Helper()
	for range 200 {
		l.change(t)
		if r := l.store.Record(t, "f"); len(r.Runs) > 0 && len(r.Journals) > 0 {
			return
		}
	}
	t.Fatal("the changes have made no run")
}

// check holds a handle on the filter, or on a copy of it, to the ledger.
func (l *ledger) check(t *testing.T, f *filterstore.Filter) {
	t.Helper()
	found, err := f.HasBatch(nil, l.keys)
	Must(t, err)
	var total uint64
	for i, key := range l.keys {
		want := uint64(l.copies[string(key)])
		total += want
		if found[i] != (want > 0) {
			t.Fatalf("key %d has %d copies, and HasBatch says %v", i, want, found[i])
		}
		if i%23 != 0 {
			continue
		}
		has, hasErr := f.Has(key)
		count, countErr := f.Count(key)
		Must(t, errors.Join(hasErr, countErr))
		if has != found[i] || count != want {
			t.Fatalf("key %d has %d copies; Has says %v, and Count %d", i, want, has, count)
		}
	}
	if got := StatsOf(t, f).Count; Removes(f.Config().Kind) && got != total {
		t.Fatalf("the filter counts %d keys of %d", got, total)
	}
}

func TestRunsEqualMap(t *testing.T) {
	t.Parallel()
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		for _, manual := range []bool{true, false} {
			l := newLedger(t, kind, manual)
			seen := FilterOf(t, OpenStore(t, l.store.Dir, Options{ReadOnly: true}), "f")
			for range 3 {
				for range 20 {
					l.change(t)
				}
				if manual {
					l.changeUntilRuns(t)
				}
				l.check(t, l.filter)
				l.check(t, seen)
			}
			l.store, l.filter = Reopen(t, l.store, "f")
			l.check(t, l.filter)
			Merge(t, l.filter)
			if stats := StatsOf(t, l.filter); stats.PendingKeys != 0 || len(l.store.Record(t, "f").Runs) != 0 {
				t.Errorf("after a merge: %+v", stats)
			}
			l.check(t, seen)
		}
	})
}

// A fold that fails has committed some of its steps, and must go on from there with no change made twice or lost.
func TestFaultsInFolds(t *testing.T) {
	t.Parallel()
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		var current atomic.Pointer[fault]
		current.Store(newFault(syscall.EIO, 1<<30))
		l := newLedger(t, kind, true)
		l.store.Options.FS.Hook = func(e osfs.Event) error { return current.Load().hook(e) }
		l.store, l.filter = Reopen(t, l.store, "f")
		l.changeUntilRuns(t)
		halfway := 0
		for round := 0; len(l.store.Record(t, "f").Runs) > 0; round++ {
			// Each round lasts a little longer than the last, so that the fold ends some time.
			fault := newFault(syscall.ENOSPC, round)
			fault.partly = round%2 == 1
			current.Store(fault)
			err := l.filter.Merge(t.Context())
			if fault.end(); err != nil {
				WantError(t, err, fault.err)
			}
			if l.store.Err() != nil {
				WantError(t, l.store.Close(), fault.err)
				l.store = OpenStore(t, l.store.Dir, l.store.Options)
				l.filter = FilterOf(t, l.store, "f")
			}
			if slices.ContainsFunc(l.store.Record(t, "f").Runs, func(r format.Run) bool { return r.Folding }) {
				halfway++
			}
		}
		_, l.filter = Reopen(t, l.store, "f")
		l.check(t, l.filter)
		if halfway == 0 {
			t.Error("no fault has struck between two steps of a fold")
		}
	})
}

func TestCopiesCarryRuns(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		l := newLedger(t, kind, true)
		l.changeUntilRuns(t)
		reader := OpenStore(t, l.store.Dir, Options{ReadOnly: true})
		Must(t, l.store.Verify(t.Context()))
		Must(t, reader.Verify(t.Context()))

		var export bytes.Buffer
		Must(t, FilterOf(t, reader, "f").Export(t.Context(), &export))
		inPlace, err := filterstore.OpenBytes(export.Bytes())
		Must(t, err)
		defer inPlace.Close()
		l.check(t, inPlace.Filter)
		imported, err := OpenStore(t, memoryDir(t), Options{}).Import(t.Context(), "f", bytes.NewReader(export.Bytes()))
		Must(t, err)
		l.check(t, imported)

		dir := filepath.Join(memoryDir(t), "backup")
		Must(t, l.store.Backup(t.Context(), dir))
		backup := OpenStore(t, dir, Options{Manual: true})
		if len(backup.Record(t, "f").Runs) == 0 {
			t.Error("the backup has no run")
		}
		l.check(t, FilterOf(t, backup, "f"))
	})
}

// checkOrCorrupt accepts ErrCorrupt and right answers, and reports whether it met the error.
func (l *ledger) checkOrCorrupt(t *testing.T, s *Store) (met bool) {
	t.Helper()
	f, err := s.Filter("f")
	if err != nil {
		WantError(t, err, filterstore.ErrCorrupt)
		return true
	}
	judge := func(key []byte, found bool) {
		if copies := l.copies[string(key)]; found != (copies > 0) {
			t.Fatalf("key %s has %d copies, and the answer is %v", key, copies, found)
		}
	}
	for lot := range slices.Chunk(l.keys[90_000:112_000], 500) {
		found, batchErr := f.HasBatch(nil, lot)
		for i := range found {
			judge(lot[i], found[i])
		}
		one, oneErr := f.Has(lot[0])
		if oneErr == nil {
			judge(lot[0], one)
		}
		if err := errors.Join(batchErr, oneErr); err != nil {
			WantError(t, err, filterstore.ErrCorrupt)
			met = true
		}
	}
	return met
}

func TestDamagedRunIsAnError(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		l := newLedger(t, kind, true)
		l.changeUntilRuns(t)
		dir := filepath.Join(memoryDir(t), "copy")
		Must(t, l.store.Backup(t.Context(), dir))
		r := OpenStore(t, dir, Options{ReadOnly: true}).Record(t, "f")
		r.Layers, r.Journals = nil, nil
		paths := format.NewFolder(l.store.Folder.FS, dir).Paths(r)
		if len(paths) == 0 {
			t.Fatal("the runs have no files")
		}
		for _, path := range paths {
			whole, err := os.ReadFile(path)
			Must(t, err)
			wiped := bytes.Clone(whole)
			clear(wiped[:format.PageSize])
			for how, damage := range map[string]func() error{
				"wiped":   func() error { return os.WriteFile(path, wiped, 0o600) },
				"cut":     func() error { return os.WriteFile(path, whole[:len(whole)/2], 0o600) },
				"deleted": func() error { return os.Remove(path) },
			} {
				Must(t, damage())
				s, err := Open(dir, &Options{ReadOnly: true})
				Must(t, err)
				if !l.checkOrCorrupt(t, s) {
					t.Errorf("no lookup noticed that %s was %s", path, how)
				}
				err = s.Verify(t.Context())
				WantError(t, err, filterstore.ErrCorrupt)
				if !strings.Contains(err.Error(), filepath.Base(path)) {
					t.Errorf("%q does not name %s", err, path)
				}
				Must(t, s.Close())
				Must(t, os.WriteFile(path, whole, 0o600))
			}
		}
	})
}

func TestHalfFoldedRuns(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		l := newLedger(t, kind, true)
		l.changeUntilRuns(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		isHalfFolded := func() bool {
			return slices.ContainsFunc(l.store.Record(t, "f").Runs, func(r format.Run) bool { return r.Folding })
		}
		WantError(t, l.filter.Merge(filterstore.WithProgress(ctx, func(_, _ int64) {
			if isHalfFolded() {
				cancel()
			}
		})), context.Canceled)
		if !isHalfFolded() {
			t.Fatal("the fold has ended")
		}
		l.check(t, l.filter)
		l.check(t, FilterOf(t, OpenStore(t, l.store.Dir, Options{ReadOnly: true}), "f"))

		// A backup is the store as a kill would have left it, which the next writer goes on with.
		dir := filepath.Join(memoryDir(t), "backup")
		Must(t, l.store.Backup(t.Context(), dir))
		l.store = OpenStore(t, dir, l.store.Options)
		l.filter = FilterOf(t, l.store, "f")
		for range 20 {
			l.change(t)
		}
		l.check(t, l.filter)
		Merge(t, l.filter)
		l.check(t, l.filter)
	})
}
