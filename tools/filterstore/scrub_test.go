package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestScrubWhileItsListIsReplaced(t *testing.T) {
	store, report := t.TempDir(), filepath.Join(t.TempDir(), "report.json")
	run(t, 0, "1\n", "create", store, "list", "-", "--keys", "int")
	scrub := start(t, "scrub", store, "--check", "id=list", "--report", report)
	scrub.exchange("id,name\n1,Ada\n", "id,name\n")
	run(t, 0, "2\n3\n", "create", store, "list", "-", "--replace")

	scrub.stdin.Close()
	scrub.ends(2)
	if _, err := os.Stat(report); err == nil {
		t.Fatal("a report describes contents that are gone")
	}
}
