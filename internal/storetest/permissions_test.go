//go:build unix

package storetest

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/filterstore/filterstore"
)

// fillStore leaves a closed store that has a file of every kind.
func fillStore(t *testing.T, dir string) {
	s := OpenStore(t, dir, Options{})
	f := Create(t, s, "a", filterstore.Config{})
	Must(t, f.AddBatch(KeyRange(0, 100)))
	Must(t, f.Merge(t.Context()))
	Must(t, f.AddBatch(KeyRange(100, 200)))
	Must(t, s.Close())
}

// eachEntry passes check a directory and all that is below it.
func eachEntry(t *testing.T, dir string, check func(path string, info fs.FileInfo)) {
	Must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			check(path, info)
		}
		return err
	}))
}

func backUp(t *testing.T, dir, to string) {
	Must(t, OpenStore(t, dir, Options{ReadOnly: true}).Backup(t.Context(), to))
}

func TestNewFilesFollowTheStoresMode(t *testing.T) {
	for _, c := range []struct{ store, dirs, files fs.FileMode }{
		{0o700, 0o700, 0o600},
		{0o750, 0o750, 0o640},
		{0o770, 0o770, 0o660},
		{0o777 | fs.ModeSticky, 0o755, 0o644},
	} {
		dir := t.TempDir()
		Must(t, os.Chmod(dir, c.store))
		fillStore(t, dir)
		eachEntry(t, dir, func(path string, info fs.FileInfo) {
			want := c.files
			if info.IsDir() {
				want = c.dirs
			}
			if path != dir && info.Mode().Perm() != want {
				t.Errorf("in a store of mode %v, %s has %v; want %v", c.store, path, info.Mode(), want)
			}
		})
	}
}

func TestNewFilesAndBackupsFollowTheStoresOwner(t *testing.T) {
	const owner, group = 12345, 23456
	dir, backup := t.TempDir(), filepath.Join(t.TempDir(), "backup")
	if err := os.Chown(dir, owner, group); err != nil {
		t.Skipf("this test needs to give files away: %v", err)
	}
	fillStore(t, dir)
	backUp(t, dir, backup)
	for _, dir := range []string{dir, backup} {
		eachEntry(t, dir, func(path string, info fs.FileInfo) {
			if stat := info.Sys().(*syscall.Stat_t); stat.Uid != owner || stat.Gid != group {
				t.Errorf("%s belongs to %d:%d", path, stat.Uid, stat.Gid)
			}
		})
	}
}

func TestBackupIsNoMoreOpenThanItsStore(t *testing.T) {
	for _, closed := range []string{".", "data", "catalog.db"} {
		dir, existing := t.TempDir(), t.TempDir()
		Must(t, os.Chmod(dir, 0o755))
		Must(t, os.Chmod(existing, 0o777))
		fillStore(t, dir)
		Must(t, os.Chmod(filepath.Join(dir, closed), 0o700))
		for _, backup := range []string{existing, filepath.Join(t.TempDir(), "new")} {
			backUp(t, dir, backup)
			eachEntry(t, backup, func(path string, info fs.FileInfo) {
				if info.Mode()&0o077 != 0 {
					t.Errorf("with %q closed to others, %s has mode %v", closed, path, info.Mode())
				}
			})
		}
	}
}
