package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// pythonWithPandas also tries Debian's Python, which another may hide on the PATH.
func pythonWithPandas(t *testing.T) string {
	for _, python := range []string{"python3", "/usr/bin/python3"} {
		if exec.CommandContext(t.Context(), python, "-c", "import pandas").Run() == nil {
			return python
		}
	}
	if os.Getenv("FILTERSTORE_REQUIRE_PANDAS") == "1" {
		t.Fatal("no Python has pandas")
	}
	t.Skip("no Python has pandas")
	return ""
}

func TestPandasRecipe(t *testing.T) {
	python := pythonWithPandas(t)
	_, section, _ := strings.Cut(readPage(t, "inputs.md"), "\n## pandas")
	recipe := fencedBlocks(section)[0].text
	store := t.TempDir()
	run(t, 0, "202-555-0143\n", "create", store, "phones", "-", "--keys", "phone:US")
	run(t, 0, "a/é\n", "create", store, "texts", "-")

	printed, err := exec.CommandContext(t.Context(), python, "-c", recipe+`
import sys
def show(values, name, **options):
    print(listed(pd.Series(values, **options), sys.argv[1], name).tolist())
show([2025550199, None, 2025550143], "phones", index=[7, 7, 1])
show([" ", "(202) 555-0143", None], "phones", dtype="string")
show(["two\nlines", "a/\u00e9"], "texts")
show([None], "phones")
try:
    show(["call me"], "phones")
except subprocess.CalledProcessError:
    print("refused")
`, store).Output()
	const want = "[False, False, True]\n[False, True, False]\n[False, True]\n[False]\nrefused\n"
	if got := strings.ReplaceAll(string(printed), "\r", ""); err != nil || got != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}
