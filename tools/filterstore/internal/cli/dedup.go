package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/output"
	"github.com/filterstore/filterstore/tools/filterstore/internal/recent"
)

// dedupRate is low because here a false positive drops a line.
const dedupRate = 1e-9

func (a *app) dedupCommand() *cobra.Command {
	var config configFlags
	var keys keyFlags
	cmd := &cobra.Command{
		Use:   "dedup STORE NAME [FILE...]",
		Short: "Print and add the lines not seen before",
		Long: `Print the lines of FILEs, or of standard input, that the filter has not seen,
and add them. A line is written before it is recorded, so a run that is killed
may repeat lines next time but drops none. The filter is made if it is missing.`,
		Example: `  tail -f urls.log | filterstore dedup ./store seen --ttl 7d
  filterstore dedup ./store mailed signups.csv --column email --keys caseless > new.csv`,
		Args:              takes(2, anyNumber),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			if err := config.check(false); err != nil {
				return err
			}
			return a.withKeys(&keys, changeBatch, [][]string{orStdin(args[2:])}, func(in *keyInput) error {
				return a.withLocal(args[0], toCreate, func(s localStore) error { return a.dedupInto(s, args[1], &config, in) })
			})
		},
	}
	config.register(cmd, "1e-9")
	keys.register(cmd)
	keys.registerRegion(cmd)
	return cmd
}

// dedupInto makes the filter, or checks the flags against the one that exists, and runs dedup on it.
func (a *app) dedupInto(s localStore, name string, config *configFlags, in *keyInput) error {
	f, err := s.Filter(name)
	missing := errors.Is(err, filterstore.ErrNotFound)
	var base filterstore.Config
	switch fresh, _ := config.over(base).Resolve(); {
	case err == nil:
		base = f.Config()
	case !missing:
		return err
	case fresh.Kind != filterstore.Exact:
		base.FPRate = dedupRate
	}
	if _, err = s.CreateFilterIfNotExists(name, config.over(base)); errors.Is(err, filterstore.ErrConfigMismatch) {
		err = fmt.Errorf("%w; leave the flag out, or choose another name", err)
	}
	if err != nil {
		return err
	}
	var printed uint64
	if f, err = s.open(name, in.flags.region); err == nil {
		printed, err = a.dedup(f, in)
	}
	if err != nil && missing && printed == 0 { // so that the command can be run again with other settings
		err = errors.Join(err, s.DeleteFilter(name))
	}
	return err
}

func (a *app) dedup(f *filterstore.Filter, in *keyInput) (printed uint64, err error) {
	cfg := f.Config()
	if cfg.Kind == filterstore.Counting {
		return 0, errors.New("dedup needs a bloom or exact filter: from a counting one, removing a line that it had skipped could lose another")
	}
	if err := in.willPrint(); err != nil {
		return 0, err
	}
	in.keyType = cfg.Keys
	var (
		records = output.NewWriter(a.stdout)
		// A batch is looked up while those ahead of it are still to be printed and recorded.
		underWay = recent.New(jobsAtOnce)
		read     uint64
	)
	err = in.each(in.readers[0], "reading", func(j *job) (err error) {
		if j.values, err = gather(in, &j.Batch, j.values, f.Normalize); err == nil {
			j.answers, err = f.HasBatch(j.answers, j.Keys[:len(j.values)]) // fewer if a bad key is about to end the run
		}
		return err
	}, func(j *job) error {
		fresh := underWay.Sift(j.values, j.answers, j.ahead)
		j.text = output.AppendChosen(j.text[:0], &j.Batch, j.answers, false)
		if err := records.Write(j.Source, j.text); err != nil {
			return err
		}
		read, printed = read+uint64(len(j.Keys)), printed+uint64(fresh)
		if fresh == len(j.Keys) || cfg.TTL > 0 { // a key's time runs from when it was last seen
			return f.AddBatch(j.Keys)
		}
		return f.AddBatch(unseen(j.Keys, j.answers))
	})
	if err == nil {
		err = f.Sync()
	}
	if err == nil {
		a.summarize("%s of %s new to %s%s", commas(printed), counted(read, "line"), describe(f.Name(), cfg), in.notes())
	}
	return printed, err
}

// unseen drops the keys that are marked as seen, in place.
func unseen(keys [][]byte, seen []bool) [][]byte {
	kept := keys[:0]
	for i, key := range keys {
		if !seen[i] {
			kept = append(kept, key)
		}
	}
	return kept
}
