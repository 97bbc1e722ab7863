package bloom

import (
	"math"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/codec"
)

// Layer is a shape, and how far it may be filled.
type Layer struct {
	Shape
	Limit uint64  `json:"limit"` // keys in each segment, as Shape.Keys estimates them
	Rate  float64 `json:"rate"`  // not exceeded while every segment is within Limit
}

// Capacity is the number of keys that the layer is good for.
func (l Layer) Capacity() uint64 { return l.Limit * uint64(l.Segments) }

// luck is the margin, in standard deviations of a segment's key count, between
// Limit and the count at which the expected rate is Rate. It covers keys that
// happen to fall badly, which matters in small filters.
const luck = 3

// Next plans the layer that follows the given ones, in segments of at most maxPages.
// It fills in now.Spent and now.Held itself.
func Next(goal codec.Goal, layers []Layer, now codec.Growth, maxPages int) Layer {
	for _, l := range layers {
		now.Spent += l.Rate
		now.Held += l.Capacity()
	}
	capacity, target := goal.Next(now)
	keys := float64(capacity)
	if goal.Fixed {
		keys /= 1 - target/4 // false positives are accepted without being counted
	}

	// More lines need fewer bits at low rates, but each is a cache miss.
	shape, perPage := Shape{Segments: 1}, 0.0
	for lines := 1; lines <= MaxLines; lines *= 2 {
		n := keysPerPage(lines, target)
		if n <= 1.02*perPage {
			break
		}
		shape.Lines, perPage = lines, n
	}
	for spread := 1.5; ; shape.Segments, spread = 2*shape.Segments, 5 {
		// One segment past its limit starts a whole layer, so leave room for
		// the unequal shares of many segments, or the estimate's error in one.
		n := keys / float64(shape.Segments)
		n += spread * math.Sqrt(n)
		if pages := math.Ceil((n + luck*math.Sqrt(n)) / perPage); pages <= float64(maxPages) {
			shape.Pages = int(pages)
			break
		}
	}
	root := (math.Sqrt(luck*luck+4*float64(shape.Pages)*perPage) - luck) / 2
	return Layer{Shape: shape, Limit: uint64(root * root), Rate: target}
}

// Trim lowers the limit, which frees the part of the rate that the layer has not used.
func (l Layer) Trim(limit uint64) Layer {
	n := float64(limit)
	l.Limit, l.Rate = limit, min(l.Rate, l.SegmentRate(n+luck*math.Sqrt(n)))
	return l
}

// Keys estimates the distinct keys in a segment from its set bits.
// A saturated segment gives math.MaxUint32, which is above any limit.
func (s Shape) Keys(setBits uint64) uint64 {
	all := float64(s.Pages) * PageSize * 8
	if all-float64(setBits) < LineSize {
		return math.MaxUint32
	}
	return uint64(math.Round(-all / float64(8*s.Lines) * math.Log1p(-float64(setBits)/all)))
}

// SegmentRate is the expected false-positive rate of a segment that holds so many keys.
func (s Shape) SegmentRate(keys float64) float64 { return pageRate(s.Lines, keys/float64(s.Pages)) }

type inverse struct{ target, keys float64 }

// lastInverse saves most searches, which take a fair part of a small merge's time.
var lastInverse [MaxLines + 1]atomic.Pointer[inverse]

// keysPerPage inverts pageRate.
func keysPerPage(lines int, target float64) float64 {
	if last := lastInverse[lines].Load(); last != nil && last.target == target {
		return last.keys
	}
	low, high := 1e-3, 1e5
	for high > 1.0001*low {
		if mid := math.Sqrt(low * high); pageRate(lines, mid) <= target {
			low = mid
		} else {
			high = mid
		}
	}
	lastInverse[lines].Store(&inverse{target, low})
	return low
}

// pageRate averages the rate of a page over the Poisson distribution of its keys.
func pageRate(lines int, mean float64) float64 {
	if mean <= 0 {
		return 0
	}
	// The terms are so smooth that two samples a standard deviation suffice.
	deviation := math.Sqrt(mean)
	step := max(1, math.Floor(deviation/2))
	var sum, weights float64
	for n := max(0, math.Floor(mean-8*deviation)); n < mean+14*deviation+20; n += step {
		logFactorial, _ := math.Lgamma(n + 1)
		weight := math.Exp(n*math.Log(mean) - mean - logFactorial)
		sum += weight * math.Pow(lineRate(lines, n), float64(lines))
		weights += weight
	}
	return sum / weights
}

// lineRate is the chance that eight given bits of one line are set by the n
// keys of its page: inclusion and exclusion over the bits that stay clear.
func lineRate(lines int, n float64) float64 {
	share := float64(lines) / (PageSize / LineSize)
	sum, choose, spared := 0.0, 1.0, 1.0
	for j := 0.0; j <= 8; j++ {
		sum += choose * math.Exp(n*math.Log1p(share*(spared-1)))
		choose *= -(8 - j) / (j + 1)
		spared *= 63.0 / 64
	}
	return max(sum, 0)
}
