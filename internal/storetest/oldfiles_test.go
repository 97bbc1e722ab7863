package storetest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/filterstore/filterstore"
)

// Windows does not simply delete a file that a reader has mapped.
func TestOldFilesGoWhenTheReaderLetsGo(t *testing.T) {
	dir, keys := t.TempDir(), KeyRange(0, 5000)
	writer := OpenStore(t, dir, Options{})
	f := Create(t, writer, "a", filterstore.Config{Kind: filterstore.Exact})
	reader := OpenStore(t, dir, Options{ReadOnly: true})
	for end := 1000; end <= len(keys); end += 1000 {
		Must(t, f.AddBatch(keys[end-1000:end]))
		WantAll(t, FilterOf(t, reader, "a"), keys[:end])
		Must(t, f.Merge(t.Context()))
	}
	Must(t, writer.Close())
	Must(t, reader.Close())
	files, err := os.ReadDir(filepath.Join(dir, "data"))
	if err != nil || len(files) != 1 {
		t.Fatalf("the files are %v, with error %v; want one segment", files, err)
	}
}
