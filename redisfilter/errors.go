package redisfilter

import (
	"errors"
	"fmt"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/damage"
)

// The errors that only Redis filters have. The others are package filterstore's.
var (
	// ErrDataLost means that one of a filter's Redis keys was evicted or deleted.
	// The error is also a filterstore.ErrCorrupt. Replace or delete the filter.
	ErrDataLost = errors.New("data lost")
	// ErrNotReplicated means that a change was made, but that fewer than
	// [Options.Replicas] replicas confirmed it in time.
	ErrNotReplicated = errors.New("too few replicas confirmed the change")
)

// errStale sends a call back for the filter's present settings.
var errStale = errors.New("the filter's settings have changed")

func errLost(key string) error {
	return fmt.Errorf("%w: %w", ErrDataLost, damage.In("Redis key "+key, "it was evicted, deleted or cut short"))
}

func (v *view) errFixed() error {
	return fmt.Errorf("%w: it is fixed at %d keys", filterstore.ErrFull, v.record.Capacity)
}

// wrap names the filter in an error that is not nil.
func (p *place) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("filter %q: %w", p.name, err)
}
