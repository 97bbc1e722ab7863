//go:build !(linux || darwin || freebsd || windows)

package osfs

import "math"

// FreeSpace returns math.MaxInt64, which stands for an unknown amount.
func FreeSpace(string) int64 { return math.MaxInt64 }
