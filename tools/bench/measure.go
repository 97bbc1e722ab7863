package main

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// patience is how long a short measurement is repeated for.
var patience = 200 * time.Millisecond

// median returns the median of several rounds in nanoseconds a key. Each round
// times itself, so that it can leave out its preparations. Slow rounds are
// repeated less, and the slowest not at all.
func median(keys int, round func() time.Duration) float64 {
	runtime.GC()
	var rounds []time.Duration
	for start, spent := time.Now(), time.Duration(0); ; {
		rounds = append(rounds, round())
		if spent += rounds[len(rounds)-1]; spent >= 10*patience || len(rounds) >= 5 && time.Since(start) >= patience {
			slices.Sort(rounds)
			middle := (rounds[len(rounds)/2] + rounds[(len(rounds)-1)/2]) / 2
			return float64(middle) / float64(keys)
		}
	}
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// useCores sets GOMAXPROCS until restore is called.
func useCores(n int) (restore func()) {
	old := runtime.GOMAXPROCS(n)
	return func() { runtime.GOMAXPROCS(old) }
}

// inHalves runs work on each half of [0, n), in two goroutines.
func inHalves[N int | count](n N, work func(from, to N)) {
	var second error
	var group sync.WaitGroup
	defer func() {
		group.Wait()
		check(second)
	}()
	group.Go(func() {
		defer catch(&second)
		work(n/2, n)
	})
	work(0, n/2)
}

// inBackground runs work in a goroutine. Stop ends its context, waits for it, and
// passes its failure on. It may be called again.
func inBackground(work func(ctx context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group errgroup.Group
	group.Go(func() (err error) {
		defer catch(&err)
		work(ctx)
		return nil
	})
	return func() {
		cancel()
		check(group.Wait())
	}
}

// failure is the panic with which check abandons a row. No measurement can go
// on after an error, and this keeps the timed loops the same on every side.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// catch, when deferred, turns a failure back into an error.
func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case failure:
		*err = r.error
	default:
		panic(r)
	}
}
