package main

import (
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/filterstore/filterstore"
)

func assertEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestRun(t *testing.T) {
	var out strings.Builder
	dir := t.TempDir()
	if err := run(t.Context(), &out, dir, "all", 300_001); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`300,001 numbers +bloom +exact +static\n`,
		`misses +0 +0 +0\n`,
		`false positives +0\.[5-9]\d% +0\.00% +(0\.[5-9]|1\.0)\d%\n`,
	} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
	assertEmpty(t, dir)
}

func TestInterruptCleansUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	dir := t.TempDir()
	if err := run(ctx, io.Discard, dir, "bloom", 1e6); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	assertEmpty(t, dir)
}

func TestBadFlags(t *testing.T) {
	for _, c := range []struct {
		kind string
		n    uint64
		want string
	}{{"cuckoo", 1e6, "-kind"}, {"both", 0, "-n"}, {"both", 6e9, "-n"}} {
		if err := run(t.Context(), io.Discard, t.TempDir(), c.kind, c.n); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestWrongAnswerFails(t *testing.T) {
	for _, wrong := range []*trial{{kind: filterstore.Bloom, misses: 1}, {kind: filterstore.Exact, falsePositives: 1}} {
		if report(io.Discard, []*trial{wrong}) == nil {
			t.Errorf("%+v passed", wrong)
		}
	}
}
