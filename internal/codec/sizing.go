package codec

import (
	"fmt"
	"math"
)

// MaxCapacity is the most keys that a filter can be planned for.
const MaxCapacity = 100_000_000_000

// MostKeys is the most keys that a filter with false positives can grow to.
const MostKeys = 1 << 40

const (
	values      = 1 << 64 // distinct hashes: n keys collide with a stranger at rate n/values
	fewestKeys  = 1 << 16 // the lowest rate leaves room for this many
	smallestLot = 2048    // keys in a layer that nobody sized
	ceiling     = 0.5     // looser rates save next to nothing and spoil estimates
)

// Goal is what a filter was asked to do.
type Goal struct {
	Capacity uint64 // 0 when unknown
	Rate     float64
	Fixed    bool
	Shares   int // sets of layers that divide Rate among them; 0 means 1
}

func (g Goal) shares() float64 { return float64(max(g.Shares, 1)) }

// lowest is the rate below which keys with equal hashes would take too much of it.
func (g Goal) lowest() float64 {
	return 4 * g.shares() * float64(max(g.Capacity, fewestKeys)) / values
}

// Lowest returns the lowest rate that the goal's capacity allows, rounded up to two digits.
func (g Goal) Lowest() float64 {
	perStep := math.Pow10(1 - int(math.Floor(math.Log10(g.lowest()))))
	return (math.Floor(g.lowest()*perStep) + 1) / perStep
}

// Check refuses a goal that no filter can keep.
func (g Goal) Check() error {
	switch {
	case g.Capacity > MaxCapacity:
		return fmt.Errorf("a capacity of %d is above the limit of %d keys", g.Capacity, uint64(MaxCapacity))
	case g.Rate < g.lowest():
		return fmt.Errorf("a false-positive rate of %g cannot be kept with 64-bit hashes: the lowest at this capacity is %.2g", g.Rate, g.Lowest())
	}
	return nil
}

// collisions is the part of the rate set aside for keys with equal hashes.
func (g Goal) collisions() float64 {
	own := g.Rate / g.shares()
	share := own / 4
	if g.Capacity > 0 {
		share = max(own/16, 2*float64(g.Capacity)/values)
	}
	return min(share, MostKeys/float64(values))
}

// MaxKeys is the count past which equal hashes alone would break the rate.
func (g Goal) MaxKeys() uint64 { return uint64(g.collisions() * values) }

// Budget is what the rates of all layers may add up to.
func (g Goal) Budget() float64 { return min(g.Rate/g.shares()-g.collisions(), ceiling) }

// Growth describes a filter that needs another layer.
type Growth struct {
	Spent    float64 // the rates of its layers, summed; 0 before the first
	Held     uint64  // the keys that they are good for
	Incoming uint64  // distinct keys that wait for room
	Complete bool    // Incoming is a whole data set, not the start of a stream
}

// Next returns the capacity and the rate of the next layer.
func (g Goal) Next(now Growth) (capacity uint64, rate float64) {
	budget := g.Budget()
	withMargin := now.Incoming + now.Incoming/50
	switch {
	case now.Spent > 0:
		return max(step(now.Held), withMargin, smallestLot), (budget - now.Spent) / 3
	case g.Capacity > 0:
		return g.Capacity, 0.9 * budget
	case now.Complete:
		return max(withMargin, smallestLot), 0.9 * budget
	default:
		return max(now.Incoming+step(now.Incoming), smallestLot), 0.5 * budget
	}
}

// step trades layers, which slow lookups, against disk that may stay unused.
func step(held uint64) uint64 {
	switch {
	case held < 1<<19:
		return 4 * held
	case held < 1<<26:
		return 2 * held
	case held < 1<<30:
		return held
	default:
		return held / 2
	}
}

// CollisionRate is the rate at which a stranger has the same hash as one of n keys.
func CollisionRate(n uint64) float64 { return float64(n) / values }
