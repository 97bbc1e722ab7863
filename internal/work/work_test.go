package work

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/filterstore/filterstore/internal/format"
)

func TestTokenGoesInTurnPastThoseWhoGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			token Token
			order []int
		)
		release := token.TryTake()
		impatient, giveUp := context.WithCancel(t.Context())
		for i, ctx := range []context.Context{t.Context(), impatient, t.Context()} {
			go func() {
				release, err := token.Take(ctx)
				if err == nil {
					order = append(order, i)
					release()
				}
			}()
			synctest.Wait()
		}
		giveUp()
		synctest.Wait()
		if len(order) > 0 || token.TryTake() != nil {
			t.Fatalf("the token is held, and yet went to %v or to TryTake", order)
		}
		release()
		synctest.Wait()
		if !slices.Equal(order, []int{0, 2}) || token.IsTaken() {
			t.Errorf("the token went to %v, and is still taken: %v", order, token.IsTaken())
		}
	})
}

func TestEndOfLifeCancelsHoldersAndWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			life  Life
			token Token
		)
		why, results := errors.New("deleted"), make(chan error, 3)
		hold := func() {
			results <- life.Holding(t.Context(), &token, func(ctx context.Context) error {
				<-ctx.Done()
				return context.Cause(ctx)
			})
		}
		go hold()
		go hold()
		synctest.Wait()
		life.End(why)
		life.End(errors.New("closed"))
		hold()
		for range cap(results) {
			if err := <-results; !errors.Is(err, why) {
				t.Errorf("a job ended with %v", err)
			}
		}
		if life.jobs != nil {
			t.Errorf("room for %d jobs is still held", cap(life.jobs))
		}
	})
}

type closer struct{ closed bool }

func (c *closer) Close() error {
	c.closed = true
	return nil
}

func TestStopEndsAndRefusesJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		jobs, kept, dismissed := NewJobs(), new(closer), new(closer)
		if err := errors.Join(jobs.Enrol(kept), jobs.Enrol(dismissed)); err != nil {
			t.Fatal(err)
		}
		jobs.Dismiss(dismissed)
		var cause error
		go func() {
			_ = jobs.Run(t.Context(), func(ctx context.Context) error {
				<-ctx.Done()
				cause = context.Cause(ctx)
				return nil
			})
		}()
		synctest.Wait()
		jobs.Stop()
		if !kept.closed || dismissed.closed || !errors.Is(cause, format.ErrClosed) {
			t.Errorf("closed: %v and %v; the job saw %v", kept.closed, dismissed.closed, cause)
		}
		if jobs.Start(func() {}) || !errors.Is(jobs.Do(nil), format.ErrClosed) || jobs.Enrol(kept) == nil {
			t.Error("a job was taken after Stop")
		}
	})
}

func TestLaneRunsOnceMoreIfAskedMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Merger
		jobs, steps, proceed := NewJobs(), 0, make(chan struct{})
		step := func() (bool, error) {
			<-proceed
			steps++
			return false, nil
		}
		for range 5 {
			m.Start(jobs, Flush, step)
		}
		if !m.IsBusy() {
			t.Error("a running lane is not busy")
		}
		close(proceed)
		synctest.Wait()
		if steps != 2 || m.IsBusy() {
			t.Errorf("%d steps ran, and the lane is busy: %v", steps, m.IsBusy())
		}
	})
}

func TestFailureIsReportedOnceAndDelaysWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Merger
		why := errors.New("no space")
		m.Fail(why)
		m.ForgetFailure(errors.ErrUnsupported)
		if !errors.Is(m.TakeFailure(), why) || m.TakeFailure() != nil || m.MayStart() {
			t.Error("the failure was not kept for one call, or work may start at once")
		}
		time.Sleep(retryDelay + time.Second)
		if !m.MayStart() {
			t.Error("work never starts again")
		}
	})
}

func TestAwakeOffersTheOldestInTurn(t *testing.T) {
	var a Awake[int]
	for _, f := range []int{1, 2, 3, 1, 4} {
		a.Add(f)
	}
	a.Remove(2)
	if f, found := a.OldestPast(3); found {
		t.Errorf("%d is offered although there is room", f)
	}
	if f, _ := a.OldestPast(2); f != 1 || !slices.Equal(a.All(), []int{3, 4, 1}) {
		t.Errorf("%d is offered, and the order is %v", f, a.All())
	}
}
