package filterstore

import (
	"errors"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/cpu"
	"github.com/filterstore/filterstore/internal/keys/keyhash"
)

// Has reports whether key is in the filter. An added key is always found;
// unless the filter is Exact, so are a few others. With an error the answer
// means nothing. It does not wait for merges or syncs, and as a rule takes no
// lock: only to index changes that it is the first to look at, or in a
// read-only store to follow a commit of the writer's.
func (f *Filter) Has(key []byte) (bool, error) {
	// valuer.value is written out: the fewer instructions a call
	// has, the more calls the processor overlaps while it waits for memory.
	var (
		value uint64
		err   error
	)
	switch {
	case f.raw:
		value = keyhash.Sum(key)
	case f.exact:
		value, err = f.keyType.Number(key)
	default:
		value, err = f.keyType.Hash(key)
	}
	if err != nil {
		return false, err
	}
	// The flag is read last, since the lookup may be what finds that the filter has adopted bits.
	count := f.peek(value)
	if count < codec.Unready && !f.hasAdopted.Load() {
		return count > 0, nil
	}
	return f.hasSlowly(key, value, count)
}

// hasSlowly ends a lookup that peek could not, or did not do all of.
func (f *Filter) hasSlowly(key []byte, value uint64, count uint32) (_ bool, err error) {
	if count >= codec.Unready {
		count, err = f.countSlowly(value)
	}
	if count == 0 && err == nil && f.hasAdopted.Load() {
		return f.hasOneWithAdopted(key, true)
	}
	return count > 0, err
}

// HasString is [Filter.Has] for a string.
func (f *Filter) HasString(key string) (bool, error) { return f.Has(bytesOf(key)) }

// HasUint64 is [Filter.Has] for the decimal text of n.
func (f *Filter) HasUint64(n uint64) (bool, error) {
	value, err := n, error(nil)
	switch {
	case f.plainNumbers:
	case f.exact:
		value, err = f.keyType.NumberUint64(n)
	default:
		value, err = f.keyType.HashUint64(n)
	}
	if err != nil {
		return false, err
	}
	count := f.peek(value)
	if count < codec.Unready && !f.hasAdopted.Load() {
		return count > 0, nil
	}
	return f.hasSlowly(strconv.AppendUint(make([]byte, 0, 20), n, 10), value, count)
}

// Count returns how often key was added to a Counting filter, less its
// removals. A false positive makes it too high, never too low. In the other
// kinds it is 0 or 1.
func (f *Filter) Count(key []byte) (uint64, error) {
	value, err := f.value(key)
	if err != nil {
		return 0, err
	}
	count := f.peek(value)
	if count >= codec.Unready {
		if count, err = f.countSlowly(value); err != nil {
			return 0, err
		}
	}
	found, err := f.hasSlowly(key, value, min(count, 1))
	if found {
		count = max(count, 1)
	}
	return uint64(count), err
}

// HasBatch appends to dst[:0] the answer of [Filter.Has] for each key. It is
// several times faster than single calls, and far more so when the filter is
// not in memory. Very large batches use all cores. With an error it returns no answers.
func (f *Filter) HasBatch(dst []bool, keys [][]byte) ([]bool, error) {
	return f.hasBatch(dst, batch{keys: keys})
}

// HasStringBatch is [Filter.HasBatch] for strings.
func (f *Filter) HasStringBatch(dst []bool, keys []string) ([]bool, error) {
	return f.hasBatch(dst, batch{strings: keys})
}

// HasUint64Batch is [Filter.HasBatch] for numbers.
func (f *Filter) HasUint64Batch(dst []bool, numbers []uint64) ([]bool, error) {
	return f.hasBatch(dst, batch{numbers: numbers})
}

// peek counts a value when nothing stands in the way, and else gives codec.Unready
// or more. It writes to no shared memory, because an atomic write would keep the
// cache misses of successive calls from overlapping. So it does not pin its view,
// which a merge may free under it. It only reads, survives any fault, and trusts
// what it has read only if the view is still current afterwards: a view is
// replaced before it is freed.
func (f *filter) peek(value uint64) (answer uint32) {
	if value%lookupSample == 0 {
		f.noteLookups()
	}
	v := f.view.Load()
	// A mirror cannot fault, so it needs no guard. That takes Has from 35 ns to 23 at a million keys (Zen 3).
	if v != nil && v.mirror != nil && !f.log.Behind() {
		count := bloom.HasFlat(v.mirror, value)
		if f.view.Load() != v {
			return codec.Unready
		}
		return count
	}
	answer = codec.Unready
	old := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(old)
		if answer == codec.Unready {
			_ = recover() // a real fault comes up again, on a pinned view
		}
	}()
	if cpu.Race && v != nil { // the race detector makes atomic loads itself, where no fault can be caught
		if !v.pin() {
			return answer
		}
		defer v.releaseSoon()
	}
	var count uint32
	switch {
	case v == nil, v.head != nil && f.behind(v):
		return answer
	case v.only != nil:
		count = v.only.Count(value)
	case f.log.Behind():
		return answer
	case !v.isBloom:
		count = v.peek(value, f.window.Oldest())
	default:
		count = bloom.Has(v.probes, value)
		for _, t := range v.tables {
			count |= uint32(t.Net(value))
		}
		// The clock costs more than the lookup. It cannot change an "absent", or anything long before an expiry.
		if f.window != nil && f.store.clock.IsNear(v.expiry) && count != 0 && f.store.clock.SteadyNanos() >= v.expiry {
			count = v.peek(value, f.window.Oldest())
		}
	}
	if f.view.Load() != v {
		return answer
	}
	return count
}

// behind reports whether the writer may have moved past a read-only filter's view. It may fault.
func (f *filter) behind(v *view) bool {
	now := v.head.Generation()
	return (now != f.generation.Load() || now == 0) && f.recordChanged() || v.tail != nil && v.tail.Moved()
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
		counts, err = v.count(w, values, f.window.Oldest())
		return err
	})
	return counts, err
}

// reading runs read on a pinned view that has every change whose call has
// returned. A file that is missing from an outdated view is no damage, so read is then called again.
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
		before := f.view.Load()
		if before == nil {
			if err := f.open(); err != nil {
				return nil, err
			}
			continue
		}
		if err := f.log.AwaitCatchUp(); err != nil {
			return nil, err
		}
		// Any other view may be one whose tables are still to be filled.
		if f.view.Load() == before && before.pin() {
			return before, nil
		}
	}
}

// pieceLen is how many keys of a batch one goroutine takes at a time.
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
	if !f.hasAdopted.Load() {
		counts, err := f.lookUp(w, values)
		for i, n := range counts[:min(len(counts), len(dst))] {
			dst[i] = n > 0
		}
		if err != nil || !f.hasAdopted.Load() {
			return err
		}
	}
	return f.hasWithAdopted(dst, keys, at, true)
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
