package filterstore

import (
	"context"
	"slices"

	"github.com/filterstore/filterstore/internal/record"
)

// This file is the epochs of a filter with a TTL, and their expiry.

// epoch is the half-window that adds now belong to; 0 without a TTL. It does
// not go back when the clock does.
func (f *filter) epoch() int64 {
	if f.epochSpan == 0 {
		return 0
	}
	return max(f.store.options.Clock().UnixNano()/int64(f.epochSpan), f.record.Load().Epoch)
}

// oldestEpoch is the first whose keys have not expired.
func (f *filter) oldestEpoch() int64 {
	if f.epochSpan == 0 {
		return 0
	}
	return f.epoch() - (record.LiveEpochs - 1)
}

// expired returns the layers that are still alive, and the journals that are not. It needs f.mu.
func (f *filter) expired() (alive []*layer, dead []*pending, some bool) {
	oldest := f.oldestEpoch()
	alive = slices.DeleteFunc(slices.Clone(f.layers), func(l *layer) bool { return l.epoch < oldest })
	dead = slices.DeleteFunc(slices.Clone(f.pendings), func(p *pending) bool { return p.epoch >= oldest })
	return alive, dead, len(alive) < len(f.layers) || len(dead) > 0
}

func (f *filter) expire(ctx context.Context) (err error) {
	f.mu.Lock()
	alive, dead, some := f.expired()
	if slices.Contains(dead, f.active) {
		err = f.seal()
	}
	f.mu.Unlock()
	if err != nil || !some {
		return err
	}
	b := f.newBuild(ctx)
	defer b.close()
	return b.commit(alive, dead, nil)
}
