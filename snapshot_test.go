package filterstore_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/damage"
	. "github.com/filterstore/filterstore/internal/storetest"
)

var exportedKinds = []filterstore.Kind{filterstore.Bloom, filterstore.Counting, filterstore.Exact, filterstore.Static}

func exportedKeys(count int) (keys [][]byte) {
	for i := range count {
		keys = append(keys, strconv.AppendInt(nil, int64(i)*7919, 10))
	}
	return keys
}

// exportOfKind returns a filter and its export. The last ten keys are in a journal.
func exportOfKind(tb testing.TB, kind filterstore.Kind, keys [][]byte) (*filterstore.Filter, []byte) {
	store, err := filterstore.Open(tb.TempDir(), nil)
	Must(tb, err)
	tb.Cleanup(func() { store.Close() })
	load, err := store.Rebuild("list", filterstore.Config{Kind: kind})
	Must(tb, err)
	defer load.Close()
	Must(tb, load.AddBatch(keys[:len(keys)-10]))
	Must(tb, load.CommitContext(tb.Context()))
	f, err := store.Filter("list")
	Must(tb, err)
	Must(tb, f.AddBatch(keys[len(keys)-10:]))
	var export bytes.Buffer
	Must(tb, f.Export(tb.Context(), &export))
	return f, export.Bytes()
}

// checkExportAnswers compares both ways of opening an export with the filter that it stands for.
func checkExportAnswers(t *testing.T, f *filterstore.Filter, export []byte, probes [][]byte) {
	want, err := f.HasBatch(nil, probes)
	Must(t, err)
	wantStats, err := f.Stats()
	Must(t, err)
	path := filepath.Join(t.TempDir(), "export")
	Must(t, os.WriteFile(path, export, 0o600))
	inFile, err := filterstore.OpenFile(path)
	Must(t, err)
	defer inFile.Close()
	inMemory, err := filterstore.OpenBytes(append([]byte{0}, export...)[1:]) // go:embed promises no alignment
	Must(t, err)
	defer inMemory.Close()

	for _, opened := range []*filterstore.Snapshot{inFile, inMemory} {
		got, err := opened.HasBatch(nil, probes)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("the export answers differently; error %v", err)
		}
		for i, key := range probes[:100] {
			if found, err := opened.Has(key); err != nil || found != want[i] {
				t.Errorf("Has(%s) = %v, %v", key, found, err)
			}
		}
		if stats, err := opened.Stats(); err != nil || stats.Count != wantStats.Count || opened.Config() != f.Config() {
			t.Errorf("count %d and %+v, error %v; want %d and %+v", stats.Count, opened.Config(), err, wantStats.Count, f.Config())
		}
		if err := opened.Add(probes[0]); !errors.Is(err, filterstore.ErrReadOnly) {
			t.Errorf("Add: %v", err)
		}
		var again bytes.Buffer
		Must(t, opened.Export(t.Context(), &again))
		Must(t, verifyExport(t, again.Bytes()))
		Must(t, opened.Close())
		if _, err := opened.Has(probes[0]); !errors.Is(err, filterstore.ErrClosed) {
			t.Errorf("Has after Close: %v", err)
		}
	}
}

func verifyExport(t *testing.T, export []byte) error {
	path := filepath.Join(t.TempDir(), "export")
	Must(t, os.WriteFile(path, export, 0o600))
	store, err := filterstore.Open(path, &filterstore.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer store.Close()
	return store.Verify(t.Context())
}

func TestExportAnswersInPlace(t *testing.T) {
	probes := exportedKeys(40_000)
	for _, kind := range exportedKinds {
		t.Run(string(kind), func(t *testing.T) {
			f, export := exportOfKind(t, kind, probes[:20_000])
			checkExportAnswers(t, f, export, probes)
		})
	}
}

func TestExportOfVersion1AnswersInPlace(t *testing.T) {
	paths, err := filepath.Glob("testdata/v1/*.export")
	if len(paths) == 0 {
		t.Fatalf("no exports: %v", err)
	}
	store, err := filterstore.Open(t.TempDir(), nil)
	Must(t, err)
	defer store.Close()
	probes := KeyRange(0, 10_000) // about a third of them were added
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			export, err := os.ReadFile(path)
			Must(t, err)
			f, err := store.Import(t.Context(), path, bytes.NewReader(export))
			Must(t, err)
			checkExportAnswers(t, f, export, probes)
		})
	}
}

func TestDamagedExportNeverSaysAbsent(t *testing.T) {
	keys := exportedKeys(6000)
	for _, kind := range exportedKinds {
		t.Run(string(kind), func(t *testing.T) {
			_, export := exportOfKind(t, kind, keys)
			for at := len(export) - 1; at >= 0; at -= 499 {
				flipped := bytes.Clone(export)
				flipped[at] ^= 0xFF
				for _, damaged := range [][]byte{flipped, export[:at]} {
					if err := verifyExport(t, damaged); !errors.Is(err, filterstore.ErrCorrupt) {
						t.Fatalf("damage at %d: Verify gives %v", at, err)
					}
					found, err := lookUpInExport(damaged, keys)
					if err != nil && !errors.Is(err, filterstore.ErrCorrupt) || err == nil && slices.Contains(found, false) {
						t.Fatalf("damage at %d: a key is absent, or the error is wrong: %v", at, err)
					}
				}
			}
		})
	}
}

func lookUpInExport(export []byte, keys [][]byte) ([]bool, error) {
	f, err := filterstore.OpenBytes(export)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if _, err := f.Stats(); err != nil {
		return nil, err
	}
	return f.HasBatch(nil, keys)
}

// FuzzOpenBytes gives the record valid checksums, so that changes to it get past them.
func FuzzOpenBytes(f *testing.F) {
	const start = len("FSEXPORT") + 4
	keys, le := exportedKeys(200), binary.LittleEndian
	for _, kind := range exportedKinds {
		_, export := exportOfKind(f, kind, keys)
		end := start + int(le.Uint32(export[start-4:]))
		f.Add(export[start+4:end], export[end+4:])
	}
	f.Fuzz(func(t *testing.T, text, rest []byte) {
		record := append(le.AppendUint32(nil, damage.Sum(text)), text...)
		chain := damage.Sum(le.AppendUint32(make([]byte, 4), damage.Sum(record)))
		export := slices.Concat(le.AppendUint32([]byte("FSEXPORT"), uint32(len(record))), record, le.AppendUint32(nil, chain), rest)
		if found, err := lookUpInExport(export, keys); err == nil && len(found) != len(keys) {
			t.Errorf("%d answers for %d keys", len(found), len(keys))
		}
	})
}
