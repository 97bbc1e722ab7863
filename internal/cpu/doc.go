// Package cpu holds what depends on how a processor reaches memory: prefetching,
// which overlaps the cache misses of a batch, and ways to hand data to other
// goroutines that on amd64 are far cheaper than those of sync/atomic.
package cpu
