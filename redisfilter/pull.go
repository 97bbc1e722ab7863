package redisfilter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/format"
)

// Pull copies the filter into a local store, as [filterstore.Store.Import] does
// with [Filter.Export]: atomically and durably, under a name that must be free.
// Other clients go on meanwhile.
func (f *Filter) Pull(ctx context.Context, to *filterstore.Store, name string) (*filterstore.Filter, error) {
	return exporter(f.Export).into(ctx, to, name)
}

// PullOver copies the filter in place of a local one's contents, as
// [filterstore.Filter.Replace] does: atomically and durably.
func (f *Filter) PullOver(ctx context.Context, to *filterstore.Filter) error {
	return exporter(f.Export).pipe(ctx, func(r io.Reader) error { return to.Replace(ctx, r) })
}

// Export writes the filter as a stream for [filterstore.Store.Import], with every
// key that was added before the call. Adds go on meanwhile. If another client
// replaces, merges into or deletes the filter, it may give filterstore.ErrLocked.
func (f *Filter) Export(ctx context.Context, w io.Writer) error {
	var (
		from *view
		used [][]uint64
	)
	err := f.retry(ctx, func(v *view) (err error) {
		from = v
		used, err = v.used(ctx)
		return err
	})
	if err != nil {
		return err
	}
	err = from.export(ctx, w, used)
	if errors.Is(err, ErrDataLost) {
		if _, err := f.Stats(ctx); err != nil {
			return err
		}
		err = fmt.Errorf("%w: another client replaced it during the copy; try again", filterstore.ErrLocked)
	}
	return f.place.wrap(err)
}

func (v *view) export(ctx context.Context, w io.Writer, used [][]uint64) error {
	r := v.record.Clone()
	if r.Layers = nil; r.Fixed {
		r.Accepted = v.stats(used).Count
	}
	var layers []layer
	for i, l := range v.layers {
		// An empty layer would take a part of the rate from a union.
		if slices.Max(used[i]) > 0 || r.Accepted > 0 {
			r.Layers, layers = append(r.Layers, v.record.Layers[i]), append(layers, l)
		}
	}
	out, err := format.NewExportWriter(w, r)
	if err != nil {
		return err
	}
	var segment []byte
	for _, l := range layers {
		size := l.Pages * bloom.PageSize
		segment = slices.Grow(segment[:0], size)[:size]
		for shards := range slices.Chunk(l.shards, l.perSegment) {
			if err := v.downloadSegment(ctx, shards, segment); err != nil {
				return err
			}
			if err := out.Block(segment); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *place) downloadSegment(ctx context.Context, shards []shard, segment []byte) error {
	group, groupCtx := errgroup.WithContext(ctx)
	for n, from := range shards {
		group.Go(func() error {
			return p.downloadShard(groupCtx, from, segment[n*shardPages*bloom.PageSize:][:from.size])
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// Redis may have gone back since the export began.
	_, err := p.checkShards(ctx, shards)
	return err
}
