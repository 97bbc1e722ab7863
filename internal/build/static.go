package build

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/codec/static"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// Static keeps the keys of one load in a layer of Static pages, which are the
// smallest and cannot be changed. Later keys go to a last layer of sorted pages
// that holds their whole hashes, and so spends none of the rate.
var Static = &Kind{Name: "static", Estimates: true, defaultRate: 0.01, codecVersion: static.Version, foldBytes: 20, layering: staticLayering{}}

type staticLayering struct{}

func (staticLayering) check(r *format.Filter) error {
	rate := 0.0
	for i, l := range r.Layers {
		if l.Codec() == format.StaticPages {
			rate += l.Static.Rate()
		} else if !l.HoldsWholeValues() || i < len(r.Layers)-1 {
			return errLayer(i)
		}
		if rate > r.FPRate {
			return errLayer(i)
		}
	}
	return nil
}

// splitStatic returns the layers of Static pages, and the one of later keys, which may be empty.
func splitStatic(layers []format.Layer) (built []format.Layer, later format.Layer) {
	if last := len(layers) - 1; last >= 0 && layers[last].Codec() == format.SortedPages {
		return slices.Clip(layers[:last]), layers[last]
	}
	return slices.Clip(layers), later
}

func joinStatic(built []format.Layer, later format.Layer) []format.Layer {
	if len(later.Segments) == 0 {
		return built
	}
	return append(built, later)
}

type staticChanges struct{ *sortedChanges }

func (staticLayering) collect(s Space, _ format.Settings, _ []format.Layer, count int) (changes, error) {
	return staticChanges{s.newSortedChanges(count)}, nil
}

func (c staticChanges) apply(j *Job, layers []format.Layer, _ int64) (_ []format.Layer, err error) {
	if c.len() == 0 {
		return layers, nil
	}
	built, later := splitStatic(layers)
	adds := j.tracked(c.netAdds(), c.adds.len())
	if c.isLoad && len(built) == 0 {
		// The load also takes in the keys that were added before it.
		all := sorted.Merge(sorted.NewStream(adds), sorted.NewStream(entries(j.Files, later, 0)), false)
		l, err := j.buildStatic(all, c.adds.len()+format.SizeOf(later).Distinct)
		return []format.Layer{l}, err
	}
	for _, l := range built {
		adds = judged(adds, j.Files.Counter(l), onlyNew)
	}
	later, err = j.edit(later, adds, nil, nil)
	return joinStatic(built, later), err
}

// staticSlice is some values on their way to pages.
type staticSlice struct {
	values  []uint64
	pages   []byte
	builder *static.Builder
	built   chan struct{}
}

// buildStatic makes a layer of at most so many ascending hashes. Each core solves
// a slice of them. Slices are long, since the last page of each is part empty.
func (j *Job) buildStatic(hashes sorted.Source, most uint64) (format.Layer, error) {
	l := format.Layer{Static: static.ShapeFor(j.Settings.Goal().Budget())}
	length := int(min(most, uint64(min(max(j.Budget.Total()/128, 32<<10), 4<<20))))
	count := min(j.Budget.Builders()+1, int((most+uint64(length)-1)/uint64(length)))
	segmentBytes := max(j.SegmentPages/2, 4) * pageSize
	memory, err := j.Budget.Alloc(int64(segmentBytes + 8*count*length))
	if err != nil {
		return l, err
	}
	defer memory.Release()
	free, full := make(chan *staticSlice, count), make(chan *staticSlice, count)
	for i := range count {
		free <- &staticSlice{values: osfs.Words(memory.Data[segmentBytes:])[i*length:][:0:length], builder: static.NewBuilder(l.Static)}
	}
	out := &segmentCutter{job: j, write: j.writeStatic, pages: memory.Data[:0:segmentBytes]}
	group, ctx := errgroup.WithContext(j.Ctx)
	group.Go(func() error {
		defer close(full)
		return cutSlices(ctx, hashes, free, func(s *staticSlice) {
			s.built = make(chan struct{})
			full <- s
			group.Go(func() error {
				defer close(s.built)
				s.pages = s.builder.Append(s.pages[:0], s.values)
				return nil
			})
		})
	})
	group.Go(func() error {
		for s := range full {
			<-s.built
			for page := range slices.Chunk(s.pages, pageSize) {
				if err := out.add((*static.Page)(page)); err != nil {
					return err
				}
			}
			free <- s
		}
		return out.cut(len(out.pages))
	})
	err = group.Wait()
	return l.With(out.segments), err
}

