package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
)

func (a *app) addCommand() *cobra.Command {
	var flags keyFlags
	var removals []string
	var force bool
	cmd := &cobra.Command{
		Use:   "add STORE NAME [FILE...]",
		Short: "Add keys to a filter",
		Long: `Add the keys in FILEs, or in standard input, to a filter. They go in together
when the input ends; if any of it cannot be read, nothing changes.`,
		Example: `  filterstore add ./store optout new.txt
  filterstore add ./store optout joined.txt --remove left.txt
  filterstore add ./store optout uk.csv --column mobile --region GB --rejects bad.csv`,
		Args:              takes(2, anyNumber),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.change(&flags, args[0], args[1], orStdin(args[2:]), removals, force)
		},
	}
	flags.register(cmd)
	flags.registerRegion(cmd)
	cmd.Flags().StringArrayVar(&removals, "remove", nil, "remove the keys in this `FILE` in the same step; may be repeated")
	cmd.Flags().BoolVar(&force, "force", false, forceRemovalHelp)
	return cmd
}

// change adds the keys of some files and removes those of others, all or nothing.
func (a *app) change(flags *keyFlags, location, name string, additions, removals []string, force bool) error {
	if slices.Contains(additions, "-") && slices.Contains(removals, "-") {
		return errors.New("standard input cannot hold both the keys to add and those to remove; name a file for one")
	}
	return a.withKeys(flags, changeBatch, [][]string{additions, removals}, func(in *keyInput) error {
		return a.withFilter(location, name, flags.region, toChange, func(f filter) error {
			cfg := f.Config()
			if len(removals) > 0 && cfg.Kind == filterstore.Bloom {
				return fmt.Errorf("%q is a bloom filter, which cannot forget a key; create it with --kind counting or --kind exact", name)
			}
			l, err := f.newLoad()
			if err != nil {
				return err
			}
			defer l.Close()
			in.keyType = cfg.Keys
			if _, err := in.feed(in.readers[1], l.RemoveBatch); err != nil {
				return err
			}
			added, err := in.feed(in.readers[0], l.AddBatch)
			if err != nil {
				return err
			}
			outcome := filterstore.Outcome{Added: added}
			approve := func(o filterstore.Outcome) error {
				outcome = o
				if force {
					return nil
				}
				return refuseRiskyRemoval(name, cfg, o)
			}
			err = a.withProgress("writing", func(ctx context.Context) error {
				return l.CommitContext(filterstore.WithApproval(ctx, approve))
			})
			if err != nil {
				return err
			}
			did, notes := "added "+counted(outcome.Added, "key")+" to", ""
			if len(additions) == 0 {
				did = "removed " + counted(outcome.Removed, "key") + " from"
			} else if len(removals) > 0 {
				did += " and removed " + commas(outcome.Removed) + " from"
			}
			if cfg.Kind == filterstore.Exact && outcome.Added < added {
				notes += "; " + commas(added-outcome.Added) + " already there"
			}
			if outcome.Missing > 0 {
				notes += "; " + commas(outcome.Missing) + " to remove not there"
			}
			a.summarize("%s %s%s%s", did, describe(name, cfg), notes, in.notes())
			return nil
		})
	})
}
