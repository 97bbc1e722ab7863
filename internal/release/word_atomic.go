//go:build !amd64 || race || purego

package release

import "sync/atomic"

// Store writes v after all earlier stores.
func Store(p *uint64, v uint64) { atomic.StoreUint64(p, v) }

// Load reads a word before all later loads.
func Load(p *uint64) uint64 { return atomic.LoadUint64(p) }

func store32(p *uint32, v uint32) { atomic.StoreUint32(p, v) }
