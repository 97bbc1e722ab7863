package storetest

import (
	"path/filepath"
	"testing"

	"github.com/filterstore/filterstore"
)

func TestFilterOnMostOfItsVolumeTakesAdds(t *testing.T) {
	if testing.Short() {
		t.Skip("it adds millions of keys")
	}
	if !inOwnMounts(t) {
		return
	}
	// The filter takes 21 of the volume's 32 MiB, so there is no room for a second copy.
	const capacity, added, lot = 16_800_000, 6_000_000, 100_000
	root := volume{name: "tmpfs", mebibytes: 32}.mount(t)
	s := OpenStore(t, filepath.Join(root, "store"), Options{Memory: 4 << 20, SegmentPages: 64})
	f := Create(t, s, "f", filterstore.Config{Capacity: capacity})
	Must(t, f.AddBatch(KeyRange(0, lot)))
	Merge(t, f)
	if bytes := StatsOf(t, f).Bytes; bytes < 32<<20*6/10 {
		t.Fatalf("the filter has only %d bytes", bytes)
	}
	for from := lot; from < added; from += lot {
		Must(t, f.AddBatch(KeyRange(from, from+lot)))
	}
	Merge(t, f)
	for from := 0; from < added; from += lot {
		WantAll(t, f, KeyRange(from, from+lot/10))
	}
}
