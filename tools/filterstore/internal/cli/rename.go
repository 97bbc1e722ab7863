package cli

import "github.com/spf13/cobra"

func (a *app) renameCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "rename STORE OLD NEW",
		Short:             "Give a filter another name",
		Example:           `  filterstore rename ./store staging optout`,
		Args:              takes(3, 3),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			from, to := args[1], args[2]
			err := a.withLocal(args[0], toChange, func(s localStore) error { return s.explainMissing(from, s.RenameFilter(from, to)) })
			if err == nil {
				a.summarize("renamed %q to %q", from, to)
			}
			return err
		},
	}
}
