package catalog

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
)

func openBolt(t testing.TB, pageSize int) *bolt.DB {
	t.Helper()
	db, err := bolt.Open(filepath.Join(t.TempDir(), "db"), 0o600, &bolt.Options{NoSync: true, NoGrowSync: true, PageSize: pageSize})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func randomKey(r *rand.Rand) []byte { return fmt.Appendf(nil, "%0*d", 1+r.IntN(2)*40, r.IntN(1500)) }

// churn stores and deletes entries. A few of them span several pages.
func churn(t testing.TB, db *bolt.DB, r *rand.Rand, puts, deletes int) {
	t.Helper()
	must(t, db.Update(func(tx *bolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists(filterBucket)
		must(t, err)
		for range puts {
			size := r.IntN(100)
			if r.IntN(30) == 0 {
				size = r.IntN(3 * db.Info().PageSize)
			}
			must(t, bucket.Put(randomKey(r), bytes.Repeat([]byte{byte(r.Uint32())}, size)))
		}
		for range deletes {
			must(t, bucket.Delete(randomKey(r)))
		}
		return nil
	}))
}

// entriesFrom lists the entries from a key on, without bbolt.
func entriesFrom(path string, from []byte) (entries []string, err error) {
	err = readTree(osfs.FS{}, path, func(t *tree) error {
		root, err := t.page(t.root)
		if err != nil {
			return err
		}
		bucket, err := t.get(root, filterBucket)
		if err != nil {
			return err
		}
		page, err := t.open(bucket)
		if err != nil {
			return err
		}
		return t.walk(page, from, func(e element) error {
			entries = append(entries, string(e.key)+"="+string(e.value))
			return nil
		})
	})
	return entries, err
}

func TestTreeAgreesWithBolt(t *testing.T) {
	for _, pageSize := range []int{1024, 4096, 16384} {
		db, r := openBolt(t, pageSize), rand.New(rand.NewPCG(1, 2))
		// The bucket starts out inside its parent's page, grows several levels deep, and shrinks again.
		for _, step := range [][2]int{{0, 0}, {2, 0}, {50, 0}, {2000, 0}, {300, 1500}, {1, 0}, {0, 20_000}} {
			churn(t, db, r, step[0], step[1])
			must(t, readTree(osfs.FS{}, db.Path(), (*tree).vet))
			for _, from := range [][]byte{nil, randomKey(r), randomKey(r), randomKey(r), []byte("past the end")} {
				var want []string
				must(t, db.View(func(tx *bolt.Tx) error {
					cursor := tx.Bucket(filterBucket).Cursor()
					for key, value := cursor.Seek(from); key != nil; key, value = cursor.Next() {
						want = append(want, string(key)+"="+string(value))
					}
					return nil
				}))
				got, err := entriesFrom(db.Path(), from)
				if err != nil || !slices.Equal(got, want) {
					t.Fatalf("pages of %d bytes, step %v, from %q: %d entries, want %d; %v", pageSize, step, from, len(got), len(want), err)
				}
			}
		}
	}
}

func TestTreeIsReadInsideATransaction(t *testing.T) {
	db := openBolt(t, 0)
	churn(t, db, rand.New(rand.NewPCG(1, 2)), 1, 0)
	must(t, db.Update(func(tx *bolt.Tx) error {
		must(t, tx.Bucket(filterBucket).Put([]byte("not committed"), nil))
		entries, err := entriesFrom(db.Path(), nil)
		if len(entries) != 1 {
			t.Errorf("read %q", entries)
		}
		return err
	}))
}

const fuzzPageSize = 1024

func smallDatabase(t testing.TB) []byte {
	db := openBolt(t, fuzzPageSize)
	churn(t, db, rand.New(rand.NewPCG(3, 4)), 60, 0)
	var file bytes.Buffer
	must(t, db.View(func(tx *bolt.Tx) error {
		_, err := tx.WriteTo(&file)
		return err
	}))
	return file.Bytes()
}

func FuzzPage(f *testing.F) {
	for page := range slices.Chunk(smallDatabase(f), fuzzPageSize) {
		f.Add(page)
	}
	path := filepath.Join(f.TempDir(), "empty")
	must(f, os.WriteFile(path, nil, 0o600))
	file, err := osfs.FS{}.Open(path)
	must(f, err)
	defer file.Close()
	f.Fuzz(func(t *testing.T, page []byte) {
		elements, _, err := (&tree{file: file}).elements(page, nil, nil)
		if err != nil {
			wantError(t, err, damage.ErrCorrupt)
		}
		for i := 1; i < len(elements); i++ {
			if bytes.Compare(elements[i-1].key, elements[i].key) >= 0 {
				t.Fatalf("key %d is out of order", i)
			}
		}
	})
}

// FuzzTree overwrites a part of a database. Reading it must end, with no error but ErrCorrupt.
func FuzzTree(f *testing.F) {
	whole := smallDatabase(f)
	for page := 0; page < len(whole); page += fuzzPageSize {
		for _, field := range []int{0, 8, 10, 12, 16, 24} {
			f.Add(uint(page+field), []byte{3})
		}
	}
	path := filepath.Join(f.TempDir(), "db")
	f.Fuzz(func(t *testing.T, at uint, patch []byte) {
		data := bytes.Clone(whole)
		copy(data[at%uint(len(data)):], patch)
		must(t, os.WriteFile(path, data, 0o600))
		vetErr := readTree(osfs.FS{}, path, (*tree).vet)
		_, readErr := entriesFrom(path, nil)
		for _, err := range []error{vetErr, readErr} {
			if err != nil {
				wantError(t, err, damage.ErrCorrupt)
			}
		}
	})
}
