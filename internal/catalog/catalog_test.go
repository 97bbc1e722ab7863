package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func record(name string) *format.Filter {
	return &format.Filter{Versions: format.Versions{Format: 1, Codec: 1, Hash: 1}, ID: format.NewID(), Name: name}
}

// newCatalog returns the writer and a reader of a new catalog. The reader reaches its files through fs.
func newCatalog(t *testing.T, fs osfs.FS, records ...*format.Filter) (writer, reader *Catalog) {
	t.Helper()
	dir := t.TempDir()
	writer, reader = New(osfs.FS{}, dir), New(fs, dir)
	t.Cleanup(writer.Close)
	t.Cleanup(reader.Close)
	must(t, writer.Create(records))
	_, err := writer.OpenWriter(func(string, *format.Filter) {})
	must(t, err)
	must(t, reader.OpenReader())
	return writer, reader
}

func TestReaderSeesUpdates(t *testing.T) {
	a, b := record("a"), record("b")
	b.Expires = 100
	writer, reader := newCatalog(t, osfs.FS{}, a, b)
	_, before, err := reader.Find("a", 0)
	must(t, err)
	a.Name = "c"
	must(t, writer.Update([]string{"a"}, a))

	found, after, err := reader.Find("a", a.ID)
	must(t, err)
	if found.Name != "c" || after <= before {
		t.Errorf("found %q, and the generation went from %d to %d", found.Name, before, after)
	}
	_, _, err = reader.Find("a", 0)
	wantError(t, err, format.ErrNotFound)
	for now, want := range map[int64][]string{99: {"b", "c"}, 100: {"c"}} {
		if names, err := reader.Names(now); err != nil || !slices.Equal(names, want) {
			t.Errorf("at time %d the names are %q, %v", now, names, err)
		}
	}
	must(t, reader.Vet())
}

func TestNextWriterLearnsOfAKill(t *testing.T) {
	writer, _ := newCatalog(t, osfs.FS{})
	for _, killed := range []bool{true, false} {
		found, err := writer.OpenWriter(func(string, *format.Filter) {})
		must(t, err)
		if found.Killed != killed {
			t.Errorf("Killed is %v", found.Killed)
		}
		must(t, writer.MarkClosed())
	}
}

func TestLostEntryIsDamage(t *testing.T) {
	writer, reader := newCatalog(t, osfs.FS{}, record("a"), record("b"))
	must(t, withDatabase(writer.Path, func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error { return tx.Bucket(filterBucket).Delete([]byte("a")) })
	}))
	_, _, err := reader.Find("a", 0)
	wantError(t, err, ErrNamesLost)
	wantError(t, err, damage.ErrCorrupt)
	_, _, err = reader.Find("b", 0)
	must(t, err)
}

func TestEarlierCopyIsDamage(t *testing.T) {
	writer, reader := newCatalog(t, osfs.FS{})
	earlier, err := os.ReadFile(writer.Path)
	must(t, err)
	must(t, writer.Update(nil, record("a")))
	must(t, os.WriteFile(writer.Path, earlier, 0o600))
	_, _, err = reader.Find("a", 0)
	wantError(t, err, damage.ErrCorrupt)
	wantError(t, writer.Update(nil, record("b")), damage.ErrCorrupt)
}

// The writer commits before each of the reader's reads in turn, and reuses the pages that the reader is on its way to.
func TestCommitsDuringAReading(t *testing.T) {
	var records []*format.Filter
	for i := range 12 {
		r := record(fmt.Sprintf("%02d", i))
		r.Cursor = bytes.Repeat([]byte{byte(i)}, 600)
		records = append(records, r)
	}
	var writer, reader *Catalog
	readsLeft := -1
	writer, reader = newCatalog(t, osfs.FS{Hook: func(e osfs.Event) error {
		if e.Op != osfs.OpRead {
			return nil
		}
		if readsLeft--; readsLeft != -1 {
			return nil
		}
		return errors.Join(writer.Update(nil, records[:6]...), writer.Update(nil, records[6:]...))
	}}, records...)
	at := 0
	for ; readsLeft < 0; at++ {
		readsLeft = at
		got, err := reader.Records()
		must(t, err)
		same := func(a, b *format.Filter) bool { return a.ID == b.ID && bytes.Equal(a.Cursor, b.Cursor) }
		if !slices.EqualFunc(got, records, same) {
			t.Fatalf("with commits before read %d, the records differ", at)
		}
	}
	if at < 8 {
		t.Errorf("the reader made only %d reads", at)
	}
}
