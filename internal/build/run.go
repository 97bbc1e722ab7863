package build

import (
	"context"
	"math"
	"slices"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/format"
)

// NewRun writes a set of changes as a run. held counts what the filter holds
// before them. The run leaves out the changes that would have no effect, and so
// knows its Net. A kind that can only add keeps them all, and estimates that from a sample.
func (j *Job) NewRun(set Frozen, epoch int64, held Counter) (format.Run, error) {
	c, err := j.sortChanges(set)
	if err != nil {
		return format.Run{}, err
	}
	defer c.close()
	return j.runOf(c, epoch, held, false)
}

func (j *Job) runOf(c *sortedChanges, epoch int64, held Counter, exactly bool) (format.Run, error) {
	removes, err := c.netRemoves(j)
	if err != nil {
		return format.Run{}, err
	}
	defer removes.close()
	adds, newShare := j.tracked(c.netAdds(), c.adds.len()), 1.0
	switch {
	case j.Kind.Counts:
	case j.Kind.Removes || exactly:
		adds = judged(gathered(adds), j.onAllCores(held), onlyNew)
	default:
		if newShare, err = sampleNew(c.netAdds(), held); err != nil {
			return format.Run{}, err
		}
	}
	matched := judged(j.tracked(removes.source(), removes.len()), held, func(copies, has uint32) uint32 {
		j.Removed, j.Missing = j.Removed+uint64(min(copies, has)), j.Missing+uint64(copies-min(copies, has))
		return min(copies, has)
	})
	r, err := j.writeRun(epoch, adds, c.adds.len(), matched)
	r.Net = int64(math.Round(newShare*float64(format.SizeOf(r.Adds).Keys))) - int64(format.SizeOf(r.Removes).Keys)
	return r, err
}

// gathered joins the batches of a set into ones that are worth sharing among cores.
func gathered(source sorted.Source) sorted.Source {
	const least = 64 << 10
	var all sorted.Run
	stream := sorted.NewStream(source)
	return func() (sorted.Run, error) {
		all.Values = all.Values[:0]
		for len(all.Values) < least {
			batch, err := stream.Piece()
			if err != nil {
				return sorted.Run{}, err
			}
			if len(batch.Values) == 0 {
				break
			}
			all.Extend(batch)
		}
		return all, nil
	}
}

// onAllCores shares the values of each call among the builders. Looking up a run's values is most of the work of making it.
func (j *Job) onAllCores(held Counter) Counter {
	const share = 8 << 10
	return func(values []uint64, counts []uint32) error {
		return j.Budget.InParallel(j.Ctx, (len(values)+share-1)/share, func(_ context.Context, i int) error {
			end := min((i+1)*share, len(values))
			return held(values[i*share:end], counts[i*share:end])
		})
	}
}

func onlyNew(_, has uint32) uint32 { return 1 - min(has, 1) }

// judged returns as many copies of each value as keep says, which is told how many the source and the filter have.
func judged(source sorted.Source, held Counter, keep func(copies, has uint32) uint32) sorted.Source {
	var (
		kept   sorted.Run
		counts []uint32
	)
	return func() (sorted.Run, error) {
		for {
			batch, err := source()
			if len(batch.Values) == 0 {
				return batch, err
			}
			counts = slices.Grow(counts[:0], len(batch.Values))[:len(batch.Values)]
			if err := held(batch.Values, counts); err != nil {
				return sorted.Run{}, err
			}
			kept.Values, kept.Counts = kept.Values[:0], kept.Counts[:0]
			for i, v := range batch.Values {
				if copies := keep(batch.Count(i), counts[i]); copies > 0 {
					kept.Values, kept.Counts = append(kept.Values, v), append(kept.Counts, copies)
				}
			}
			if len(kept.Values) > 0 && batch.Counts == nil {
				return sorted.Run{Values: kept.Values}, nil
			} else if len(kept.Values) > 0 {
				return kept, nil
			}
		}
	}
}

// sampleNew returns the share of sorted hashes that a filter lacks. The first
// ones are as good a sample as any, and lie in few pages.
func sampleNew(hashes sorted.Source, held Counter) (float64, error) {
	batch, err := sorted.NewStream(hashes).Piece()
	if len(batch.Values) == 0 {
		return 0, err
	}
	counts := make([]uint32, len(batch.Values))
	if err := held(batch.Values, counts); err != nil {
		return 0, err
	}
	return float64(len(slices.DeleteFunc(counts, func(n uint32) bool { return n > 0 }))) / float64(len(batch.Values)), nil
}

