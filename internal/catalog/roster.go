package catalog

import (
	"maps"
	"slices"
	"sync"

	"github.com/filterstore/filterstore/internal/format"
)

// Roster is the names that a process knows, in memory, with the filters that it has
// open under them. The writer knows every name; a reader, those that it has opened.
// It is ready after Reset, and all its calls may run side by side.
type Roster[F any] struct {
	mu       sync.RWMutex // guards the rest
	byName   map[string]uint64
	byID     map[uint64]*F    // all that are open
	expiries map[string]int64 // of the filters that have one
	lost     error
}

// Listing is what is known of a name.
type Listing[F any] struct {
	Open    *F // or nil
	ID      uint64
	Expires int64
}

// Reset replaces all that is known. lost is set if a name that is not listed may exist.
func (r *Roster[F]) Reset(listed map[string]Listing[F], lost error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byName, r.byID, r.expiries, r.lost = make(map[string]uint64, len(listed)), map[uint64]*F{}, map[string]int64{}, lost
	for name, l := range listed {
		r.put(name, l)
	}
}

func (r *Roster[F]) put(name string, l Listing[F]) {
	r.byName[name] = l.ID
	if l.Open != nil {
		r.byID[l.ID] = l.Open
	}
	delete(r.expiries, name)
	if l.Expires != 0 {
		r.expiries[name] = l.Expires
	}
}

// Enter notes an open filter under the name in its record, and forgets its former names.
func (r *Roster[F]) Enter(f *F, record *format.Filter, former ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range former {
		delete(r.byName, name)
		delete(r.expiries, name)
	}
	r.put(record.Name, Listing[F]{f, record.ID, record.Expires})
}

// Forget drops a name, and returns its filter if that was open.
func (r *Roster[F]) Forget(name string) *F {
	r.mu.Lock()
	defer r.mu.Unlock()
	id := r.byName[name]
	f := r.byID[id]
	delete(r.byID, id)
	delete(r.byName, name)
	delete(r.expiries, name)
	return f
}

// ForgetGone drops a filter that a reader has found to be gone. Another may have its name by now.
func (r *Roster[F]) ForgetGone(record *format.Filter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byID, record.ID)
	if r.byName[record.Name] == record.ID {
		delete(r.byName, record.Name)
	}
}

// Named returns the open filter of a name, or nil.
func (r *Roster[F]) Named(name string) *F {
	r.mu.RLock()
	defer r.mu.RUnlock()
	id, known := r.byName[name]
	if !known {
		return nil
	}
	return r.byID[id]
}

// WithID returns the open filter of an ID, or nil.
func (r *Roster[F]) WithID(id uint64) *F {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byID[id]
}

// All returns the open filters.
func (r *Roster[F]) All() []*F {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byID))
}

// Taken reports, in the writer, whether a filter has a name, and whether it has expired by a time.
func (r *Roster[F]) Taken(name string, now int64) (taken, expired bool, err error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	_, taken = r.byName[name]
	if !taken {
		return false, false, r.lost
	}
	return true, HasExpired(r.expiries[name], now), nil
}

// Expired returns the names of the filters that have expired by a time.
func (r *Roster[F]) Expired(now int64) (names []string) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for name, expires := range r.expiries {
		if HasExpired(expires, now) {
			names = append(names, name)
		}
	}
	return names
}

// HasExpired judges the Expires of a record at a time.
func HasExpired(expires, now int64) bool { return expires != 0 && expires <= now }
