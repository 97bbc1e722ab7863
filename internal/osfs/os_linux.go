package osfs

import (
	"os"

	"golang.org/x/sys/unix"
)

func fallocate(file *os.File, offset, size int64) error { return fallocateAs(0, file, offset, size) }

// setAside gives a file blocks for a size, without changing its length.
func setAside(file *os.File, size int64) error {
	return fallocateAs(unix.FALLOC_FL_KEEP_SIZE, file, 0, size)
}

func fallocateAs(mode uint32, file *os.File, offset, size int64) error {
	for {
		if err := unix.Fallocate(int(file.Fd()), mode, offset, size); err != unix.EINTR {
			return os.NewSyscallError("fallocate "+file.Name(), err)
		}
	}
}

// Huge pages save most TLB misses of random access.
func adviseMemory(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }

// StartWriting has the kernel begin to write a range out. It promises nothing.
func (f *File) StartWriting(offset, size int64) {
	_ = unix.SyncFileRange(int(f.os.Fd()), offset, size, unix.SYNC_FILE_RANGE_WRITE)
}

// Kernels before 5.14 refuse this, and then fault page by page.
func willWrite(b []byte) { _ = unix.Madvise(b, unix.MADV_POPULATE_WRITE) }

// The pages stay in the kernel's cache, dirty or not.
func leave(b []byte) { _ = unix.Madvise(b, unix.MADV_DONTNEED) }

func gather(b []byte) { _ = unix.Madvise(b, unix.MADV_COLLAPSE) }

func readHuge(b []byte) bool {
	return unix.Madvise(b, unix.MADV_NORMAL) == nil && unix.Madvise(b, unix.MADV_HUGEPAGE) == nil && unix.Madvise(b, unix.MADV_POPULATE_READ) == nil
}
