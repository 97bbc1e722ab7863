//go:build !(amd64 || arm64) || purego

package prefetch

import "runtime"

// Lines loads the cache line at each address, all of which must be readable.
// Nothing waits on the loads, so the processor runs many at once.
//
//go:norace
func Lines(addrs []*byte) {
	var sum byte
	for _, p := range addrs {
		sum += *p
	}
	runtime.KeepAlive(sum)
}
