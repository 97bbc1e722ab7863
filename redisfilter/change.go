package redisfilter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
)

// change is one client's work on the next version of a filter, under its lease.
type change struct {
	*place
	token     string // of the lease, and the stamp of the next version
	old       *view
	oldErr    error        // why old is nil: the filter is missing or damaged
	draft     *view        // starts as a copy of old
	segments  segments     // that may be garbage afterwards
	published func() error // or nil

	// forgetsLoss is whether earlier losses cease to count, since the contents
	// are new or have been refilled.
	forgetsLoss bool
}

// change takes the lease, has build work on a draft, and publishes that. Given
// a stamp, it stops with errStale as soon as the filter has another.
func (p *place) change(ctx context.Context, stamp string, build func(context.Context, *change) error) (*view, error) {
	c := &change{place: p, token: idText(format.NewID()), segments: segments{}}
	// What a dead client left may be the very memory that is needed now.
	if err := p.sweep(ctx, "", nil); err != nil {
		return nil, err
	}
	err := c.acquire(ctx, stamp)
	if errors.Is(err, errStale) || errors.Is(err, filterstore.ErrLocked) {
		return nil, err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.leaseTime)
		defer cancel()
		_ = p.sweep(ctx, c.token, c.segments) // the inventory keeps the rest for the next sweep
	}()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go c.renew(ctx)

	switch c.old, c.oldErr = p.load(ctx); {
	case c.oldErr != nil && !errors.Is(c.oldErr, filterstore.ErrNotFound) && !errors.Is(c.oldErr, filterstore.ErrCorrupt):
		return nil, c.oldErr
	case stamp != "" && (c.oldErr != nil || c.old.stamp != stamp):
		return nil, errStale
	case c.oldErr != nil:
		c.old = nil
	default:
		draft := *c.old
		draft.record, draft.layers, draft.stamp = draft.record.Clone(), slices.Clone(draft.layers), ""
		c.draft, c.segments = &draft, segmentsOf(c.old)
	}
	if err = build(ctx, c); err == nil {
		err = c.publish(ctx)
	}
	if errors.Is(err, ErrDataLost) && c.lostLease(ctx) {
		err = errOvertaken // another client has swept the draft
	}
	if errors.Is(err, errOvertaken) && stamp != "" {
		err = errStale
	}
	return c.draft, err
}

var acquireScript = redis.NewScript(`
if ARGV[3] ~= '' and redis.call('hget', KEYS[1], 'stamp') ~= ARGV[3] then return 'stale' end
redis.call('set', KEYS[3], ARGV[1], 'nx', 'px', ARGV[2])
return redis.call('get', KEYS[3])`)

func (c *change) acquire(ctx context.Context, stamp string) error {
	deadline := time.Now().Add(c.opts.LockTimeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		switch holder, err := acquireScript.Run(ctx, c.client, c.headKeys(), c.token, c.leaseTime.Milliseconds(), stamp).Text(); {
		case err != nil || holder == c.token:
			return err
		case holder == "stale":
			return errStale
		case time.Now().After(deadline):
			return fmt.Errorf("%w: another client has been changing it for over %v", filterstore.ErrLocked, c.opts.LockTimeout)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

var renewScript = redis.NewScript(`
return redis.call('get', KEYS[3]) == ARGV[1] and redis.call('pexpire', KEYS[3], ARGV[2]) or 0`)

// renew keeps the lease until ctx ends. If it fails to, publish says so.
func (c *change) renew(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(c.leaseTime / 5):
			c.lostLease(ctx)
		}
	}
}

// lostLease renews the lease, and reports whether it is known to be gone.
func (c *change) lostLease(ctx context.Context) bool {
	held, err := renewScript.Run(ctx, c.client, c.headKeys(), c.token, c.leaseTime.Milliseconds()).Bool()
	return err == nil && !held
}

var publishScript = redis.NewScript(`
local stamp = redis.call('hget', KEYS[1], 'stamp')
if stamp == ARGV[1] then return 1 end -- this call was resent
if redis.call('get', KEYS[3]) ~= ARGV[1] or ARGV[2] ~= '' and stamp ~= ARGV[2] then return 0 end
redis.call('hset', KEYS[1], 'stamp', ARGV[1], 'record', ARGV[3], 'version', ARGV[4], 'contents', ARGV[5], 'expires', ARGV[6], 'layout', ARGV[8])
redis.call('hset', KEYS[2], 'live', ARGV[7])
for i = 9, #ARGV, 2 do
  if ARGV[i + 1] == '' then redis.call('hdel', KEYS[1], ARGV[i]) else redis.call('hset', KEYS[1], ARGV[i], ARGV[i + 1]) end
end
for i = 1, 2 do
  if ARGV[6] == '0' then redis.call('persist', KEYS[i]) else redis.call('pexpireat', KEYS[i], ARGV[6]) end
end
return 1`)

var errOvertaken = fmt.Errorf("%w: it was deleted or has expired, or this client stalled and lost its turn; its settings were not changed", filterstore.ErrLocked)

func (c *change) publish(ctx context.Context) error {
	v := c.draft
	encoded, err := v.record.Encode()
	if err != nil {
		return err
	}
	if c.old == nil || v.contents != c.old.contents {
		c.forgetsLoss = true
	}
	var expected string
	if c.old != nil {
		expected = c.old.stamp
	}
	// Settings must not get ahead of their shards, here or on a replica.
	var keys []string
	for s := range shardsOf(v.layers...) {
		keys = append(keys, s.key)
	}
	if _, err := v.used(ctx); err != nil {
		return err
	}
	if err := c.replicate(ctx, keys...); err != nil {
		return err
	}
	endChanges, err := c.endChanges(ctx)
	if err != nil {
		return err
	}
	v.version, v.history = v.version+1, c.nextHistory()
	args := []any{c.token, expected, encoded, v.version, v.contents, v.expires, v.record.ID, layoutVersion, "history", v.history.String()}
	if c.forgetsLoss {
		args = append(args, lostField, "")
	}
	ok, err := publishScript.Run(ctx, c.client, c.headKeys(), append(args, endChanges...)...).Bool()
	if err != nil {
		return inDoubt(err)
	}
	if !ok {
		return errOvertaken
	}
	v.stamp = c.token
	c.witness.observe(v, v.history.latest())
	if c.published != nil {
		err = c.published()
	}
	return cmp.Or(err, c.replicate(ctx, c.settings))
}

// nextHistory returns the history of the draft. One that starts afresh does so
// after every version that a handle is known to have seen.
func (c *change) nextHistory() history {
	switch {
	case c.old == nil:
		return history{}.extended(0)
	case c.forgetsLoss:
		return history{}.extended(max(c.old.history.latest(), c.old.markedAt))
	}
	return c.old.history.extended(c.old.history.latest())
}
