package redisfilter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/format"
)

// This file writes a local filter into a change's draft.

// errNoFit means that a filter's bits cannot simply be laid over another's.
var errNoFit = errors.New("the layers differ, or would be too full")

// errHasRuns means that a filter must be merged before Redis can take it.
var errHasRuns = errors.New("the filter has runs")

// copyIn makes the draft a copy of a local filter, laid over the layers of base, if any.
func (c *change) copyIn(ctx context.Context, from *filterstore.Filter, base []layer) error {
	// Adding a pending key in Redis takes about as long as copying this many bytes.
	const keyCost, anyway = 1024, 4096
	stats, err := from.Stats()
	if err != nil {
		return err
	}
	if stats.PendingKeys <= anyway+uint64(stats.Bytes)/keyCost {
		if err := c.upload(ctx, from, base); !errors.Is(err, errHasRuns) {
			return err
		}
	}
	return c.withCopy(ctx, from.Export, func(merged *filterstore.Filter) error {
		if err := merged.Merge(ctx); err != nil {
			return err
		}
		return c.upload(ctx, merged, base)
	})
}

func (c *change) upload(ctx context.Context, from *filterstore.Filter, base []layer) error {
	return exporter(from.Export).pipe(ctx, func(r io.Reader) error {
		in, err := format.NewExportReader(r)
		if err != nil {
			return err
		}
		if len(in.Filter.Adopted) > 0 {
			return fmt.Errorf("%w: the bits that it has adopted from another library's filter cannot be kept in Redis", errors.ErrUnsupported)
		}
		if len(in.Filter.Runs) > 0 {
			return errHasRuns
		}
		if err := c.startOver(ctx, in.Filter.Settings); err != nil {
			return err
		}
		if base != nil {
			if err := cmp.Or(build.Bloom.Joinable(c.old.record.Settings, in.Filter.Settings), align(in.Filter, base)); err != nil {
				return err
			}
		}
		if err := c.uploadLayers(ctx, in, base); err != nil {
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

// align gives r as many layers as base by adding empty ones, and checks that each pair is planned alike.
func align(r *format.Filter, base []layer) error {
	for _, l := range base[min(len(r.Layers), len(base)):] {
		r.Layers = append(r.Layers, format.Layer{Bloom: l.Layer, Segments: make([]format.Segment, l.Segments)})
	}
	// A fixed filter counts its keys, which bits do not tell.
	if r.Fixed || !slices.EqualFunc(r.Layers, base, func(a format.Layer, b layer) bool { return a.Bloom == b.Layer }) {
		return errNoFit
	}
	return nil
}

// transfers is how many shards travel at once, to keep several nodes and the link busy.
const transfers = 4

func (c *change) uploadLayers(ctx context.Context, in *format.ExportReader, base []layer) error {
	group, ctx := errgroup.WithContext(ctx)
	free := make(chan []byte, transfers)
	for range transfers {
		free <- nil
	}
	// send takes the n-th shard of the draft's newest layer.
	send := func(n int, pages []byte) {
		i, l := len(c.draft.layers)-1, c.draft.newest()
		pages = append(slices.Grow((<-free)[:0], len(pages)+trailerSize), pages...)
		group.Go(func() error {
			defer func() { free <- pages }()
			if base != nil {
				below := make([]byte, len(pages))
				if err := c.downloadShard(ctx, base[i].shards[n], below); err != nil {
					return err
				}
				bloom.Or(pages, below)
			}
			var used uint64
			switch {
			case !in.Filter.Fixed:
				used = bloom.SetBits(pages)
			case i == len(in.Filter.Layers)-1: // the newest layer alone refuses keys
				used = l.share(n, in.Filter.Accepted)
			}
			if base != nil && used >= uint64(l.shards[n].limit+8*l.Lines) { // fuller than adds can make it
				return errNoFit
			}
			return c.uploadShard(ctx, l.shards[n], appendTrailer(pages, used, 0), c.draft.lifetime())
		})
	}
	group.Go(func() error {
		var segment []byte
		for _, from := range in.Filter.Layers {
			l, err := c.addLayer(ctx, from.Bloom)
			if err != nil {
				return err
			}
			size, n := l.Pages*bloom.PageSize, 0
			segment = slices.Grow(segment[:0], size)[:size]
			for _, described := range from.Segments {
				if described.File == 0 {
					clear(segment)
				} else {
					err = in.Block(segment)
				}
				if err := cmp.Or(err, ctx.Err()); err != nil {
					return err
				}
				for pages := range slices.Chunk(segment, shardPages*bloom.PageSize) {
					send(n, pages)
					n++
				}
			}
		}
		return nil
	})
	return group.Wait()
}

// share spreads a count over the shards by their sizes, and returns the part of the n-th.
func (l *layer) share(n int, count uint64) uint64 {
	before := func(n int) uint64 {
		pages := n/l.perSegment*l.Pages + n%l.perSegment*shardPages
		return uint64(math.Round(float64(count) * float64(pages) / float64(l.Segments*l.Pages)))
	}
	return before(n+1) - before(n)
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
