package redisfilter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/archive"
	"github.com/filterstore/filterstore/internal/bloom"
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
		if err := c.copyIn(ctx, from); err != nil || c.draft.expires == 0 {
			return err
		}
		c.draft.expires = 0
		return c.draft.expire(ctx, c.draft.layers...)
	})
}

// Merge adds all keys of a local Bloom filter to the named one, in one step, and
// creates it if it is missing. It follows the rules of [filterstore.Filter.Union],
// which it runs on a copy in [Options.TempDir]. Lookups go on meanwhile. Adds by
// other clients wait until it ends, and none is lost. It fails as [Store.Replace] does.
func (s *Store) Merge(ctx context.Context, name string, from *filterstore.Filter) (*Filter, error) {
	return s.push(ctx, name, from, func(ctx context.Context, c *change) error {
		switch {
		case errors.Is(c.oldErr, filterstore.ErrNotFound):
			return c.copyIn(ctx, from)
		case c.oldErr != nil:
			return c.oldErr
		}
		wanted, err := settingsOf(from.Config())
		if err := cmp.Or(err, c.old.record.Same(wanted)); err != nil {
			return err
		}
		if err := c.old.fence(ctx, *c.old.newest()); err != nil {
			return err
		}
		err = s.withCopy(ctx, newFilter(c.old, "").Export, func(joined *filterstore.Filter) error {
			if err := joined.Union(ctx, from); err != nil {
				return err
			}
			return c.upload(ctx, joined)
		})
		if err != nil {
			return err
		}
		c.draft.contents = c.old.contents
		return c.draft.expire(ctx, c.draft.layers...)
	})
}

func (s *Store) push(ctx context.Context, name string, from *filterstore.Filter, build func(context.Context, *change) error) (*Filter, error) {
	if _, err := Resolve(from.Config()); err != nil {
		return nil, err
	}
	return s.put(ctx, name, build)
}

// withCopy runs use on a temporary local filter, made from an export.
func (s *Store) withCopy(ctx context.Context, export exporter, use func(*filterstore.Filter) error) error {
	dir, err := os.MkdirTemp(s.opts.TempDir, "filterstore-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	local, err := filterstore.Open(dir, &filterstore.Options{Memory: s.opts.Memory})
	if err != nil {
		return err
	}
	defer local.Close()
	f, err := export.into(ctx, local, "copy")
	if err != nil {
		return err
	}
	return use(f)
}

// copyIn makes the draft a copy of a local filter.
func (c *change) copyIn(ctx context.Context, from *filterstore.Filter) error {
	// Adding a pending key in Redis takes about as long as copying this many bytes.
	const keyCost, anyway = 1024, 4096
	stats, err := from.Stats()
	if err != nil {
		return err
	}
	if stats.PendingKeys <= anyway+uint64(stats.Bytes)/keyCost {
		return c.upload(ctx, from)
	}
	return c.withCopy(ctx, from.Export, func(merged *filterstore.Filter) error {
		if err := merged.Merge(ctx); err != nil {
			return err
		}
		return c.upload(ctx, merged)
	})
}

func (c *change) upload(ctx context.Context, from *filterstore.Filter) error {
	return exporter(from.Export).pipe(ctx, func(r io.Reader) error {
		in, err := archive.NewReader(r)
		if err != nil {
			return err
		}
		if err := c.startOver(ctx, in.Filter.Settings); err != nil {
			return err
		}
		if err := c.uploadLayers(ctx, in); err != nil {
			return err
		}
		if len(c.draft.layers) == 0 {
			if err := c.grow(ctx, 0); err != nil {
				return err
			}
		}
		for _, j := range in.Filter.Journals {
			if err := in.Journal(j, func(values []uint64) error { return c.addValues(ctx, values) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// transfers is how many shards travel at once, to keep several nodes and the link busy.
const transfers = 4

func (c *change) uploadLayers(ctx context.Context, in *archive.Reader) error {
	group, ctx := errgroup.WithContext(ctx)
	free := make(chan []byte, transfers)
	for range transfers {
		free <- nil
	}
	// A fixed filter's count is spread over its newest layer, which alone refuses keys.
	var sentBytes int64 // of that layer
	accepted := func(l *layer) uint64 {
		return uint64(math.Round(float64(in.Filter.Accepted) * float64(sentBytes) / float64(l.Bytes())))
	}
	send := func(l *layer, s shard, pages []byte) {
		var used uint64
		if !in.Filter.Fixed {
			used = bloom.SetBits(pages)
		} else if len(c.draft.layers) == len(in.Filter.Layers) {
			before := accepted(l)
			sentBytes += int64(s.size)
			used = accepted(l) - before
		}
		buffer := appendTrailer(append(slices.Grow((<-free)[:0], s.size+trailerSize), pages...), used)
		group.Go(func() error {
			defer func() { free <- buffer }()
			// NX, so that a command that arrives late cannot undo later adds.
			return c.client.SetNX(ctx, s.key, buffer, c.draft.lifetime()).Err()
		})
	}
	group.Go(func() error {
		var segment []byte
		for _, from := range in.Filter.Layers {
			l, err := c.addLayer(ctx, from.Bloom)
			if err != nil {
				return err
			}
			size := l.Pages * bloom.PageSize
			segment = slices.Grow(segment[:0], size)[:size]
			for n, described := range from.Segments {
				if described.File == 0 {
					clear(segment)
				} else {
					err = in.Block(segment)
				}
				if err := cmp.Or(err, ctx.Err()); err != nil {
					return err
				}
				rest := segment
				for _, s := range l.shards[n*l.perSegment:][:l.perSegment] {
					send(l, s, rest[:s.size])
					rest = rest[s.size:]
				}
			}
		}
		return nil
	})
	return group.Wait()
}

// addValues adds values to the draft, which grows as needed.
func (c *change) addValues(ctx context.Context, values []uint64) error {
	for lot := range slices.Chunk(values, lotSize) {
		for outcomes := make([]byte, len(lot)); ; {
			if err := c.draft.insert(ctx, lot, outcomes, nil); err != nil {
				return err
			}
			homeless := bytes.Count(outcomes, []byte{full})
			if homeless == 0 {
				break
			}
			if err := c.grow(ctx, homeless); err != nil {
				return err
			}
		}
	}
	return nil
}
