package storetest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/filterstore/filterstore"
)

// A store that is part of a container's image lies in the lower layer of an overlay. The
// first write to a file copies it up, and a mapping that was made before does not follow.
func TestReaderOnOverlayNeverMissesAKey(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	keys := keyRange(0, 200)
	for _, merged := range []bool{false, true} {
		layers := mount(t, t.TempDir(), "-t", "tmpfs", "tmpfs")
		for _, name := range []string{"lower", "upper", "work"} {
			must(t, os.Mkdir(filepath.Join(layers, name), 0o755))
		}
		image := openStore(t, filepath.Join(layers, "lower", "store"), filterstore.Options{})
		f := create(t, image, "a", filterstore.Config{Kind: filterstore.Exact})
		must(t, f.AddBatch(keys[:100]))
		if merged {
			must(t, f.Merge(t.Context()))
		}
		must(t, image.Close())
		options := fmt.Sprintf("lowerdir=%[1]s/lower,upperdir=%[1]s/upper,workdir=%[1]s/work", layers)
		dir := filepath.Join(mount(t, t.TempDir(), "-t", "overlay", "-o", options, "overlay"), "store")

		reader := filterOf(t, openStore(t, dir, filterstore.Options{ReadOnly: true}), "a")
		wantAll(t, reader, keys[:100])
		writer := filterOf(t, openStore(t, dir, filterstore.Options{}), "a")
		for _, key := range keys[100:] {
			must(t, writer.Add(key))
			if found, err := reader.Has(key); err == nil && !found {
				t.Fatalf("merged %v: the reader calls %s absent", merged, key)
			}
		}
	}
}
