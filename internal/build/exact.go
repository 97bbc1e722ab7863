package build

import (
	"math"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// Exact keeps the numbers themselves, in one layer of sorted pages.
var Exact = &Kind{Name: "exact", Removes: true, Exact: true, codecVersion: sorted.Version, foldBytes: 8, layering: exactLayering{}}

type exactLayering struct{}

func (exactLayering) check(r *format.Filter) error {
	for i, l := range r.Layers {
		if i > 0 || !l.HoldsWholeValues() {
			return errLayer(i)
		}
	}
	return nil
}

func onlyLayer(layers []format.Layer) format.Layer {
	if len(layers) == 0 {
		return format.Layer{}
	}
	return layers[0]
}

type exactChanges struct{ *sortedChanges }

func (exactLayering) collect(s Space, _ format.Settings, _ []format.Layer, count int) (changes, error) {
	return exactChanges{s.newSortedChanges(count)}, nil
}

func (c exactChanges) apply(j *Job, layers []format.Layer, _ int64) ([]format.Layer, error) {
	if c.len() == 0 {
		return layers, nil
	}
	removes, err := c.netRemoves(j)
	if err != nil {
		return nil, err
	}
	defer removes.close()
	return j.editExact(layers, j.tracked(c.netAdds(), c.adds.len()), j.tracked(removes.source(), removes.len()))
}

func (j *Job) editExact(layers []format.Layer, adds, removes sorted.Source) ([]format.Layer, error) {
	var offered, missing uint64
	counted := sorted.NewStream(removes)
	l, err := j.edit(onlyLayer(layers), adds, func() (sorted.Run, error) {
		batch, err := counted.Take(math.MaxUint64)
		offered += uint64(len(batch.Values))
		return batch, err
	}, func(batch sorted.Run) error {
		missing += uint64(len(batch.Values))
		return nil
	})
	j.Removed, j.Missing = j.Removed+offered-missing, j.Missing+missing
	return []format.Layer{l}, err
}

func (exactLayering) join(j *Job, layers []format.Layer, source Contents) ([]format.Layer, error) {
	return j.withMembers(source, func(members sorted.Source) ([]format.Layer, error) { return j.editExact(layers, members, nil) })
}

// Intersect returns the layers of an Exact filter without the numbers that the source lacks.
func (j *Job) Intersect(layers []format.Layer, source Contents) ([]format.Layer, error) {
	return j.withMembers(source, func(members sorted.Source) ([]format.Layer, error) {
		return j.editExact(layers, nil, subtract(entries(j.Files, onlyLayer(layers), 0), members))
	})
}

// Subtract returns the layers of an Exact filter without the numbers that the source has.
func (j *Job) Subtract(layers []format.Layer, source Contents) ([]format.Layer, error) {
	return j.withMembers(source, func(members sorted.Source) ([]format.Layer, error) { return j.editExact(layers, nil, members) })
}

func (j *Job) withMembers(source Contents, use func(members sorted.Source) ([]format.Layer, error)) ([]format.Layer, error) {
	o, err := NewOverlay(j.Space, source.Pending)
	if err != nil {
		return nil, err
	}
	defer o.Close()
	count := format.SizeOf(source.Layers...).Distinct
	for _, r := range source.Runs {
		count += r.Values()
	}
	for _, c := range o.sets {
		count += c.adds.len()
	}
	return use(j.tracked(o.Over(Stored(j.Files, source.Layers, source.Runs, 0)), count))
}

// Stored reads the numbers in the layers and runs of an Exact filter, from a given one on.
func Stored(files Reader, layers []format.Layer, runs []format.Run, from uint64) sorted.Source {
	numbers := entries(files, onlyLayer(layers), from)
	for _, r := range runs {
		start := max(from, r.From)
		numbers = changed(numbers, entries(files, r.Adds, start), entries(files, r.Removes, start))
	}
	return numbers
}

// changed returns a set less removes and plus adds.
func changed(set, adds, removes sorted.Source) sorted.Source {
	return sorted.Merge(sorted.NewStream(subtract(set, removes)), sorted.NewStream(adds), false)
}

// Overlay is the pending changes of an Exact filter, sorted. It needs nothing of the store once it is made.
type Overlay struct{ sets []*sortedChanges }

// NewOverlay sorts sets of changes, which are given oldest first.
func NewOverlay(s Space, sets []Frozen) (*Overlay, error) {
	s.NewScratch = func() *osfs.Scratch { return new(osfs.Scratch) } // nameless files may outlast the store
	o := new(Overlay)
	for _, set := range sets {
		c, err := s.sortChanges(set)
		if err != nil {
			o.Close()
			return nil, err
		}
		o.sets = append(o.sets, c)
	}
	return o, nil
}

// Over returns stored numbers with the changes made.
func (o *Overlay) Over(numbers sorted.Source) sorted.Source {
	for _, c := range o.sets {
		numbers = changed(numbers, c.adds.source(), c.removes.source())
	}
	return numbers
}

// Close frees the overlay's memory and files.
func (o *Overlay) Close() {
	for _, c := range o.sets {
		c.close()
	}
}

// Numbers are not spread evenly, so a step ends where a segment does.
func (exactLayering) foldEnd(layers []format.Layer, from uint64, bytes int64) uint64 {
	for i, s := range dropBelow(onlyLayer(layers).Segments, from) {
		if i > 0 && bytes <= 0 {
			return s.First - 1
		}
		bytes -= int64(s.Pages) * pageSize
	}
	return math.MaxUint64
}

func (exactLayering) Measure(format.Layer) (uint64, float64) { return 0, 0 }

func (exactLayering) Predict(_ codec.Goal, keys uint64) (float64, float64) {
	return SortedBytes(keys, math.MaxUint64), 0
}

func (exactLayering) PlannedBytes(codec.Goal, int) int64 { return 0 }

func (exactLayering) maxKeys(codec.Goal) uint64 { return math.MaxInt64 }

// SortedBytes is the size of the sorted pages of so many values, spread at random over a range.
func SortedBytes(count, span uint64) float64 {
	if count == 0 {
		return 0
	}
	return math.Ceil(float64(count)*sorted.BitsPerValue(float64(count), float64(span))/8/pageSize) * pageSize
}
