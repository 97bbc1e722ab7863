package redisfilter

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/filterstore/filterstore"
)

// Replace makes the named filter a copy of a local Bloom filter, and creates it
// if it is missing. Clients see the old contents and then, in one step, the new;
// what they add before that step goes with the old. If the call fails or its
// process dies, the filter is whole, old or new. Redis holds both meanwhile.
//
// A damaged filter can be replaced. Another key type gives
// filterstore.ErrConfigMismatch. The local filter stays in use, and may be read-only.
func (s *Store) Replace(ctx context.Context, name string, from *filterstore.Filter) (*Filter, error) {
	return s.push(ctx, name, from, func(ctx context.Context, c *change) error {
		if has := from.Config().Keys; c.old != nil && c.old.record.Keys != string(has) {
			return fmt.Errorf("%w: its Keys are %s, not %s", filterstore.ErrConfigMismatch, c.old.record.Keys, has)
		}
		if err := c.copyIn(ctx, from, nil); err != nil || c.draft.expires == 0 {
			return err
		}
		c.draft.expires = 0
		return c.draft.expire(ctx, c.draft.layers...)
	})
}

// Union adds all keys of a local Bloom filter to the named one, in one step, and
// creates it if it is missing. It follows the rules of [filterstore.Filter.Union],
// and runs that on a copy in [Options.TempDir] unless the keys fit in the layers
// that are there. Lookups go on meanwhile. Adds by other clients wait until it
// ends, and none is lost. It fails as [Store.Replace] does.
func (s *Store) Union(ctx context.Context, name string, from *filterstore.Filter) (*Filter, error) {
	return s.push(ctx, name, from, func(ctx context.Context, c *change) error {
		switch {
		case errors.Is(c.oldErr, filterstore.ErrNotFound):
			return c.copyIn(ctx, from, nil)
		case c.oldErr != nil:
			return c.oldErr
		}
		wanted, err := settingsOf(from.Config())
		if err := cmp.Or(err, c.old.record.Same(wanted), c.checkNoLoss(c.old.marked)); err != nil {
			return err
		}
		if err := c.old.fence(ctx, *c.old.newest()); err != nil {
			return err
		}
		if err = c.copyIn(ctx, from, c.old.layers); errors.Is(err, errNoFit) {
			err = c.copyUnion(ctx, from)
		}
		if err != nil {
			return err
		}
		c.draft.contents = c.old.contents
		return c.draft.expire(ctx, c.draft.layers...)
	})
}

// copyUnion gives up the draft for the union of the old filter and a local one.
func (c *change) copyUnion(ctx context.Context, from *filterstore.Filter) error {
	given := segmentsOf(c.draft)
	for live := range segmentsOf(c.old) {
		delete(given, live)
	}
	if err := c.unlink(ctx, given); err != nil {
		return err
	}
	return c.withCopy(ctx, newFilter(c.old, "").Export, func(joined *filterstore.Filter) error {
		if err := joined.Union(ctx, from); err != nil {
			return err
		}
		return c.upload(ctx, joined, nil)
	})
}

func (s *Store) push(ctx context.Context, name string, from *filterstore.Filter, build func(context.Context, *change) error) (*Filter, error) {
	if _, err := Resolve(from.Config()); err != nil {
		return nil, err
	}
	return s.put(ctx, name, build)
}
