//go:build !linux

package osfs

import (
	"errors"
	"os"
)

func fallocate(*os.File, int64, int64) error { return errors.ErrUnsupported }

func setAside(*os.File, int64) error { return errors.ErrUnsupported }

func adviseMemory([]byte) {}

func willWrite([]byte) {}

func leave([]byte) {}

// StartWriting is a hint that only Linux takes.
func (f *File) StartWriting(_, _ int64) {}

func gather([]byte) {}

func readHuge([]byte) bool { return false }
