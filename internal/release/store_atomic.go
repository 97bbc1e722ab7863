//go:build !amd64 || race || purego

package release

import "sync/atomic"

// Store writes v after all earlier stores.
func Store(p *uint64, v uint64) { atomic.StoreUint64(p, v) }

func store32(p *uint32, v uint32) { atomic.StoreUint32(p, v) }
