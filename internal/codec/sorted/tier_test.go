package sorted

import (
	"testing"

	"github.com/filterstore/filterstore/internal/codec"
)

// A change here keeps new filters from being joined with stored ones of the same settings.
func TestFirstUniverseIsPinned(t *testing.T) {
	for goal, want := range map[codec.Goal]uint64{
		{Capacity: 1000, Rate: 0.01}: 111_223,
		{Capacity: 50e6, Rate: 1e-3}: 55_558_868_234,
		{Capacity: 5e9, Rate: 1e-6}:  5_907_680_770_434_842,
		{Rate: 0.01}:                 524_288,
	} {
		if first, _ := NextTier(goal, nil, codec.Growth{}); first.Universe != want {
			t.Errorf("%+v: a universe of %d, want %d", goal, first.Universe, want)
		}
	}
}
