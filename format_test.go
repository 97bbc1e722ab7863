package filterstore

import (
	"bytes"
	"encoding/binary"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/filterstore/filterstore/internal/damage"
)

var writeSamples = flag.String("write-samples", "", "write the sample store and exports into this new directory")

// The samples in testdata were written by a release, and must never be written again.
var samples = map[string]Config{
	"bloom":          {Capacity: 500},
	"bloom-2-lines":  {Capacity: 2000, FPRate: 1e-5, Keys: "caseless"},
	"bloom-4-lines":  {Capacity: 4000, FPRate: 1e-9, Keys: "int", Fixed: true},
	"bloom-8-lines":  {FPRate: 1e-13, Keys: "hex:11"},
	"window":         {TTL: time.Hour},
	"counting":       {Kind: Counting, Capacity: 1000, FPRate: 1e-4},
	"counting-phone": {Kind: Counting, FPRate: 0.01, Keys: "phone:CN"},
	"exact":          {Kind: Exact},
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

func writeSample(t *testing.T, s *Store, dir, name string, cfg Config) {
	f := create(t, s, name, cfg)
	load(t, f, keyRange(0, 900))
	must(t, f.AddBatch(keyRange(900, 3400)))
	if name == "exact" {
		must(t, f.AddUint64Batch(sampleNumbers()))
	}
	for range 300 * btoi(cfg.Kind == Counting) {
		must(t, f.AddBatch(keyRange(0, 1)))
	}
	merge(t, f)
	must(t, f.AddBatch(keyRange(3400, 3500)))
	if f.kind != Bloom {
		must(t, f.RemoveBatch(keyRange(3350, 3450)))
	}
	must(t, f.SetCursor([]byte(name)))
	var stream bytes.Buffer
	must(t, f.Export(t.Context(), &stream))
	must(t, os.WriteFile(filepath.Join(dir, name+".export"), stream.Bytes(), 0o666))
}

func btoi(b bool) int { return map[bool]int{true: 1}[b] }

func checkSample(t *testing.T, f *Filter, name string) {
	t.Helper()
	want, err := samples[name].Resolve()
	must(t, err)
	if cursor, err := f.Cursor(); err != nil || string(cursor) != name || f.Config() != want {
		t.Errorf("%s: cursor %q, %v; %+v", name, cursor, err, f.Config())
	}
	wantAll(t, f, slices.Concat(keyRange(0, 3350), keyRange(3450, 3500)))
	wantRate(t, f, keyRange(10_000, 30_000))
	if removed := 100 - hits(t, f, keyRange(3350, 3450)); removed < 97*btoi(f.kind != Bloom) || removed > 100*btoi(f.kind != Bloom) {
		t.Errorf("%s: %d keys are gone", name, removed)
	}
	if n, err := f.Count(keyRange(0, 1)[0]); err != nil || n != uint64(1+300*btoi(f.kind == Counting)) {
		t.Errorf("%s: the first key counts %d, %v", name, n, err)
	}
	if name == "exact" {
		wantAll(t, f, numberKeys(sampleNumbers()))
	}
}

func TestReleasedSamplesOpen(t *testing.T) {
	dirs, err := filepath.Glob(filepath.Join("testdata", "v*"))
	must(t, err)
	if dir := *writeSamples; dir != "" {
		must(t, os.Mkdir(dir, 0o777))
		s := openStore(t, filepath.Join(dir, "store"), Options{Clock: sampleTime, segmentPages: 4, manual: true})
		for name, cfg := range samples {
			writeSample(t, s, dir, name, cfg)
		}
		must(t, s.Close())
		dirs = []string{dir}
	}
	if len(dirs) == 0 {
		t.Fatal("there are no samples")
	}
	for _, dir := range dirs {
		copied := t.TempDir()
		must(t, os.CopyFS(copied, os.DirFS(filepath.Join(dir, "store"))))
		for _, readOnly := range []bool{true, false} {
			s := openStore(t, copied, Options{Clock: sampleTime, ReadOnly: readOnly})
			for name := range samples {
				f, err := s.Filter(name)
				must(t, err)
				if checkSample(t, f, name); readOnly {
					continue
				}
				merge(t, f)
				checkSample(t, f, name)
				stream, err := os.ReadFile(filepath.Join(dir, name+".export"))
				must(t, err)
				f, err = s.Import(t.Context(), name+" imported", bytes.NewReader(stream))
				must(t, err)
				checkSample(t, f, name)
			}
		}
	}
}

// editCatalog changes one value of a closed store's catalog.
func editCatalog(t *testing.T, dir string, bucket, key []byte, edit func(value []byte) []byte) {
	db, err := bolt.Open(filepath.Join(dir, catalogName), 0, nil)
	must(t, err)
	must(t, db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket(bucket).Put(key, edit(bytes.Clone(tx.Bucket(bucket).Get(key))))
	}))
	must(t, db.Close())
}

func TestNewerVersionsAreRefused(t *testing.T) {
	le := binary.LittleEndian
	for _, field := range []string{"store", "format", "codec", "hash"} {
		s := newStore(t)
		must(t, create(t, s, "f", Config{}).AddString("a"))
		must(t, s.Close())
		var added uint64
		if field != "store" {
			editCatalog(t, s.dir, []byte("filters"), []byte("f"), func(old []byte) []byte {
				text := bytes.Replace(old[4:], []byte(`"`+field+`":1`), []byte(`"`+field+`":2`), 1)
				added = uint64(damage.Sum(text)) - uint64(le.Uint32(old))
				return append(le.AppendUint32(nil, damage.Sum(text)), text...)
			})
		}
		editCatalog(t, s.dir, []byte("store"), []byte("summary"), func(b []byte) []byte {
			b[0] += byte(btoi(field == "store"))
			le.PutUint64(b[28:], le.Uint64(b[28:])+added)
			return le.AppendUint32(b[:len(b)-4], damage.Sum(b[:len(b)-4]))
		})
		for _, readOnly := range []bool{true, false} {
			newer, err := Open(s.dir, &Options{ReadOnly: readOnly})
			if err == nil {
				_, err = newer.Filter("f")
				must(t, newer.Close())
			}
			if wantError(t, err, ErrVersion); dataBytes(t, s, "*") == 0 {
				t.Fatalf("a newer %s version lost its files", field)
			}
		}
	}
}
