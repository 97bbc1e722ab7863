//go:build amd64 && !race && !purego

package cpu

// StoreRelease writes v after all earlier stores. Every amd64 store has that order,
// while sync/atomic would also wait for the store buffer to drain.
func StoreRelease(p *uint64, v uint64) { *p = v }

// LoadAcquire reads a word before all later loads, as every amd64 load does. The
// compiler makes shorter code of it than of sync/atomic's.
func LoadAcquire(p *uint64) uint64 { return *p }

func store32(p *uint32, v uint32) { *p = v }
