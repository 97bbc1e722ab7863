//go:build linux || darwin || freebsd

package osfs

import (
	"math"

	"golang.org/x/sys/unix"
)

// FreeSpace returns the bytes that a directory's volume still takes, or math.MaxInt64 if that is unknown.
func FreeSpace(dir string) int64 {
	var volume unix.Statfs_t
	if unix.Statfs(dir, &volume) != nil || volume.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(min(float64(volume.Bavail)*float64(volume.Bsize), 1<<62))
}
