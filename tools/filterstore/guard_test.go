package main

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/guard"
)

func TestReplacingUnloadsAGuard(t *testing.T) {
	dir, export := t.TempDir(), filepath.Join(t.TempDir(), "export")
	store, err := filterstore.Open(dir, nil)
	noError(t, err)
	defer store.Close()
	f, err := store.CreateFilter("rows", filterstore.Config{})
	noError(t, err)
	filter, err := guard.Local(f)
	noError(t, err)
	g := guard.New(filter, func(_ context.Context, key string) (string, error) { return key, nil }, nil)
	for _, replace := range [][]string{{"import", dir, "rows", export}, {"create", dir, "rows", "-"}} {
		noError(t, g.MarkLoaded())
		run(t, 0, "", "export", dir, "rows", export)
		noError(t, g.Insert(t.Context(), func() error { return nil }, "late"))
		run(t, 0, "other\n", append(replace, "--replace", "--force")...)
		if _, err := g.Get(t.Context(), "late"); err != nil {
			t.Errorf("after %s: %v", replace[0], err)
		}
	}
}
