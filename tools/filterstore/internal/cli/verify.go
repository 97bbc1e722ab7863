package cli

import "github.com/spf13/cobra"

func (a *app) verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "verify STORE",
		Short:             "Read every file of a store, or an export, and name those that are damaged",
		Example:           `  filterstore verify ./store`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withLocal(args[0], toRead, func(s localStore) error {
				if err := a.withProgress("verifying", s.Verify); err != nil {
					return adviseOnExport(args[0], err)
				}
				names, err := s.Filters()
				if err == nil {
					a.summarize("ok: verified %s", counted(uint64(len(names)), "filter"))
				}
				return err
			})
		},
	}
}
