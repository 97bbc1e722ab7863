package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore"
)

// holdings is what a process holds of the system's. Its sizes are in bytes.
type holdings struct{ Resident, Anonymous, Mappings, Descriptors int64 }

// tenants is an open store of many filters, of which the i-th holds the number i.
type tenants struct {
	store   *filterstore.Store
	filters []*filterstore.Filter
}

func createTenants(dir string, n count) tenants {
	t := tenants{must(filterstore.Open(dir, nil)), make([]*filterstore.Filter, n)}
	var group errgroup.Group
	group.SetLimit(32) // each waits for the disk
	for i := range t.filters {
		group.Go(func() (err error) {
			defer catch(&err)
			t.filters[i] = must(t.store.CreateFilter(strconv.Itoa(i), filterstore.Config{}))
			return t.filters[i].AddUint64(uint64(i))
		})
	}
	check(group.Wait())
	check(t.store.Sync())
	return t
}

// followTenants opens the store read-only, and looks into every filter once.
func followTenants(dir string, n count) tenants {
	t := tenants{must(filterstore.Open(dir, &filterstore.Options{ReadOnly: true})), make([]*filterstore.Filter, n)}
	for i := range t.filters {
		t.filters[i] = must(t.store.Filter(strconv.Itoa(i)))
	}
	t.lookUpAll()
	return t
}

// require fails unless the filter that a number belongs to holds it.
func (t tenants) require(number uint64) {
	if !must(t.filterOf(number).HasUint64(number)) {
		check(fmt.Errorf("the key %d was added and is not found", number))
	}
}

func (t tenants) filterOf(number uint64) *filterstore.Filter {
	return t.filters[number%uint64(len(t.filters))]
}

func (t tenants) lookUpAll() {
	for i := range t.filters {
		t.require(uint64(i))
	}
}

// manyRows measures a process that has made n filters of one key each, and keeps their handles.
func (b *bench) manyRows(n count) {
	idle := sync.OnceValue(func() findings {
		dir := filepath.Join(b.scratch, "many")
		defer os.RemoveAll(dir)
		found, _ := b.runChild(job{Task: taskMany, Dir: dir, N: n})
		return found
	})
	row := func(name string, measure func(findings) result) {
		b.row(fmt.Sprintf("many/%v/%s", n, name), func() result { return measure(idle()) })
	}
	target := func(limit float64) float64 { return map[count]float64{250e3: limit}[n] }
	row("create-and-add", func(f findings) result {
		return result{value: float64(f.Spent) / 1e3 / float64(n), unit: "us", note: fmt.Sprintf("%.1f s in all", f.Spent.Seconds())}
	})
	row("heap", func(f findings) result { return result{value: mebibytes(f.Heap), unit: "MiB", limit: target(256)} })
	row("resident", func(f findings) result {
		note := fmt.Sprintf("%.0f without mapped files", mebibytes(f.Held.Anonymous))
		return reported(f.Held.Resident, result{value: mebibytes(f.Held.Resident), unit: "MiB", note: note})
	})
	row("mappings", func(f findings) result {
		return reported(f.Held.Mappings, result{value: float64(f.Held.Mappings), note: fmt.Sprintf("%d descriptors", f.Held.Descriptors)})
	})
	row("idle-cpu", func(f findings) result {
		return reported(f.Held.Resident, result{value: 100 * f.IdleCPU, unit: "%", limit: target(1), note: "of one core"})
	})
}

func runMany(j job) (found findings) {
	var t tenants
	found.Spent = timed(func() { t = createTenants(j.Dir, j.N) })
	time.Sleep(125 * patience) // by default long enough for idle filters to give back what they hold
	debug.FreeOSMemory()

	before := processorTime()
	idle := timed(func() { time.Sleep(50*patience + time.Millisecond) })
	found.IdleCPU = float64(processorTime()-before) / float64(idle)

	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	found.Heap, found.Held = int64(memory.HeapAlloc), ownHoldings()
	t.lookUpAll()
	return found // the store is about to be deleted, so it is not closed
}

// followerRow measures a reader that goes round n filters while the writer commits 20 times a second.
func (b *bench) followerRow(n count) {
	b.row(fmt.Sprintf("many/%v/follow", n), func() result {
		dir := must(os.MkdirTemp(b.scratch, "store-"))
		defer os.RemoveAll(dir)
		writer := createTenants(dir, n)
		defer writer.store.Close()
		reader := followTenants(dir, n)
		defer reader.store.Close()
		// This is a mean, since a median would hide the rounds that meet a commit.
		timeLookups := func() float64 {
			start, rounds := time.Now(), 0
			for ; rounds == 0 || time.Since(start) < 10*patience; rounds++ {
				reader.lookUpAll()
			}
			return float64(time.Since(start)) / float64(rounds) / float64(n)
		}

		idle, commits := timeLookups(), uint64(0)
		stop := inBackground(func(ctx context.Context) {
			for tick := time.Tick(time.Second / 20); ctx.Err() == nil; <-tick {
				check(writer.filterOf(commits).SetCursor(fmt.Append(nil, commits)))
				commits++
			}
		})
		defer stop()
		busy := timeLookups()
		stop()
		return result{value: busy, unit: "ns", note: fmt.Sprintf("beside %d commits", commits)}.
			beside(peer{name: "an idle writer", value: idle, target: map[count]float64{5000: 0.5}[n]})
	})
}

// restartRow measures the longest time without a successful add while one
// writer of n busy filters closes and a reader takes its place.
func (b *bench) restartRow(n count) {
	b.row(fmt.Sprintf("many/%v/restart-pause", n), func() result {
		dir := must(os.MkdirTemp(b.scratch, "store-"))
		defer os.RemoveAll(dir)
		old := createTenants(dir, n)
		defer old.store.Close()
		standby := followTenants(dir, n)
		defer standby.store.Close()

		stopLookups := inBackground(func(ctx context.Context) {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				standby.lookUpAll()
			}
		})
		defer stopLookups()
		stopPromoting := inBackground(func(ctx context.Context) { check(standby.store.Promote(ctx)) })
		defer stopPromoting()
		var closing time.Duration
		awaitClose := inBackground(func(context.Context) {
			time.Sleep(7 * patience) // not on a whole second, when the store has just synced
			closing = timed(func() { check(old.store.Close()) })
		})
		defer awaitClose()

		next, last, longest := uint64(n), time.Now(), time.Duration(0)
		// add adds the next number, and reports false if the store refuses it with the given error.
		add := func(t tenants, refusal error) bool {
			err := t.filterOf(next).AddUint64(next)
			if errors.Is(err, refusal) {
				return false
			}
			check(err)
			longest, last = max(longest, time.Since(last)), time.Now()
			next++
			if next%100 == 0 {
				time.Sleep(time.Millisecond) // a steady load, not a whole core
			}
			return true
		}
		for add(old, filterstore.ErrClosed) {
		}
		for !add(standby, filterstore.ErrReadOnly) {
			time.Sleep(time.Millisecond)
			if time.Since(last) > time.Minute {
				check(errors.New("the reader was not promoted within a minute"))
			}
		}
		round := timed(func() {
			for range n {
				add(standby, filterstore.ErrReadOnly)
			}
		})
		awaitClose()
		for number := range next {
			standby.require(number)
		}
		return result{
			value: 1e3 * longest.Seconds(), unit: "ms", limit: map[count]float64{2000: 200}[n],
			note: fmt.Sprintf("Close took %.0f, and the next add to every filter %.0f in all", 1e3*closing.Seconds(), 1e3*round.Seconds()),
		}
	})
}
