package storetest

import (
	"bytes"
	"encoding/binary"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"

	bolt "go.etcd.io/bbolt"

	"github.com/filterstore/filterstore/internal/damage"
)

var writeSamples = flag.String("write-samples", "", "write the sample store and exports into this new directory")

// The samples in testdata were written by a release, and must never be written again.
var samples = map[string]filterstore.Config{
	"bloom":          {Capacity: 500},
	"bloom-2-lines":  {Capacity: 2000, FPRate: 1e-5, Keys: "caseless"},
	"bloom-4-lines":  {Capacity: 4000, FPRate: 1e-9, Keys: "int", Fixed: true},
	"bloom-8-lines":  {FPRate: 1e-13, Keys: "hex:11"},
	"window":         {TTL: time.Hour},
	"counting":       {Kind: filterstore.Counting, Capacity: 1000, FPRate: 1e-4},
	"counting-phone": {Kind: filterstore.Counting, FPRate: 0.01, Keys: "phone:CN"},
	"exact":          {Kind: filterstore.Exact},
	"exact-phone":    {Keys: "phone:CN"},
}

func sampleTime() time.Time { return time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC) }

// sampleNumbers makes an Exact filter use bitmap, range and sparse pages.
func sampleNumbers() (numbers []uint64) {
	for i := range uint64(70_000) {
		numbers = append(numbers, i*7/5, 1<<40+i)
	}
	return append(numbers, 1<<64-1)
}

func writeSample(t *testing.T, s *Store, dir, name string, cfg filterstore.Config) {
	f := Create(t, s, name, cfg)
	Load(t, f, KeyRange(0, 900))
	Must(t, f.AddBatch(KeyRange(900, 3400)))
	if name == "exact" {
		Must(t, f.AddUint64Batch(sampleNumbers()))
	}
	for range 300 * btoi(cfg.Kind == filterstore.Counting) {
		Must(t, f.AddBatch(KeyRange(0, 1)))
	}
	Merge(t, f)
	Must(t, f.AddBatch(KeyRange(3400, 3500)))
	if f.Config().Kind != filterstore.Bloom {
		Must(t, f.RemoveBatch(KeyRange(3350, 3450)))
	}
	Must(t, f.SetCursor([]byte(name)))
	var stream bytes.Buffer
	Must(t, f.Export(t.Context(), &stream))
	Must(t, os.WriteFile(filepath.Join(dir, name+".export"), stream.Bytes(), 0o666))
}

func btoi(b bool) int { return map[bool]int{true: 1}[b] }

func checkSample(t *testing.T, f *filterstore.Filter, name string) {
	t.Helper()
	want, err := samples[name].Resolve()
	Must(t, err)
	if cursor, err := f.Cursor(); err != nil || string(cursor) != name || f.Config() != want {
		t.Errorf("%s: cursor %q, %v; %+v", name, cursor, err, f.Config())
	}
	WantAll(t, f, slices.Concat(KeyRange(0, 3350), KeyRange(3450, 3500)))
	WantRate(t, f, KeyRange(10_000, 30_000))
	if removed := 100 - Hits(t, f, KeyRange(3350, 3450)); removed < 97*btoi(f.Config().Kind != filterstore.Bloom) || removed > 100*btoi(f.Config().Kind != filterstore.Bloom) {
		t.Errorf("%s: %d keys are gone", name, removed)
	}
	if n, err := f.Count(KeyRange(0, 1)[0]); err != nil || n != uint64(1+300*btoi(f.Config().Kind == filterstore.Counting)) {
		t.Errorf("%s: the first key counts %d, %v", name, n, err)
	}
	if name == "exact" {
		WantAll(t, f, numberKeys(sampleNumbers()))
	}
}

func TestReleasedSamplesOpen(t *testing.T) {
	dirs, err := filepath.Glob(filepath.Join("..", "..", "testdata", "v1"))
	Must(t, err)
	if dir := *writeSamples; dir != "" {
		Must(t, os.Mkdir(dir, 0o777))
		s := OpenStore(t, filepath.Join(dir, "store"), Options{Clock: sampleTime, SegmentPages: 4, Manual: true})
		for name, cfg := range samples {
			writeSample(t, s, dir, name, cfg)
		}
		Must(t, s.Close())
		dirs = []string{dir}
	}
	if len(dirs) == 0 {
		t.Fatal("there are no samples")
	}
	for _, dir := range dirs {
		copied := t.TempDir()
		Must(t, os.CopyFS(copied, os.DirFS(filepath.Join(dir, "store"))))
		for _, readOnly := range []bool{true, false} {
			s := OpenStore(t, copied, Options{Clock: sampleTime, ReadOnly: readOnly})
			for name := range samples {
				f, err := s.Filter(name)
				Must(t, err)
				if checkSample(t, f, name); readOnly {
					continue
				}
				Merge(t, f)
				checkSample(t, f, name)
				stream, err := os.ReadFile(filepath.Join(dir, name+".export"))
				Must(t, err)
				f, err = s.Import(t.Context(), name+" imported", bytes.NewReader(stream))
				Must(t, err)
				checkSample(t, f, name)
			}
		}
	}
}

// editCatalog changes one value of a closed store's catalog.
func editCatalog(t *testing.T, dir string, bucket, key []byte, edit func(value []byte) []byte) {
	db, err := bolt.Open(filepath.Join(dir, format.CatalogName), 0, nil)
	Must(t, err)
	Must(t, db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket(bucket).Put(key, edit(bytes.Clone(tx.Bucket(bucket).Get(key))))
	}))
	Must(t, db.Close())
}

func TestNewerVersionsAreRefused(t *testing.T) {
	le := binary.LittleEndian
	for _, field := range []string{"store", "format", "codec", "hash"} {
		s := NewStore(t)
		Must(t, Create(t, s, "f", filterstore.Config{}).AddString("a"))
		Must(t, s.Close())
		var added uint64
		if field != "store" {
			editCatalog(t, s.Dir, []byte("filters"), []byte("f"), func(old []byte) []byte {
				text := bytes.Replace(old[4:], []byte(`"`+field+`":1`), []byte(`"`+field+`":9`), 1)
				added = uint64(damage.Sum(text)) - uint64(le.Uint32(old))
				return append(le.AppendUint32(nil, damage.Sum(text)), text...)
			})
		}
		editCatalog(t, s.Dir, []byte("store"), []byte("summary"), func(b []byte) []byte {
			b[0] += byte(btoi(field == "store"))
			le.PutUint64(b[28:], le.Uint64(b[28:])+added)
			return le.AppendUint32(b[:len(b)-4], damage.Sum(b[:len(b)-4]))
		})
		for _, readOnly := range []bool{true, false} {
			newer, err := Open(s.Dir, &Options{ReadOnly: readOnly})
			if err == nil {
				_, err = newer.Filter("f")
				Must(t, newer.Close())
			}
			if WantError(t, err, filterstore.ErrVersion); DataBytes(t, s, "*") == 0 {
				t.Fatalf("a newer %s version lost its files", field)
			}
		}
	}
}
