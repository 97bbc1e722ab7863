// Package window keeps the time for filters with a TTL, on a clock that may be wrong.
//
// Time is cut into epochs of half a TTL. Keys are stored with the epoch of their
// add, and a lookup reads the last three epochs. Three rules keep a wrong clock
// from losing keys:
//
//   - Files are deleted by the trusted time, which follows a leap of the clock only
//     once the new time has lasted.
//   - While the clock is behind the trusted time, adds go to the latest epoch.
//   - Keys that were stored during a leap that did not last are moved to the present.
package window

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// LiveEpochs is how many epochs a lookup reads.
const LiveEpochs = 3

// State is what a filter's record keeps of its window. Times are Unix nanoseconds.
type State struct {
	// Epoch is the latest epoch that keys were stored with.
	Epoch int64 `json:"epoch,omitempty"`
	// Trusted is the latest time that is known to have been reached.
	Trusted int64 `json:"trusted,omitempty"`
	// Leap is when the clock was first seen past Trusted with nothing to confirm it, or 0.
	Leap int64 `json:"leap,omitempty"`
}

// reading is a time on the clock, and when this process saw it, if it did.
type reading struct {
	time int64
	seen time.Time
}

// Window is the time of one filter. A nil *Window is that of a filter without a
// TTL, whose only epoch is 0. All calls may run side by side.
type Window struct {
	clock *Clock
	ttl   time.Duration
	span  int64 // of an epoch

	latest atomic.Int64 // State.Epoch
	floor  atomic.Int64 // the epoch of the trusted time

	mu            sync.Mutex // guards the two readings
	trusted, leap reading
}

// New returns the window of a filter, or nil if ttl is 0. The zero State trusts the clock.
func New(clock *Clock, ttl time.Duration, stored State) *Window {
	if ttl == 0 {
		return nil
	}
	w := &Window{clock: clock, ttl: ttl, span: int64(ttl+1) / 2}
	w.Resume(stored)
	return w
}

// Resume takes up the state that another process has stored.
func (w *Window) Resume(stored State) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.leap = reading{time: stored.Leap}
	w.latest.Store(stored.Epoch)
	switch {
	case stored.Trusted != 0:
		w.trust(reading{time: stored.Trusted})
	case stored.Epoch != 0: // format version 1 kept only the epoch
		w.trust(reading{time: stored.Epoch * w.span})
	default:
		w.trust(w.read())
	}
}

func (w *Window) read() reading { return reading{w.clock.Now().UnixNano(), time.Now()} }

func (w *Window) trust(r reading) {
	w.trusted = r
	w.floor.Store(r.time / w.span)
}

// Epoch returns the epoch that adds belong to now.
func (w *Window) Epoch() int64 {
	if w == nil {
		return 0
	}
	now, latest, floor := w.clock.Now().UnixNano()/w.span, w.latest.Load(), w.floor.Load()
	if now >= floor && IsAhead(latest, now) {
		return now // the clock is back from a leap
	}
	return max(now, latest, floor)
}

// IsAhead reports whether an epoch is so far past the present one that it came from a wrong clock.
func IsAhead(epoch, present int64) bool { return epoch >= present+LiveEpochs }

// Oldest returns the first epoch that lookups read.
func (w *Window) Oldest() int64 {
	if w == nil {
		return 0
	}
	return w.clock.SteadyNanos()/w.span - (LiveEpochs - 1)
}

// Expiry returns the time from which lookups no longer read an epoch. Without a TTL, or past the end of time, it is math.MaxInt64.
func (w *Window) Expiry(epoch int64) int64 {
	if w == nil || epoch > math.MaxInt64/w.span-LiveEpochs {
		return math.MaxInt64
	}
	return (epoch + LiveEpochs) * w.span
}

// OldestKept returns the first epoch whose files must be kept.
func (w *Window) OldestKept() int64 {
	if w == nil {
		return 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.observe()
	return min(w.floor.Load()-(LiveEpochs-1), w.Oldest())
}

// Record returns the state to store with keys of the present epoch.
func (w *Window) Record() State {
	if w == nil {
		return State{}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.observe()
	w.latest.Store(w.Epoch())
	return State{Epoch: w.latest.Load(), Trusted: w.trusted.time, Leap: w.leap.time}
}

// observe reads the clock, and moves the trusted time as far as the reading allows.
func (w *Window) observe() {
	now := w.read()
	// After a TTL, all keys from before a leap have expired whichever time is right.
	lasted := now.time-w.leap.time >= min(w.leap.time-w.trusted.time, int64(max(w.ttl, time.Minute)))
	if w.leap.time != 0 && lasted && !w.follows(now, w.trusted) {
		w.trust(w.leap)
		w.leap = reading{}
	}
	switch {
	case now.time < w.trusted.time:
		w.leap = reading{}
	case w.follows(now, w.trusted):
		w.trust(now)
		w.leap = reading{}
	case w.leap.time == 0 || now.time < w.leap.time:
		w.leap = now
	}
}

// follows reports whether the clock has moved between two readings by the time that really passed.
func (w *Window) follows(now, before reading) bool {
	drift := time.Duration(now.time-before.time) - now.seen.Sub(before.seen)
	return !before.seen.IsZero() && drift.Abs() <= min(time.Second, w.ttl/4)
}
