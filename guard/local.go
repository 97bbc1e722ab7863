package guard

import (
	"context"
	"fmt"

	"github.com/filterstore/filterstore"
)

// loadedCursor is the cursor of a local filter that holds every row's key.
const loadedCursor = "guard: loaded"

// Local adapts a filter in a local store. Each add is synced, so that a power
// cut cannot keep a row and lose its key. The filter's cursor is taken over to
// record that it is loaded. A filter with a TTL is refused: it forgets keys.
func Local(f *filterstore.Filter) (Filter, error) {
	if f.Config().TTL != 0 {
		return nil, fmt.Errorf("guard: filter %q has a TTL, so it would deny rows as their keys expire", f.Name())
	}
	return local{f}, nil
}

type local struct{ filter *filterstore.Filter }

func (l local) Has(_ context.Context, key []byte) (bool, error) { return l.filter.Has(key) }

func (l local) Add(ctx context.Context, key []byte) error { return l.AddBatch(ctx, [][]byte{key}) }

func (l local) AddBatch(_ context.Context, keys [][]byte) error {
	if err := l.filter.AddBatch(keys); err != nil {
		return err
	}
	return l.filter.Sync()
}

func (l local) loaded() (bool, error) {
	cursor, err := l.filter.Cursor()
	return string(cursor) == loadedCursor, err
}

func (l local) recordLoaded() error { return l.filter.SetCursor([]byte(loadedCursor)) }
