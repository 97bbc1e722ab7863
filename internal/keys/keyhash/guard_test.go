//go:build unix

package keyhash

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestNeverReadsOutsideAKey(t *testing.T) {
	size := os.Getpagesize()
	pages, err := unix.Mmap(-1, 0, 3*size, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(pages) }()
	page := pages[size : 2*size]
	if err := unix.Mprotect(page, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	copy(page, randomKeys(1, size, size)[0])
	var keys [][]byte
	for n := range 300 {
		keys = append(keys, page[size-n:], page[:n], page[size-n%33:])
	}
	checkKeys(t, keys)
	for n := range 40 { // keys of one length take another way
		checkKeys(t, slices.Repeat([][]byte{page[size-n:], page[:n]}, 16))
	}
}
