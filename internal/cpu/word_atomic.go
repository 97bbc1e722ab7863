//go:build !amd64 || race || purego

package cpu

import "sync/atomic"

// StoreRelease writes v after all earlier stores.
func StoreRelease(p *uint64, v uint64) { atomic.StoreUint64(p, v) }

// LoadAcquire reads a word before all later loads.
func LoadAcquire(p *uint64) uint64 { return atomic.LoadUint64(p) }

func store32(p *uint32, v uint32) { atomic.StoreUint32(p, v) }
