// Package guard keeps lookups of keys that do not exist away from a database,
// without ever denying a row that does.
//
// That promise rests on one rule: every row is committed through [Guard.Insert].
// Until the filter is loaded, and whenever it fails, lookups go to the database.
//
// Any number of processes may Get, Insert and Load on a shared filter. Rebuild
// knows only its own Guard's inserts, so it needs that Guard to be the only one
// inserting. On a local store that means one Guard a filter, because the store
// lets only one process write.
package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

// ErrNotFound is what Get returns for a key that the filter rules out, and what
// a lookup function should return for a missing row.
var ErrNotFound = errors.New("guard: not found")

// Filter is a set of keys with no false negatives, safe for concurrent use.
// A Redis filter is one as it is; [Local] adapts one in a local store.
//
// If it also has AddBatch(ctx, keys [][]byte) error, that is used instead of Add.
type Filter interface {
	// Has finds every key whose Add has returned nil, or gives an error.
	Has(ctx context.Context, key []byte) (bool, error)
	// Add must not return before key is as durable as the row is going to be.
	Add(ctx context.Context, key []byte) error
}

// Options configures a Guard.
type Options struct {
	// Timeout limits one call of the lookup function. That call is shared, so no
	// caller's own deadline applies to it. The default is 30 seconds.
	Timeout time.Duration
	// OnFilterError is told of each filter error that Get works around. It may
	// be called from many goroutines at once.
	OnFilterError func(error)
}

// Stats counts a Guard's work since New.
type Stats struct {
	Loaded       bool   // whether Get believes the filter
	Rejected     uint64 // Gets answered by the filter alone
	Lookups      uint64 // calls of the lookup function
	FilterErrors uint64 // Gets that passed through because the filter failed
}

// Guard stands in front of a function that looks up values of type V. All its
// methods may run at the same time.
type Guard[V any] struct {
	filter  Filter
	lookup  func(context.Context, string) (V, error)
	opts    Options
	flights singleflight.Group
	inserts openInserts

	loaded                          atomic.Bool
	rejected, lookups, filterErrors atomic.Uint64
}

// New guards lookup with filter. opts may be nil.
//
// lookup must report a missing row as an error, not as a zero V, and must see
// every committed row. Its value may be handed to several callers.
func New[V any](filter Filter, lookup func(ctx context.Context, key string) (V, error), opts *Options) *Guard[V] {
	g := &Guard[V]{filter: filter, lookup: lookup}
	if opts != nil {
		g.opts = *opts
	}
	g.opts.Timeout = cmp.Or(g.opts.Timeout, 30*time.Second)
	return g
}

// Get returns ErrNotFound if the filter rules key out, and otherwise what the
// lookup function returns. It finds every row committed before the call.
//
// Concurrent Gets of one key share a lookup, so a value may have been read just
// before the call. Cancelling ctx ends this caller's wait and nobody else's.
func (g *Guard[V]) Get(ctx context.Context, key string) (V, error) {
	var none V
	absent, err := g.rulesOut(ctx, key)
	switch {
	case absent:
		g.rejected.Add(1)
		return none, ErrNotFound
	case ctx.Err() != nil:
		return none, ctx.Err()
	case err != nil:
		g.filterErrors.Add(1)
		if g.opts.OnFilterError != nil {
			g.opts.OnFilterError(err)
		}
	}
	value, joined, err := g.share(ctx, key)
	if err != nil && joined {
		// That lookup may have begun before the row was committed, here or in
		// another process. The next one cannot have.
		value, _, err = g.share(ctx, key)
	}
	return value, err
}

func (g *Guard[V]) rulesOut(ctx context.Context, key string) (bool, error) {
	// In this order: an "absent" from before the load ended means nothing, and nor does one from other contents.
	loaded, before, err := g.isLoaded()
	if !loaded {
		return false, err
	}
	if found, err := g.filter.Has(ctx, []byte(key)); found || err != nil {
		return false, err
	}
	after, err := g.edition()
	return err == nil && after == before, err
}

// share starts a lookup of key, or joins the one that is running.
func (g *Guard[V]) share(ctx context.Context, key string) (value V, joined bool, err error) {
	started := false
	result := g.flights.DoChan(key, func() (_ any, err error) {
		started = true
		// Nobody could recover a panic in singleflight's goroutine.
		defer func() {
			if r := recover(); r != nil {
				err = fmt.Errorf("guard: lookup panicked: %v\n%s", r, debug.Stack())
			}
		}()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), g.opts.Timeout)
		defer cancel()
		g.lookups.Add(1)
		return g.lookup(ctx, key)
	})
	select {
	case r := <-result:
		value, _ = r.Val.(V)
		return value, !started, r.Err
	case <-ctx.Done():
		return value, false, ctx.Err()
	}
}

// Stats returns the current counts.
func (g *Guard[V]) Stats() Stats {
	loaded, _, _ := g.isLoaded() // Get reports the error
	return Stats{
		Loaded:       loaded,
		Rejected:     g.rejected.Load(),
		Lookups:      g.lookups.Load(),
		FilterErrors: g.filterErrors.Load(),
	}
}
