//go:build !linux

package osfs

// CopyUp does nothing: only Linux has overlayfs.
func CopyUp(string) {}

// IsOverlay is false: only Linux has overlayfs.
func IsOverlay(string) bool { return false }
