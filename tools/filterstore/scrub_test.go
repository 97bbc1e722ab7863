package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestScrubWhileItsListIsReplaced(t *testing.T) {
	store, report := t.TempDir(), filepath.Join(t.TempDir(), "report.json")
	run(t, 0, "1\n", "create", store, "list", "-", "--keys", "int")
	scrub := start(t, "scrub", store, "--check", "id=list", "--report", report)
	scrub.exchange("id,name\n1,Ada\n", "id,name\n")
	run(t, 0, "2\n3\n", "create", store, "list", "-", "--replace")

	scrub.exchange("1,Bob\n2,Cy\n", "2,Cy\n")
	scrub.stdin.Close()
	scrub.ends(0)
	if written, err := os.ReadFile(report); !strings.Contains(string(written), `"count": 1,`) {
		t.Fatalf("the report does not describe the contents that answered: %s, %v", written, err)
	}
}
