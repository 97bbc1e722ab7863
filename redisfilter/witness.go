package redisfilter

import (
	"sync"
	"sync/atomic"
)

// A witness remembers the latest state of a filter that one handle has seen.
// Redis loses recent writes when it restarts from a snapshot or promotes a
// replica that lags, and only a client that saw those writes can tell.
type witness struct {
	sawLoss atomic.Bool
	latest  atomic.Int64 // the latest version of the settings that it has seen

	mu     sync.Mutex            // guards what follows, and changes to the above
	since  int64                 // the version of the settings from which on it remembers
	shards map[string]*seenState // by the shard's name
}

// seenState is the latest state that a handle has seen of one shard.
type seenState struct{ state atomic.Uint64 }

func (s *seenState) load() shardState { return shardState(s.state.Load()) }

func (s *seenState) raise(to shardState) {
	for {
		old := s.state.Load()
		if uint64(to) <= old || s.state.CompareAndSwap(old, uint64(to)) {
			return
		}
	}
}

// observe compares a view with what the handle has seen, and ties the view's
// shards to their remembered states. known is what latest held before the
// view was read. No other goroutine may have the view yet.
func (w *witness) observe(v *view, known int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case v.history[0] > w.latest.Load(): // the filter was replaced, or a loss accepted
		w.since, w.shards = v.history[0], nil
		w.sawLoss.Store(false)
	case known >= w.since && !v.history.follows(known):
		w.sawLoss.Store(true)
	}
	current := map[string]*seenState{}
	for s := range shardsOf(v.layers...) {
		if seen, ok := w.shards[s.name]; ok {
			s.seen = seen
		}
		current[s.name] = s.seen
	}
	if v.history.latest() < w.latest.Load() { // another call has read later settings meanwhile
		return
	}
	for name, seen := range w.shards {
		if current[name] == nil && v.ends.fellShortOf(name, seen.load()) {
			w.sawLoss.Store(true)
		}
	}
	w.latest.Store(v.history.latest())
	w.shards = current
}

// noteLoss remembers that a shard of v went back, unless the filter has been refilled since.
func (w *witness) noteLoss(v *view) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if v.history.latest() >= w.since {
		w.sawLoss.Store(true)
	}
}
