//go:build !purego

package table

import (
	"golang.org/x/sys/cpu"
)

var vector = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2

// maxRun bounds a call into assembly, which the scheduler cannot interrupt.
const maxRun = 4096

func (t *Table) findAll(values []uint64, nets []int32) {
	if !vector {
		t.findAllPlain(values, nets)
		return
	}
	for at := 0; at < len(values); at += maxRun {
		findAVX2(t, values[at:min(at+maxRun, len(values))], &nets[at])
	}
}

func (t *Table) changeAll(values []uint64, by int32) {
	if !vector {
		t.changeAllPlain(values, by)
		return
	}
	kept := -int32(is(t.mode == Balance))
	for at := 0; at < len(values); at += maxRun {
		t.fill(changeAVX2(t, values[at:min(at+maxRun, len(values))], by, kept))
	}
}

//go:noescape
func findAVX2(t *Table, values []uint64, nets *int32)

// changeAVX2 makes each net (net & kept) + by, and returns the number of new slots.
//
//go:noescape
func changeAVX2(t *Table, values []uint64, by, kept int32) int
