package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/filterstore/filterstore/internal/record"
)

// Loader changes a filter by any number of keys, all or nothing, in bounded
// memory and much faster than adds would. Nothing is visible or durable before
// [Loader.Commit]. Its methods may be called from several goroutines, and the
// filter stays in use meanwhile. Always [Loader.Close] it.
//
// A load that is small against its filter is appended to the filter's journal.
// A larger one rewrites the filter's files.
type Loader struct {
	valuer
	filter   *filter
	settings record.Settings
	imported *imported // or nil
	// finish commits the changes. It runs under filter.rewriting.
	finish func(ctx context.Context) error

	mu      sync.Mutex
	small   *smallLoad // holds the values until there are too many
	changes changes    // holds them after that
	count   uint64     // keys added
	err     error      // why the loader has ended, or nil
}

var (
	errLoaderClosed = fmt.Errorf("the loader is %w", ErrClosed)
	errRebuilding   = fmt.Errorf("%w: it is being rebuilt", ErrLocked)
)

// NewLoader starts a load that adds to the filter's contents.
func (f *Filter) NewLoader() (*Loader, error) {
	if err := f.writable(); err != nil {
		return nil, err
	}
	l := &Loader{valuer: f.valuer, filter: f.filter}
	l.finish = l.join
	f.mu.Lock()
	l.small = &smallLoad{most: f.smallLoadLimit()}
	f.mu.Unlock()
	if err := f.store.enrol(l); err != nil {
		return nil, err
	}
	return l, nil
}

// outgrow turns a small load into one that will rewrite the filter.
func (l *Loader) outgrow() error {
	f, small := l.filter, l.small
	f.mu.Lock()
	layers, settings := f.layers, f.settings
	f.mu.Unlock()
	c, err := f.newChanges(settings, layers, unknownCount)
	if err != nil {
		return err
	}
	l.small, l.changes, l.settings = nil, c, settings
	if c := l.stageable(); c != nil {
		f.mu.Lock()
		f.offerStage(c, settings)
		f.mu.Unlock()
	}
	if err := c.collect(f.store.ctx, small.adds, add); err != nil {
		return err
	}
	return c.collect(f.store.ctx, small.removes, remove)
}

// start begins a load that replaces the filter's contents.
func (l *Loader) start() error {
	if err := l.filter.writable(); err != nil {
		return err
	}
	c, err := l.filter.newChanges(l.settings, nil, unknownCount)
	if err != nil {
		return err
	}
	l.changes = c
	if c := l.stageable(); c != nil && l.imported == nil {
		room := l.settings.Capacity
		c.startStage(l.filter.firstLayer(l.settings), func(values uint64) bool {
			fits := values <= room
			room -= min(values, room)
			return fits
		})
	}
	if err = l.filter.store.enrol(l); err != nil {
		c.close()
	}
	return err
}

// stageable returns the changes if the layer that they will go to is known already.
func (l *Loader) stageable() *bloomChanges {
	if c, ok := l.changes.(*bloomChanges); ok && l.settings.Capacity > 0 && l.settings.TTL == 0 {
		return c
	}
	return nil
}

// AddBatch adds keys to the load. If a key is bad it adds none, and the load
// may go on; any other error ends the load.
func (l *Loader) AddBatch(keys [][]byte) error { return l.collect(batch{keys: keys}, add) }

// AddUint64Batch is [Loader.AddBatch] for numbers.
func (l *Loader) AddUint64Batch(numbers []uint64) error {
	return l.collect(batch{numbers: numbers}, add)
}

// RemoveBatch is [Loader.AddBatch] for removals; see [Filter.Remove]. The order
// of calls does not matter: a key that one load both adds and removes ends up
// in an Exact filter, and in a Counting filter each add cancels one removal.
func (l *Loader) RemoveBatch(keys [][]byte) error { return l.collect(batch{keys: keys}, remove) }

// RemoveUint64Batch is [Loader.RemoveBatch] for numbers.
func (l *Loader) RemoveUint64Batch(numbers []uint64) error {
	return l.collect(batch{numbers: numbers}, remove)
}

func (l *Loader) collect(keys batch, by int32) error {
	if err := l.filter.kind.allows(by); err != nil {
		return err
	}
	return l.eachChange(keys, func(values []uint64) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.err != nil {
			return l.err
		}
		err := l.filter.writable()
		if err == nil && l.small != nil && !l.small.hold(values, by) {
			err = l.outgrow()
		}
		if err == nil && l.small == nil {
			err = l.changes.collect(l.filter.store.ctx, values, by)
		}
		if err != nil {
			l.end(err)
		} else if by == add {
			l.count += uint64(len(values))
		}
		return err
	})
}

// Commit applies the load atomically and ends it. On return it is durable. With
// an error the filter is as it was, unless the error says that the store takes
// no more changes; the next Open then finds all of the load or none. A load
// that would overfill a fixed filter gives [ErrFull]. During a [Store.Rebuild]
// of the filter it gives [ErrLocked], and may be called again afterwards.
func (l *Loader) Commit() error { return l.CommitContext(context.Background()) }

// CommitContext is [Loader.Commit] with cancellation, [WithProgress] and [WithApproval].
func (l *Loader) CommitContext(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	var err error
	if f := l.filter; l.small != nil {
		err = f.store.running(ctx, func(ctx context.Context) error { return f.commitSmall(ctx, l.small) })
	} else {
		err = f.rewrite(ctx, l.finish)
	}
	if !errors.Is(err, errRebuilding) {
		l.end(cmp.Or(err, errLoaderClosed))
	}
	return err
}

// Close ends the load and frees its memory and scratch files. Unless it was
// committed, the filter stays as it was.
func (l *Loader) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.end(errLoaderClosed)
	}
	return nil
}

func (l *Loader) end(why error) {
	f := l.filter
	c := l.changes
	if c != nil {
		c.close()
	}
	l.small, l.changes, l.err = nil, nil, why
	f.mu.Lock()
	if c, ok := c.(*bloomChanges); ok && c.stage != nil && f.stager == c.stage {
		f.stager, f.claimed = nil, 0
	}
	rebuild := f.rebuild
	if rebuild != nil && rebuild.loader == l {
		f.rebuild = nil
		defer rebuild.release()
	}
	f.mu.Unlock()
	f.store.dismiss(l)
}

// join commits a load on top of the filter's contents.
func (l *Loader) join(ctx context.Context) error {
	f := l.filter
	var own *stage
	if c, ok := l.changes.(*bloomChanges); ok {
		own = c.stage
	}
	return f.rewriteAll(ctx, own, func(b *build, layers []*layer) ([]*layer, uint64, error) {
		f.mu.Lock()
		stale := own.holdsAny() && f.stageStale
		f.mu.Unlock()
		o, before, rate := &b.outcome, sizeOf(layers...).keys, rateOf(layers)
		var err error
		if stale {
			if layers, err = b.pruned(own.joinInto(b, layers)); err != nil {
				return nil, 0, err
			}
		}
		if layers, err = l.changes.apply(b, layers, f.epoch()); err != nil {
			return nil, 0, err
		}
		o.Count, o.Added = sizeOf(layers...).keys, l.count
		if f.kind != Bloom {
			o.Added = o.Count + o.Removed - before
		}
		o.judgeRisk(rate)
		return layers, l.count, askApproval(ctx, *o)
	})
}
