package cli

import (
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/output"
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
			return a.withKeys(&keys, lookupBatch, [][]string{orStdin(args[2:])}, func(in *keyInput) error {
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
	records := output.NewWriter(a.stdout)
	var fresh [][]byte
	var read uint64

	findRepeats := func(j *job) (err error) {
		j.repeats.values, err = gather(in, &j.Batch, j.repeats.values, f.Normalize)
		j.repeats.find()
		return err
	}
	err = in.each(in.readers[0], "reading", findRepeats, func(j *job) (err error) {
		if j.answers, err = f.HasBatch(j.answers, j.Keys); err != nil {
			return err
		}
		for _, i := range j.repeats.found {
			j.answers[i] = true
		}
		j.text = output.AppendChosen(j.text[:0], &j.Batch, j.answers, false)
		if err := records.Write(j.Source, j.text); err != nil {
			return err
		}
		fresh = fresh[:0]
		for i, seen := range j.answers {
			if !seen {
				fresh = append(fresh, j.Keys[i])
			}
		}
		read, printed = read+uint64(len(j.Keys)), printed+uint64(len(fresh))
		if cfg.TTL > 0 { // a key's time runs from when it was last seen
			return f.AddBatch(j.Keys)
		}
		return f.AddBatch(fresh)
	})
	if err == nil {
		err = f.Sync()
	}
	if err == nil {
		a.summarize("%s of %s new to %s%s", commas(printed), counted(read, "line"), describe(f.Name(), cfg), in.notes())
	}
	return printed, err
}

// repeats finds the keys that occur earlier in their own batch, and so are not yet in the filter.
type repeats struct {
	values []uint64 // the batch's keys, normalized
	found  []int
	slots  []uint32 // a hash table: one more than an index into values, or 0
}

func (r *repeats) find() {
	order := bits.Len(uint(len(r.values))) + 1
	r.slots, r.found = slices.Grow(r.slots[:0], 1<<order)[:1<<order], r.found[:0]
	clear(r.slots)
	multiplier := rand.Uint64() | 1 // random, so that no input can crowd the table
	for i, value := range r.values {
		hi, lo := bits.Mul64(value, multiplier)
		slot := (hi ^ lo) * multiplier >> (64 - order)
		for r.slots[slot] != 0 && r.values[r.slots[slot]-1] != value {
			slot = (slot + 1) & (1<<order - 1)
		}
		if r.slots[slot] != 0 {
			r.found = append(r.found, i)
		}
		r.slots[slot] = uint32(i + 1)
	}
}
