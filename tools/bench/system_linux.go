package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// evict drops one file from the page cache. No process may have it mapped.
func evict(file *os.File) {
	check(file.Sync())
	check(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
}

// procField returns a number from a file under /proc, or 0 if the process has gone.
func procField(path, name string) (n int64) {
	text, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(text), "\n"+name+":")
	_, _ = fmt.Sscan(rest, &n)
	return n
}

func peakRSS(pid int) int64 { return procField(fmt.Sprintf("/proc/%d/status", pid), "VmHWM") << 10 }

func bytesWritten() int64 { return procField("/proc/self/io", "write_bytes") }

func bytesRead(state *os.ProcessState) int64 {
	return 512 * int64(state.SysUsage().(*syscall.Rusage).Inblock) //nolint:unconvert // 32 bits on some processors
}

func freeDisk(dir string) int64 {
	var disk unix.Statfs_t
	if dir != "" {
		check(unix.Statfs(dir, &disk))
	}
	return int64(disk.Bavail * uint64(disk.Bsize))
}
