package resp

import (
	"hash/maphash"
	"math"
	"math/bits"
	"sync"

	"golang.org/x/sys/cpu"
)

// nameLocks keeps clients out of each other's transactions. A hash of a filter's
// name chooses one of 64 stripes. A command shares the stripes of its names, and a
// transaction has them to itself, so most other filters are served meanwhile.
// Nothing waits for a client while it holds a stripe.
type nameLocks struct {
	seed    maphash.Seed
	stripes [64]struct {
		sync.RWMutex
		// step is held, after the stripe, by a command that looks at a filter and then
		// changes it, such as CF.ADDNX. Lookups go on beside it.
		step sync.Mutex
		_    cpu.CacheLinePad
	}
}

// A stripeSet has a bit for each stripe. They are locked from the lowest up.
type stripeSet uint64

const allStripes stripeSet = math.MaxUint64

func newNameLocks() *nameLocks { return &nameLocks{seed: maphash.MakeSeed()} }

func (l *nameLocks) stripesOf(names ...[]byte) (set stripeSet) {
	for _, name := range names {
		set |= 1 << (maphash.Bytes(l.seed, name) % uint64(len(l.stripes)))
	}
	return set
}

func (l *nameLocks) stepOf(name string) *sync.Mutex {
	return &l.stripes[maphash.String(l.seed, name)%uint64(len(l.stripes))].step
}

func (l *nameLocks) lock(set stripeSet, exclusive bool) {
	for ; set != 0; set &= set - 1 {
		if stripe := &l.stripes[bits.TrailingZeros64(uint64(set))]; exclusive {
			stripe.Lock()
		} else {
			stripe.RLock()
		}
	}
}

func (l *nameLocks) unlock(set stripeSet, exclusive bool) {
	for ; set != 0; set &= set - 1 {
		if stripe := &l.stripes[bits.TrailingZeros64(uint64(set))]; exclusive {
			stripe.Unlock()
		} else {
			stripe.RUnlock()
		}
	}
}

// enter makes sure of c.store, and locks some stripes for the length of a command,
// a batch or a transaction. Unless it fails, leave must follow. The commands of a
// transaction use what that has entered.
func (c *conn) enter(set stripeSet, exclusive bool) error {
	if c.inExec {
		return nil
	}
	if c.store == nil {
		store, err := c.source()
		if err != nil {
			return err
		}
		c.store = store
	}
	c.locks.lock(set, exclusive)
	return nil
}

func (c *conn) leave(set stripeSet, exclusive bool) {
	if !c.inExec {
		c.locks.unlock(set, exclusive)
	}
}
