//go:build unix

package osfs

import (
	"os"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"
)

// anonymous is private: shared anonymous memory gets no huge pages.
const anonymous = mmap.COPY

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
