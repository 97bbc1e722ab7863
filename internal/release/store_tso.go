//go:build amd64 && !race && !purego

package release

// Store writes v after all earlier stores. Every amd64 store has that order,
// while sync/atomic would also wait for the store buffer to drain.
func Store(p *uint64, v uint64) { *p = v }

func store32(p *uint32, v uint32) { *p = v }
