package window

import (
	"math"
	"testing"
	"time"
)

const year = 365 * 24 * time.Hour

func TestShortLeapOfTheSystemClockDoesNotShow(t *testing.T) {
	c := NewClock(nil)
	aheadBy := func(since, leap time.Duration) time.Duration {
		c.adjust(c.start.Add(since), c.start.UnixNano()+int64(since+leap))
		return time.Duration(c.startNanos.Load() - c.start.UnixNano())
	}
	for i, step := range []struct{ since, leap, want time.Duration }{
		{time.Second, year, 0},
		{2 * time.Second, 0, 0},
		{2 * leapDelay, year, 0},
		{3 * leapDelay, year, year},
		{3*leapDelay + time.Second, -time.Hour, -time.Hour},
	} {
		if got := aheadBy(step.since, step.leap); got != step.want {
			t.Errorf("step %d: lookups are %v ahead, want %v", i, got, step.want)
		}
	}
}

// Each run of a command opens the filter anew, and knows only what the last one stored.
func TestTrustAcrossProcesses(t *testing.T) {
	const ttl = 24 * time.Hour
	now, state := time.Unix(1.7e9, 0), State{}
	first := now.UnixNano() / int64(ttl/2)
	run := func(after time.Duration) (epoch, oldestKept int64) {
		now = now.Add(after)
		w := New(NewClock(func() time.Time { return now }), ttl, state)
		state = w.Record()
		return w.Epoch() - first, w.OldestKept() - first
	}
	for i, step := range []struct {
		after             time.Duration
		epoch, oldestKept int64
	}{
		{0, 0, -2},
		{year, 730, -2},
		{-year, 0, -2},
		{-year, 0, -732},
		{year + 5*ttl, 10, -2},
		{ttl, 12, 8},
	} {
		if epoch, oldestKept := run(step.after); epoch != step.epoch || oldestKept != step.oldestKept {
			t.Errorf("step %d: adds go to epoch %d and files stay from %d; want %+v", i, epoch, oldestKept, step)
		}
	}
}

func TestExpiryIsNearBeforeItComes(t *testing.T) {
	system := NewClock(nil)
	w := New(system, 24*time.Hour, State{})
	if expiry := w.Expiry(w.Oldest() - 1); expiry > system.SteadyNanos() || !system.IsNear(expiry) {
		t.Error("an epoch that lookups pass over has not expired")
	}
	if expiry := w.Expiry(w.Oldest() + 1); expiry <= system.SteadyNanos() || system.IsNear(expiry) {
		t.Error("an epoch with over 12 hours to go is about to expire")
	}
	if !system.IsNear(system.SteadyNanos()+int64(leapDelay/2)) || w.Expiry(math.MaxInt64) != math.MaxInt64 {
		t.Error("half a minute is not near, or the end of time wraps")
	}
	if !NewClock(time.Now).IsNear(math.MaxInt64) {
		t.Error("a caller's clock is taken to be steady")
	}
}
