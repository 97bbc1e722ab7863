package redisfilter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/rate"
)

// Filter is a handle on one filter. It follows the filter as any client grows,
// merges or replaces it. Once the filter is deleted or has expired, the handle
// gives filterstore.ErrNotFound for good: another filter that is created under
// the name lacks the keys that were added to this one.
type Filter struct {
	place  *place
	region string
	view   atomic.Pointer[view]
}

func newFilter(v *view, region string) *Filter {
	f := &Filter{place: v.place, region: region}
	f.view.Store(v)
	return f
}

// Name returns the filter's name.
func (f *Filter) Name() string { return f.place.name }

// Config returns the filter's settings as this handle last saw them.
func (f *Filter) Config() filterstore.Config { return configOf(f.view.Load().record.Settings) }

// InRegion returns a handle on the same phone filter that reads another country's national numbers.
func (f *Filter) InRegion(region string) (*Filter, error) {
	v := *f.view.Load()
	var err error
	if v.keyType, err = v.keyType.InRegion(region); err != nil {
		return nil, err
	}
	return newFilter(&v, region), nil
}

// Normalize appends to dst[:0] the hash that stands for each key, or gives a
// *filterstore.KeyError for the first bad one. It sends nothing to Redis.
func (f *Filter) Normalize(dst []uint64, keys [][]byte) ([]uint64, error) {
	return f.view.Load().hash(dst, keys)
}

func (v *view) hash(dst []uint64, keys [][]byte) ([]uint64, error) {
	dst = slices.Grow(dst[:0], len(keys))[:len(keys)]
	if err := v.keyType.HashBatch(dst, keys); err != nil {
		return dst[:0], err
	}
	return dst, nil
}

var errRecreated = fmt.Errorf("%w: it was deleted, and the filter that has its name now must be opened afresh", filterstore.ErrNotFound)

// mostLostTurns ends a call whose leases keep vanishing, as when Redis evicts them.
const mostLostTurns = 5

// retry calls try until it succeeds or fails under the filter's present settings.
func (f *Filter) retry(ctx context.Context, try func(*view) error) error {
	for v, lostTurns := f.view.Load(), 0; ; {
		tryErr := try(v)
		if !errors.Is(tryErr, errStale) && !errors.Is(tryErr, ErrDataLost) {
			return f.place.wrap(tryErr)
		}
		next, err := f.place.load(ctx)
		switch {
		case err != nil:
		case next.record.ID != v.record.ID:
			err = errRecreated
		case next.stamp != v.stamp:
		case errors.Is(tryErr, ErrDataLost): // and not swept after a change
			err = tryErr
		default:
			if lostTurns++; lostTurns == mostLostTurns {
				err = errOvertaken
			}
		}
		if err == nil && f.region != "" {
			next.keyType, err = next.keyType.InRegion(f.region)
		}
		if err != nil {
			return f.place.wrap(err)
		}
		v = next
		f.view.Store(v)
	}
}

// lotSize is the most keys in one pipeline, which must end within the client's timeouts.
const lotSize = 16 << 10

// eachLot retries use on the hashes of keys, a lot at a time; at is the index of
// the lot's first key. If a key is bad, it passes none.
func (f *Filter) eachLot(ctx context.Context, keys [][]byte, use func(v *view, at int, values []uint64) error) error {
	hashed := f.view.Load()
	values, err := hashed.hash(nil, keys)
	for at := 0; at < len(keys) && err == nil; at += lotSize {
		err = f.retry(ctx, func(v *view) error {
			if v.contents != hashed.contents { // a replacement brings its own rule for keys
				if _, err := v.hash(values, keys); err != nil {
					return err
				}
				hashed = v
			}
			return use(v, at, values[at:min(at+lotSize, len(keys))])
		})
	}
	return err
}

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
	stats.FPRate += rate.Floor(stats.Count)
	return stats
}

// ExpireAt has Redis delete the whole filter at a time, by the server's clock.
// The zero time means never. Growth and [Store.Merge] keep the time, and
// [Store.Replace] clears it.
func (f *Filter) ExpireAt(ctx context.Context, when time.Time) error {
	var expires int64
	if !when.IsZero() {
		expires = max(when.UnixMilli(), 1)
	}
	return f.retry(ctx, func(v *view) error {
		// Wherever this stops, the shards outlive the settings.
		later := expires == 0 || v.expires != 0 && expires > v.expires
		_, err := v.change(ctx, v.stamp, func(ctx context.Context, c *change) error {
			if c.draft.expires = expires; later {
				return c.draft.expire(ctx, c.draft.layers...)
			}
			c.published = func() error { return c.draft.expire(ctx, c.draft.layers...) }
			return nil
		})
		return err
	})
}
