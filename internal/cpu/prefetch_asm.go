//go:build (amd64 || arm64) && !purego

package cpu

// Prefetch starts loading the cache line at each address. It never faults.
//
//go:noescape
func Prefetch(addrs []*byte)
