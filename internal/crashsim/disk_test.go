package crashsim

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/filterstore/filterstore/internal/osfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mounted(t *testing.T, d *Disk) osfs.FS {
	must(t, d.Mount(filepath.Join(t.TempDir(), "root")))
	return osfs.FS{Hook: func(e osfs.Event) error {
		defer d.Succeed(e)
		return d.Before(e)
	}}
}

// wantOutcomes compares the states that power loss can leave, each file given
// as its name and the first byte of each sector.
func wantOutcomes(t *testing.T, d *Disk, want ...string) {
	t.Helper()
	must(t, d.Observe())
	r, found := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	for i := range 2000 {
		var state strings.Builder
		top := d.PowerLoss(r, Lucks[i%len(Lucks)]).top
		for _, name := range top.names() {
			state.WriteString(name + ":")
			for sector := range slices.Chunk(top.entries[name].latest(), sectorSize) {
				state.WriteByte(max(sector[0], '0'))
			}
		}
		found[state.String()] = true
	}
	if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestOnlyWhatIsSyncedIsSure(t *testing.T) {
	d := new(Disk)
	files := mounted(t, d)
	path := filepath.Join(d.root, "f")
	file, err := files.Create(path)
	must(t, err)
	fill := func(b byte) {
		_, err := file.WriteAt(bytes.Repeat([]byte{b}, 2*sectorSize), 0)
		must(t, err)
	}
	fill('a')
	wantOutcomes(t, d, "", "f:", "f:00", "f:0a", "f:a0", "f:aa")
	must(t, file.Sync())
	wantOutcomes(t, d, "", "f:aa")
	must(t, files.SyncDir(d.root))
	wantOutcomes(t, d, "f:aa")

	fill('b')
	wantOutcomes(t, d, "f:aa", "f:ab", "f:ba", "f:bb")
	killed := d.Kill()
	must(t, file.Sync())
	mounted(t, killed)
	wantOutcomes(t, killed, "f:aa", "f:ab", "f:ba", "f:bb")

	must(t, files.Announce(osfs.OpCommit, path))
	fill('c')
	must(t, d.Before(osfs.Event{Op: osfs.OpCommitted, Path: path}))
	wantOutcomes(t, d, "f:bb", "f:cc")
	must(t, files.Announce(osfs.OpCommitted, path))
	must(t, file.Close())

	must(t, files.Rename(path, filepath.Join(d.root, "g")))
	wantOutcomes(t, d, "f:cc", "g:cc")
	must(t, files.Remove(filepath.Join(d.root, "g")))
	wantOutcomes(t, d, "", "f:cc", "g:cc")
}
