package filterstore

import (
	"cmp"
	"slices"

	"github.com/filterstore/filterstore/internal/keys/keyhash"
)

// Add puts key in the filter. Once it has returned nil, every lookup finds the
// key, in any process and after a kill; [Filter.Sync] makes that proof against
// power loss. It waits only when merges cannot keep up.
func (f *Filter) Add(key []byte) error {
	if f.raw {
		return f.change(keyhash.Sum(key), add)
	}
	value, err := f.value(key)
	if err != nil {
		return f.AddBatch([][]byte{slices.Clone(key)}) // it may be a range
	}
	return f.change(value, add)
}

// AddString is [Filter.Add] for a string.
func (f *Filter) AddString(key string) error { return f.Add(bytesOf(key)) }

// AddUint64 is [Filter.Add] for the decimal text of n.
func (f *Filter) AddUint64(n uint64) error {
	value, err := f.numberValue(n)
	if err != nil {
		return err
	}
	return f.change(value, add)
}

// AddBatch is [Filter.Add] for each key, and faster. If a key is bad it adds
// none; after any other error it may have added the first so many. For
// millions of keys at once, or all or nothing, use a [Loader].
func (f *Filter) AddBatch(keys [][]byte) error { return f.changeBatch(batch{keys: keys}, add) }

// AddStringBatch is [Filter.AddBatch] for strings.
func (f *Filter) AddStringBatch(keys []string) error { return f.changeBatch(batch{strings: keys}, add) }

// AddUint64Batch is [Filter.AddBatch] for numbers.
func (f *Filter) AddUint64Batch(numbers []uint64) error {
	return f.changeBatch(batch{numbers: numbers}, add)
}

// AddIfNew adds key and reports true, unless [Filter.Has] would find it. Of
// calls that race on one key, at most one reports true. With a TTL it
// refreshes the key either way. It is as durable as [Filter.Add].
// Counting filters refuse it.
func (f *Filter) AddIfNew(key []byte) (added bool, err error) {
	return f.addIfNew(f.value(key))
}

// AddIfNewString is [Filter.AddIfNew] for a string.
func (f *Filter) AddIfNewString(key string) (added bool, err error) { return f.AddIfNew(bytesOf(key)) }

// AddIfNewUint64 is [Filter.AddIfNew] for the decimal text of n.
func (f *Filter) AddIfNewUint64(n uint64) (added bool, err error) {
	return f.addIfNew(f.numberValue(n))
}

func (f *filter) addIfNew(value uint64, err error) (bool, error) {
	if f.kind == Counting {
		err = errNoAddIfNew
	}
	if err != nil {
		return false, err
	}
	return f.changeIfNeeded(value, add)
}

// AddIfNewBatch appends to dst[:0] the result of [Filter.AddIfNew] for each key
// in turn. If a key is bad it adds none; with any other error it returns the
// results of the keys before the one that failed.
func (f *Filter) AddIfNewBatch(dst []bool, keys [][]byte) ([]bool, error) {
	if dst = dst[:0]; f.kind == Counting {
		return dst, errNoAddIfNew
	}
	dst = slices.Grow(dst, len(keys))
	err := f.eachLot(batch{keys: keys}, func(values []uint64) error {
		return f.withRoom(values, add, func(values []uint64) (err error) {
			dst, err = f.appendNeeded(dst, values, add)
			return err
		})
	})
	return dst, err
}

// Remove takes key out of an Exact filter, or one copy of it out of a Counting
// filter, as durably as [Filter.Add] puts it in. A key that is not there is no
// error. Bloom filters refuse it.
//
// Remove from a Counting filter only keys that were added: a key that never was
// may be a false positive, and removing it then removes the key that it matched.
func (f *Filter) Remove(key []byte) error {
	value, err := f.value(key)
	if err != nil {
		return f.RemoveBatch([][]byte{slices.Clone(key)}) // it may be a range
	}
	return f.removeOne(value, nil)
}

// RemoveString is [Filter.Remove] for a string.
func (f *Filter) RemoveString(key string) error { return f.Remove(bytesOf(key)) }

// RemoveUint64 is [Filter.Remove] for the decimal text of n.
func (f *Filter) RemoveUint64(n uint64) error { return f.removeOne(f.numberValue(n)) }

func (f *filter) removeOne(value uint64, err error) error {
	if f.kind == Exact && err == nil {
		return f.change(value, remove) // no need to look first
	}
	_, err = f.removeIfPresent(value, err)
	return err
}

// RemoveIfPresent is [Filter.Remove], and reports whether the key was found.
func (f *Filter) RemoveIfPresent(key []byte) (removed bool, err error) {
	return f.removeIfPresent(f.value(key))
}

func (f *filter) removeIfPresent(value uint64, err error) (bool, error) {
	if err := cmp.Or(f.kind.allows(remove), err); err != nil {
		return false, err
	}
	return f.changeIfNeeded(value, remove)
}

// RemoveBatch is [Filter.Remove] for each key. It fails as [Filter.AddBatch] does.
func (f *Filter) RemoveBatch(keys [][]byte) error { return f.changeBatch(batch{keys: keys}, remove) }

// RemoveUint64Batch is [Filter.RemoveBatch] for numbers.
func (f *Filter) RemoveUint64Batch(numbers []uint64) error {
	return f.changeBatch(batch{numbers: numbers}, remove)
}

func (k Kind) allows(change int32) error {
	if k == Bloom && change == remove {
		return errNoRemove
	}
	return nil
}
