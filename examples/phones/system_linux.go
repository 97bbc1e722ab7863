package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
)

// checkDisk refuses a load that needs more bytes than dir has free.
func checkDisk(dir string, need uint64) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return fmt.Errorf("-dir %s: %w", dir, err)
	}
	if free := disk.Bavail * uint64(disk.Bsize); need > free {
		return fmt.Errorf("the load needs up to %s, and %s has %s free; choose another -dir or a smaller -n",
			humanize.IBytes(need), dir, humanize.IBytes(free))
	}
	return nil
}

// resetPeakMemory makes peakMemory forget the trial before. Where the kernel
// refuses, the figure can only be too high.
func resetPeakMemory() {
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}

// peakMemory returns the most bytes that were resident at once, or 0 if that is unknown.
func peakMemory() uint64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kib uint64
	_, _ = fmt.Sscan(line, &kib)
	return kib << 10
}
