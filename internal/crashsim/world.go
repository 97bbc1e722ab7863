package crashsim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Keys is how many keys a model follows. They are numbered from 0.
const Keys = 1500

// World is the model of a store: its filters by name. It takes filters to have
// no false positives, so that a key too many is noticed as well as one too few.
type World map[string]*Filter

// Filter is the model of one filter.
type Filter struct {
	Settings string
	Cursor   string
	Counting bool // else a key's count is at most 1
	Expiring bool
	Keys     [Keys]Key
}

// Key is a key's count, and the bounds of its count after a power loss.
type Key struct {
	Now, Least, Most int16
	age              int16 // in halves of the TTL
}

func (k *Key) set(count int16) {
	k.Now, k.Least, k.Most = count, min(k.Least, count), max(k.Most, count)
}

func (f *Filter) plus(count, by int16) int16 {
	if f.Counting {
		return max(count+by, 0)
	}
	return min(max(count+by, 0), 1)
}

// Change adds or removes keys in a way that a power loss may undo.
func (f *Filter) Change(keys []int, by int16) {
	for _, i := range keys {
		k := &f.Keys[i]
		k.set(f.plus(k.Now, by))
		k.age = 0
	}
}

// Commit adds or removes keys durably. Earlier changes stay as they were.
func (f *Filter) Commit(keys []int, by int16) {
	for _, i := range keys {
		k := &f.Keys[i]
		*k = Key{Now: f.plus(k.Now, by), Least: f.plus(k.Least, by), Most: f.plus(k.Most, by)}
	}
}

// Union commits all that another filter holds.
func (f *Filter) Union(source *Filter) {
	for i, k := range source.Keys {
		f.Commit([]int{i}, k.Now)
	}
}

// Sync makes all changes durable.
func (f *Filter) Sync() {
	for i := range f.Keys {
		k := &f.Keys[i]
		k.Least, k.Most = k.Now, k.Now
	}
}

// Sync makes all changes to all filters durable.
func (w World) Sync() {
	for _, f := range w {
		f.Sync()
	}
}

// With returns a copy that has gone through some changes.
func (w World) With(changes ...func(World)) World {
	next := World{}
	for name, f := range w {
		copied := *f
		next[name] = &copied
	}
	for _, change := range changes {
		change(next)
	}
	return next
}

// Names returns the filters' names in order.
func (w World) Names() []string { return slices.Sorted(maps.Keys(w)) }

// Admits returns an error unless the counts that were seen lie within the bounds.
func (w World) Admits(seen World) error {
	if !slices.Equal(w.Names(), seen.Names()) {
		return fmt.Errorf("the filters are %q, not %q", seen.Names(), w.Names())
	}
	for name, f := range w {
		if err := f.Admits(seen[name]); err != nil {
			return fmt.Errorf("filter %q: %w", name, err)
		}
	}
	return nil
}

// Admits is [World.Admits] for one filter.
func (f *Filter) Admits(seen *Filter) error {
	if seen == nil {
		return errors.New("it could not be read")
	}
	if seen.Settings != f.Settings || seen.Cursor != f.Cursor {
		return fmt.Errorf("settings and cursor are %s %q, not %s %q", seen.Settings, seen.Cursor, f.Settings, f.Cursor)
	}
	for i := range f.Keys {
		if k, count := &f.Keys[i], seen.Keys[i].Now; count < k.Least || count > k.Most {
			return fmt.Errorf("key %d counts %d, not %d to %d", i, count, k.Least, k.Most)
		}
	}
	return nil
}

// Adopt takes the counts that were seen in the same filters as the present ones.
func (w World) Adopt(seen World) {
	for name, f := range w {
		for i := range f.Keys {
			f.Keys[i].set(seen[name].Keys[i].Now)
		}
	}
}
