//go:build linux

package static

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/filterstore/filterstore/internal/osfs"
)

// fenced returns memory that cannot be read before its start or past its end.
func fenced(t *testing.T) []byte {
	t.Helper()
	size := os.Getpagesize()
	all, err := syscall.Mmap(-1, 0, 3*size, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(all) })
	if err := syscall.Mprotect(all[size:2*size], syscall.PROT_READ); err != nil {
		t.Fatal(err)
	}
	return all[size : 2*size]
}

// lookUps returns each way of asking a page for the values.
func lookUps(shape Shape, page *Page, values []uint64) []func() {
	l, answers := shape.layout(), make([]uint32, len(values))
	pages := (*[batchLen]*Page)(slices.Repeat([]*Page{page}, batchLen))
	return []func(){
		func() { answer(&l, pages, values, answers) },
		func() { answerGo(&l, pages, values, answers) },
		func() {
			for i, v := range values {
				answers[i] = shape.InPage(page, v)
			}
		},
	}
}

func TestLookupsStayInThePage(t *testing.T) {
	memory := fenced(t)
	eachShape(func(shape Shape) {
		l := shape.layout()
		values := append(crowded(shape, l.firstStart, 1), crowded(shape, l.lastStart, 1)...)
		for _, page := range []*Page{(*Page)(memory), (*Page)(memory[len(memory)-PageSize:])} {
			for way, lookUp := range lookUps(shape, page, values) {
				if osfs.Guard(lookUp) {
					t.Fatalf("%v: lookup %d read outside the page", shape, way)
				}
			}
		}
	})
}

// The runtime must be able to unwind the assembly.
func TestFaultsCanBeCaught(t *testing.T) {
	memory := fenced(t)
	if err := syscall.Mprotect(memory, syscall.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	for way, lookUp := range lookUps(ShapeFor(0.01), (*Page)(memory), series(1, 1, 100)) {
		if !osfs.Guard(lookUp) {
			t.Errorf("lookup %d did not fault", way)
		}
	}
}
