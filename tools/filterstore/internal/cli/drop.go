package cli

import "github.com/spf13/cobra"

func (a *app) dropCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "drop STORE NAME",
		Short:             "Delete a filter",
		Example:           `  filterstore drop ./store last-year`,
		Args:              takes(2, 2),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			err := a.withStore(args[0], toChange, func(s store) error { return s.DeleteFilter(args[1]) })
			if err == nil {
				a.summarize("dropped %q", args[1])
			}
			return err
		},
	}
}
