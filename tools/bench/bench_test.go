package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/filterstore/filterstore/examples/phones/mobile"
)

// TestMain lets the test binary stand in for bench in child processes.
func TestMain(m *testing.M) {
	const child = "FILTERSTORE_BENCH_TEST_CHILD"
	if os.Getenv(child) != "" {
		main()
		return
	}
	check(os.Setenv(child, "1"))
	m.Run()
}

func mustRun(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	if err := run(args, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	return out.String()
}

func TestTinyTable(t *testing.T) {
	dir := t.TempDir()
	tsv := filepath.Join(dir, "table.tsv")
	flags := []string{"-sizes", "1K,200K", "-huge", "200K", "-lines", "1K", "-filters", "200", "-time", "0", "-dir", dir}
	names := mustRun(t, append(flags, "-list", "-run", "/")...)
	printed := mustRun(t, append(flags, "-tsv", tsv, "-run", "/")...)

	recorded := map[string]bool{}
	for _, record := range readTable(tsv) {
		recorded[record[columnRow]] = true
	}
	for name := range strings.Lines(names) {
		if name = strings.TrimSpace(name); name[0] != '#' && (!recorded[name] || !strings.Contains(printed, name+" ")) {
			t.Errorf("the row %s is missing", name)
		}
	}

	var svg struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(mustRun(t, "chart", tsv)), &svg); err != nil {
		t.Fatal(err)
	}
	if texts := strings.Join(svg.Texts, "\n"); !strings.Contains(texts, "Bulk load of 1K keys") || !strings.Contains(texts, parquetName) {
		t.Errorf("the chart says:\n%s", texts)
	}

	if again := mustRun(t, append(flags, "-run", "bloom/200K/loader$")...); !strings.Contains(again, "to load it again") {
		t.Errorf("the huge store was not reused:\n%s", again)
	}
}

func TestVerdicts(t *testing.T) {
	var out strings.Builder
	table := &table{out: &out}
	table.print("row", result{value: 10, unit: "ns", limit: 9}.beside(
		peer{name: "slow", value: 30, target: 3}, peer{name: "quick", value: 5, target: 1}, noPeer()))
	const want = "row 10.0 ns [<=9.00 MISSED] | slow 30.0 3.00x [>=3x met] | quick 5.00 0.500x [>=1x MISSED]"
	if got := strings.Join(strings.Fields(out.String()), " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestMissFailsTheRun(t *testing.T) {
	table := &table{out: io.Discard}
	table.row("forgetful", func() result { return newWorkload(100, mobile.Span, digits).probes().time(func() {}) })
	if table.finish() == nil {
		t.Error("a filter that finds nothing passed")
	}
}

func TestSampledPeerKeepsItsRate(t *testing.T) {
	w := newWorkload(2*classicSample, mobile.Span, digits)
	p := w.newProbes(200_000)
	w.probes = func() *probes { return p }
	f := filledClassic(w, baseRate)
	for i, key := range p.keys {
		p.answers[i] = f.Test(key)
	}
	if rate := p.rate(); rate < 0.85*baseRate || rate > 1.15*baseRate {
		t.Errorf("the rate is %v", rate)
	}
}

func TestBadArguments(t *testing.T) {
	for _, args := range [][]string{{"-run", "no such row"}, {"stray"}, {"chart"}, {"chart", "go.mod"}} {
		if run(args, io.Discard) == nil {
			t.Errorf("%q passed", args)
		}
	}
}
