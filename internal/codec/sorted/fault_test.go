//go:build linux

package sorted

import (
	"syscall"
	"testing"

	"github.com/filterstore/filterstore/internal/osfs"
)

// The runtime must be able to unwind each kernel.
func TestFaultsCanBeCaught(t *testing.T) {
	for _, r := range []Run{fiveOfSeven(100_000), scattered(10_000, 140)} {
		pages := edit(t, nil, r, Run{}, false)
		data, err := syscall.Mmap(-1, 0, len(pages), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
		if err != nil {
			t.Fatal(err)
		}
		copy(data, pages)
		p, values := readyLayerOf(t, data, 2, 0), r.Values[:64]
		if err := syscall.Mprotect(data, syscall.PROT_NONE); err != nil {
			t.Fatal(err)
		}
		for i, lookUp := range []func(){
			func() { p.Count(values[0]) },
			func() { p.CountBatch(values, make([]uint32, len(values))) },
			func() { p.CountBatch(values[:1], make([]uint32, 1)) },
		} {
			if !osfs.Guard(lookUp) {
				t.Errorf("lookup %d did not fault", i)
			}
		}
		if err := syscall.Munmap(data); err != nil {
			t.Fatal(err)
		}
	}
}
