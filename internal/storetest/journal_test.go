package storetest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/filterstore/filterstore"
)

// A disk with small blocks that fills up leaves a journal longer by part of a page.
func TestPartlyGrownJournalOpens(t *testing.T) {
	dir, keys := t.TempDir(), KeyRange(0, 5000)
	s := OpenStore(t, dir, Options{})
	Must(t, Create(t, s, "a", filterstore.Config{}).AddBatch(keys[:100]))
	Must(t, s.Close())
	journals, err := filepath.Glob(filepath.Join(dir, "data", "*.log"))
	if err != nil || len(journals) != 1 {
		t.Fatalf("the journals are %q, with error %v", journals, err)
	}
	info, err := os.Stat(journals[0])
	Must(t, err)
	Must(t, os.Truncate(journals[0], info.Size()+5<<10))

	reader := FilterOf(t, OpenStore(t, dir, Options{ReadOnly: true}), "a")
	WantAll(t, reader, keys[:100])
	Must(t, FilterOf(t, OpenStore(t, dir, Options{}), "a").AddBatch(keys[100:]))
	WantAll(t, reader, keys)
}
