package cli

import "github.com/spf13/cobra"

func (a *app) removeCommand() *cobra.Command {
	var flags keyFlags
	cmd := &cobra.Command{
		Use:   "remove STORE NAME [FILE...]",
		Short: "Remove keys from an exact or counting filter",
		Long: `Remove the keys in FILEs, or in standard input; if any of it cannot be read,
nothing changes.

From a counting filter, remove only keys that were added: one that was not may
be a false positive, and removing it would lose the key that it is taken for.`,
		Example:           `  filterstore remove ./store optout withdrawn.txt`,
		Args:              takes(2, anyNumber),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.change(&flags, args[0], args[1], nil, orStdin(args[2:]))
		},
	}
	flags.register(cmd)
	flags.registerRegion(cmd)
	return cmd
}