// cutSlices fills free slices from a source, and passes each to use.
func cutSlices(ctx context.Context, source sorted.Source, free <-chan *staticSlice, use func(*staticSlice)) error {
	var s *staticSlice
	err := Drain(source, func(batch sorted.Run) error {
		for values := batch.Values; len(values) > 0; {
			if s == nil {
				select {
				case s = <-free:
					s.values = s.values[:0]
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			}
			n := min(len(values), cap(s.values)-len(s.values))
			s.values, values = append(s.values, values[:n]...), values[n:]
			if len(s.values) == cap(s.values) {
				use(s)
				s = nil
			}
		}
		return nil
	})
	if err == nil && s != nil {
		use(s)
	}
	return err
}

func (j *Job) writeStatic(pages []byte) (format.Segment, error) {
	return j.writeIndexed(format.StaticPages, pages, func(page *static.Page) (first, distinct, total uint64) {
		return static.First(page), uint64(static.Count(page)), uint64(static.Count(page))
	})
}

// Static pages cannot be laid over each other, so a union keeps each layer, and their rates add up.
func (staticLayering) join(j *Job, layers []format.Layer, source Contents) (_ []format.Layer, err error) {
	built, later := splitStatic(layers)
	theirs, theirLater := splitStatic(source.Layers)
	if j.Kind.Rate(slices.Concat(built, theirs)) > j.Settings.Goal().Budget() {
		return nil, fmt.Errorf("%w: two Static filters together would pass the false-positive rate; build one from all the keys", ErrFull)
	}
	for _, from := range theirs {
		j.Progress.Expect(int64(format.SizeOf(from).Distinct))
		copied := from.With(slices.Clone(from.Segments))
		for i, s := range from.Segments {
			err := j.Budget.Building(j.Ctx, s.Pages*pageSize, func(pages []byte) (err error) {
				if err = j.Files.Read(s, 0, pages); err == nil {
					copied.Segments[i], err = j.writeStatic(pages)
				}
				return err
			})
			if err != nil {
				return nil, err
			}
			j.Progress.Step(int64(s.Distinct))
		}
		built = append(built, copied)
	}
	if later, err = j.edit(later, j.tracked(entries(j.Files, theirLater, 0), format.SizeOf(theirLater).Distinct), nil, nil); err != nil {
		return nil, err
	}
	return j.ApplyRest(joinStatic(built, later), source)
}

func (staticLayering) foldEnd(layers []format.Layer, from uint64, bytes int64) uint64 {
	_, later := splitStatic(layers)
	return evenFoldEnd(from, format.SizeOf(later).Bytes/bytes)
}

func (staticLayering) Measure(l format.Layer) (uint64, float64) {
	if l.Codec() != format.StaticPages {
		return 0, 0
	}
	return format.SizeOf(l).Distinct, l.Static.Rate()
}

// Predict takes the capacity to be loaded, and the keys past it to be added later.
func (staticLayering) Predict(goal codec.Goal, keys uint64) (pageBytes, rate float64) {
	loaded, shape := min(cmp.Or(goal.Capacity, keys), keys), static.ShapeFor(goal.Budget())
	return math.Ceil(float64(loaded)*shape.BitsPerValue()/8/(pageSize+format.SumSize))*pageSize + SortedBytes(keys-loaded, math.MaxUint64), shape.Rate()
}

func (staticLayering) PlannedBytes(codec.Goal, int) int64 { return 0 }

func (staticLayering) maxKeys(goal codec.Goal) uint64 { return goal.MaxKeys() }
