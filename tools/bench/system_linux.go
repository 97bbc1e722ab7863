package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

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

// diskTraffic returns the last values of read_bytes and write_bytes in a process's /proc/self/io.
func diskTraffic(state *os.ProcessState) (read, written int64) {
	used := state.SysUsage().(*syscall.Rusage)
	return 512 * int64(used.Inblock), 512 * int64(used.Oublock) //nolint:unconvert // 32 bits on some processors
}

func processorTime() time.Duration {
	var used syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// ownHoldings returns what this process holds of the system's.
func ownHoldings() holdings {
	return holdings{
		Resident:    procField("/proc/self/status", "VmRSS") << 10,
		Anonymous:   procField("/proc/self/status", "RssAnon") << 10,
		Mappings:    int64(strings.Count(string(must(os.ReadFile("/proc/self/maps"))), "\n")),
		Descriptors: int64(len(must(os.ReadDir("/proc/self/fd")))),
	}
}

func freeDisk(dir string) int64 {
	var disk unix.Statfs_t
	if dir != "" {
		check(unix.Statfs(dir, &disk))
	}
	return int64(disk.Bavail * uint64(disk.Bsize))
}
