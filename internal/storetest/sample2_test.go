package storetest

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/filterstore/filterstore"
)

var writeRunSamples = flag.String("write-run-samples", "", "write the samples of format version 2 into this new directory")

// runSamples have what format version 2 brought: runs, Static layers, a history and an expiry.
var runSamples = map[string]filterstore.Config{
	"bloom":    {Capacity: 30_000},
	"counting": {Kind: filterstore.Counting, FPRate: 0.01, Capacity: 30_000},
	"exact":    {Kind: filterstore.Exact},
	"static":   {Kind: filterstore.Static},
}

func writeRunSample(t *testing.T, s *Store, dir, name string) {
	l, err := s.Rebuild(name, runSamples[name])
	Must(t, err)
	if name == "exact" { // a filter of a few pages would be rewritten, and get no run
		Must(t, l.AddBatch(KeyRange(100_000, 200_000)))
	}
	Must(t, Commit(l, KeyRange(0, 20_000)))
	f := FilterOf(t, s, name)
	Load(t, f, KeyRange(20_000, 20_010))
	Must(t, f.AddBatch(KeyRange(20_010, 20_020)))
	Must(t, f.ExpireAt(sampleTime().AddDate(1, 0, 0)))
	var stream bytes.Buffer
	Must(t, f.Export(t.Context(), &stream))
	Must(t, os.WriteFile(filepath.Join(dir, name+".export"), stream.Bytes(), 0o666))
}

func TestVersion2SamplesOpen(t *testing.T) {
	dir := filepath.Join("..", "..", "testdata", "v2")
	if *writeRunSamples != "" {
		dir = *writeRunSamples
		Must(t, os.Mkdir(dir, 0o777))
		s := OpenStore(t, filepath.Join(dir, "store"), Options{Clock: sampleTime, Manual: true})
		for name := range runSamples {
			writeRunSample(t, s, dir, name)
		}
		Must(t, s.Close())
		Must(t, os.RemoveAll(filepath.Join(s.Dir, "reserve")))
	}
	copied := t.TempDir()
	Must(t, os.CopyFS(copied, os.DirFS(filepath.Join(dir, "store"))))
	s := OpenStore(t, copied, Options{Clock: sampleTime, Manual: true})
	for name := range runSamples {
		stored := FilterOf(t, s, name)
		// The later keys of a Static filter are a layer of their own.
		if r := s.Record(t, name); len(r.Runs)+len(r.Layers) != 2 || len(r.Runs) == 0 && name != "static" || !stored.Expiry().Equal(sampleTime().AddDate(1, 0, 0)) {
			t.Errorf("%s has no run, or expires at %v", name, stored.Expiry())
		}
		stream, err := os.ReadFile(filepath.Join(dir, name+".export"))
		Must(t, err)
		imported, err := s.Import(t.Context(), name+" imported", bytes.NewReader(stream))
		Must(t, err)
		for _, f := range []*filterstore.Filter{stored, imported} {
			WantAll(t, f, KeyRange(0, 20_020))
			WantRate(t, f, KeyRange(30_000, 50_000))
			history, err := f.History()
			Must(t, err)
			if !slices.EqualFunc(history.Loads, []filterstore.Action{filterstore.ActionRebuild, filterstore.ActionLoad},
				func(l filterstore.Load, a filterstore.Action) bool { return l.Action == a }) {
				t.Errorf("%s: the history is %+v", f.Name(), history)
			}
		}
	}
}
