package storetest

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
	keys := KeyRange(0, 200)
	for _, merged := range []bool{false, true} {
		layers := mount(t, t.TempDir(), "-t", "tmpfs", "tmpfs")
		for _, name := range []string{"lower", "upper", "work"} {
			Must(t, os.Mkdir(filepath.Join(layers, name), 0o755))
		}
		image := OpenStore(t, filepath.Join(layers, "lower", "store"), Options{})
		f := Create(t, image, "a", filterstore.Config{Kind: filterstore.Exact})
		Must(t, f.AddBatch(keys[:100]))
		if merged {
			Must(t, f.Merge(t.Context()))
		}
		Must(t, image.Close())
		options := fmt.Sprintf("lowerdir=%[1]s/lower,upperdir=%[1]s/upper,workdir=%[1]s/work", layers)
		dir := filepath.Join(mount(t, t.TempDir(), "-t", "overlay", "-o", options, "overlay"), "store")

		reader := FilterOf(t, OpenStore(t, dir, Options{ReadOnly: true}), "a")
		WantAll(t, reader, keys[:100])
		writer := FilterOf(t, OpenStore(t, dir, Options{}), "a")
		for _, key := range keys[100:] {
			Must(t, writer.Add(key))
			if found, err := reader.Has(key); err == nil && !found {
				t.Fatalf("merged %v: the reader calls %s absent", merged, key)
			}
		}
	}
}
