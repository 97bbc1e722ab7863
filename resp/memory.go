package resp

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// deafAfter is how long a client must have left its replies unread before it can be evicted.
	deafAfter = time.Second
	// evictionWait is how long a connection waits for the memory of such clients.
	evictionWait = 3 * deafAfter
)

// memoryPool shares Options.RequestMemory among the connections. When it runs
// out, it evicts clients that do not read their replies, the largest first.
type memoryPool struct {
	limit   int64
	evicted atomic.Int64

	mu      sync.Mutex
	used    int64
	holders map[*account]int64
}

// An account is one connection's use of the pool.
type account struct {
	pool  *memoryPool
	abort func() // ends the connection, which then gives back what it holds

	// Guarded by pool.mu.
	waitingSince time.Time // when a write began that the client has not taken yet, or zero
	evicted      bool
}

func newMemoryPool(limit int64) *memoryPool {
	return &memoryPool{limit: limit, holders: map[*account]int64{}}
}

func (p *memoryPool) inUse() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

// take draws n bytes, and reports whether it got them. It waits only for clients
// that do not read, and not for long: connections that each held a part of what
// they need would wait for one another.
func (a *account) take(n int64) bool {
	const pause = 10 * time.Millisecond
	for waited := time.Duration(0); ; waited += pause {
		taken, worthWaiting := a.tryTake(n)
		if taken || !worthWaiting || waited >= evictionWait {
			return taken
		}
		time.Sleep(pause)
	}
}

func (a *account) tryTake(n int64) (taken, worthWaiting bool) {
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case a.evicted:
		return false, false
	case p.used+n > p.limit:
		return false, p.evictFor(a, p.used+n-p.limit)
	}
	p.used += n
	p.holders[a] += n
	return true, false
}

// evictFor evicts a client for the sake of an account that lacks some bytes, unless
// enough are on their way back. It reports whether any may come. The caller holds p.mu.
func (p *memoryPool) evictFor(needy *account, lacking int64) (worthWaiting bool) {
	var largest *account
	for other, held := range p.holders {
		switch {
		case other.evicted:
			lacking -= held
		case other == needy || other.waitingSince.IsZero():
			continue
		case time.Since(other.waitingSince) >= deafAfter && held > p.holders[largest]:
			largest = other
		}
		worthWaiting = true
	}
	if lacking > 0 && largest != nil {
		largest.evicted = true
		largest.abort()
		p.evicted.Add(1)
	}
	return worthWaiting
}

func (a *account) give(n int64) {
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used -= n
	p.holders[a] -= n
	if p.holders[a] == 0 {
		delete(p.holders, a)
	}
}

// resize makes *held, which the account has drawn for one purpose, cost bytes.
// A cost below 0 is none. It reports whether the memory allowed that.
func (a *account) resize(held *int64, cost int64) bool {
	cost = max(cost, 0)
	if cost < *held {
		a.give(*held - cost)
	} else if cost > *held && !a.take(cost-*held) {
		return false
	}
	*held = cost
	return true
}

// setWaiting records since when the connection has waited for its client to read. Zero means that it does not.
func (a *account) setWaiting(since time.Time) {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.waitingSince = since
}
