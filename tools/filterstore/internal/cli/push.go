package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
)

// copyFlags say what push and pull do to a filter that is there already.
type copyFlags struct{ replace, merge bool }

func (c *copyFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.replace, "replace", false, "drop the keys that the target has")
	cmd.Flags().BoolVar(&c.merge, "merge", false, "keep the keys that the target has; the settings must be equal")
}

var errReplaceOrMerge = errors.New("give either --replace, to drop the keys that the target has, or --merge, to keep them")

func (a *app) pushCommand() *cobra.Command {
	var flags copyFlags
	cmd := &cobra.Command{
		Use:   "push STORE NAME REDIS_URL --replace|--merge",
		Short: "Copy a Bloom filter to Redis",
		Long: `Copy a Bloom filter to Redis or Redis Cluster, under the same name. Its clients see
the change in one step. The password is in the URL or in ` + redisPasswordVariable + `.`,
		Example:           `  filterstore push ./store seen redis://cache:6379 --replace`,
		Args:              takes(3, 3),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			if flags.replace == flags.merge {
				return errReplaceOrMerge
			}
			return a.withLocalFilter(args[0], args[1], toRead, func(f *filterstore.Filter) error {
				return a.withRedis(args[2], func(s redisStore) error { return a.push(s, f, flags.merge) })
			})
		},
	}
	flags.register(cmd)
	return cmd
}

func (a *app) push(to redisStore, f *filterstore.Filter, merge bool) error {
	send := to.store.Replace
	if merge {
		send = to.store.Union
	}
	err := a.withProgress("pushing", func(ctx context.Context) error {
		_, err := send(ctx, f.Name(), f)
		if merge {
			return adviseOnUnion(err)
		}
		return err
	})
	if err == nil {
		a.summarize("pushed %s", describe(f.Name(), f.Config()))
	}
	return err
}
