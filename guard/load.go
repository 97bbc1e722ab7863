package guard

import (
	"context"
	"errors"
	"fmt"
)

const scanBatchSize = 16384

// Scan calls add, from one goroutine, with the key of every row, and stops at
// the first error. It must see all rows committed before it was called: it
// starts its own query, and not on a replica that lags.
type Scan func(ctx context.Context, add func(key string) error) error

// Loader replaces a filter's contents at commit, keeping every key added to the
// filter since the Loader was made. filterstore's Store.Rebuild returns one.
type Loader interface {
	// AddBatch collects keys of the new contents.
	AddBatch(keys [][]byte) error
	// CommitContext swaps them in, atomically and durably.
	CommitContext(ctx context.Context) error
}

// loadRecorder is a Filter that remembers being loaded, for later runs and
// other processes.
type loadRecorder interface {
	// edition returns a number that changes when the contents are replaced.
	edition() (uint64, error)
	loaded(edition uint64) (bool, error)
	record(edition uint64) error
}

// refiller is a Filter that can lose adds, and then fails until it is refilled.
// A Redis filter is one.
type refiller interface {
	AddDespiteLoss(ctx context.Context, keys [][]byte) error
	Refill(ctx context.Context, fill func(add func(keys [][]byte) error) error) error
}

// Load adds the key of every row to the filter, and then calls MarkLoaded. It
// takes nothing away, so other processes may insert meanwhile. A Redis filter
// that has lost adds answers again afterwards, in every process. If a [Local]
// filter is replaced meanwhile, it stays unloaded; see [Stats], and call Load again.
func (g *Guard[V]) Load(ctx context.Context, scan Scan) error {
	edition, err := g.edition() // before the scan, whose keys a replacement would drop
	if err != nil {
		return err
	}
	fill := func(add func(keys [][]byte) error) error {
		// The filter may have lost the key of a row that is committed after the scan.
		if open := g.inserts.keys(); len(open) > 0 {
			if err := add(open); err != nil {
				return err
			}
		}
		return scan.inBatches(ctx, add)
	}
	if filter, ok := g.filter.(refiller); ok {
		err = filter.Refill(ctx, fill)
	} else {
		err = fill(func(keys [][]byte) error { return g.add(ctx, keys) })
	}
	if err != nil {
		return err
	}
	return g.record(edition)
}

// Rebuild is like Load but replaces the filter's contents through loader, which
// sheds the keys of deleted rows. Rows inserted through this Guard are kept
// however their commits fall against the scan. If the scan fails, the filter is
// unchanged. The caller closes loader. If its commit turns out not to have
// replaced this Guard's [Local] filter, Rebuild fails and marks nothing.
func (g *Guard[V]) Rebuild(ctx context.Context, loader Loader, scan Scan) error {
	before, err := g.edition()
	if err != nil {
		return err
	}
	if err := loader.AddBatch(g.inserts.beginRebuild()); err != nil {
		return err
	}
	if err := scan.inBatches(ctx, loader.AddBatch); err != nil {
		return err
	}
	if err := loader.CommitContext(ctx); err != nil {
		return err
	}
	after, err := g.edition()
	if err != nil {
		return err
	}
	if _, hasEditions := g.filter.(loadRecorder); hasEditions && after == before {
		return errors.New("guard: the loader did not replace this guard's filter; pass the one that Store.Rebuild returns for its name")
	}
	return g.record(after)
}

// MarkLoaded declares that the filter holds the key of every row, so that Get
// starts to believe it. Call it for a filter that was loaded some other way.
// A [Local] filter keeps the mark durably; any other needs it after each New,
// and nothing checks it: if the filter may have been created anew, call Load.
func (g *Guard[V]) MarkLoaded() error {
	edition, err := g.edition()
	if err != nil {
		return err
	}
	return g.record(edition)
}

// edition returns 0 for a filter that is no loadRecorder.
func (g *Guard[V]) edition() (uint64, error) {
	if filter, ok := g.filter.(loadRecorder); ok {
		return filter.edition()
	}
	return 0, nil
}

func (g *Guard[V]) record(edition uint64) error {
	filter, ok := g.filter.(loadRecorder)
	if !ok {
		g.loaded.Store(true)
		return nil
	}
	if err := filter.record(edition); err != nil {
		return fmt.Errorf("guard: marking the filter as loaded: %w", err)
	}
	return nil
}

// isLoaded reports whether the filter is loaded, and of which edition that is said.
func (g *Guard[V]) isLoaded() (loaded bool, edition uint64, err error) {
	filter, ok := g.filter.(loadRecorder)
	if !ok {
		return g.loaded.Load(), 0, nil
	}
	if edition, err = filter.edition(); err == nil {
		loaded, err = filter.loaded(edition)
	}
	return loaded, edition, err
}

// inBatches hands the scanned keys to flush. It fails if any key was dropped,
// even when the scan itself swallows the error.
func (scan Scan) inBatches(ctx context.Context, flush func(keys [][]byte) error) error {
	var batch [][]byte
	var failed error
	drain := func() error {
		if failed == nil {
			failed = ctx.Err()
		}
		if failed == nil {
			failed = flush(batch)
		}
		batch = batch[:0]
		return failed
	}
	err := scan(ctx, func(key string) error {
		if batch = append(batch, []byte(key)); len(batch) == scanBatchSize {
			return drain()
		}
		return failed
	})
	if err != nil {
		return err
	}
	return drain()
}
