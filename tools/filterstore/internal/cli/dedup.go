package cli

import (
	"errors"
	"math/bits"
	"math/rand/v2"
	"os"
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
		Long: `Print the lines of FILEs, or of standard input, that the filter has not seen, and add
them. A line is written before it is recorded, so a run that is killed may
repeat lines next time but drops none. The filter is made if it is missing.`,
		Example: `  tail -f urls.log | filterstore dedup ./store seen --ttl 7d
  filterstore dedup ./store mailed signups.csv --column email --keys caseless > new.csv`,
		Args:              takes(2, anyNumber),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			if err := config.check(false); err != nil {
				return err
			}
			return a.withKeys(&keys, changeBatch, [][]string{orStdin(args[2:])}, func(in *keyInput) error {
				return a.withLocal(args[0], toCreate, func(s localStore) error {
					if err := config.ensure(s, args[1]); err != nil {
						return err
					}
					f, err := s.open(args[1], keys.region)
					if err != nil {
						return err
					}
					return a.dedup(f, in)
				})
			})
		},
	}
	config.register(cmd, "1e-9")
	keys.register(cmd)
	keys.registerRegion(cmd)
	return cmd
}

// ensure makes dedup's filter, or checks the flags against the one that exists.
func (c *configFlags) ensure(s localStore, name string) error {
	f, err := s.Filter(name)
	if err == nil {
		return c.agree(name, f.Config())
	}
	if !errors.Is(err, filterstore.ErrNotFound) {
		return err
	}
	cfg := c.over(filterstore.Config{})
	if resolved, _ := cfg.Resolve(); resolved.Kind != filterstore.Exact {
		cfg = c.over(filterstore.Config{FPRate: dedupRate})
	}
	return s.create(name, cfg)
}

func (a *app) dedup(f *filterstore.Filter, in *keyInput) error {
	cfg := f.Config()
	in.keyType, in.noBar = cfg.Keys, isTerminal(os.Stdout)
	records := output.NewWriter(a.stdout)
	var repeats repeatFinder
	var fresh [][]byte
	var read, printed uint64

	normalize := func(j *job) error {
		j.values = slices.Grow(j.values[:0], len(j.Keys))
		return in.sift(&j.Batch, func(keys [][]byte) error {
			values, err := f.Normalize(j.values[len(j.values):], keys)
			if err == nil {
				j.values = append(j.values, values...)
			}
			return err
		})
	}
	err := in.each(in.readers[0], "reading", normalize, func(j *job) (err error) {
		if j.answers, err = f.HasBatch(j.answers, j.Keys); err != nil {
			return err
		}
		repeats.mark(j.answers, j.values)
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
		a.summarize("%s of %s new to %s%s", commas(printed), counted(read, "line"), describe(f.Name(), cfg), in.rejectedNote())
	}
	return err
}

// A repeatFinder finds the values that occur earlier in their own batch, which the
// filter has not been given yet. It is a hash table that is emptied for each batch.
type repeatFinder struct {
	slots []uint32 // one more than an index into the batch; 0 if free
}

// mark sets seen[i] for each value that repeats an earlier one.
func (r *repeatFinder) mark(seen []bool, values []uint64) {
	order := bits.Len(uint(len(values))) + 2
	r.slots = slices.Grow(r.slots[:0], 1<<order)[:1<<order]
	clear(r.slots)
	multiplier := rand.Uint64() | 1 // random, so that no input can crowd the table
	for i, value := range values {
		if seen[i] {
			continue
		}
		hi, lo := bits.Mul64(value^0x9e3779b97f4a7c15, multiplier)
		slot := (hi ^ lo) * multiplier >> (64 - order)
		for r.slots[slot] != 0 && values[r.slots[slot]-1] != value {
			slot = (slot + 1) & (1<<order - 1)
		}
		seen[i], r.slots[slot] = r.slots[slot] != 0, uint32(i+1)
	}
}
