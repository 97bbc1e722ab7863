package redisfilter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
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

// Config returns the filter's settings as this handle last saw them. It sends nothing to Redis.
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
		tryErr := f.place.pastMigration(ctx, func() error { return try(v) })
		if !errors.Is(tryErr, errStale) && !errors.Is(tryErr, ErrDataLost) {
			return f.place.wrap(tryErr)
		}
		next, err := f.reload(ctx, f.place)
		switch {
		case err != nil:
		case next.stamp != v.stamp:
		case errors.Is(tryErr, errWentBack), errors.Is(tryErr, errRolledBack):
			if errors.Is(tryErr, errWentBack) {
				v.witness.noteLoss(v)
			}
			v.shareLoss(ctx)
			err = errRolledBack
		case errors.Is(tryErr, ErrDataLost): // and not swept after a change
			err = tryErr
		default:
			if lostTurns++; lostTurns == mostLostTurns {
				err = errOvertaken
			}
		}
		if err != nil {
			return f.place.wrap(err)
		}
		v = next
		f.view.Store(v)
	}
}

// pastMigration repeats a call for as long as a cluster refuses it because a slot
// is on its way to another node, up to LockTimeout.
func (s *Store) pastMigration(ctx context.Context, call func() error) error {
	const pause = 20 * time.Millisecond
	for start := time.Now(); ; {
		err := call()
		if err == nil || !redis.HasErrorPrefix(err, "TRYAGAIN") || time.Since(start) > s.opts.LockTimeout {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// reload reads the filter's present settings through a place.
func (f *Filter) reload(ctx context.Context, p *place) (*view, error) {
	v, err := p.load(ctx)
	switch {
	case err != nil:
		return nil, err
	case v.record.ID != f.view.Load().record.ID:
		return nil, errRecreated
	case f.region != "":
		v.keyType, err = v.keyType.InRegion(f.region)
	}
	return v, err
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
