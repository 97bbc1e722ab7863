package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup STORE DIR",
		Short: "Copy a store, even while it is being written",
		Long: `Make a consistent copy of STORE in DIR, which must be new or empty. The copy is
itself a store.`,
		Example: `  filterstore backup ./store /backups/store-monday`,
		Args:    takes(2, 2),
		RunE: func(_ *cobra.Command, args []string) error {
			from, to := args[0], args[1]
			if err := checkDirectoryName(to); err != nil {
				return err
			}
			if err := refuseStoreFile(to); err != nil {
				return err
			}
			err := a.withLocal(from, toRead, func(s localStore) error {
				return a.withProgress("copying", func(ctx context.Context) error { return s.Backup(ctx, to) })
			})
			if err == nil {
				a.summarize("copied %s to %s", from, to)
			}
			return err
		},
	}
}
