package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore/redisfilter"
)

func (a *app) pullCommand() *cobra.Command {
	var flags copyFlags
	cmd := &cobra.Command{
		Use:   "pull STORE NAME REDIS_URL [--replace|--merge]",
		Short: "Copy a filter from Redis",
		Long: `Copy a filter from Redis or Redis Cluster into a store, which is made if it is
missing. If the store has a filter of that name, give --replace or --merge.`,
		Example:           `  filterstore pull ./store seen redis://cache:6379 --replace`,
		Args:              takes(3, 3),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			if err := flags.check(); err != nil {
				return err
			}
			return a.withRedis(args[2], func(s redisStore) error {
				from, err := s.open(args[1])
				if err != nil {
					return err
				}
				err = a.withLocal(args[0], toCreate, func(to localStore) error {
					return a.withProgress("pulling", func(ctx context.Context) error { return a.pull(ctx, flags, from, to) })
				})
				if err == nil {
					a.summarize("pulled %s", describe(from.Name(), from.Config()))
				}
				return err
			})
		},
	}
	flags.register(cmd)
	return cmd
}

func (a *app) pull(ctx context.Context, flags copyFlags, from *redisfilter.Filter, to localStore) error {
	name := from.Name()
	old, err := to.toReplace(name)
	switch {
	case err != nil:
		return err
	case old == nil:
		_, err = from.Pull(ctx, to.Store, name)
		return err
	case flags.force:
		return from.PullOver(ctx, old)
	case flags.replace:
		ctx, err := refusingShrink(ctx, "the filter in Redis", old)
		if err != nil {
			return err
		}
		return from.PullOver(ctx, old)
	case !flags.merge:
		return fmt.Errorf("filter %q already exists in %s; %w", name, to.dir, errReplaceOrMerge)
	}
	scratch, err := a.newScratchStore()
	if err != nil {
		return err
	}
	defer scratch.Close()
	pulled, err := from.Pull(ctx, scratch.Store, name)
	if err != nil {
		return err
	}
	return adviseOnUnion(old.Union(ctx, pulled))
}
