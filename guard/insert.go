package guard

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// doubtPeriod is how long a commit that returned an error, such as a timeout,
// is assumed able to take effect all the same.
const doubtPeriod = time.Minute

// Insert adds keys to the filter and then calls commit, which makes their rows
// visible: it runs the INSERT, or commits the transaction that did. If a key
// cannot be added, commit is not called, since its row would be denied later.
// If commit fails, its error is returned and the keys remain as false positives.
//
// Insert does not wait for a Load or Rebuild to scan.
func (g *Guard[V]) Insert(ctx context.Context, commit func() error, keys ...string) (err error) {
	insert := &openInsert{keys: make([][]byte, len(keys))}
	for i, key := range keys {
		insert.keys[i] = []byte(key)
	}
	// Only keys that the filter took are registered, so a bad one cannot fail a
	// rebuild. A rebuild that began in between has missed them, but it keeps
	// whatever is added from now on.
	before := g.inserts.rebuildCount()
	if err := g.add(ctx, insert.keys); err != nil {
		return err
	}
	after := g.inserts.register(insert)
	defer func() {
		if err == nil {
			g.inserts.forget(insert)
		} else {
			time.AfterFunc(doubtPeriod, func() { g.inserts.forget(insert) })
		}
	}()
	if after != before {
		if err := g.add(ctx, insert.keys); err != nil {
			return err
		}
	}
	return commit()
}

type batchAdder interface {
	AddBatch(ctx context.Context, keys [][]byte) error
}

func (g *Guard[V]) add(ctx context.Context, keys [][]byte) (err error) {
	switch filter := g.filter.(type) {
	case refiller: // rows can be inserted while the filter waits for a Load
		err = filter.AddDespiteLoss(ctx, keys)
	case batchAdder:
		err = filter.AddBatch(ctx, keys)
	default:
		for i := 0; i < len(keys) && err == nil; i++ {
			err = g.filter.Add(ctx, keys[i])
		}
	}
	if err != nil {
		return fmt.Errorf("guard: adding to the filter: %w", err)
	}
	return nil
}

type openInsert struct{ keys [][]byte }

// openInserts tracks keys that are in the filter while their rows may not be in
// the database yet. A rebuild would find them in neither its scan nor the adds
// made while it runs.
type openInserts struct {
	mu       sync.Mutex
	open     map[*openInsert]struct{}
	rebuilds uint64 // begun so far
}

func (o *openInserts) rebuildCount() uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.rebuilds
}

// register makes insert known to later rebuilds, and counts the earlier ones.
func (o *openInserts) register(insert *openInsert) (rebuilds uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.open == nil {
		o.open = make(map[*openInsert]struct{})
	}
	o.open[insert] = struct{}{}
	return o.rebuilds
}

func (o *openInserts) forget(insert *openInsert) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.open, insert)
}

// beginRebuild counts a rebuild, and returns the keys of all open inserts.
func (o *openInserts) beginRebuild() [][]byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.rebuilds++
	return o.keysLocked()
}

// keys returns the keys of all open inserts.
func (o *openInserts) keys() [][]byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.keysLocked()
}

func (o *openInserts) keysLocked() (keys [][]byte) {
	for insert := range o.open {
		keys = append(keys, insert.keys...)
	}
	return keys
}
