package filterstore

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// This file cuts a batch of lookups into pieces, and shares those among the cores.

// pieceLen is how much of a batch that one goroutine takes at a time.
const pieceLen = 16 << 10

func (f *Filter) hasBatch(dst []bool, keys batch) ([]bool, error) {
	dst = slices.Grow(dst[:0], keys.len())[:keys.len()]
	var err error
	if len(dst) > pieceLen {
		err = f.hasInParallel(dst, keys, min(runtime.GOMAXPROCS(0), len(dst)/pieceLen)-1)
	} else {
		err = f.hasPiece(dst, keys, 0)
	}
	if err != nil {
		return dst[:0], err
	}
	return dst, nil
}

func (f *Filter) hasPiece(dst []bool, keys batch, at int) error {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	dst = dst[at:min(at+pieceLen, len(dst))]
	values := sized(&w.values, len(dst))
	if err := f.values(values, keys, at); err != nil {
		return err
	}
	counts, err := f.lookUp(w, values)
	for i, n := range counts[:min(len(counts), len(dst))] {
		dst[i] = n > 0
	}
	return err
}

// sharedBatch is a batch that several goroutines work on. It is pooled, with
// its method value, so that even these lookups allocate nothing.
type sharedBatch struct {
	filter  *Filter
	dst     []bool
	keys    batch
	next    atomic.Int64
	help    func()
	helpers sync.WaitGroup

	mu    sync.Mutex
	err   error // of the earliest piece that failed
	errAt int
}

var sharedBatches = sync.Pool{New: func() any {
	b := new(sharedBatch)
	b.help = func() {
		b.work()
		b.helpers.Done()
	}
	return b
}}

func (f *Filter) hasInParallel(dst []bool, keys batch, helpers int) error {
	b := sharedBatches.Get().(*sharedBatch)
	b.filter, b.dst, b.keys = f, dst, keys
	b.next.Store(0)
	b.helpers.Add(helpers)
	for range helpers {
		go b.help()
	}
	b.work()
	b.helpers.Wait()
	err := b.err
	b.filter, b.dst, b.keys, b.err = nil, nil, batch{}, nil
	sharedBatches.Put(b)
	return err
}

func (b *sharedBatch) work() {
	for {
		at := b.next.Add(pieceLen) - pieceLen
		if at >= int64(len(b.dst)) {
			return
		}
		if err := b.filter.hasPiece(b.dst, b.keys, int(at)); err != nil {
			b.next.Store(int64(len(b.dst)))
			b.mu.Lock()
			if b.err == nil || int(at) < b.errAt {
				b.err, b.errAt = err, int(at)
			}
			b.mu.Unlock()
		}
	}
}
