//go:build (amd64 || arm64) && !purego

package prefetch

// Lines starts loading the cache line at each address. It never faults.
//
//go:noescape
func Lines(addrs []*byte)
