package build

import (
	"cmp"
	"context"
	"slices"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/format"
)

// Bloom keeps the bits of hashes in layers of Bloom pages. Values fill each layer
// up to its limit, and the rest go on to the next. fill.go has how a layer is
// filled, and stage.go how a load saves scratch space.
var Bloom = &Kind{
	Name: "bloom", Expires: true, Estimates: true, Mirrors: true,
	defaultRate: 0.01, codecVersion: bloom.Version, foldBytes: 24, layering: bloomLayering{},
}

type bloomLayering struct{}

func (bloomLayering) check(r *format.Filter) error {
	spent := map[int64]float64{}
	for i, l := range r.Layers {
		spent[l.Epoch] += l.Bloom.Rate
		if l.Codec() != format.BloomPages || spent[l.Epoch] > r.FPRate {
			return errLayer(i)
		}
	}
	return nil
}

func (bloomLayering) collect(s Space, settings format.Settings, layers []format.Layer, count int) (changes, error) {
	return s.newBloomChanges(settings, layers, count)
}

// FirstBloomLayer returns the empty first layer of a Bloom filter with a stated capacity.
func FirstBloomLayer(goal codec.Goal, segmentPages int) format.Layer {
	return emptyBloomLayer(bloom.Next(goal, nil, codec.Growth{}, segmentPages), 0)
}

func emptyBloomLayer(plan bloom.Layer, epoch int64) format.Layer {
	return format.Layer{Epoch: epoch, Bloom: plan, Segments: make([]format.Segment, plan.Segments)}
}

func (bloomLayering) join(j *Job, layers []format.Layer, source Contents) (_ []format.Layer, err error) {
	if layers, err = j.joinBloomLayers(layers, source.Layers...); err != nil {
		return nil, err
	}
	return j.ApplyRest(layers, source)
}

// joinBloomLayers joins layers with others, and makes the result fit the filter's rate.
func (j *Job) joinBloomLayers(layers []format.Layer, others ...format.Layer) (_ []format.Layer, err error) {
	for _, from := range others {
		if layers, err = j.pruned(j.joinBloomLayer(layers, from)); err != nil {
			return nil, err
		}
	}
	promised := func() (most float64) {
		sums := map[int64]float64{}
		for _, l := range layers {
			sums[l.Epoch] += l.Bloom.Rate
			most = max(most, sums[l.Epoch])
		}
		return most
	}
	if promised() < j.Settings.Goal().Budget() {
		return layers, nil
	}
	for i, l := range layers {
		layers[i].Bloom = l.Bloom.Trim(fullest(l)) // closes the layer, which frees the rate that it has not used
	}
	return layers, j.checkJoinedRate(promised())
}

// joinBloomLayer ORs a layer into one of its shape that has room, or else keeps it apart.
func (j *Job) joinBloomLayer(layers []format.Layer, from format.Layer) ([]format.Layer, error) {
	for i, l := range layers {
		if l.Epoch != from.Epoch || l.Bloom.Shape != from.Bloom.Shape {
			continue
		}
		joined, err := j.or(l, from)
		if err != nil {
			return nil, err
		}
		if from.Bloom.Limit > l.Bloom.Limit {
			joined.Bloom = from.Bloom
		}
		if fullest(joined) <= joined.Bloom.Limit {
			layers[i] = joined
			return layers, nil
		}
	}
	copied, err := j.or(emptyBloomLayer(from.Bloom, from.Epoch), from)
	return append(layers, copied), err
}

func fullest(l format.Layer) uint64 {
	return slices.MaxFunc(l.Segments, func(a, b format.Segment) int { return cmp.Compare(a.Distinct, b.Distinct) }).Distinct
}

// or returns l with the bits of another layer of its shape.
func (j *Job) or(l, from format.Layer) (format.Layer, error) {
	size, segments := l.Bloom.Pages*pageSize, slices.Clone(l.Segments)
	j.Progress.Expect(l.Bloom.Bytes())
	err := j.Budget.InParallel(j.Ctx, len(segments), func(ctx context.Context, i int) error {
		defer j.Progress.Step(int64(size))
		if from.Segments[i].File == 0 {
			return nil
		}
		return j.Budget.Building(ctx, size, func(pages []byte) (err error) {
			if err := j.Files.Read(from.Segments[i], 0, pages); err != nil {
				return err
			}
			if err := j.orInto(pages, segments[i]); err != nil {
				return err
			}
			segments[i], err = j.writeBloom(l.Bloom.Shape, pages)
			return err
		})
	})
	return l.With(segments), err
}

func (j *Job) orInto(pages []byte, s format.Segment) error {
	const readPages = 256
	buffer := make([]byte, min(readPages, s.Pages)*pageSize)
	for first := 0; first < s.Pages; first += readPages {
		own := buffer[:min(readPages, s.Pages-first)*pageSize]
		if err := j.Files.Read(s, first, own); err != nil {
			return err
		}
		bloom.Or(pages[first*pageSize:][:len(own)], own)
	}
	return nil
}

// A step takes whole segments of the last layer, which is the one that grows.
func (bloomLayering) foldEnd(layers []format.Layer, from uint64, bytes int64) uint64 {
	if len(layers) == 0 {
		return evenFoldEnd(from, 1)
	}
	last := layers[len(layers)-1].Bloom
	return evenFoldEnd(from, min(int64(last.Segments), last.Bytes()/bytes))
}

func (bloomLayering) Measure(l format.Layer) (capacity uint64, rate float64) {
	for _, s := range l.Segments {
		rate += l.Bloom.SegmentRate(float64(s.Distinct)) / float64(len(l.Segments))
	}
	return l.Bloom.Capacity(), rate
}

// Predict fills one layer after another, as merges would.
func (bloomLayering) Predict(goal codec.Goal, keys uint64) (pageBytes, rate float64) {
	var layers []bloom.Layer
	for left := keys; left > 0; {
		l := bloom.Next(goal, layers, codec.Growth{}, format.MaxPages)
		n := min(left, l.Capacity())
		layers, left = append(layers, l), left-n
		pageBytes, rate = pageBytes+float64(l.Bytes()), rate+l.SegmentRate(float64(n)/float64(l.Segments))
	}
	return pageBytes, rate
}

func (bloomLayering) PlannedBytes(goal codec.Goal, segmentPages int) int64 {
	if goal.Capacity == 0 {
		return 0
	}
	return bloom.Next(goal, nil, codec.Growth{}, segmentPages).Bytes()
}

func (bloomLayering) maxKeys(goal codec.Goal) uint64 { return goal.MaxKeys() }
