package work

import (
	"container/list"
	"sync"
)

// Awake is the filters that have their files open, in the order in which they woke. The zero value is empty.
type Awake[F comparable] struct {
	mu      sync.Mutex // guards the rest
	order   list.List
	entries map[F]*list.Element
}

// Add puts a filter at the end, unless it is there already.
func (a *Awake[F]) Add(f F) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.entries == nil {
		a.entries = map[F]*list.Element{}
	}
	if a.entries[f] == nil {
		a.entries[f] = a.order.PushBack(f)
	}
}

// Remove takes a filter out, if it is there.
func (a *Awake[F]) Remove(f F) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if entry := a.entries[f]; entry != nil {
		a.order.Remove(entry)
		delete(a.entries, f)
	}
}

// All returns the filters in their order.
func (a *Awake[F]) All() []F {
	a.mu.Lock()
	defer a.mu.Unlock()
	filters := make([]F, 0, a.order.Len())
	for entry := a.order.Front(); entry != nil; entry = entry.Next() {
		filters = append(filters, entry.Value.(F))
	}
	return filters
}

// OldestPast returns the filter that has been awake for longest, if there are more than so many, and moves it to the end.
func (a *Awake[F]) OldestPast(most int) (oldest F, found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.order.Len() <= most {
		return oldest, false
	}
	a.order.MoveToBack(a.order.Front())
	return a.order.Back().Value.(F), true
}
