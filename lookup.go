package filterstore

import (
	"context"
	"errors"
	"runtime/debug"

	"github.com/filterstore/filterstore/internal/bloom"
	"github.com/filterstore/filterstore/internal/keyhash"
	"github.com/filterstore/filterstore/internal/release"
)

// Has reports whether key is in the filter. An added key is always found;
// unless the filter is Exact, so are a few others. With an error the answer
// means nothing. It does not wait for merges or syncs, and as a rule takes no
// lock: only to index changes that it is the first to look at, or in a
// read-only store to follow a commit of the writer's.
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

// HasStringBatch is [Filter.HasBatch] for strings.
func (f *Filter) HasStringBatch(dst []bool, keys []string) ([]bool, error) {
	return f.hasBatch(dst, batch{strings: keys})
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
	if release.Race && v != nil { // the detector makes atomic loads itself, where no fault can be caught
		if !v.pin() {
			return 0, false
		}
		defer v.releaseSoon()
	}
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
