package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
)

// copyFlags say what push and pull do to a filter that is there already.
type copyFlags struct{ replace, merge, force bool }

func (c *copyFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.replace, "replace", false, "drop the keys that the target has")
	cmd.Flags().BoolVar(&c.merge, "merge", false, "keep the keys that the target has; the settings must be equal")
	cmd.Flags().BoolVar(&c.force, "force", false, forceHelp)
}

func (c *copyFlags) check() error {
	switch {
	case c.replace && c.merge:
		return errReplaceOrMerge
	case c.force && !c.replace:
		return errForceAlone
	}
	return nil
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
			if !flags.replace && !flags.merge {
				return errReplaceOrMerge
			}
			if err := flags.check(); err != nil {
				return err
			}
			return a.withLocalFilter(args[0], args[1], func(f *filterstore.Filter) error {
				return a.withRedis(args[2], func(s redisStore) error { return a.push(s, f, flags) })
			})
		},
	}
	flags.register(cmd)
	return cmd
}

func (a *app) push(to redisStore, f *filterstore.Filter, flags copyFlags) error {
	if flags.replace && !flags.force {
		if err := to.refuseShrink(f); err != nil {
			return err
		}
	}
	send := to.store.Replace
	if flags.merge {
		send = to.store.Union
	}
	err := a.withProgress("pushing", func(ctx context.Context) error {
		_, err := send(ctx, f.Name(), f)
		if flags.merge {
			return adviseOnUnion(err)
		}
		return err
	})
	if err == nil {
		a.summarize("pushed %s", describe(f.Name(), f.Config()))
	}
	return err
}

// refuseShrink judges a local filter that is to replace the one of its name, if there is one.
func (s redisStore) refuseShrink(source *filterstore.Filter) error {
	old, err := formerly(s, source.Name(), true)
	if err != nil || !old.exists {
		return err
	}
	stats, err := source.Stats()
	if err != nil {
		return err
	}
	return refuseShrink("the local filter", stats.Count, old.count)
}
