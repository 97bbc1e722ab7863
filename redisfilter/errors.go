package redisfilter

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/damage"
)

// The errors that only Redis filters have. The others are package filterstore's.
var (
	// ErrDataLost means that one of a filter's Redis keys was evicted or deleted,
	// or that Redis went back to an earlier state. The error is also a
	// filterstore.ErrCorrupt. Replace or delete the filter; in the second case,
	// [Filter.Refill] and [Filter.AcceptLoss] also end it.
	ErrDataLost = errors.New("data lost")
	// ErrNotReplicated means that a change was made, but that fewer than
	// [Options.Replicas] replicas confirmed it in time.
	ErrNotReplicated = errors.New("too few replicas confirmed the change")
)

// errStale sends a call back for the filter's present settings.
var errStale = errors.New("the filter's settings have changed")

// errWentBack means that a shard lacks adds which the handle has seen. It becomes
// errRolledBack once it is clear that the settings and the server are the right ones.
var errWentBack = fmt.Errorf("%w: %w", ErrDataLost, damage.In("a string in Redis", "it went back to an earlier state"))

var errRolledBack = fmt.Errorf("%w: %w", ErrDataLost,
	damage.In("the filter in Redis", "it went back to an earlier state, as after a restart or a failover, and lacks recent keys"))

func errLost(key string) error {
	return fmt.Errorf("%w: %w", ErrDataLost, damage.In("Redis key "+key, "it was evicted, deleted or cut short"))
}

func (v *view) errFixed() error {
	return fmt.Errorf("%w: it is fixed at %d keys", filterstore.ErrFull, v.record.Capacity)
}

// inDoubt explains the failure of the command that makes a change visible, if Redis may have run it.
func inDoubt(err error) error {
	if _, refused := errors.AsType[redis.Error](err); refused || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("the server did not answer the last step, so the change was made either whole or not at all; it is safe to repeat: %w", err)
}

// wrap names the filter in an error that is not nil.
func (p *place) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("filter %q: %w", p.name, err)
}
