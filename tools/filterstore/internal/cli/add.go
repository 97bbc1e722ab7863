package cli

import (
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
  filterstore add ./store optout changes.csv --column 1 --remove-if 3=D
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
	cmd.Flags().StringArrayVar(&flags.removeIf, "remove-if", nil,
		"remove the keys of the rows in which `COLUMN=VALUE`, and add the others; a key's last row wins; may be repeated")
	cmd.Flags().BoolVar(&force, "force", false, forceRemovalHelp)
	return cmd
}

// change adds the keys of some files and removes those of others, all or nothing.
func (a *app) change(flags *keyFlags, location, name string, additions, removals []string, force bool) error {
	if slices.Contains(additions, "-") && slices.Contains(removals, "-") {
		return errors.New("standard input cannot hold both the keys to add and those to remove; name a file for one")
	}
	changeFile := len(flags.removeIf) > 0
	if changeFile && len(removals) > 0 {
		return errors.New("--remove-if and --remove do not go together; apply one file after the other")
	}
	if changeFile {
		a.shareMemoryWithValueSet()
	}
	removes := changeFile || len(removals) > 0
	flags.Patient, flags.Digests = true, !isURL(location)
	return a.withKeys(flags, changeBatch, [][]string{additions, removals}, func(in *keyInput) error {
		return a.withFilter(location, name, flags.region, toChange, func(f filter) error {
			cfg := f.Config()
			if removes && cfg.Kind == filterstore.Bloom {
				return fmt.Errorf("%q is a bloom filter, which cannot forget a key; create it with --kind counting or --kind exact", name)
			}
			l, err := f.newLoad()
			if err != nil {
				return err
			}
			defer l.Close()
			added, err := in.feedChange(f, l)
			if err != nil {
				return err
			}
			if !in.anyKey { // as after a failed download, which must not pass for an update
				a.summarize("the input has no keys, so %s was not updated%s", describeFilter(name, f), in.notes())
				return nil
			}
			outcome := filterstore.Outcome{Added: added}
			approve := func(o filterstore.Outcome) error {
				outcome = o
				if force {
					return nil
				}
				return refuseRiskyRemoval(name, cfg, o)
			}
			if err := in.commit(l, approve); err != nil {
				return err
			}
			did, notes := "added "+counted(outcome.Added, "key")+" to", ""
			if len(additions) == 0 {
				did = "removed " + counted(outcome.Removed, "key") + " from"
			} else if removes {
				did += " and removed " + commas(outcome.Removed) + " from"
			}
			if cfg.Kind == filterstore.Exact && outcome.Added < added {
				notes += "; " + commas(added-outcome.Added) + " already there"
			}
			if outcome.Missing > 0 {
				notes += "; " + commas(outcome.Missing) + " to remove not there"
			}
			a.summarize("%s %s%s%s", did, describeFilter(name, f), notes, in.notes())
			return nil
		})
	})
}

// feedChange gives a load the keys to add and those to remove, and counts the former.
func (in *keyInput) feedChange(f filter, l load) (added uint64, err error) {
	in.compares = true
	if err := in.expect(f.Config().Keys); err != nil {
		return 0, err
	}
	if len(in.flags.removeIf) > 0 {
		return in.feedChangeFile(f, l)
	}
	if _, err := in.feed(in.readers[1], l.RemoveBatch); err != nil {
		return 0, err
	}
	return in.feed(in.readers[0], l.AddBatch)
}
