package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
)

func (a *app) intersectCommand() *cobra.Command {
	return a.removingCommand("intersect", "has too", (*filterstore.Filter).Intersect)
}

func (a *app) subtractCommand() *cobra.Command {
	return a.removingCommand("subtract", "lacks", (*filterstore.Filter).Subtract)
}

// removingCommand makes a subcommand that takes numbers out of one exact filter by another.
func (a *app) removingCommand(verb, keeps string, remove func(*filterstore.Filter, context.Context, *filterstore.Filter) error) *cobra.Command {
	return &cobra.Command{
		Use:               verb + " STORE DST SRC",
		Short:             "Keep in an exact filter only the numbers that another " + keeps,
		Long:              "Keep in DST only the numbers that SRC " + keeps + ", in one step. Both must be exact filters.",
		Example:           "  filterstore " + verb + " ./store leads customers",
		Args:              takes(3, 3),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withLocal(args[0], toChange, func(s localStore) error {
				dst, err := s.open(args[1], "")
				if err != nil {
					return err
				}
				src, err := s.open(args[2], "")
				if err != nil {
					return err
				}
				if err := a.withProgress("writing", func(ctx context.Context) error {
					return remove(dst, filterstore.WithOrigin(ctx, filterstore.Origin{Label: args[2]}), src)
				}); err != nil {
					return err
				}
				stats, err := dst.Stats()
				if err == nil {
					a.summarize("kept %s in %s", counted(stats.Count, "number"), describe(dst.Name(), dst.Config()))
				}
				return err
			})
		},
	}
}
