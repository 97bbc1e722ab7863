package table

import (
	"unsafe"

	"github.com/filterstore/filterstore/internal/cpu"
)

// Nets sets nets[i] to Net(values[i]). The table's memory must not be freed meanwhile.
func (t *Table) Nets(values []uint64, nets []int32) { t.findAll(values, nets[:len(values)]) }

// Change records an add (1) or a removal (-1) of each value. There must be room for all.
func (t *Table) Change(values []uint64, by int32) {
	if len(values) < 8 {
		for _, v := range values {
			t.change(t.home(v), v, by)
		}
		return
	}
	t.changeAll(values, by)
}

// A batch fetches stride buckets at a time, and keeps depth strides in flight.
const stride, depth = 16, 3

// fetch finds the buckets of at most stride values, and starts to load them.
func (t *Table) fetch(values []uint64, homes *[stride]int) {
	var lines [2 * stride]*byte
	spills := int(is(t.crowded.Load()))
	for i, v := range values {
		homes[i] = t.home(v)
		lines[2*i] = (*byte)(unsafe.Pointer(&t.buckets[homes[i]]))
		lines[2*i+1] = (*byte)(unsafe.Pointer(&t.buckets[min(homes[i]+spills, len(t.buckets)-1)]))
	}
	cpu.Prefetch(lines[:2*len(values)])
}

// pipeline passes use the bounds and the buckets of each stride of values,
// while the buckets of the next strides load.
func (t *Table) pipeline(values []uint64, use func(start, end int, homes [stride]int)) {
	var homes [depth + 1][stride]int
	for n, start := 0, 0; start < len(values)+depth*stride; n, start = n+1, start+stride {
		if start < len(values) {
			t.fetch(values[start:min(start+stride, len(values))], &homes[n%len(homes)])
		}
		if due := start - depth*stride; due >= 0 {
			use(due, min(due+stride, len(values)), homes[(n-depth)%len(homes)])
		}
	}
}

func (t *Table) findAllPlain(values []uint64, nets []int32) {
	t.pipeline(values, func(start, end int, homes [stride]int) {
		for i, v := range values[start:end] {
			nets[start+i] = t.find(homes[i], v)
		}
	})
}

func (t *Table) changeAllPlain(values []uint64, by int32) {
	t.pipeline(values, func(start, end int, homes [stride]int) {
		for i, v := range values[start:end] {
			t.change(homes[i], v, by)
		}
	})
}
