package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Mutex is a sync.Mutex with a side door for work of a few nanoseconds, which
// costs one atomic instruction in place of two.
type Mutex struct {
	queue sync.Mutex // where those wait who may wait long
	door  uint32     // 1 while anybody is inside
}

// Lock waits for the mutex.
func (m *Mutex) Lock() {
	m.queue.Lock()
	for !m.TryEnter() {
		runtime.Gosched()
	}
}

// Unlock follows Lock.
func (m *Mutex) Unlock() {
	m.Leave()
	m.queue.Unlock()
}

// TryEnter takes the mutex if it is free. Others spin until Leave.
func (m *Mutex) TryEnter() bool { return atomic.CompareAndSwapUint32(&m.door, 0, 1) }

// Leave follows TryEnter.
func (m *Mutex) Leave() { store32(&m.door, 0) }
