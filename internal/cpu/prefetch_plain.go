//go:build !(amd64 || arm64) || purego

package cpu

// Prefetch loads the cache line at each address, all of which must be readable.
// Nothing waits on the loads, so the processor runs many at once.
func Prefetch(addrs []*byte) { sum(addrs) }

// sum is not inlined, or the compiler would drop the loads.
//
//go:norace
//go:noinline
func sum(addrs []*byte) (s byte) {
	for ; len(addrs) > 4; addrs = addrs[4:] {
		s += *addrs[0] + *addrs[1] + *addrs[2] + *addrs[3]
	}
	for _, p := range addrs {
		s += *p
	}
	return s
}
