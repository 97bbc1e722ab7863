package filterstore

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/bloom"
	"github.com/filterstore/filterstore/internal/keyhash"
)

// Has reports whether key is in the filter. An added key is always found;
// unless the filter is Exact, so are a few others. With an error the answer
// means nothing. Has takes no lock and does not wait for merges or syncs.
func (f *Filter) Has(key []byte) (bool, error) {
	var (
		count uint32
		err   error
	)
	if !f.raw {
		count, err = f.count(f.value(key))
		return count > 0, err
	}
	// The commonest case is written out: the fewer instructions a call has, the
	// more calls the processor overlaps while it waits for memory.
	value := keyhash.Sum(key)
	count, ok := f.peek(value)
	if !ok {
		count, err = f.countSlowly(value)
	}
	return count > 0, err
}

// HasString is [Filter.Has] for a string.
func (f *Filter) HasString(key string) (bool, error) { return f.Has(bytesOf(key)) }

// HasUint64 is [Filter.Has] for the decimal text of n.
func (f *Filter) HasUint64(n uint64) (bool, error) {
	var err error
	if !f.plainNumbers {
		if n, err = f.numberValue(n); err != nil {
			return false, err
		}
	}
	count, ok := f.peek(n)
	if !ok {
		count, err = f.countSlowly(n)
	}
	return count > 0, err
}

// Count returns how often key was added to a Counting filter, less its
// removals. A false positive makes it too high, never too low. In the other
// kinds it is 0 or 1.
func (f *Filter) Count(key []byte) (uint64, error) {
	count, err := f.count(f.value(key))
	return uint64(count), err
}

// HasBatch appends to dst[:0] the answer of [Filter.Has] for each key. It is
// several times faster than single calls, and far more so when the filter is
// not in memory. Very large batches use all cores. With an error it returns no answers.
func (f *Filter) HasBatch(dst []bool, keys [][]byte) ([]bool, error) {
	return f.hasBatch(dst, batch{keys: keys})
}

// HasUint64Batch is [Filter.HasBatch] for numbers.
func (f *Filter) HasUint64Batch(dst []bool, numbers []uint64) ([]bool, error) {
	return f.hasBatch(dst, batch{numbers: numbers})
}

func (f *filter) count(value uint64, err error) (uint32, error) {
	if err != nil {
		return 0, err
	}
	if count, ok := f.peek(value); ok {
		return count, nil
	}
	return f.countSlowly(value)
}

// peek answers when nothing stands in the way, and writes to no shared memory:
// an atomic write would also keep the cache misses of successive calls from
// overlapping. So it does not pin its view, which a merge may free under it.
// It only reads, survives any fault, and trusts what it read only if the view
// is still current afterwards, since a view is replaced before it is freed.
func (f *filter) peek(value uint64) (count uint32, ok bool) {
	old := debug.SetPanicOnFault(true)
	defer func() {
		if debug.SetPanicOnFault(old); !ok {
			_ = recover() // a real fault comes up again, on a pinned view
		}
	}()
	v := f.view.Load()
	switch {
	case v == nil:
	case f.head != nil && f.behind(v):
	case v.whole != nil:
		count, ok = v.whole.peek(value)
		return count, ok && f.view.Load() == v
	case v.only == nil:
		count, ok = f.peekAll(v, value)
		return count, ok && f.view.Load() == v
	default:
		count = v.only.Has(value)
		ready := count != bloom.Unready
		for _, t := range v.tables {
			ready = ready && f.lag.Load()&1 == 0 // before the table is read
			count |= uint32(t.Net(value))
		}
		ok = ready && f.view.Load() == v
	}
	return count, ok
}

func (f *filter) peekAll(v *view, value uint64) (count uint32, ok bool) {
	if f.lag.Load()&1 != 0 {
		return 0, false
	}
	oldest := f.oldestEpoch()
	for _, l := range v.layers {
		if l.epoch >= oldest {
			n, ready := l.peek(value)
			if !ready {
				return 0, false
			}
			count = v.join(count, n)
		}
	}
	return v.withPending(count, value, oldest), true
}

func (f *filter) countSlowly(value uint64) (uint32, error) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	values := sized(&w.values, 1)
	values[0] = value
	counts, err := f.lookUp(w, values)
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// lookUp counts values in the current view. The result is part of w.
func (f *filter) lookUp(w *workspace, values []uint64) (counts []uint32, err error) {
	err = f.reading(func(v *view) error {
		counts, err = v.count(w, values, v.tables, f.oldestEpoch())
		return err
	})
	return counts, err
}

// maxRereads bounds how often a reader starts again because the writer has
// deleted a file under it.
const maxRereads = 1000

// reading runs read on a pinned view that has every change whose call has returned.
func (f *filter) reading(read func(*view) error) error {
	for attempt := 0; ; attempt++ {
		v, err := f.pin()
		if err != nil {
			return err
		}
		err = read(v)
		v.releaseSoon()
		if !errors.Is(err, ErrCorrupt) || attempt == maxRereads || f.view.Load() == v && !f.outdated() {
			return err
		}
	}
}

func (f *filter) pin() (*view, error) {
	if err := f.catchUp(); err != nil {
		return nil, err
	}
	for {
		v := f.view.Load()
		if v == nil {
			return nil, context.Cause(f.ctx)
		}
		if v.pin() {
			return v, nil
		}
	}
}

// window is the part of a batch that one goroutine takes at a time.
const window = 16 << 10

func (f *Filter) hasBatch(dst []bool, keys batch) ([]bool, error) {
	dst = slices.Grow(dst[:0], keys.len())[:keys.len()]
	var err error
	if len(dst) > window {
		err = f.hasInParallel(dst, keys, min(runtime.GOMAXPROCS(0), len(dst)/window)-1)
	} else {
		err = f.hasWindow(dst, keys, 0)
	}
	if err != nil {
		return dst[:0], err
	}
	return dst, nil
}

func (f *Filter) hasWindow(dst []bool, keys batch, at int) error {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	dst = dst[at:min(at+window, len(dst))]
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
	err   error // of the earliest window that failed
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
		at := b.next.Add(window) - window
		if at >= int64(len(b.dst)) {
			return
		}
		if err := b.filter.hasWindow(b.dst, b.keys, int(at)); err != nil {
			b.next.Store(int64(len(b.dst)))
			b.mu.Lock()
			if b.err == nil || int(at) < b.errAt {
				b.err, b.errAt = err, int(at)
			}
			b.mu.Unlock()
		}
	}
}
