package pending

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/pending/table"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// owner is a log with the least that a filter does for it.
type owner struct {
	Log
	t      *testing.T
	folder *format.Folder
	memory *budget.Budget
	record format.Filter
}

func (o *owner) Files() (*format.Folder, uint64, *budget.Budget) { return o.folder, 1, o.memory }
func (o *owner) Publish()                                        {}
func (o *owner) Fail(err error)                                  { o.t.Error(err) }
func (o *owner) Syncing(sync func(int64) error) error            { return sync(1) }

// newOwner returns an empty log of a folder. When the test ends it must give all its memory back.
func newOwner(t *testing.T, dir string, mode table.Mode) *owner {
	o := &owner{t: t, folder: &format.Folder{Dir: dir}, memory: budget.New(16 << 20)}
	o.Init(o, mode)
	idle := o.memory.Used()
	t.Cleanup(func() {
		o.Close()
		if held := o.memory.Used() - idle; held != 0 {
			t.Errorf("%d bytes are still held", held)
		}
	})
	return o
}

func (o *owner) start() {
	must(o.t, o.Seal())
	must(o.t, o.Start(0, func(j format.Journal) error {
		o.record.Journals = append(o.record.Journals, j)
		return nil
	}, nil))
}

// change takes one of the ways to append, by the number of values.
func (o *owner) change(values []uint64, by int32) {
	if len(values) == 1 && o.TryAppend(values[0], by, 0) {
		return
	}
	_, err := o.Reserve(len(values), 0, true)
	must(o.t, err)
	must(o.t, o.Append(values, by))
}

// nets is what a table must remember of some changes.
type nets map[uint64]int32

func (n nets) change(mode table.Mode, values []uint64, by int32) {
	for _, v := range values {
		if mode == table.Balance {
			n[v] += by
		} else {
			n[v] = by
		}
		if n[v] == 0 {
			delete(n, v)
		}
	}
}

const valueRange = 5000

func (o *owner) changeAtRandom(r *rand.Rand, want nets) {
	for range 60 {
		values, by := make([]uint64, 1+r.IntN(2)*r.IntN(400)), format.Add
		for i := range values {
			values[i] = r.Uint64N(valueRange)
		}
		if o.mode != table.Presence && r.IntN(2) == 0 {
			by = format.Remove
		}
		o.change(values, by)
		want.change(o.mode, values, by)
	}
}

func (o *owner) wantTable(part int, want nets) {
	o.t.Helper()
	must(o.t, o.AwaitCatchUp())
	for v := range uint64(valueRange) {
		if got := o.Parts()[part].Table().Net(v); got != want[v] || o.Behind() {
			o.t.Fatalf("part %d has %d for value %d, want %d; behind: %v", part, got, v, want[v], o.Behind())
		}
	}
}

func eachMode(t *testing.T, test func(*testing.T, table.Mode)) {
	for name, mode := range map[string]table.Mode{"presence": table.Presence, "latest": table.Latest, "balance": table.Balance} {
		t.Run(name, func(t *testing.T) { test(t, mode) })
	}
}

func TestTablesFollowTheJournals(t *testing.T) {
	eachMode(t, func(t *testing.T, mode table.Mode) {
		dir, r := t.TempDir(), rand.New(rand.NewPCG(1, 2))
		writer, reader := newOwner(t, dir, mode), newOwner(t, dir, mode)
		want := []nets{{}, {}}
		for part := range want {
			writer.start()
			must(t, reader.Open(writer.record.Journals, false))
			for range 2 {
				writer.changeAtRandom(r, want[part])
				writer.wantTable(part, want[part])
				must(t, reader.Follow())
				reader.wantTable(part, want[part])
			}
		}
		writer.Close()

		next := newOwner(t, dir, mode)
		must(t, next.Open(writer.record.Journals, true))
		must(t, next.Resume())
		next.changeAtRandom(r, want[1])
		next.wantTable(0, want[0])
		next.wantTable(1, want[1])
	})
}

func TestSpareMemoryGoesToTheNextTableOrBack(t *testing.T) {
	o := newOwner(t, t.TempDir(), table.Presence)
	idle := o.memory.Used()
	fillUp := func() {
		must(t, o.CatchUp())
		must(t, o.growTable(o.Active(), o.largestTable()))
		must(t, o.makeSpare())
	}
	o.start()
	fillUp()
	withSpare := o.memory.Used()
	o.start()
	o.change([]uint64{7, 8}, format.Add)
	o.wantTable(1, nets{7: 1, 8: 1})
	if o.memory.Used() != withSpare || o.Active().TableBytes() != o.largestTable() {
		t.Errorf("the next table has %d bytes, and %d more are used", o.Active().TableBytes(), o.memory.Used()-withSpare)
	}
	o.Retain(o.record.Journals[1:])
	fillUp()
	must(t, o.Seal())
	o.Retain(nil)
	if o.memory.Used() != idle {
		t.Errorf("%d bytes are held after the stream has ended", o.memory.Used()-idle)
	}
}

