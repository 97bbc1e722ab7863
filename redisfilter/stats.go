package redisfilter

import (
	"context"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/codec"
)

// Stats returns the filter's Count, Capacity, FPRate, Layers and Bytes. It looks
// at every shard, so it gives [ErrDataLost] if any is missing.
func (f *Filter) Stats(ctx context.Context) (stats filterstore.Stats, err error) {
	err = f.retry(ctx, func(v *view) error {
		used, err := v.used(ctx)
		if err == nil {
			stats = v.stats(used)
		}
		return err
	})
	return stats, err
}

func (v *view) stats(used [][]uint64) filterstore.Stats {
	stats := filterstore.Stats{Layers: len(v.layers)}
	for i, l := range v.layers {
		for n, keys := range used[i] {
			shape := l.shardShape(n)
			if !v.record.Fixed {
				keys = shape.Keys(keys)
			}
			stats.Count += keys
			stats.FPRate += shape.SegmentRate(float64(keys)) * float64(shape.Bytes()) / float64(l.Bytes())
			stats.Bytes += shape.Bytes() + trailerSize
		}
		stats.Capacity += l.Capacity()
	}
	if r := v.record; r.Fixed || len(v.layers) == 1 && r.Capacity >= max(stats.Count, 1) {
		stats.Capacity = r.Capacity
	}
	stats.FPRate += codec.CollisionRate(stats.Count)
	return stats
}

// used reads how much room each shard of each layer has used, and so finds any that is lost.
func (v *view) used(ctx context.Context) ([][]uint64, error) {
	pipe := v.client.Pipeline()
	var reads []trailerRead
	for s := range shardsOf(v.layers...) {
		reads = append(reads, s.readTrailer(ctx, pipe))
	}
	if err := v.exec(ctx, pipe); err != nil {
		return nil, err
	}
	sightings, err := v.checkTrailers(ctx, reads)
	if err != nil {
		return nil, err
	}
	used := make([][]uint64, len(v.layers))
	for i, l := range v.layers {
		for _, s := range sightings[:len(l.shards)] {
			used[i] = append(used[i], s.found.used())
		}
		sightings = sightings[len(l.shards):]
	}
	return used, nil
}
