package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/examples/phones/mobile"
)

// streamCost is what it took to add so many keys. Its sizes are in bytes.
type streamCost struct {
	keys                    count
	spent                   time.Duration
	written, peakDisk, size int64
}

func (c streamCost) time() result {
	note := fmt.Sprintf("%sM keys a second", figure(float64(c.keys)/1e6/c.spent.Seconds()))
	return result{value: float64(c.spent) / float64(c.keys), unit: "ns", note: note}
}

func (c streamCost) bytesPerKey() result {
	return reported(c.written, result{value: float64(c.written) / float64(c.keys), unit: "B"})
}

// wholeStream is a filter that is filled by adds alone. Its three steps each
// run once, when a row first needs them, and each runs the one before it.
type wholeStream struct {
	*fixture
	job                        job
	streamed, reopened, merged func() findings
	cost                       streamCost // of the steps so far
}

func (b *bench) newWholeStream(name string, j job) *wholeStream {
	j.Dir = filepath.Join(b.scratch, "stream")
	s := &wholeStream{job: j, cost: streamCost{keys: j.N}}
	s.fixture = &fixture{bench: b, workload: j.streamWorkload(), prefix: fmt.Sprintf("stream/%v/%s/", j.N, name), cfg: j.Config}
	s.streamed = sync.OnceValue(func() findings { return s.step(taskStream) })
	s.reopened = sync.OnceValue(func() findings {
		s.streamed()
		return s.step(taskReopen)
	})
	s.merged = sync.OnceValue(func() findings {
		s.reopened()
		return s.step(taskMerge)
	})
	return s
}

func (j job) streamWorkload() *workload {
	w := newWorkload(j.N, mobile.Span, digits)
	w.exact = j.Config.Kind == filterstore.Exact
	return w
}

// step runs a task on the stream's store, and counts its cost.
func (s *wholeStream) step(t task) findings {
	s.job.Task = t
	found, u := s.runChild(s.job)
	s.cost.spent += u.wall
	s.cost.written += u.written
	before := s.cost.size
	s.cost.size = sizeOfFiles(s.job.Dir)
	s.cost.peakDisk = max(s.cost.peakDisk, before+u.peakDisk, s.cost.size)
	return found
}

func (s *wholeStream) discard() { check(os.RemoveAll(s.job.Dir)) }

func (b *bench) wholeStreamRows(n count) {
	s := b.newWholeStream("addbatch", job{N: n, Config: bloomConfig(n, baseRate), Lookups: true})
	s.row("open-after-kill", func() result {
		found := s.reopened()
		note := fmt.Sprintf("as the writer, with one lookup; %.0f MiB of journals", mebibytes(s.streamed().Stats.JournalBytes))
		return result{value: 1e3 * found.Spent.Seconds(), unit: "ms", limit: s.hugeTarget(500), note: note}
	})
	s.row("cold-hasbatch-100K", s.coldWithRuns) // before any row that merges
	s.costRows(s.hugeTarget(100), s.hugeTarget(100))
	s.row("hasbatch-beside", s.lookupsBeside)
	s.discard()

	s = b.newWholeStream("addifnewbatch", job{N: n, Config: bloomConfig(n, baseRate), IfNew: true})
	s.costRows(s.hugeTarget(200), 0)
	s.discard()

	for _, cfg := range []filterstore.Config{exactConfig, {Kind: filterstore.Counting, Capacity: uint64(n), FPRate: baseRate}} {
		s = b.newWholeStream(string(cfg.Kind), job{N: n, Config: cfg})
		s.costRows(s.targetAt(125, 1e9), 0)
		s.discard()
	}
}

// costRows takes the most nanoseconds and bytes a key that the targets allow.
func (s *wholeStream) costRows(timeLimit, writeLimit float64) {
	s.row("time", func() result {
		s.merged()
		r, stream := s.cost.time(), s.streamed()
		r.limit = timeLimit
		r.note += fmt.Sprintf("; %.1f s in all, of which the adds took %.1f; %d merges, %d stalls",
			s.cost.spent.Seconds(), stream.Spent.Seconds(), stream.Stats.Merges, stream.Stats.Stalls)
		return r.beside(s.pebble(s.n, s.job.IfNew, streamCost.time))
	})
	s.row("written", func() result {
		s.merged()
		return s.cost.bytesPerKey().atMost(writeLimit).beside(s.pebble(s.n, s.job.IfNew, streamCost.bytesPerKey))
	})
	s.row("peak-disk", func() result {
		s.merged()
		return reported(freeDisk(s.scratch), result{
			value: float64(s.cost.peakDisk) / float64(s.cost.size), unit: "x", limit: s.hugeTarget(1.4),
			note: fmt.Sprintf("%.0f MiB, against the merged filter's %.0f", mebibytes(s.cost.peakDisk), mebibytes(s.cost.size)),
		})
	})
}