func TestFrozenOutlivesItsPart(t *testing.T) {
	eachMode(t, func(t *testing.T, mode table.Mode) {
		o, r, want := newOwner(t, t.TempDir(), mode), rand.New(rand.NewPCG(3, 4)), nets{}
		o.start()
		o.changeAtRandom(r, want)
		early, wantEarly := o.Freeze(o.Active())[0], maps.Clone(want)
		o.changeAtRandom(r, want)
		must(t, o.Seal())
		sealed := o.Freeze(o.Sealed()...)[0]
		o.Retain(nil)
		for set, want := range map[*Frozen]nets{early: wantEarly, sealed: want} {
			for _, read := range []func(func([]uint64, int32) error) error{set.Each, set.Replay} {
				got := nets{}
				must(t, read(func(values []uint64, by int32) error {
					got.change(mode, values, by)
					return nil
				}))
				if !maps.Equal(got, want) {
					t.Errorf("got %d values, want %d", len(got), len(want))
				}
			}
			set.Release()
		}
		if left, err := o.folder.List(); err != nil || len(left) > 0 {
			t.Errorf("the files %q are left; %v", left, err)
		}
	})
}

func TestEarlierCopyOfAJournalIsRefused(t *testing.T) {
	o := newOwner(t, t.TempDir(), table.Presence)
	o.start()
	o.change([]uint64{1, 2}, format.Add)
	must(t, o.Sync())
	path := o.folder.JournalPath(1, o.record.Journals[0].File)
	earlier, err := os.ReadFile(path)
	must(t, err)
	o.change([]uint64{3, 4}, format.Add)
	must(t, o.Seal())
	o.NoteLengths(&o.record)
	o.Close()
	must(t, os.WriteFile(path, earlier, 0o600))
	if err := o.Open(o.record.Journals, true); !errors.Is(err, damage.ErrCorrupt) || len(o.Parts()) > 0 {
		t.Errorf("got error %v, and %d parts", err, len(o.Parts()))
	}
}

func TestFailedStartKeepsOnlyAFileThatMayBeNamed(t *testing.T) {
	refused, unsettled := errors.New("refused"), errors.New("unsettled")
	for cause, files := range map[error]int{refused: 0, unsettled: 1} {
		o := newOwner(t, t.TempDir(), table.Presence)
		err := o.Start(0, func(format.Journal) error { return cause }, unsettled)
		left, listErr := o.folder.List()
		must(t, listErr)
		if !errors.Is(err, cause) || o.Active() != nil || len(left) != files {
			t.Errorf("%v: got error %v, and the files %q", cause, err, left)
		}
	}
}

func TestMirrorTakesThePlaceOfTables(t *testing.T) {
	o, r, want := newOwner(t, t.TempDir(), table.Presence), rand.New(rand.NewPCG(5, 6)), nets{}
	shape := bloom.Next(codec.Goal{Capacity: valueRange, Rate: 0.01}, nil, codec.Growth{}, 8).Shape
	m, err := NewMirror(o.memory, shape)
	must(t, err)
	o.start()
	o.changeAtRandom(r, want)
	o.SetMirror(m)
	for range 2 {
		must(t, o.AwaitCatchUp())
		values := slices.Collect(maps.Keys(want))
		answers := make([]uint32, len(values))
		if !m.Probe.HasBatch(values, answers) || slices.Contains(answers, 0) {
			t.Fatal("the mirror lacks a value")
		}
		o.changeAtRandom(r, want)
	}
	o.SetMirror(nil)
	o.wantTable(0, want)
}

func TestMirrorGoesWithAJournalThatItHasMissed(t *testing.T) {
	for _, caughtUp := range []bool{false, true} {
		o := newOwner(t, t.TempDir(), table.Presence)
		m, err := NewMirror(o.memory, bloom.Shape{Segments: 1, Pages: 1, Lines: 1})
		must(t, err)
		o.start()
		o.change([]uint64{7, 8}, format.Add)
		must(t, o.Seal())
		o.SetMirror(m)
		if caughtUp {
			must(t, o.CatchUp())
		}
		o.Retain(nil)
		if kept := o.Mirror() != nil; kept != caughtUp {
			t.Errorf("the mirror has the journal's keys: %v; it is kept: %v", caughtUp, kept)
		}
	}
}

func FuzzGroups(f *testing.F) {
	f.Add([]byte{2, 7, 5, 8, 9})
	f.Add([]byte{4, 7})
	f.Fuzz(func(t *testing.T, small []byte) {
		var words []uint64
		for _, b := range small {
			words = append(words, uint64(int8(b)))
		}
		passed := 0
		err := decode(table.Latest, "journal", words, func(values []uint64, _ int32) error {
			passed += len(values)
			return nil
		})
		if err != nil && !errors.Is(err, damage.ErrCorrupt) || passed > max(len(words)-1, 0) {
			t.Errorf("%d values from %d words; %v", passed, len(words), err)
		}
	})
}
