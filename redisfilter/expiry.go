package redisfilter

import (
	"context"
	"math"
	"time"
)

// ExpireAt has Redis delete the whole filter at a time, by the server's clock.
// The zero time means never. Growth and [Store.Union] keep the time, and
// [Store.Replace] clears it. Lookups and adds go on beside it.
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

// expiryGrace lets shards outlive the settings on nodes whose clocks run ahead,
// so that a filter that has expired is not found, rather than damaged.
const expiryGrace = 30 * time.Second

// lifetime is how long a new shard may last until expire has been called for it; 0 is for ever.
func (v *view) lifetime() time.Duration {
	if v.expires == 0 {
		return 0
	}
	// This machine's clock may be wrong, and a long lifetime does no harm.
	return min(max(time.Until(time.UnixMilli(v.expires)), 0), math.MaxInt64/2) + time.Hour
}

// expire gives shards the expiry of v.
func (v *view) expire(ctx context.Context, layers ...layer) error {
	pipe := v.client.Pipeline()
	for s := range shardsOf(layers...) {
		if v.expires == 0 {
			pipe.Persist(ctx, s.key)
		} else {
			pipe.PExpireAt(ctx, s.key, time.UnixMilli(v.expires).Add(expiryGrace))
		}
	}
	_, err := pipe.Exec(ctx)
	return err
}
