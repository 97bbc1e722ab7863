package filterstore

import (
	"cmp"
	"errors"
	"math"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/record"
)

// Sizing is what a filter is expected to cost and to give.
type Sizing struct {
	Bytes      int64   // on disk
	BitsPerKey float64 // Bytes over the number of keys
	FPRate     float64 // expected; the configured rate is a ceiling above it
}

// Plan sizes a Bloom or Counting filter at its capacity. With a TTL, it sizes
// the three half-windows that are kept, each as if it held the whole capacity.
func Plan(cfg Config) (Sizing, error) {
	settings, err := cfg.settings()
	switch {
	case err != nil:
		return Sizing{}, err
	case settings.Kind == record.Exact:
		return Sizing{}, errors.New("the size of an Exact filter depends on how its numbers are spread: use PlanExact")
	case cfg.Capacity == 0:
		return Sizing{}, errors.New("a plan needs a capacity")
	}
	return predict(settings, cfg.Capacity), nil
}

// PlanExact sizes an Exact filter of count numbers spread at random over a
// range of span numbers; 0 means all of uint64. Clustered numbers take less.
func PlanExact(count, span uint64) Sizing {
	return sizing(sortedBytes(count, max(cmp.Or(span, math.MaxUint64), count)), count, 0)
}

// PredictRate returns the false-positive rate expected of a filter that has
// been given so many distinct keys, growth included.
func PredictRate(cfg Config, keys uint64) (float64, error) {
	settings, err := cfg.settings()
	if err != nil || settings.Kind == record.Exact {
		return 0, err
	}
	if keys > maxKeys(settings) {
		return 0, ErrFull
	}
	return predict(settings, keys).FPRate, nil
}

// predict fills one layer after another, as merges would.
func predict(s record.Settings, keys uint64) Sizing {
	var (
		goal      = s.Goal()
		layers    []bloom.Layer
		tiers     []sorted.Tier
		bytes, fp = 0.0, codec.CollisionRate(keys)
	)
	for left := keys; left > 0; {
		n := left
		if s.Kind == record.Bloom {
			l := bloom.Next(goal, layers, codec.Growth{}, record.MaxPages)
			layers, n = append(layers, l), min(left, l.Capacity())
			bytes += float64(l.Bytes())
			fp += l.SegmentRate(float64(n) / float64(l.Segments))
		} else {
			if t, ok := sorted.NextTier(goal, tiers, codec.Growth{}); ok {
				tiers, n = append(tiers, t), min(left, t.Limit)
			}
			t := tiers[len(tiers)-1]
			bytes += sortedBytes(n, t.Universe)
			fp += t.Rate(n)
		}
		left -= n
	}
	sets := float64(max(goal.Shares, 1))
	return sizing(sets*bytes, keys, sets*fp)
}

func sortedBytes(count, span uint64) float64 {
	if count == 0 {
		return 0
	}
	return math.Ceil(float64(count)*sorted.BitsPerValue(float64(count), float64(span))/8/pageSize) * pageSize
}

func sizing(pageBytes float64, keys uint64, fpRate float64) Sizing {
	bytes := pageBytes * (pageSize + sumSize) / pageSize
	return Sizing{Bytes: int64(min(bytes, 1<<62)), BitsPerKey: 8 * bytes / float64(max(keys, 1)), FPRate: fpRate}
}

// maxKeys is the count at which a filter refuses new keys.
func maxKeys(s record.Settings) uint64 {
	switch {
	case s.Fixed:
		return s.Capacity
	case s.Kind == record.Exact:
		return math.MaxInt64
	case s.RateYields:
		return codec.MostKeys
	case s.Kind == record.Counting:
		return sorted.MaxTierKeys(s.Goal())
	}
	return s.Goal().MaxKeys()
}
