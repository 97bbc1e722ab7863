package foreign_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/foreign"
	"github.com/filterstore/filterstore/internal/storetest"
)

var lowRate = filterstore.Config{FPRate: filterstore.LowRate}

func openStore(t testing.TB, dir string) *filterstore.Store {
	store := must(filterstore.Open(dir, nil))
	t.Cleanup(func() { store.Close() })
	return store
}

func numbers(from, to int) (keys [][]byte) {
	for n := from; n < to; n++ {
		keys = append(keys, []byte(strconv.Itoa(n)))
	}
	return keys
}

func wantAnswers(t *testing.T, when string, f *filterstore.Filter, keys [][]byte, want []bool) {
	t.Helper()
	if got, err := f.HasBatch(nil, keys); err != nil || !slices.Equal(got, want) {
		t.Fatalf("%s: HasBatch answers differently; error %v", when, err)
	}
	for i, key := range keys[:min(len(keys), 200)] {
		if got, err := f.Has(key); err != nil || got != want[i] {
			t.Fatalf("%s: Has(%q) = %v, %v", when, key, got, err)
		}
		if got, err := f.HasString(string(key)); err != nil || got != want[i] {
			t.Fatalf("%s: HasString(%q) = %v, %v", when, key, got, err)
		}
	}
}

func TestAdoptedFilterKeepsTheLibrarysAnswers(t *testing.T) {
	for name, funnel := range funnels {
		t.Run(name, func(t *testing.T) {
			ctx, dir := t.Context(), t.TempDir()
			store := openStore(t, dir)
			f := must(open(t, "testdata/"+name+".bin", funnel).Adopt(ctx, store, "old", lowRate))
			keys, want := recorded(name)
			wantAnswers(t, "adopted", f, keys, want)
			if stats := must(f.Stats()); stats.Adopted == "" || stats.Count < 1000 || stats.Count > 3000 || stats.FPRate < 0.001 || stats.FPRate > 0.1 {
				t.Errorf("a filter of 2,000 keys at 3%% has %+v", stats)
			}

			known := slices.Index(want, true)
			if must(f.AddIfNew(keys[known])) || must(f.AddIfNewBatch(nil, keys[known:known+1]))[0] {
				t.Error("an adopted key counts as new")
			}
			added := numbers(7e6, 7e6+3000)
			storetest.Must(t, f.AddBatch(added[:1000]))
			storetest.Merge(t, f)
			storetest.Load(t, f, added[1000:2000])
			storetest.Must(t, f.AddBatch(added[2000:]))
			keys, want = append(keys, added...), append(want, slices.Repeat([]bool{true}, len(added))...)
			wantAnswers(t, "added to", f, keys, want)

			storetest.Must(t, store.Close())
			store = openStore(t, dir)
			f = must(store.Filter("old"))
			wantAnswers(t, "reopened", f, keys, want)
			storetest.Must(t, store.Verify(ctx))

			var export bytes.Buffer
			storetest.Must(t, f.Export(ctx, &export))
			inPlace := must(filterstore.OpenBytes(export.Bytes()))
			defer inPlace.Close()
			wantAnswers(t, "exported", inPlace.Filter, keys, want)
			wantAnswers(t, "imported", must(store.Import(ctx, "copy", bytes.NewReader(export.Bytes()))), keys, want)
			replaced := must(store.CreateFilter("replaced", lowRate))
			storetest.Must(t, replaced.Replace(ctx, bytes.NewReader(export.Bytes())))
			wantAnswers(t, "replaced", replaced, keys, want)

			backup := t.TempDir()
			storetest.Must(t, store.Backup(ctx, backup))
			wantAnswers(t, "backed up", must(openStore(t, backup).Filter("old")), keys, want)

			_, err := store.CreateUnion(ctx, "union", f)
			storetest.WantError(t, err, errors.ErrUnsupported)
		})
	}
}

func TestAdoptSizes(t *testing.T) {
	const segment = 8 * 16 << 20
	store, keys := openStore(t, t.TempDir()), numbers(0, 5000)
	for name, size := range map[string]struct{ bits, stored uint64 }{
		"part of a byte":          {13, 13},
		"one page":                {32768, 32768},
		"fewer bits than claimed": {200, 77},
		"more bits than claimed":  {77, 200},
		"two segments":            {segment + segment/8 + 3, segment + segment/8 + 3},
	} {
		words := make([]byte, (size.stored+63)/64*8)
		must(rand.NewChaCha8([32]byte{}).Read(words))
		source := open(t, save(t, bitsAndBloomsFile(size.bits, 2, size.stored, words)), "")
		f := must(source.Adopt(t.Context(), store, name, lowRate))
		wantAnswers(t, name, f, keys, must(source.HasBatch(nil, keys)))
		noted, count := must(f.History()).Loads[0].Added, must(f.Stats()).Count
		if noted < count-count/100 || noted > count+count/100 {
			t.Errorf("%s: the history has %d keys, and the bits %d", name, noted, count)
		}
	}
}

func TestFailedAdoptLeavesNothing(t *testing.T) {
	ctx, store := t.Context(), openStore(t, t.TempDir())
	path := save(t, golden("dcso"))
	source := open(t, path, "")
	for _, cfg := range []filterstore.Config{{Kind: filterstore.Counting}, {Keys: "caseless"}, {TTL: time.Hour}, {Fixed: true, Capacity: 5}} {
		if _, err := source.Adopt(ctx, store, "f", cfg); err == nil {
			t.Errorf("%+v was accepted", cfg)
		}
	}
	_, err := open(t, save(t, bitsAndBloomsFile(1<<45, 2, 64, make([]byte, 8))), "").Adopt(ctx, store, "f", lowRate)
	storetest.WantError(t, err, foreign.ErrCorrupt)
	if os.Truncate(path, 100) == nil { // Windows does not cut a mapped file
		_, err = source.Adopt(ctx, store, "f", lowRate)
		storetest.WantError(t, err, foreign.ErrCorrupt)
	}
	if names := must(store.Filters()); len(names) > 0 {
		t.Errorf("the store has %q", names)
	}
}

func TestFileOverwrittenInPlaceIsNotAdopted(t *testing.T) {
	words := bytes.Repeat([]byte{0xff}, 1<<16)
	path := save(t, bitsAndBloomsFile(8<<16, 2, 8<<16, words))
	storetest.Must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	source := open(t, path, "")

	// A writer has got halfway with an empty filter of the same size.
	writer := must(os.OpenFile(path, os.O_WRONLY, 0))
	must(writer.WriteAt(make([]byte, len(words)/2), 24))
	storetest.Must(t, writer.Close())
	_, err := source.Adopt(t.Context(), openStore(t, t.TempDir()), "f", lowRate)
	storetest.WantError(t, err, foreign.ErrCorrupt)
}
