package cli

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
)

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export STORE NAME [FILE]",
		Short: "Write a filter as one checksummed stream",
		Long: `Write a filter to FILE, whole or not at all, or to standard output. 'import'
reads it back.`,
		Example: `  filterstore export ./store optout optout.filter
  filterstore export ./store optout | ssh edge filterstore import /srv/store optout`,
		Args:              takes(2, 3),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			path := orStdin(args[2:])[0]
			if isStdout(path) && isTerminal(os.Stdout) {
				return errors.New("an export is not text; name a FILE, or redirect the output")
			}
			return a.withLocalFilter(args[0], args[1], func(f *filterstore.Filter) error {
				err := a.writeCopyTo(path, args[0], func(w io.Writer) error {
					return a.withProgress("exporting", func(ctx context.Context) error { return f.Export(ctx, w) })
				})
				if err == nil {
					a.summarize("exported %s", describeFilter(f.Name(), f))
				}
				return err
			})
		},
	}
}
