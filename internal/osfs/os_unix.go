//go:build unix

package osfs

import (
	"io/fs"
	"os"
	"syscall"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"
)

// anonymous is private: shared anonymous memory gets no huge pages.
const anonymous = mmap.COPY

// noSpaceErrors are the system's ways of saying that there is no room.
var noSpaceErrors = []error{unix.ENOSPC, unix.EDQUOT}

func openFile(path string, flag int, mode fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, flag, mode)
}

// openNewDir refuses a link that another user has put in the directory's place.
func openNewDir(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}

func discard(path, _ string) error { return os.Remove(path) }

func accessOf(info fs.FileInfo) Access {
	stat := info.Sys().(*syscall.Stat_t)
	return Access{mode: info.Mode() & modeBits, owner: int(stat.Uid), group: int(stat.Gid)}
}

// Without this hint each fault would read up to megabytes around its page.
func adviseFile(b []byte) { _ = unix.Madvise(b, unix.MADV_RANDOM) }

func willNeed(b []byte) { _ = unix.Madvise(b, unix.MADV_WILLNEED) }

// DiskFaults counts the page faults of this process that waited for the disk.
func DiskFaults() int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage)
	return int64(usage.Majflt) //nolint:unconvert // int32 on some platforms
}

// TempFile returns a file in the system's temporary directory that goes with its descriptor.
func TempFile() (*File, error) {
	file, err := os.CreateTemp("", "filterstore-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return &File{os: file}, nil
}

// Abandon unlocks and closes a file that a library left mapped when it panicked.
func Abandon(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN)
	file.Close()
}
