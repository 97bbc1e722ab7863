package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
)

type createFlags struct {
	config         configFlags
	keys           keyFlags
	replace, force bool
}

func (a *app) createCommand() *cobra.Command {
	var flags createFlags
	cmd := &cobra.Command{
		Use:   "create STORE NAME [FILE...]",
		Short: "Make a filter, empty or from files",
		Long: `Make a filter, and the store if it is missing. With FILEs ("-" is standard
input) the filter appears once they are all loaded, sized for them unless
--capacity is given. Without --keys, a list of digests, UUIDs, IP addresses,
e-mail addresses or domain names gets the key type that suits it.

--replace swaps in new contents in one step, while readers go on. Settings that
are not given stay as they were.`,
		Example: `  filterstore create ./store optout registry.txt.gz --keys phone:US
  filterstore create ./store pwned hashes.txt --column 1 --fp-rate 1e-6
  filterstore create ./store seen --capacity 5G --ttl 7d
  filterstore create ./store optout today.txt --replace`,
		Args:              takes(2, anyNumber),
		ValidArgsFunction: a.completeFilter,
		RunE:              func(_ *cobra.Command, args []string) error { return a.create(&flags, args[0], args[1], args[2:]) },
	}
	flags.config.register(cmd, "chosen from the first keys")
	flags.keys.register(cmd)
	flags.keys.Patient = true
	cmd.Flags().BoolVar(&flags.replace, "replace", false, "replace the filter's contents if it exists")
	cmd.Flags().BoolVar(&flags.force, "force", false, forceHelp)
	return cmd
}

func (a *app) create(flags *createFlags, location, name string, files []string) error {
	if flags.force && !flags.replace {
		return errForceAlone
	}
	if len(files) == 0 && flags.keys.anyGiven() {
		return errors.New("there is no FILE to read keys from; name one, or - for standard input")
	}
	if err := flags.config.check(len(files) > 0 || flags.replace); err != nil {
		return err
	}
	flags.keys.Digests = !isURL(location)
	return a.withKeys(&flags.keys, changeBatch, [][]string{files}, func(in *keyInput) error {
		return a.withStore(location, toCreate, func(s store) error {
			old, err := formerly(s, name, flags.replace)
			if err != nil {
				return err
			}
			cfg, err := flags.settings(in, old, location, len(files) > 0)
			if err != nil {
				return err
			}
			var count uint64
			if len(files) == 0 && !old.exists {
				err = s.create(name, cfg)
			} else {
				count, err = a.rebuild(s, name, cfg, !old.exists, in, func(count uint64) error { return flags.allow(old, count) })
			}
			if err != nil {
				return err
			}
			made, err := s.filter(name, "")
			if err != nil {
				return err
			}
			verb := "created"
			if old.exists {
				verb = "replaced"
			}
			if old.exists && old.config.Keys == "" && flags.config.keys == "" && made.Config().Keys == "bytes" {
				a.say(fmt.Sprintf("filterstore: the old settings of %q could not be read, and its keys are now bytes; "+
					"if they were of another type, drop it and create it with --keys", name))
			}
			notes := "; " + in.describeKeys(made.Config())
			if stats, err := made.Stats(); err == nil && count > 0 { // the filter is made, so a failure here is not the command's
				notes += "; " + size(stats.Bytes)
			}
			notes += in.notes()
			if stdin, err := os.Stdin.Stat(); err == nil && len(files) == 0 && stdin.Mode()&os.ModeCharDevice == 0 {
				notes = "; standard input is read only if a FILE is -" + notes
			}
			a.summarize("%s %s from %s%s", verb, describe(name, made.Config()), counted(count, "key"), notes)
			return nil
		})
	})
}

// settings returns those of the new contents: the flags, over the old filter's settings or what suits the input.
func (flags *createFlags) settings(in *keyInput, old former, location string, hasFiles bool) (cfg filterstore.Config, err error) {
	if old.config.Keys != "" {
		if hasFiles {
			old.config.Capacity = 0
		}
		if !isURL(location) {
			old.config.FPRate = 0 // the store keeps it, and knows whether it was stated or may follow the size
		}
		cfg = flags.config.over(old.config)
		in.compares = flags.config.keys == ""
		return cfg, in.expect(cfg.Keys)
	}
	cfg = flags.config.forNewFilter()
	switch {
	case old.exists: // it is damaged, and the store may still know its key type
	case cfg.Keys == "" && in.hash != nil:
		cfg.Keys = filterstore.KeyType(in.hash.KeyType())
		in.compares = true
	case cfg.Keys == "" && hasFiles && !flags.keys.Raw:
		cfg.Keys, err = in.chooseKeyType(cfg)
		return cfg, err
	}
	return cfg, in.expect(cfg.Keys)
}

// former is what create knows of the filter that it replaces.
type former struct {
	exists bool
	config filterstore.Config
	count  uint64
}

func formerly(s store, name string, replace bool) (former, error) {
	f, err := s.filter(name, "")
	switch {
	case errors.Is(err, filterstore.ErrNotFound):
		return former{}, nil
	case replace && errors.Is(err, filterstore.ErrCorrupt): // replacing it is the cure
		return former{exists: true}, nil
	case err != nil:
		return former{}, err
	case !replace:
		return former{}, fmt.Errorf("filter %q already exists; use 'add' to add to it, or --replace to refill it", name)
	}
	count, err := countBefore(f.Stats)
	return former{exists: true, config: f.Config(), count: count}, err
}

// allow keeps a failed export from wiping out a good filter.
func (flags *createFlags) allow(old former, count uint64) error {
	if !flags.replace || flags.force {
		return nil
	}
	return refuseShrink("the input", count, old.count)
}

// rebuild loads the input, and commits it if allow agrees with the number of keys.
func (a *app) rebuild(s store, name string, cfg filterstore.Config, isNew bool, in *keyInput, allow func(uint64) error) (uint64, error) {
	l, err := await(a.ctx, func() (load, error) { return s.rebuild(name, cfg, isNew) })
	if err != nil {
		return 0, err
	}
	defer l.Close()
	// Another process may have made the filter since this one looked. From here on, the commit would notice that.
	if isNew {
		if _, err := formerly(s, name, false); err != nil {
			return 0, err
		}
	}
	count, err := in.feed(in.readers[0], l.AddBatch)
	switch {
	case err != nil:
		return 0, err
	case count == 0 && in.tally.LeftOut > 0:
		return 0, in.errNoneSelected()
	case count == 0 || cfg.Keys != "ipv4":
		if err := allow(count); err != nil {
			return 0, err
		}
	}
	// Only the load knows how many different keys there are: lines may repeat, and one range stands for many addresses.
	approve := func(o filterstore.Outcome) error { return allow(cmp.Or(o.Count, count)) }
	return count, in.commit(l, approve)
}
