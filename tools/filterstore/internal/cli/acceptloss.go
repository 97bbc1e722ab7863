package cli

import "github.com/spf13/cobra"

func (a *app) acceptLossCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "accept-loss REDIS_URL NAME",
		Short: "Go on with a Redis filter that has lost recent keys",
		Long: `Let all clients use a filter again after Redis went back to an earlier state, as
it can in a restart or a failover. The keys that it lost are absent from then
on, until they are added again. 'push --replace' and 'create --replace' refill
the filter instead.`,
		Example: `  filterstore accept-loss redis://cache:6379 seen`,
		Args:    takes(2, 2),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withRedis(args[0], func(s redisStore) error {
				f, err := s.open(args[1])
				if err != nil {
					return err
				}
				if err := f.AcceptLoss(a.ctx); err != nil {
					return err
				}
				a.summarize("accepted %s as it is", describe(f.Name(), f.Config()))
				return nil
			})
		},
	}
}