// coldWithRuns compares a cold batch in the filter as the stream has left it with one after the merge.
func (s *wholeStream) coldWithRuns() result {
	p := s.newProbes(coldKeys)
	cold := func() result {
		ns := median(coldKeys, func() time.Duration {
			eachFile(s.job.Dir, evict)
			reader := openSubject(s.job.Dir)
			defer reader.store.Close()
			must(reader.Has(p.keys[0])) // reads the journals, which is part of opening
			return timed(func() { reader.hasBatch(p, coldKeys) })
		})
		return result{value: ns, unit: "ns", note: describeRate(p.rate())}
	}
	s.reopened()
	withRuns := cold()
	withRuns.note += fmt.Sprintf(", %d keys pending", s.streamed().Stats.PendingKeys)
	s.merged()
	return withRuns.beside(cold().as("after Merge").atLeast(s.hugeTarget(1.0 / 2)))
}

func (s *wholeStream) lookupsBeside() result {
	s.merged()
	reader := openSubject(s.job.Dir)
	defer reader.store.Close()
	reader.hasBatch(s.probes(), batchSize) // warms the filter
	var added atomic.Uint64
	added.Store(uint64(s.n))
	ctx, cancel := context.WithTimeout(context.Background(), 10*patience)
	defer cancel()
	atRest := summarizeBatches(reader.pacedBatches(ctx, s.workload, &added))
	return summarizeBatches(s.streamed().Batches).beside(atRest.as("at rest").atLeast(s.hugeTarget(1.0 / 3)))
}

// summarizeBatches returns the median time for a key in the later half of the batches.
func summarizeBatches(batches []time.Duration) result {
	later := slices.Sorted(slices.Values(batches[len(batches)/2:]))
	var sum time.Duration
	for _, batch := range later {
		sum += batch
	}
	note := fmt.Sprintf("mean %.0f, longest %.0f", float64(sum)/float64(len(later))/batchSize, float64(slices.Max(later))/batchSize)
	return result{value: float64(later[len(later)/2]) / batchSize, unit: "ns", note: note}
}

// pacedBatches times and checks a batch of new probes after each short sleep, until ctx ends.
func (s *subject) pacedBatches(ctx context.Context, w *workload, added *atomic.Uint64) (times []time.Duration) {
	random := rand.New(rand.NewPCG(7, 8))
	for len(times) == 0 || ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
		if added.Load() == 0 {
			check(ctx.Err())
			continue
		}
		p := w.drawProbes(batchSize, added.Load(), random)
		times = append(times, timed(func() { s.hasBatch(p, batchSize) }))
		p.rate()
	}
	return times
}

// runStream adds all the keys, and leaves the store open, so that the child's exit is like a kill.
func runStream(j job) (found findings) {
	w, s := j.streamWorkload(), createSubject(j.Dir, j.Config, filterstore.Options{})
	var added atomic.Uint64
	stop := inBackground(func(ctx context.Context) {
		if j.Lookups {
			found.Batches = s.pacedBatches(ctx, w, &added)
		}
	})
	answers := make([]bool, loadBatchSize)
	addKeys := func(keys [][]byte) (err error) {
		if j.IfNew {
			_, err = s.AddIfNewBatch(answers, keys)
		} else {
			err = s.AddBatch(keys)
		}
		added.Add(uint64(len(keys)))
		return err
	}
	found.Spent = timed(func() { w.generate(0, j.N, s.AddUint64Batch, addKeys) })
	stop()
	found.Stats = must(s.Stats())
	return found
}

// runReopen times Open and a lookup of the last key that was added. It
// does not close the store, since that could merge the runs that the cold check is to meet.
func runReopen(j job) (found findings) {
	last := j.streamWorkload().shuffle.At(uint64(j.N) - 1)
	start := time.Now()
	s := openSubjectWith(j.Dir, filterstore.Options{})
	if !must(s.HasUint64(last)) {
		check(fmt.Errorf("the key %d was added before the kill and is not found", last))
	}
	found.Spent = time.Since(start)
	return found
}

// runMerge merges the filter, and checks a sample of its keys.
func runMerge(j job) {
	s, p := openSubjectWith(j.Dir, filterstore.Options{}), j.streamWorkload().newProbes(10_000)
	s.settle()
	s.hasBatch(p, len(p.keys))
	p.rate()
	check(s.store.Close())
}
