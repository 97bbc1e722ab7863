package cli

import (
	"errors"
	"fmt"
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
