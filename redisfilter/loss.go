package redisfilter

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// This file is what becomes of a filter once a handle has seen Redis go back to an earlier state.

// lostField marks the settings of a filter that has lost adds. Its value is the
// latest version that the handle which marked it had seen.
const lostField = "lost"

var markScript = redis.NewScript(`
if redis.call('hget', KEYS[1], 'stamp') == ARGV[1] then redis.call('hset', KEYS[1], 'lost', ARGV[2]) end
return 0`)

// shareLoss marks the filter if the handle has seen it lose adds. If that fails,
// as it does for a user who may only read, the handle's next call tries again.
func (v *view) shareLoss(ctx context.Context) {
	if v.witness.sawLoss.Load() {
		_ = markScript.Run(ctx, v.client, []string{v.settings}, v.stamp, v.witness.latest.Load()).Err()
	}
}

// checkNoLoss gives errRolledBack if the handle has seen a loss, or if another has marked the filter.
func (p *place) checkNoLoss(marked bool) error {
	if marked && !p.ignoresMark || p.witness.sawLoss.Load() {
		return errRolledBack
	}
	return nil
}

// Refill mends a filter that gives [ErrDataLost] because Redis went back to an
// earlier state. It calls fill, which passes to add every key that may be
// missing, and then lets all clients use the filter again. If fill fails, or
// Redis loses some of those keys too, the filter goes on giving the error.
//
// Other clients may run beside it, and it does no harm to a filter that has lost
// nothing. It cannot bring back a string that was evicted or deleted.
func (f *Filter) Refill(ctx context.Context, fill func(add func(keys [][]byte) error) error) error {
	fresh, err := f.despiteLoss(ctx)
	if err != nil {
		return err
	}
	if err := fill(func(keys [][]byte) error { return fresh.AddBatch(ctx, keys) }); err != nil {
		return err
	}
	return fresh.retry(ctx, func(v *view) error {
		refilled, err := v.change(ctx, v.stamp, func(_ context.Context, c *change) error {
			c.forgetsLoss = true
			return c.checkNoLoss(false)
		})
		if err == nil { // so that f notices if the refill is lost in turn
			f.place.witness.observe(refilled, refilled.history.latest())
		}
		return err
	})
}

// AcceptLoss is [Filter.Refill] with no keys: those that Redis lost are absent from then on.
func (f *Filter) AcceptLoss(ctx context.Context) error {
	return f.Refill(ctx, func(func([][]byte) error) error { return nil })
}

// AddDespiteLoss is [Filter.AddBatch], but also succeeds while the filter waits
// for [Filter.Refill]. It is for writers that must go on meanwhile.
func (f *Filter) AddDespiteLoss(ctx context.Context, keys [][]byte) error {
	if err := f.AddBatch(ctx, keys); !errors.Is(err, errRolledBack) {
		return err
	}
	fresh, err := f.despiteLoss(ctx)
	if err != nil {
		return err
	}
	return fresh.AddBatch(ctx, keys)
}

// despiteLoss returns a handle on the same filter that minds only losses from now on.
func (f *Filter) despiteLoss(ctx context.Context) (*Filter, error) {
	p := f.place.place(f.Name())
	p.ignoresMark = true
	v, err := f.reload(ctx, p)
	if err != nil {
		return nil, p.wrap(err)
	}
	return newFilter(v, f.region), nil
}
