package storetest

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
	store  *Store
	filter *filterstore.Filter
}

func (w *workload) open() (err error) {
	w.store, err = Open(w.dir, &Options{Memory: 384 << 10, Logger: quiet})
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

// Reopen needs room. It closes a store that may have failed, and checks that nothing is lost.
func (w *workload) reopen(t *testing.T) {
	t.Helper()
	if err := w.store.Close(); err != nil {
		wantNoSpace(t, err)
	}
	Must(t, w.open())
	Must(t, w.store.Verify(t.Context()))
	if w.filter != nil {
		w.filter = FilterOf(t, w.store, "a")
		WantAll(t, w.filter, w.keys[:w.added])
	}
}

// TestFullVolume gives each step of a store's life ever more room, until it succeeds.
func TestFullVolume(t *testing.T) {
	onEachVolume(t, func(t *testing.T, root string) {
		plug := filepath.Join(root, "plug")
		kinds := AllKinds
		if testing.Short() {
			kinds = kinds[:1]
		}
		for _, kind := range kinds {
			w := &workload{dir: filepath.Join(root, "store"), kind: kind, keys: KeyRange(0, 30_000)}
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
						WantAll(t, w.filter, w.keys[:w.added])
					}
					Must(t, os.RemoveAll(plug))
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
			Must(t, w.store.Close())
			Must(t, os.RemoveAll(w.dir))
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
		w := &workload{dir: filepath.Join(root, "store"), kind: filterstore.Exact, keys: KeyRange(0, 100_000)}
		Must(t, w.open())
		Must(t, w.create())
		Must(t, w.addUpTo(100, 1))
		Must(t, w.filter.Sync())
		Must(t, exec.Command("cp", "-r", "--reflink=auto", w.dir, filepath.Join(root, "copy")).Run())
		fill(t, filepath.Join(root, "plug"), 0)
		wantNoSpace(t, w.addUpTo(len(w.keys), 1))
		WantAll(t, w.filter, w.keys[:w.added])

		Must(t, os.Remove(filepath.Join(root, "plug")))
		settle(t, root)
		Must(t, w.addUpTo(w.added+1000, 1))
		w.reopen(t)
		Must(t, w.store.Close())
	})
}

// deleteWhenFull fills a volume to the brim, and then opens a store, deletes a filter and closes the store.
func deleteWhenFull(t *testing.T, dir, name string) {
	t.Helper()
	fill(t, filepath.Join(filepath.Dir(dir), "plug"), 0)
	s := OpenStore(t, dir, Options{})
	Must(t, s.DeleteFilter(name))
	Must(t, s.Close())
}

// TestDeleteOnFullVolume tries stores of many sizes, since only some need a new page in the catalog.
func TestDeleteOnFullVolume(t *testing.T) {
	onEachVolume(t, func(t *testing.T, root string) {
		const most = 16
		dir := filepath.Join(root, "store")
		for filters := 1; filters <= most; filters++ {
			Must(t, errors.Join(os.RemoveAll(dir), os.RemoveAll(filepath.Join(root, "plug"))))
			settle(t, root)
			s := OpenStore(t, dir, Options{})
			for i := range filters {
				l, err := s.Rebuild(fmt.Sprint(i), filterstore.Config{})
				Must(t, err)
				Must(t, l.AddBatch(KeyRange(0, 100)))
				Must(t, l.Commit())
			}
			Must(t, s.Close())
			deleteWhenFull(t, dir, "0")
		}
		// The reserve outlasts its use.
		for i := 1; i < most; i++ {
			deleteWhenFull(t, dir, fmt.Sprint(i))
		}
		names, err := OpenStore(t, dir, Options{ReadOnly: true}).Filters()
		if err != nil || len(names) > 0 {
			t.Fatalf("the store still has %q, with error %v", names, err)
		}
	})
}

// TestDeleteOnFullVolumeAfterKill finds a journal that was never synced, as a killed writer leaves it.
func TestDeleteOnFullVolumeAfterKill(t *testing.T) {
	onEachVolume(t, func(t *testing.T, root string) {
		source, dir, keys := t.TempDir(), filepath.Join(root, "store"), KeyRange(0, 100)
		running := OpenStore(t, source, Options{})
		Create(t, running, "unwanted", filterstore.Config{})
		Must(t, Create(t, running, "kept", filterstore.Config{}).AddBatch(keys))
		Must(t, os.CopyFS(dir, os.DirFS(source)))
		Must(t, os.WriteFile(filepath.Join(dir, "reserve"), make([]byte, reserveBytes(t, source)), 0o600))

		deleteWhenFull(t, dir, "unwanted")
		WantAll(t, FilterOf(t, OpenStore(t, dir, Options{ReadOnly: true}), "kept"), keys)
	})
}

// reserveBytes returns the space that a store keeps in reserve, which a copy does not get.
func reserveBytes(t *testing.T, dir string) int64 {
	var stat syscall.Stat_t
	Must(t, syscall.Stat(filepath.Join(dir, "reserve"), &stat))
	return 512 * stat.Blocks
}

func TestStoreIsMountPointOnReadOnlyRoot(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	tree, image := t.TempDir(), filepath.Join(t.TempDir(), "image")
	Must(t, os.Mkdir(filepath.Join(tree, "store"), 0o755))
	runOrSkip(t, "mksquashfs", tree, image, "-quiet")
	root := mount(t, t.TempDir(), "-o", "loop,ro", image)
	dir := mount(t, filepath.Join(root, "store"), "-t", "tmpfs", "tmpfs")
	Must(t, Create(t, OpenStore(t, dir, Options{}), "a", filterstore.Config{}).Add([]byte("key")))
}
