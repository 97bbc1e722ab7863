package sorted

import (
	"math"
	"math/bits"

	"github.com/filterstore/filterstore/internal/codec"
)

// Tier is one layer of a Counting filter: a multiset of prefixes of hashes. Each
// tier has longer prefixes than the one before, so a removal can always take the
// longest match: whatever key that entry stood for, the shorter entry that is
// left behind matches it too.
type Tier struct {
	Universe uint64 `json:"universe"` // the number of possible prefixes
	Limit    uint64 `json:"limit"`    // of distinct entries
}

// Prefix returns what the tier stores of a hash.
func (t Tier) Prefix(hash uint64) uint64 {
	prefix, _ := bits.Mul64(hash, t.Universe)
	return prefix
}

// Rate is the false-positive rate of so many distinct entries.
func (t Tier) Rate(distinct uint64) float64 { return float64(distinct) / float64(t.Universe) }

// Nests reports whether t's entries are prefixes of those of a longer tier.
func (t Tier) Nests(longer Tier) bool {
	return longer.Universe > t.Universe && longer.Universe%t.Universe == 0 &&
		bits.OnesCount64(longer.Universe/t.Universe) == 1
}

// Shift is how many bits longer the prefixes of a tier are in which t nests.
func (t Tier) Shift(longer Tier) uint {
	return uint(bits.TrailingZeros64(longer.Universe / t.Universe))
}

// NextTier plans the tier that follows the given ones, and fills in now.Spent and
// now.Held itself. It reports false if the last already holds all but one bit of
// the hash; that one then takes the rest, up to MaxTierKeys.
//
// All universes of one goal differ by powers of two, so any two filters with
// the same settings can be joined.
func NextTier(goal codec.Goal, tiers []Tier, now codec.Growth) (Tier, bool) {
	const longest = 1 << 63
	universe := uint64(1)
	if goal.Capacity > 0 {
		capacity, target := goal.Next(codec.Growth{})
		universe = uint64(math.Ceil(float64(capacity+1) / target))
	}
	for _, t := range tiers {
		if t.Universe >= longest {
			return Tier{}, false
		}
		now.Spent += t.Rate(t.Limit)
		now.Held += t.Limit
		universe = 2 * t.Universe
	}
	capacity, target := goal.Next(now)
	for universe < longest && float64(universe)*target < float64(capacity) {
		universe *= 2
	}
	return Tier{Universe: universe, Limit: uint64(float64(universe) * target)}, true
}

// MaxTierKeys is the count past which even the longest tier would break the rate.
func MaxTierKeys(goal codec.Goal) uint64 { return goal.MaxKeys() / 2 }
