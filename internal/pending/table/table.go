// Package table is an exact hash table of 64-bit values with one writer and any
// number of readers, none of whom takes a lock.
package table

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"unsafe"

	"github.com/filterstore/filterstore/internal/cpu"
)

// Mode says what a table remembers of a value. Its net is 0 if it remembers nothing.
type Mode uint8

// The modes.
const (
	Presence Mode = iota // that it was added: the net is 1
	Latest               // its last change: 1 or -1
	Balance              // the sum of its changes
)

// A bucket is a cache line that fills from the front; 0 is a free slot.
const width = 8

type bucket = [width]uint64

// Table is a table of fixed size.
type Table struct {
	buckets []bucket
	nets    []atomic.Int32 // one a slot, except in Presence mode
	seed    uint64
	mode    Mode
	zero    atomic.Int32 // the net of the value 0, which no slot can hold
	crowded atomic.Bool  // many buckets are full, and go on in the next
	used    int
}

func (m Mode) bucketBytes() int64 {
	if m == Presence {
		return 8 * width
	}
	return 12 * width
}

// Bytes is the memory that so many values need.
func (m Mode) Bytes(values int) int64 { return (int64(values)*5/4/width + 2) * m.bucketBytes() }

// Capacity is the number of values that so much memory holds.
func (m Mode) Capacity(bytes int64) int { return int(bytes / m.bucketBytes() * width * 4 / 5) }

// New returns an empty table in zeroed memory.
func New(mode Mode, memory []byte) *Table {
	n := int(int64(len(memory)) / mode.bucketBytes())
	t := &Table{mode: mode, seed: rand.Uint64(), buckets: unsafe.Slice((*bucket)(unsafe.Pointer(&memory[0])), n)}
	if mode != Presence {
		t.nets = unsafe.Slice((*atomic.Int32)(unsafe.Pointer(&memory[n*8*width])), n*width)
	}
	return t
}

// Grown returns a copy of t in larger zeroed memory. Only the writer may call it.
func (t *Table) Grown(memory []byte) *Table {
	g := New(t.mode, memory)
	g.seed = t.seed // keeps the order, so that the copy is written front to back
	g.zero.Store(t.zero.Load())
	for i := 0; i < len(memory) && t.used > 0; i += 4096 {
		memory[i] = 0 // a fresh page that is read first costs a second fault when it is written
	}
	for i := 0; i < len(t.buckets) && g.used < t.used; i++ {
		for slot, v := range &t.buckets[i] {
			if v == 0 {
				break
			}
			g.change(g.home(v), v, t.netAt(i, slot))
		}
	}
	return g
}

// Len is the number of slots in use, and Room how many more may be. Only the writer may ask.
func (t *Table) Len() int { return t.used }

// Room is the number of new values that the table still takes.
func (t *Table) Room() int { return len(t.buckets)*width*4/5 - t.used }

func (t *Table) home(v uint64) int { return place(v, t.seed, len(t.buckets)) }

const foldFactor, spreadFactor = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93

// place spreads values over 0 to n-1. The seed keeps chosen keys from piling up.
func place(v, seed uint64, n int) int {
	hi, lo := bits.Mul64(v^seed, foldFactor)
	i, _ := bits.Mul64((hi^lo)*spreadFactor, uint64(n))
	return int(i)
}

func (t *Table) netAt(i, slot int) int32 {
	if t.nets == nil {
		return 1
	}
	return t.nets[i*width+slot].Load()
}

// Net returns what the table remembers of v. It ends even on memory that was freed.
func (t *Table) Net(v uint64) int32 { return t.find(-1, v) }

// find takes the home of v, or -1 if it is not known yet.
func (t *Table) find(i int, v uint64) int32 {
	if v == 0 {
		return t.zero.Load()
	}
	if i < 0 {
		i = t.home(v)
	}
	for range t.buckets {
		b := &t.buckets[i]
		// Most lookups miss, so these branches are predicted and cost next to nothing.
		last := cpu.LoadAcquire(&b[7])
		if cpu.LoadAcquire(&b[0]) == v || cpu.LoadAcquire(&b[1]) == v || cpu.LoadAcquire(&b[2]) == v ||
			cpu.LoadAcquire(&b[3]) == v || cpu.LoadAcquire(&b[4]) == v || cpu.LoadAcquire(&b[5]) == v ||
			cpu.LoadAcquire(&b[6]) == v || last == v {
			return t.netOf(i, v)
		}
		if last == 0 {
			break
		}
		if i++; i == len(t.buckets) {
			i = 0
		}
	}
	return 0
}

// netOf returns the net of a value that is in a bucket.
func (t *Table) netOf(i int, v uint64) int32 {
	if t.nets == nil {
		return 1
	}
	slot := 0
	for s := 1; s < width; s++ {
		slot |= s * int(is(cpu.LoadAcquire(&t.buckets[i][s]) == v))
	}
	return t.nets[i*width+slot].Load()
}

func is(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

func (t *Table) change(i int, v uint64, by int32) {
	if v == 0 {
		t.setNet(&t.zero, by)
		return
	}
	for {
		b := &t.buckets[i]
		if b[0] == v || b[1] == v || b[2] == v || b[3] == v || b[4] == v || b[5] == v || b[6] == v || b[7] == v {
			for slot := range b {
				if t.nets != nil && b[slot] == v {
					t.setNet(&t.nets[i*width+slot], by)
				}
			}
			return
		}
		if b[7] == 0 {
			slot := 4 * int(is(b[3] != 0))
			slot += 2 * int(is(b[(slot+1)%width] != 0))
			slot += int(is(b[slot%width] != 0))
			if t.nets != nil {
				t.setNet(&t.nets[i*width+slot], by) // before readers can find the slot
			}
			cpu.StoreRelease(&b[slot%width], v)
			t.fill(1)
			return
		}
		if i++; i == len(t.buckets) {
			i = 0
		}
	}
}

// fill counts new slots.
func (t *Table) fill(slots int) {
	if t.used += slots; t.used >= len(t.buckets)*width/2 && !t.crowded.Load() {
		t.crowded.Store(true)
	}
}

func (t *Table) setNet(net *atomic.Int32, by int32) {
	if t.mode == Balance {
		by += net.Load()
	}
	net.Store(by)
}

// Each passes all values whose net is not 0 to f, some at a time, with their
// nets. Changes made meanwhile may or may not be seen.
func (t *Table) Each(f func(values []uint64, nets []int32) error) error {
	const lot = 2048
	values, nets := make([]uint64, lot+width), make([]int32, lot+width)
	nets[0] = t.zero.Load()
	n := int(is(nets[0] != 0))
	for i := range t.buckets {
		for slot := range width {
			v := cpu.LoadAcquire(&t.buckets[i][slot])
			net := t.netAt(i, slot)
			values[n], nets[n] = v, net
			n += int(is(v != 0) & is(net != 0))
		}
		if n >= lot || n > 0 && i == len(t.buckets)-1 {
			if err := f(values[:n], nets[:n]); err != nil {
				return err
			}
			n = 0
		}
	}
	return nil
}
