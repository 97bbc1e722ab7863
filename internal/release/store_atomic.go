//go:build !amd64 || race || purego

package release

import "sync/atomic"

// Store writes v after all earlier stores.
func Store(p *uint64, v uint64) { atomic.StoreUint64(p, v) }
