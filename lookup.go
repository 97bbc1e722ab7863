package filterstore

import (
	"context"
	"errors"
	"runtime/debug"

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
	// valuer.value and filter.count are written out: the fewer instructions a call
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
	if count := f.peek(value); count < codec.Unready {
		return count > 0, nil
	}
	count, err := f.countSlowly(value)
	return count > 0, err
}

// HasString is [Filter.Has] for a string.
func (f *Filter) HasString(key string) (bool, error) { return f.Has(bytesOf(key)) }

// HasUint64 is [Filter.Has] for the decimal text of n.
func (f *Filter) HasUint64(n uint64) (bool, error) {
	var err error
	switch {
	case f.plainNumbers:
	case f.exact:
		n, err = f.keyType.NumberUint64(n)
	default:
		n, err = f.keyType.HashUint64(n)
	}
	if err != nil {
		return false, err
	}
	count := f.peek(n)
	if count >= codec.Unready {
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
	if count := f.peek(value); count < codec.Unready {
		return count, nil
	}
	return f.countSlowly(value)
}

// peek counts a value when nothing stands in the way, and else gives codec.Unready
// or more. It writes to no shared memory: an atomic write would also keep the
// cache misses of successive calls from overlapping. So it does not pin its view,
// which a merge may free under it. It only reads, survives any fault, and trusts
// what it read only if the view is still current afterwards, since a view is
// replaced before it is freed.
func (f *filter) peek(value uint64) (answer uint32) {
	answer = codec.Unready
	old := debug.SetPanicOnFault(true)
	defer func() {
		if debug.SetPanicOnFault(old); answer == codec.Unready {
			_ = recover() // a real fault comes up again, on a pinned view
		}
	}()
	v := f.view.Load()
	if cpu.Race && v != nil { // the detector makes atomic loads itself, where no fault can be caught
		if !v.pin() {
			return answer
		}
		defer v.releaseSoon()
	}
	var count uint32
	switch {
	case v == nil, f.head != nil && f.behind(v):
		return answer
	case v.only != nil:
		count = v.only.Count(value)
	case f.lag.Load()&1 != 0:
		return answer
	case !v.isBloom:
		count = v.peek(value, 0)
	default:
		count = bloom.Has(v.probes, value)
		for _, t := range v.tables {
			count |= uint32(t.Net(value))
		}
		// The clock costs more than the lookup, and cannot change an "absent".
		if f.window != nil && count != 0 {
			if oldest := f.oldestEpoch(); oldest > v.earliest {
				count = v.peek(value, oldest)
			}
		}
	}
	if f.view.Load() != v {
		return answer
	}
	return count
}

// peek counts a value in the layers and tables from the oldest live epoch on. It may fault.
func (v *view) peek(value uint64, oldest int64) (count uint32) {
	for i, l := range v.layers {
		var n uint32
		switch {
		case l.epoch < oldest:
		case l.isBloom():
			n = bloom.Has(v.probes[i:i+1], value)
		default:
			n = l.sorted.Count(value)
		}
		if n >= codec.Unready {
			return n
		}
		count = v.join(count, n)
	}
	for _, t := range v.tables {
		if t.epoch >= oldest {
			count = v.settle(count, t.Net(value))
		}
	}
	return count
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
	for {
		if err := f.catchUp(); err != nil {
			return nil, err
		}
		v := f.view.Load()
		if v == nil {
			return nil, context.Cause(f.ctx)
		}
		if !v.pin() {
			continue
		}
		// While a reader follows a commit, its views may lack journals that it has yet to read.
		if f.head == nil || f.generation.Load() != 0 && f.view.Load() == v {
			return v, nil
		}
		v.releaseSoon()
	}
}
