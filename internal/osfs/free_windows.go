package osfs

import (
	"math"

	"golang.org/x/sys/windows"
)

// FreeSpace returns the bytes that a directory's volume still takes, or math.MaxInt64 if that is unknown.
func FreeSpace(dir string) int64 {
	var free uint64
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil || windows.GetDiskFreeSpaceEx(name, &free, nil, nil) != nil {
		return math.MaxInt64
	}
	return int64(min(free, math.MaxInt64))
}