// writeRun stores at most so many adds, and then removals.
func (j *Job) writeRun(epoch int64, adds sorted.Source, most uint64, removes sorted.Source) (r format.Run, err error) {
	r.Epoch = epoch
	// Numbers need no screen: their sorted pages are as small as one would be.
	if j.Kind.Exact || most < leastScreened {
		r.Adds, err = j.edit(format.Layer{}, adds, nil, nil)
	} else {
		r.Adds, r.Screen, err = j.writeScreened(adds, most)
	}
	if err != nil {
		return r, err
	}
	rest := sorted.NewStream(removes)
	if _, some, err := rest.Peek(); !some {
		return r, err
	}
	r.Removes, err = j.edit(format.Layer{}, rest.Piece, nil, nil)
	return r, err
}

const (
	leastScreened = 256
	screenRate    = 0.01
	screenPages   = 1024 // of a segment
)

// writeScreened stores ascending hashes as sorted pages and, on the way, as a Bloom layer.
func (j *Job) writeScreened(hashes sorted.Source, most uint64) (pages, screen format.Layer, err error) {
	plan := bloom.Next(codec.Goal{Capacity: most, Rate: screenRate}, nil, codec.Growth{}, min(j.SegmentPages, screenPages))
	w := screenWriter{job: j, layer: emptyBloomLayer(plan, 0)}
	if w.memory, err = j.Budget.Alloc(int64(plan.Pages) * pageSize); err != nil {
		return pages, screen, err
	}
	defer w.memory.Release()
	pages, err = j.edit(format.Layer{}, func() (sorted.Run, error) {
		batch, err := hashes()
		if err == nil {
			err = w.add(batch.Values)
		}
		return batch, err
	}, nil, nil)
	if err == nil {
		err = w.endSegment()
	}
	return pages, w.layer, err
}

// screenWriter fills a Bloom layer from ascending values, which reach its segments in turn.
type screenWriter struct {
	job     *Job
	layer   format.Layer
	memory  *budget.Block
	segment int
	used    bool
}

func (w *screenWriter) add(values []uint64) error {
	for len(values) > 0 {
		_, last := w.layer.Bloom.Range(w.segment)
		n := sorted.UpTo(values, last)
		w.layer.Bloom.Add(w.memory.Data, values[:n])
		w.used, values = w.used || n > 0, values[n:]
		if len(values) == 0 {
			break
		}
		if err := w.endSegment(); err != nil {
			return err
		}
	}
	return nil
}

func (w *screenWriter) endSegment() (err error) {
	if w.used {
		w.layer.Segments[w.segment], err = w.job.writeBloom(w.layer.Bloom.Shape, w.memory.Data)
		clear(w.memory.Data)
	}
	w.segment, w.used = w.segment+1, false
	return err
}

// runSet is the net changes of some runs of one epoch, within a range of values. It is a Frozen.
type runSet struct {
	job        *Job
	runs       []format.Run
	from, last uint64
}

// setsOf returns runs as sets of changes, with one set for neighbours of the same epoch.
func (j *Job) setsOf(runs []format.Run) (sets []Frozen) {
	for len(runs) > 0 {
		n := 1
		for n < len(runs) && runs[n].Epoch == runs[0].Epoch {
			n++
		}
		sets, runs = append(sets, &runSet{job: j, runs: runs[:n], last: math.MaxUint64}), runs[n:]
	}
	return sets
}

func (s *runSet) Epoch() int64 { return s.runs[0].Epoch }

func (s *runSet) Path() string { return "a run" }

func (s *runSet) Len() int {
	var values float64
	for _, r := range s.runs {
		share := 1.0
		if !s.job.Kind.Exact { // hashes are spread evenly
			share = min(1, 1.02*float64(s.last-s.from)/float64(math.MaxUint64-r.From))
		}
		values += share * float64(format.SizeOf(r.Adds, r.Removes).Keys)
	}
	return int(min(math.Ceil(values), math.MaxInt32))
}

func (s *runSet) Each(use func(values []uint64, by int32) error) error {
	if !s.job.Kind.Mirrors {
		return s.eachNet(s.runs, use)
	}
	// Bloom pages take values in any order, so merging the runs would be wasted.
	for run := range slices.Chunk(s.runs, 1) {
		if err := s.eachNet(run, use); err != nil {
			return err
		}
	}
	return nil
}

