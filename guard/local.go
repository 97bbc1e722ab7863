package guard

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/guardmark"
)

// trustPeriod is how long a mark that has been read is believed. Reading it takes far longer than a lookup.
const trustPeriod = 100 * time.Microsecond

// Local adapts a filter in a local store. Each add is synced, so that a power
// cut cannot keep a row and lose its key. The filter's cursor is taken over to
// record that it is loaded, which holds until something other than the guard
// rebuilds it. A filter with a TTL is refused: it forgets keys.
func Local(f *filterstore.Filter) (Filter, error) {
	if f.Config().TTL != 0 {
		return nil, fmt.Errorf("guard: filter %q has a TTL, so it would deny rows as their keys expire", f.Name())
	}
	return &local{filter: f, made: time.Now()}, nil
}

type local struct {
	filter       *filterstore.Filter
	made         time.Time
	trustedUntil atomic.Int64 // as a time since made
}

func (l *local) Has(_ context.Context, key []byte) (bool, error) { return l.filter.Has(key) }

func (l *local) Add(ctx context.Context, key []byte) error { return l.AddBatch(ctx, [][]byte{key}) }

func (l *local) AddBatch(_ context.Context, keys [][]byte) error {
	if err := l.filter.AddBatch(keys); err != nil {
		return err
	}
	return l.filter.Sync()
}

func (l *local) loaded() (bool, error) {
	now := time.Since(l.made)
	if now < time.Duration(l.trustedUntil.Load()) {
		return true, nil
	}
	holds, err := guardmark.Holds(l.filter)
	if holds {
		l.trustedUntil.Store(int64(now + trustPeriod))
	}
	return holds, err
}

func (l *local) mark() (string, error) { return guardmark.For(l.filter) }

func (l *local) record(mark string) error { return l.filter.SetCursor([]byte(mark)) }
