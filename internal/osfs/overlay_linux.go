package osfs

import (
	"os"

	"golang.org/x/sys/unix"
)

// CopyUp moves a file that lies in a lower layer of overlayfs to the upper one,
// as the first write to it would. A mapping that was made before that move never
// shows a later change. The contents stay as they are, and without the right to
// write nothing happens.
func CopyUp(path string) {
	if !IsOverlay(path) {
		return
	}
	if file, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
		file.Close()
	}
}

// IsOverlay reports whether a path is on overlayfs.
func IsOverlay(path string) bool {
	var volume unix.Statfs_t
	return unix.Statfs(path, &volume) == nil && volume.Type == unix.OVERLAYFS_SUPER_MAGIC
}