func (s *runSet) eachNet(runs []format.Run, use func(values []uint64, by int32) error) error {
	for _, by := range []int32{format.Add, format.Remove} {
		stream := sorted.NewStream(s.net(runs, by))
		err := Drain(func() (sorted.Run, error) { return stream.Take(s.last) }, func(batch sorted.Run) error {
			return eachCopy(batch, func(values []uint64) error { return use(values, by) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func hasSide(runs []format.Run, by int32) bool {
	return slices.ContainsFunc(runs, func(r format.Run) bool { return len(side(r, by).Segments) > 0 })
}

func side(r format.Run, by int32) format.Layer {
	if by == format.Add {
		return r.Adds
	}
	return r.Removes
}

// net returns the values that runs add or remove when all is told.
func (s *runSet) net(runs []format.Run, by int32) sorted.Source {
	switch {
	case !hasSide(runs, by):
		return nil
	case !hasSide(runs, -by):
		return s.sum(runs, by, s.job.Kind.Counts)
	case s.job.Kind.Counts:
		return subtract(s.sum(runs, by, true), s.sum(runs, -by, true))
	}
	// In a set, the last change of a value stands.
	earlier, last := runs[:len(runs)-1], runs[len(runs)-1:]
	return changed(s.net(earlier, by), s.sum(last, by, false), s.sum(last, -by, false))
}

// sum merges one side of runs in a tree whose halves have about as many values.
func (s *runSet) sum(runs []format.Run, by int32, counted bool) sorted.Source {
	if len(runs) == 1 {
		return entries(s.job.Files, side(runs[0], by), max(s.from, runs[0].From))
	}
	half, inHalf, all := 1, runs[0].Values(), uint64(0)
	for _, r := range runs {
		all += r.Values()
	}
	for ; half < len(runs)-1 && 2*inHalf+runs[half].Values() < all; half++ {
		inHalf += runs[half].Values()
	}
	return sorted.Merge(sorted.NewStream(s.sum(runs[:half], by, counted)), sorted.NewStream(s.sum(runs[half:], by, counted)), counted)
}

// JoinRuns writes neighbouring runs of one epoch, none of them folding, as one.
func (j *Job) JoinRuns(runs []format.Run) (format.Run, error) {
	set := &runSet{job: j, runs: runs, last: math.MaxUint64}
	var adds uint64
	var net int64
	for _, r := range runs {
		adds, net = adds+format.SizeOf(r.Adds).Distinct, net+r.Net
	}
	joined, err := j.writeRun(runs[0].Epoch, j.tracked(set.net(runs, format.Add), adds), adds, set.net(runs, format.Remove))
	joined.Net = net
	return joined, err
}

// FoldStep folds the next range of values of some runs into the layers, and
// should rewrite about so many bytes. The runs are of one epoch, and have all come
// equally far. It returns what is left of them, which after the last step is nothing.
func (j *Job) FoldStep(layers []format.Layer, runs []format.Run, bytes int64) ([]format.Layer, []format.Run, error) {
	epoch, from := runs[0].Epoch, runs[0].From
	shape := slices.DeleteFunc(slices.Clone(layers), func(l format.Layer) bool { return l.Epoch != epoch })
	if len(shape) == 0 && j.Kind.PlannedBytes(j.Settings.Goal(), j.SegmentPages) > 0 {
		shape = append(shape, FirstBloomLayer(j.Settings.Goal(), j.SegmentPages))
	}
	last := j.Kind.foldEnd(shape, from, bytes)
	before := format.SizeOf(layers...).Keys
	j.folding = from > 0 || last < math.MaxUint64
	layers, err := j.Apply(layers, &runSet{job: j, runs: runs, from: from, last: last}, epoch)
	if err != nil || last == math.MaxUint64 {
		return layers, nil, err
	}
	rest := slices.Clone(runs)
	for i := range rest {
		r := &rest[i]
		r.Folding, r.From = true, last+1
		r.Adds.Segments, r.Removes.Segments = dropBelow(r.Adds.Segments, r.From), dropBelow(r.Removes.Segments, r.From)
		r.Screen.Segments = slices.Clone(r.Screen.Segments)
		for n := range r.Screen.Segments {
			if _, end := r.Screen.Bloom.Range(n); end < r.From {
				r.Screen.Segments[n] = format.Segment{}
			}
		}
	}
	rest[0].Net -= int64(format.SizeOf(layers...).Keys - before) // the layers now count these keys
	return layers, rest, nil
}

// evenFoldEnd is foldEnd for hashes, in at most so many steps that are a power of two.
func evenFoldEnd(from uint64, steps int64) uint64 {
	width := uint64(math.MaxUint64)
	for ; steps > 1; steps /= 2 {
		width /= 2
	}
	return from | width
}
