package storetest

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/inbox"
)

func openGuest(t *testing.T, dir string) *filterstore.Store {
	t.Helper()
	guest, err := filterstore.Open(dir, &filterstore.Options{HandOver: true})
	Must(t, err)
	t.Cleanup(func() { guest.Close() })
	return guest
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
		if _, err := os.Stat(filepath.Join(writer.Dir, inbox.Name)); err == nil {
			t.Error("the inbox is left behind")
		}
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
		for deadline := time.Now().Add(time.Minute); errors.Is(err, filterstore.ErrLocked) && time.Now().Before(deadline); {
			l, err = guest.Rebuild("f", filterstore.Config{})
		}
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

func TestBriefWritersTakeTurns(t *testing.T) {
	dir := t.TempDir()
	first := openGuest(t, dir)
	time.AfterFunc(200*time.Millisecond, func() { first.Close() })
	second := openGuest(t, dir)
	Must(t, second.Promote(t.Context())) // which only a writer or a reader accepts
	_, err := second.CreateFilter("f", filterstore.Config{})
	Must(t, err)
}
