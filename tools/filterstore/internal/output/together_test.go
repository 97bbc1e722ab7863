package output

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCommitTogetherUndoesAfterAFailure(t *testing.T) {
	dir := t.TempDir()
	old, blocked := filepath.Join(dir, "old"), filepath.Join(dir, "blocked")
	if err := os.WriteFile(old, []byte("before"), 0o600); err != nil {
		t.Fatal(err)
	}
	var files []*File
	for _, path := range []string{old, filepath.Join(dir, "new"), blocked} {
		file, err := Create(path)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	if err := os.Mkdir(blocked, 0o700); err != nil {
		t.Fatal(err)
	}
	if CommitTogether(files...) == nil {
		t.Fatal("a file took the place of a directory")
	}
	for _, file := range files {
		file.Discard()
	}
	content, _ := os.ReadFile(old)
	if entries, _ := os.ReadDir(dir); string(content) != "before" || len(entries) != 2 {
		t.Fatalf("the old file holds %q, and the directory %v", content, entries)
	}
}
