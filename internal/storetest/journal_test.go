package storetest_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/filterstore/filterstore"
)

// A disk with small blocks that fills up leaves a journal longer by part of a page.
func TestPartlyGrownJournalOpens(t *testing.T) {
	dir, keys := t.TempDir(), keyRange(0, 5000)
	s := openStore(t, dir, filterstore.Options{})
	must(t, create(t, s, "a", filterstore.Config{}).AddBatch(keys[:100]))
	must(t, s.Close())
	journals, err := filepath.Glob(filepath.Join(dir, "data", "*.log"))
	if err != nil || len(journals) != 1 {
		t.Fatalf("the journals are %q, with error %v", journals, err)
	}
	info, err := os.Stat(journals[0])
	must(t, err)
	must(t, os.Truncate(journals[0], info.Size()+5<<10))

	reader := filterOf(t, openStore(t, dir, filterstore.Options{ReadOnly: true}), "a")
	wantAll(t, reader, keys[:100])
	must(t, filterOf(t, openStore(t, dir, filterstore.Options{}), "a").AddBatch(keys[100:]))
	wantAll(t, reader, keys)
}
