package storetest_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/filterstore/filterstore"
)

func wantNoSpace(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, syscall.ENOSPC) || errors.Is(err, filterstore.ErrCorrupt) {
		t.Fatalf("got error %v, want only a lack of space", err)
	}
}

// workload is the life of a store in steps, each of which may be run again after it has failed.
type workload struct {
	dir    string
	kind   filterstore.Kind
	keys   [][]byte
	added  int
	store  *filterstore.Store
	filter *filterstore.Filter
}

func (w *workload) open() (err error) {
	w.store, err = filterstore.Open(w.dir, &filterstore.Options{Memory: 384 << 10, Logger: quiet})
	return err
}

func (w *workload) create() (err error) {
	w.filter, err = w.store.CreateFilterIfNotExists("a", filterstore.Config{Kind: w.kind})
	return err
}

func (w *workload) addUpTo(end, lot int) error {
	for ; w.added < end; w.added += lot {
		if err := w.filter.AddBatch(w.keys[w.added : w.added+lot]); err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) load() error {
	l, err := w.filter.NewLoader()
	if err != nil {
		return err
	}
	defer l.Close()
	if err := l.AddBatch(w.keys[w.added:]); err != nil {
		return err
	}
	return l.Commit()
}

// reopen needs room. It closes a store that may have failed, and checks that nothing is lost.
func (w *workload) reopen(t *testing.T) {
	t.Helper()
	if err := w.store.Close(); err != nil {
		wantNoSpace(t, err)
	}
	must(t, w.open())
	must(t, w.store.Verify(t.Context()))
	if w.filter != nil {
		w.filter = filterOf(t, w.store, "a")
		wantAll(t, w.filter, w.keys[:w.added])
	}
}

// TestFullVolume gives each step of a store's life ever more room, until it succeeds.
func TestFullVolume(t *testing.T) {
	onEachVolume(t, func(t *testing.T, root string) {
		plug := filepath.Join(root, "plug")
		kinds := allKinds
		if testing.Short() {
			kinds = kinds[:1]
		}
		for _, kind := range kinds {
			w := &workload{dir: filepath.Join(root, "store"), kind: kind, keys: keyRange(0, 30_000)}
			steps := []func() error{
				w.open,
				w.create,
				func() error { return w.addUpTo(2000, 1) },
				func() error { return w.filter.Sync() },
				func() error { return w.filter.SetCursor(make([]byte, filterstore.MaxCursor)) },
				func() error { return w.addUpTo(10_000, 1000) },
				func() error { return w.filter.Merge(t.Context()) },
				w.load,
			}
			failures := make([]int, len(steps))
			for i, step := range steps {
				// The room is an odd number of KiB, so that a file can grow by part of a page.
				for room := int64(0); ; room = 2*room + 3<<10 {
					fill(t, plug, room)
					err := step()
					if w.filter != nil {
						wantAll(t, w.filter, w.keys[:w.added])
					}
					must(t, os.RemoveAll(plug))
					if err == nil {
						break
					}
					failures[i]++
					wantNoSpace(t, err)
					if room > 16<<20 {
						t.Fatalf("step %d fails on an empty volume: %v", i, err)
					}
					if w.store != nil {
						settle(t, root)
						w.reopen(t)
					}
				}
			}
			settle(t, root)
			w.added = len(w.keys)
			w.reopen(t)
			must(t, w.store.Close())
			must(t, os.RemoveAll(w.dir))
			t.Logf("%s: failures at each step: %v", kind, failures)
			if failures[0] == 0 {
				t.Fatal("the volume was never full")
			}
		}
	})
}

// TestFullVolumeAfterCopy adds to a journal whose blocks a copy shares, on the file systems that share them.
func TestFullVolumeAfterCopy(t *testing.T) {
	onEachVolume(t, func(t *testing.T, root string) {
		w := &workload{dir: filepath.Join(root, "store"), kind: filterstore.Exact, keys: keyRange(0, 100_000)}
		must(t, w.open())
		must(t, w.create())
		must(t, w.addUpTo(100, 1))
		must(t, w.filter.Sync())
		must(t, exec.Command("cp", "-r", "--reflink=auto", w.dir, filepath.Join(root, "copy")).Run())
		fill(t, filepath.Join(root, "plug"), 0)
		wantNoSpace(t, w.addUpTo(len(w.keys), 1))
		wantAll(t, w.filter, w.keys[:w.added])

		must(t, os.Remove(filepath.Join(root, "plug")))
		settle(t, root)
		must(t, w.addUpTo(w.added+1000, 1))
		w.reopen(t)
		must(t, w.store.Close())
	})
}

// deleteWhenFull fills a volume to the brim, and then opens a store, deletes a filter and closes the store.
func deleteWhenFull(t *testing.T, dir, name string) {
	t.Helper()
	fill(t, filepath.Join(filepath.Dir(dir), "plug"), 0)
	s := openStore(t, dir, filterstore.Options{})
	must(t, s.DeleteFilter(name))
	must(t, s.Close())
}

// TestDeleteOnFullVolume tries stores of many sizes, since only some need a new page in the catalog.
func TestDeleteOnFullVolume(t *testing.T) {
	onEachVolume(t, func(t *testing.T, root string) {
		const most = 16
		dir := filepath.Join(root, "store")
		for filters := 1; filters <= most; filters++ {
			must(t, errors.Join(os.RemoveAll(dir), os.RemoveAll(filepath.Join(root, "plug"))))
			settle(t, root)
			s := openStore(t, dir, filterstore.Options{})
			for i := range filters {
				l, err := s.Rebuild(fmt.Sprint(i), filterstore.Config{})
				must(t, err)
				must(t, l.AddBatch(keyRange(0, 100)))
				must(t, l.Commit())
			}
			must(t, s.Close())
			deleteWhenFull(t, dir, "0")
		}
		// The reserve outlasts its use.
		for i := 1; i < most; i++ {
			deleteWhenFull(t, dir, fmt.Sprint(i))
		}
		names, err := openStore(t, dir, filterstore.Options{ReadOnly: true}).Filters()
		if err != nil || len(names) > 0 {
			t.Fatalf("the store still has %q, with error %v", names, err)
		}
	})
}

// TestDeleteOnFullVolumeAfterKill finds a journal that was never synced, as a killed writer leaves it.
func TestDeleteOnFullVolumeAfterKill(t *testing.T) {
	onEachVolume(t, func(t *testing.T, root string) {
		source, dir, keys := t.TempDir(), filepath.Join(root, "store"), keyRange(0, 100)
		running := openStore(t, source, filterstore.Options{})
		create(t, running, "unwanted", filterstore.Config{})
		must(t, create(t, running, "kept", filterstore.Config{}).AddBatch(keys))
		must(t, os.CopyFS(dir, os.DirFS(source)))
		must(t, os.WriteFile(filepath.Join(dir, "reserve"), make([]byte, reserveBytes(t, source)), 0o600))

		deleteWhenFull(t, dir, "unwanted")
		wantAll(t, filterOf(t, openStore(t, dir, filterstore.Options{ReadOnly: true}), "kept"), keys)
	})
}

// reserveBytes returns the space that a store keeps in reserve, which a copy does not get.
func reserveBytes(t *testing.T, dir string) int64 {
	var stat syscall.Stat_t
	must(t, syscall.Stat(filepath.Join(dir, "reserve"), &stat))
	return 512 * stat.Blocks
}

func TestStoreIsMountPointOnReadOnlyRoot(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	tree, image := t.TempDir(), filepath.Join(t.TempDir(), "image")
	must(t, os.Mkdir(filepath.Join(tree, "store"), 0o755))
	runOrSkip(t, "mksquashfs", tree, image, "-quiet")
	root := mount(t, t.TempDir(), "-o", "loop,ro", image)
	dir := mount(t, filepath.Join(root, "store"), "-t", "tmpfs", "tmpfs")
	must(t, create(t, openStore(t, dir, filterstore.Options{}), "a", filterstore.Config{}).Add([]byte("key")))
}
