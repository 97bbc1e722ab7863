package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/filterstore/filterstore/internal/cpu"
)

// This file makes and mounts the volumes that tests run on.

// runOrSkip runs a program that needs root or may not be installed. If it fails the
// test is skipped, unless FILTERSTORE_REQUIRE_MOUNTS is 1.
func runOrSkip(t *testing.T, program string, args ...string) {
	t.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		cannotMount(t, program+": "+err.Error()+"\n"+string(output))
	}
}

func cannotMount(t *testing.T, reason string) {
	t.Helper()
	if os.Getenv("FILTERSTORE_REQUIRE_MOUNTS") == "1" {
		t.Fatalf("FILTERSTORE_REQUIRE_MOUNTS is set: %s", reason)
	}
	t.Skipf("this test needs to make and mount a volume: %s", reason)
}

// inOwnMounts runs the calling top-level test again in a child process that has
// its own mount namespace, and reports whether this is that child. The kernel
// unmounts all that the child has mounted, even if it panics or is killed.
func inOwnMounts(t *testing.T) bool {
	const marker = "FILTERSTORE_OWN_MOUNTS"
	if os.Getenv(marker) == "1" {
		return true
	}
	if cpu.Race {
		t.Skip("the race detector makes atomic stores itself, where the fault of a full volume cannot be caught")
	}
	t.Parallel()
	program, err := os.Executable()
	Must(t, err)
	child := exec.CommandContext(t.Context(), program, "-test.v", "-test.run=^"+t.Name()+"$")
	if testing.Short() {
		child.Args = append(child.Args, "-test.short")
	}
	child.Env = append(os.Environ(), marker+"=1", "TMPDIR="+t.TempDir())
	child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	output, err := child.CombinedOutput()
	switch {
	case errors.As(err, new(*exec.ExitError)):
		t.Fatalf("%v\n%s", err, output)
	case err != nil:
		cannotMount(t, "starting a process with its own mounts: "+err.Error())
	case bytes.Contains(output, []byte("--- SKIP")):
		t.Skipf("%s", output)
	}
	t.Logf("%s", output)
	return false
}

// mount runs the mount program, and undoes that when the test ends. It needs inOwnMounts.
func mount(t *testing.T, dir string, args ...string) string {
	t.Helper()
	runOrSkip(t, "mount", append(args, dir)...)
	t.Cleanup(func() { Must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// volume is a kind of file system, at about the least size that it can have.
type volume struct {
	name      string
	mebibytes int64
	mkfs      []string // nil for tmpfs
}

var volumes = []volume{
	{"ext4 with 1 KiB blocks", 8, []string{"mkfs.ext4", "-q", "-b", "1024"}},
	{"ext4 with 4 KiB blocks", 16, []string{"mkfs.ext4", "-q", "-b", "4096"}},
	{"tmpfs", 8, nil},
	{"btrfs", 128, []string{"mkfs.btrfs", "-q"}},
	{"XFS", 300, []string{"mkfs.xfs", "-q"}},
}

// mount returns the root of a new, empty volume. Its image is in memory, where syncs cost little.
func (v volume) mount(t *testing.T) string {
	t.Helper()
	if v.mkfs == nil {
		return mount(t, t.TempDir(), "-t", "tmpfs", "-o", fmt.Sprintf("size=%dm", v.mebibytes), "tmpfs")
	}
	image := filepath.Join(mount(t, t.TempDir(), "-t", "tmpfs", "-o", "size=1g", "tmpfs"), "image")
	Must(t, os.WriteFile(image, nil, 0o600))
	Must(t, os.Truncate(image, v.mebibytes<<20))
	runOrSkip(t, v.mkfs[0], slices.Concat(v.mkfs[1:], []string{image})...)
	return mount(t, t.TempDir(), "-o", "loop", image)
}

// onEachVolume runs a test on a new volume of each kind, of which about 6 MiB are left.
func onEachVolume(t *testing.T, test func(t *testing.T, root string)) {
	if !inOwnMounts(t) {
		return
	}
	for _, v := range volumes {
		t.Run(v.name, func(t *testing.T) {
			t.Parallel()
			root := v.mount(t)
			fill(t, filepath.Join(root, "ballast"), 6<<20)
			test(t, root)
		})
	}
}

// fill grows a file until no more than so many bytes of its volume are free.
func fill(t *testing.T, path string, room int64) {
	t.Helper()
	// A sync can free space, and makes the next store to a mapped page need some.
	settle(t, filepath.Dir(path))
	// The room is a file of its own, because a full btrfs can delete a file but not shorten one.
	spacer := path + ".room"
	grow(t, spacer, room)
	grow(t, path, math.MaxInt64)
	Must(t, os.RemoveAll(spacer))
	settle(t, filepath.Dir(path))
}

// grow extends a file to a size, or as far as there is space.
func grow(t *testing.T, path string, limit int64) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, syscall.ENOSPC) {
		return
	}
	Must(t, err)
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	Must(t, err)
	for step := int64(16 << 20); step >= 1<<10; {
		if step <= limit-size && unix.Fallocate(int(file.Fd()), 0, size, step) == nil {
			size += step
		} else {
			step /= 4
		}
	}
	// Writes find room that btrfs refuses to allocate.
	for block := make([]byte, 1<<10); size < limit; size += 1 << 10 {
		if _, err := file.WriteAt(block, size); err != nil {
			WantError(t, err, syscall.ENOSPC)
			return
		}
	}
}

// settle waits until the space of deleted files can be used again.
func settle(t *testing.T, root string) {
	t.Helper()
	dir, err := os.Open(root)
	Must(t, err)
	defer dir.Close()
	Must(t, unix.Syncfs(int(dir.Fd())))
}
