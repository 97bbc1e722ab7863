package filterstore

import (
	"context"
	"slices"

	"github.com/filterstore/filterstore/internal/window"
)

// This file deletes what has expired in a filter with a TTL.

func (f *filter) epoch() int64 { return f.window.Epoch() }

func (f *filter) oldestEpoch() int64 { return f.window.Oldest() }

// expired returns the layers that are still alive, and the journals that are
// not. It reports whether there is anything to commit or to merge. The caller holds f.mu.
func (f *filter) expired() (alive []*layer, dead []*pending, some bool) {
	if f.window == nil {
		return f.layers, nil, false
	}
	oldest, present := f.window.OldestKept(), f.epoch()
	alive = slices.DeleteFunc(slices.Clone(f.layers), func(l *layer) bool { return l.epoch < oldest })
	dead = slices.DeleteFunc(slices.Clone(f.pendings), func(p *pending) bool { return p.epoch >= oldest })
	some = bringBack(alive, present) || len(alive) < len(f.layers) || len(dead) > 0
	for _, p := range f.pendings {
		if window.IsAhead(p.epoch, present) {
			p.full, some = true, true // its merge brings the keys back to the present
		}
	}
	return alive, dead, some
}

// bringBack moves layers that a wrong clock put in the future to the nearest epoch
// that has none, since each epoch has its own share of the rate. It reports whether any moved.
func bringBack(layers []*layer, present int64) (moved bool) {
	for _, stray := range layers {
		free := present
		for slices.ContainsFunc(layers, func(l *layer) bool { return l.epoch == free }) {
			free++
		}
		if !window.IsAhead(stray.epoch, present) || free > stray.epoch {
			continue
		}
		for i, l := range layers {
			if l.epoch == stray.epoch {
				layers[i], moved = newLayer(layout{epoch: free, bloom: l.bloom}, l.segments), true
			}
		}
	}
	return moved
}

func (f *filter) expire(ctx context.Context) (err error) {
	f.mu.Lock()
	alive, dead, some := f.expired()
	if f.active != nil && (f.active.full || slices.Contains(dead, f.active)) {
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
