package window

import (
	"math"
	"sync/atomic"
	"time"
)

// leapDelay is how long lookups ignore a forward leap of the system's clock.
const leapDelay = time.Minute

// Clock is the time of one store. Its calls may run side by side, except that Tick must not run beside itself.
type Clock struct {
	custom func() time.Time

	start      time.Time    // with a monotonic reading
	startNanos atomic.Int64 // what the system's clock would have said at start, had it been right
	leaptAt    time.Time
	horizon    atomic.Int64 // SteadyNanos at the last tick, and leapDelay more
}

// NewClock returns the clock of a function, or of the system if that is nil.
func NewClock(custom func() time.Time) *Clock {
	c := &Clock{custom: custom, start: time.Now()}
	c.startNanos.Store(c.start.UnixNano())
	c.moveHorizon()
	return c
}

// Now returns the time as the clock has it.
func (c *Clock) Now() time.Time {
	if c.custom != nil {
		return c.custom()
	}
	return time.Now()
}

// SteadyNanos is Now for deciding what has expired, to which a short leap of the system's clock does not show.
func (c *Clock) SteadyNanos() int64 {
	if c.custom != nil {
		return c.custom().UnixNano()
	}
	return c.startNanos.Load() + int64(time.Since(c.start))
}

// IsNear reports, without reading the clock, whether SteadyNanos may have reached a time.
// Only if the process was held up for over a minute can it say no wrongly, and then until the next Tick.
func (c *Clock) IsNear(nanos int64) bool { return nanos <= c.horizon.Load() }

// Tick keeps lookups in step with the system's clock. Call it about once a second.
func (c *Clock) Tick() {
	now := time.Now()
	c.adjust(now, now.UnixNano())
	c.moveHorizon()
}

func (c *Clock) moveHorizon() {
	if c.custom != nil {
		c.horizon.Store(math.MaxInt64)
	} else {
		c.horizon.Store(c.SteadyNanos() + int64(leapDelay))
	}
}

// adjust takes a monotonic reading, and what the system's clock said at that moment.
func (c *Clock) adjust(now time.Time, wallNanos int64) {
	startNanos := wallNanos - int64(now.Sub(c.start))
	leaping := time.Duration(startNanos-c.startNanos.Load()) > time.Second
	switch {
	case leaping && c.leaptAt.IsZero():
		c.leaptAt = now
	case !leaping || now.Sub(c.leaptAt) >= leapDelay:
		c.startNanos.Store(startNanos)
		c.leaptAt = time.Time{}
	}
}
