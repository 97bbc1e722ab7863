package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/units"
)

const forceRemovalHelp = "remove from a counting filter even if other keys are likely to go too"

func (a *app) removeCommand() *cobra.Command {
	var flags keyFlags
	var force bool
	cmd := &cobra.Command{
		Use:   "remove STORE NAME [FILE...]",
		Short: "Remove keys from an exact or counting filter",
		Long: `Remove the keys in FILEs, or in standard input; if any of it cannot be read,
nothing changes.

A counting filter may mistake a key that was never added for another, and remove
that one. At the default rate this is a one-in-a-billion chance. At a looser rate,
a removal that is likely to lose other keys is refused.`,
		Example:           `  filterstore remove ./store optout withdrawn.txt`,
		Args:              takes(2, anyNumber),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.change(&flags, args[0], args[1], nil, orStdin(args[2:]), force)
		},
	}
	flags.register(cmd)
	flags.registerRegion(cmd)
	cmd.Flags().BoolVar(&force, "force", false, forceRemovalHelp)
	return cmd
}

// refuseRiskyRemoval protects a filter whose rate is looser than the default from a removal that is likely to lose other keys.
func refuseRiskyRemoval(name string, cfg filterstore.Config, o filterstore.Outcome) error {
	const tolerated = 0.001
	if o.Risk <= tolerated {
		return nil
	}
	rate := cfg.FPRate
	cfg.FPRate = filterstore.LowRate
	byDefault, err := cfg.Resolve()
	if err != nil || rate <= byDefault.FPRate {
		return err
	}
	return fmt.Errorf("nothing was changed: %q does not hold %s of the keys to remove, so the input has keys that were never added or are removed already. "+
		"At the filter's rate of %v, the chance that such keys take others with them is %.3g%%.\n"+
		"Remove only keys that were added, or add --force to accept the loss", name, commas(o.Missing), units.Rate(rate), 100*o.Risk)
}
