package cpu

// Touch reads the bytes at some addresses, so that their cache misses overlap. Unlike
// Prefetch it waits for them and may fault. Its result only keeps the reads from being compiled away.
//
//go:noinline
func Touch(addrs []*byte) (all byte) {
	for _, at := range addrs {
		all |= *at
	}
	return all
}
