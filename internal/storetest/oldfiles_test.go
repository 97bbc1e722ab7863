package storetest_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/filterstore/filterstore"
)

// Windows does not simply delete a file that a reader has mapped.
func TestOldFilesGoWhenTheReaderLetsGo(t *testing.T) {
	dir, keys := t.TempDir(), keyRange(0, 5000)
	writer := openStore(t, dir, filterstore.Options{})
	f := create(t, writer, "a", filterstore.Config{Kind: filterstore.Exact})
	reader := openStore(t, dir, filterstore.Options{ReadOnly: true})
	for end := 1000; end <= len(keys); end += 1000 {
		must(t, f.AddBatch(keys[end-1000:end]))
		wantAll(t, filterOf(t, reader, "a"), keys[:end])
		must(t, f.Merge(t.Context()))
	}
	must(t, writer.Close())
	must(t, reader.Close())
	files, err := os.ReadDir(filepath.Join(dir, "data"))
	if err != nil || len(files) != 1 {
		t.Fatalf("the files are %v, with error %v; want one segment", files, err)
	}
}
