package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/filterstore/filterstore"
)

// forceHelp describes --force for every subcommand that has --replace.
const forceHelp = "let --replace empty the filter, or shrink it by more than half"

var errForceAlone = errors.New("--force goes with --replace")

// refuseShrink keeps a failed export from wiping out a good filter. It judges
// a source of newCount keys that is about to replace a filter of oldCount.
func refuseShrink(source string, newCount, oldCount uint64) error {
	switch {
	case newCount == 0:
		return fmt.Errorf("%s is empty, so nothing was replaced; add --force if the filter is to be empty", source)
	case 2*newCount < oldCount:
		return fmt.Errorf("%s has %s and the filter %s, so nothing was replaced; add --force to shrink it by more than half",
			source, counted(newCount, "key"), commas(oldCount))
	}
	return nil
}

// countBefore returns the keys in a filter that is to be replaced. One that is
// damaged counts as empty, since replacing it is the cure.
func countBefore(stats func() (filterstore.Stats, error)) (uint64, error) {
	s, err := stats()
	if errors.Is(err, filterstore.ErrCorrupt) {
		return 0, nil
	}
	return s.Count, err
}

// refusingShrink returns a context under which replacing a local filter is subject to refuseShrink.
func refusingShrink(ctx context.Context, source string, old *filterstore.Filter) (context.Context, error) {
	oldCount, err := countBefore(old.Stats)
	approve := func(o filterstore.Outcome) error { return refuseShrink(source, o.Count, oldCount) }
	return filterstore.WithApproval(ctx, approve), err
}
