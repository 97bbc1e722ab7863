package cli

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/filterstore/filterstore"
)

// A smallLoad spares a large filter the rewrite that a Loader costs. While the input is
// small, and all adds or all removes, it holds the keys for one batch call; past that it
// hands them to a Loader.
type smallLoad struct {
	filter *filterstore.Filter
	fits   int64 // how many adds cannot meet ErrFull, which would leave a batch half done

	mu       sync.Mutex
	room     int64 // how many more bytes may be held
	held     [][]byte
	removing bool // what the held keys are for
	values   []uint64
	loader   *filterstore.Loader
}

func (f localFilter) newLoad() (load, error) {
	stats, err := f.Stats()
	l := &smallLoad{filter: f.Filter, fits: math.MaxInt64, room: min(f.memory/4, max(1<<20, stats.Bytes/4))}
	if cfg := f.Config(); cfg.Fixed {
		l.fits = int64(cfg.Capacity) - int64(stats.Count+stats.Count/50) // the count may be an estimate
	}
	return l, err
}

func (l *smallLoad) AddBatch(keys [][]byte) error    { return l.change(keys, false) }
func (l *smallLoad) RemoveBatch(keys [][]byte) error { return l.change(keys, true) }

func (l *smallLoad) change(keys [][]byte, removing bool) error {
	loader, err := l.hold(keys, removing)
	if loader == nil || err != nil {
		return err
	}
	return apply(loader, keys, removing)
}

// hold keeps a copy of keys, or returns the Loader that is to take them.
func (l *smallLoad) hold(keys [][]byte, removing bool) (loader *filterstore.Loader, err error) {
	const perKey = 24 + 8 // its slice, and its value in the filter's batch call
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loader != nil {
		return l.loader, nil
	}
	if l.values, err = l.filter.Normalize(l.values, keys); err != nil {
		return nil, err
	}
	for _, key := range keys {
		l.room -= int64(perKey + len(key))
	}
	fits := removing || int64(len(l.held)+len(keys)) <= l.fits
	if l.room >= 0 && fits && (len(l.held) == 0 || removing == l.removing) {
		text := slices.Concat(keys...)
		for _, key := range keys {
			l.held, text = append(l.held, text[:len(key)]), text[len(key):]
		}
		l.removing = removing
		return nil, nil
	}
	if l.loader, err = l.filter.NewLoader(); err == nil && len(l.held) > 0 {
		err = apply(l.loader, l.held, l.removing)
	}
	l.held = nil
	return l.loader, err
}

func (l *smallLoad) CommitContext(ctx context.Context) error {
	if l.loader != nil {
		return l.loader.CommitContext(ctx)
	}
	if err := ctx.Err(); err != nil || len(l.held) == 0 {
		return err
	}
	if err := apply(l.filter, l.held, l.removing); err != nil {
		return err
	}
	return l.filter.Sync()
}

func (l *smallLoad) Close() error {
	if l.loader == nil {
		return nil
	}
	return l.loader.Close()
}

// A changer is a Filter or a Loader.
type changer interface {
	AddBatch(keys [][]byte) error
	RemoveBatch(keys [][]byte) error
}

func apply(to changer, keys [][]byte, removing bool) error {
	if removing {
		return to.RemoveBatch(keys)
	}
	return to.AddBatch(keys)
}
