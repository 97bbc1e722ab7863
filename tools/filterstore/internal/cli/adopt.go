package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/adoption"
	"github.com/filterstore/filterstore/tools/filterstore/internal/units"
)

type adoptFlags struct {
	funnel, key string
	capacity    units.Count
	rate        units.Rate
}

func (a *app) adoptCommand() *cobra.Command {
	var flags adoptFlags
	cmd := &cobra.Command{
		Use:   "adopt STORE NAME SOURCE",
		Short: "Make a filter of a Guava, bits-and-blooms, DCSO or RedisBloom filter",
		Long: `Make a filter, and the store if it is missing, of another library's Bloom filter.
It gives that library's answers, and takes new keys. SOURCE is a file, or the
URL of a running RedisBloom with --key. A Guava file does not record its funnel,
so --funnel must name it; the wrong one misses keys.`,
		Example: `  filterstore adopt ./store users users.guava --funnel string
  filterstore adopt ./store seen redis://cache:6379 --key seen`,
		Args:              takes(3, 3),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			if _, err := flags.config().Resolve(); err != nil {
				return err
			}
			if isURL(args[2]) {
				return a.adoptFromRedis(&flags, args[0], args[1], args[2])
			}
			return a.adoptFile(&flags, args[0], args[1], args[2])
		},
	}
	registerFunnel(cmd, &flags.funnel)
	cmd.Flags().StringVar(&flags.key, "key", "", "the `KEY` of the filter in RedisBloom")
	cmd.Flags().Var(&flags.capacity, "capacity", "how many new keys to plan for; the filter grows past it")
	cmd.Flags().Var(&flags.rate, "fp-rate", "the most that new keys add to the false-positive rate (default 1e-9, or that of RedisBloom's newest layer)")
	return cmd
}

func (f *adoptFlags) config() filterstore.Config {
	return filterstore.Config{Capacity: uint64(f.capacity), FPRate: float64(f.rate)}
}

func (a *app) adoptFile(flags *adoptFlags, dir, name, path string) error {
	switch {
	case flags.key != "":
		return errors.New("--key names a filter in RedisBloom, so SOURCE must be a redis:// URL")
	case isExport(path):
		return fmt.Errorf("%s is an export of filterstore; use 'import'", path)
	}
	source, err := a.openForeign(path, flags.funnel)
	if err != nil {
		return err
	}
	defer source.Close()
	cfg := flags.config()
	cfg.FPRate = cmp.Or(cfg.FPRate, filterstore.LowRate)
	err = a.adopt(dir, func(ctx context.Context, store *filterstore.Store) (*filterstore.Filter, error) {
		return source.Adopt(ctx, store, name, cfg)
	})
	if err == nil && flags.funnel != "" {
		a.announce("check a key that you know is there: with the wrong --funnel, the old keys are absent")
	}
	return err
}

func (a *app) adoptFromRedis(flags *adoptFlags, dir, name, location string) error {
	switch {
	case flags.key == "":
		return errors.New("say which filter to adopt from RedisBloom, with --key")
	case flags.funnel != "":
		return errors.New("only a Guava file takes --funnel")
	}
	client, err := connect(a.ctx, location)
	if err != nil {
		return err
	}
	defer client.Close()
	scan := func(cursor int64) (int64, []byte, error) {
		dump, err := await(a.ctx, func() (redis.ScanDump, error) { return client.BFScanDump(a.ctx, flags.key, cursor).Result() })
		if err != nil {
			return 0, nil, fmt.Errorf("reading key %q with BF.SCANDUMP: %w", flags.key, err)
		}
		return dump.Iter, []byte(dump.Data), nil
	}
	if _, _, err := scan(0); err != nil { // a wrong key leaves no new store behind
		return err
	}
	return a.adopt(dir, func(ctx context.Context, store *filterstore.Store) (*filterstore.Filter, error) {
		return adoption.FromRedisBloom(ctx, store, name, "RedisBloom key "+flags.key, flags.config(), scan)
	})
}

// adopt runs create on the store in dir, and describes the filter that it makes.
func (a *app) adopt(dir string, create func(context.Context, *filterstore.Store) (*filterstore.Filter, error)) error {
	return a.withLocal(dir, toCreate, func(s localStore) error {
		var f *filterstore.Filter
		err := a.withProgress("adopting", func(ctx context.Context) (err error) {
			f, err = create(ctx, s.Store)
			return err
		})
		if errors.Is(err, filterstore.ErrExists) {
			return fmt.Errorf("%w; choose another name, or 'drop' it first", err)
		}
		if err != nil {
			return err
		}
		notes := ""
		if stats, err := f.Stats(); err == nil { // the filter is made, so a failure here is not the command's
			notes = fmt.Sprintf(": about %s, false-positive rate %v; %s", counted(stats.Count, "key"), units.Rate(stats.FPRate), size(stats.Bytes))
		}
		a.summarize("adopted %q%s", f.Name(), notes)
		return nil
	})
}
