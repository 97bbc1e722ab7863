package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/tools/filterstore/internal/output"
	"github.com/filterstore/filterstore/tools/filterstore/internal/recent"
)

type dedupFlags struct {
	config    configFlags
	keys      keyFlags
	output    string
	noRenew   bool
	overwrite bool
}

func (a *app) dedupCommand() *cobra.Command {
	var flags dedupFlags
	cmd := &cobra.Command{
		Use:   "dedup STORE NAME [FILE...]",
		Short: "Print and add the lines not seen before",
		Long: `Print the lines of FILEs, or of standard input, that the filter has not seen,
and add them. A line is written before it is recorded, so a run that is killed
may repeat lines next time but drops none. The filter is made if it is missing.

The key is the line without the spaces around it, or the cells of all --column
flags together. With --raw, every byte of a line counts.`,
		Example: `  tail -f urls.log | filterstore dedup ./store seen --ttl 7d
  filterstore dedup ./store mailed signups.csv --column email --keys caseless --output new.csv`,
		Args:              takes(2, anyNumber),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			if err := flags.config.check(false); err != nil {
				return err
			}
			if samePath(flags.output, flags.keys.rejects) {
				return errOutputIsRejects
			}
			if !isStdout(flags.output) {
				a.shareMemoryWithValueSet()
				flags.keys.Digests = true
			}
			return a.withKeys(&flags.keys, changeBatch, [][]string{orStdin(args[2:])}, func(in *keyInput) error {
				if !isStdout(flags.output) {
					turn, err := a.awaitDedupTurn(args[0])
					if err != nil {
						return err
					}
					defer turn.Close()
				}
				return a.withLocal(args[0], toStream, func(s localStore) error { return a.dedupInto(s, args[1], &flags, in) })
			})
		},
	}
	flags.config.register(cmd, "bytes")
	flags.keys.register(cmd)
	flags.keys.registerRegion(cmd)
	flags.keys.OneKey = true
	cmd.Flags().StringVarP(&flags.output, "output", "o", "", "write to this `FILE`, and record its lines only once it is whole")
	cmd.Flags().BoolVar(&flags.overwrite, "overwrite", false, "replace an --output file that is not empty, although its lines will not come again")
	cmd.Flags().BoolVar(&flags.noRenew, "no-renew", false, "a line that is seen again does not renew its TTL, so it is printed once in each")
	return cmd
}

const dedupLockName = "dedup-lock"

// awaitDedupTurn lets one dedup with an output file at a time use a store. Such a run
// records its lines long after it has judged them, so two at once would both pass them.
func (a *app) awaitDedupTurn(dir string) (*flock.Flock, error) {
	if err := checkDirectoryName(dir); err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, explainFileAsStore(dir, toStream, nil)
	}
	files, turn := osfs.FS{}.Following(dir), flock.New(filepath.Join(dir, dedupLockName))
	err := files.MakeDir(dir)
	if err == nil {
		err = files.Touch(turn.Path())
	}
	if err == nil {
		_, err = turn.TryLockContext(a.ctx, 10*time.Millisecond)
	}
	return turn, err
}

// checkOutput refuses an output file whose lines would be lost, since dedup gives each line only once.
// Call it in the run's turn, so that it sees the file of a run that this one has waited for.
func (f *dedupFlags) checkOutput(in *keyInput) error {
	if isStdout(f.output) {
		return nil
	}
	if err := refuseStoreFile(f.output); err != nil {
		return err
	}
	old, err := os.Stat(f.output)
	if in.reads(old, err) {
		return fmt.Errorf("--output %s would overwrite an input; choose another name", f.output)
	}
	if err == nil && old.Mode().IsRegular() && old.Size() > 0 && !f.overwrite {
		return fmt.Errorf("%s is not empty, and lines that an earlier run wrote there will not come again; "+
			"choose another name, or add --overwrite if you are done with them", f.output)
	}
	return nil
}

// dedupInto makes the filter, or checks the flags against the one that exists, and runs dedup on it.
func (a *app) dedupInto(s localStore, name string, flags *dedupFlags, in *keyInput) error {
	if err := flags.checkOutput(in); err != nil {
		return err
	}
	f, err := s.Filter(name)
	missing := errors.Is(err, filterstore.ErrNotFound)
	cfg := flags.config.forNewFilter()
	switch {
	case err == nil:
		cfg = flags.config.over(f.Config())
	case !missing:
		return err
	case cfg.Keys == "" && in.hash != nil:
		cfg.Keys = filterstore.KeyType(in.hash.KeyType())
	}
	_, err = s.CreateFilterIfNotExists(name, cfg)
	if errors.Is(err, filterstore.ErrConfigMismatch) {
		err = fmt.Errorf("%w; leave the flag out, or choose another name", err)
	}
	if err != nil {
		return err
	}
	run := &dedupRun{app: a, in: in, renews: cfg.TTL > 0 && !flags.noRenew}
	run.filter, err = s.open(name, in.flags.region)
	if err == nil {
		err = run.run(flags.output)
	}
	if err != nil && missing && isEmpty(s, name) { // so that the command can be run again with other settings
		err = errors.Join(err, s.DeleteFilter(name))
	}
	return err
}

// isEmpty reports whether a filter is known to have no keys, from this process or any other.
func isEmpty(s localStore, name string) bool {
	f, err := s.Filter(name)
	if err != nil {
		return false
	}
	stats, err := f.Stats()
	return err == nil && stats.Count+stats.PendingKeys == 0
}

// A dedupRun is one pass of dedup over its input.
type dedupRun struct {
	app    *app
	in     *keyInput
	filter *filterstore.Filter
	renews bool // a key's TTL runs from when it was last seen, and not from when it was printed

	room          uint64 // how many new keys the filter can take
	read, printed uint64
}

func (d *dedupRun) run(path string) error {
	cfg := d.filter.Config()
	if cfg.Kind == filterstore.Counting {
		return errors.New("dedup needs a bloom or exact filter: from a counting one, removing a line that it had skipped could lose another")
	}
	if len(d.in.flags.Columns) > 1 && d.in.hash == nil && cfg.Keys != "bytes" && cfg.Keys != "caseless" {
		return fmt.Errorf("in dedup the columns together are the key, which needs bytes or caseless keys, not %s; "+
			"if they are parts of one key, join them as in --column A+B", cfg.Keys)
	}
	if err := d.in.expect(cfg.Keys); err != nil {
		return err
	}
	d.room = math.MaxUint64
	if cfg.Fixed {
		stats, err := d.filter.Stats()
		if err != nil {
			return err
		}
		d.room = cfg.Capacity - min(stats.Count, cfg.Capacity)
	}
	var err error
	if isStdout(path) {
		err = d.toStdout()
	} else {
		err = d.toFile(path)
	}
	if err == nil {
		d.app.summarize("%s of %s new to %s%s", commas(d.printed), counted(d.read, "line"), describeFilter(d.filter.Name(), d.filter), d.in.notes())
	}
	return err
}

// lookUp marks the keys of a job that the filter has.
func (d *dedupRun) lookUp(j *job) (err error) {
	j.values, err = gather(d.in, &j.Batch, j.values, d.filter.Normalize)
	if err != nil {
		return err
	}
	j.answers, err = d.filter.HasNormalized(j.answers, j.values)
	if errors.Is(err, errors.ErrUnsupported) {
		// There are fewer values than keys if a bad key is about to end the run.
		j.answers, err = d.filter.HasBatch(j.answers, j.Keys[:len(j.values)])
	}
	return err
}

// toStdout prints each batch's new lines, and records them once they have left.
func (d *dedupRun) toStdout() error {
	if err := d.in.willPrint(); err != nil {
		return err
	}
	info, err := os.Stdout.Stat()
	out := &awaitedStdout{app: d.app, isPipe: err == nil && info.Mode()&os.ModeNamedPipe != 0}
	records := output.NewWriter(out)
	// A batch is looked up while those ahead of it are still to be printed and recorded.
	underWay := recent.New(jobsAtOnce)

	err = d.in.each(d.in.readers[0], "reading", d.lookUp, func(j *job) error {
		if j.Source.Parquet != nil { // which nobody can read before its end, so no row could be recorded
			return errParquetNeedsFile
		}
		fresh := underWay.Sift(j.values, j.answers, j.ahead)
		fits, stop := d.admit(j.answers, uint64(fresh))
		seen := j.answers[:fits]
		j.text = output.AppendChosen(j.text[:0], &j.Batch, seen, false)
		switch err := records.Write(j.Source, j.text); {
		case errors.Is(err, errPipeClosed):
			seen, stop = seen[:records.Delivered(&j.Batch, seen, out.lost)], err
		case err != nil:
			return err
		}
		if err := d.filter.AddNormalized(toRecord(d, j.values[:len(seen)], seen)); err != nil {
			return err
		}
		return stop
	})
	if err != nil {
		return err
	}
	return d.filter.Sync()
}

// toFile writes the new lines to a file, and records them all once the file is in place.
func (d *dedupRun) toFile(path string) error {
	loader, err := d.filter.NewLoader()
	if err != nil {
		return err
	}
	defer loader.Close()
	written, err := d.app.newValueSet()
	if err != nil {
		return err
	}
	defer written.Close()

	err = d.app.writeRecords(path, nil, func(out *output.Output) error {
		return d.in.each(d.in.readers[0], "reading", d.lookUp, func(j *job) error {
			fresh, err := written.sift(j.values, j.answers)
			if err != nil {
				return err
			}
			if _, err := d.admit(j.answers, uint64(fresh)); err != nil {
				return err
			}
			out.Choose(&j.chosen, &j.Batch, j.answers, false)
			if err := out.Write(&j.Batch, &j.chosen); err != nil {
				return err
			}
			return loader.AddBatch(toRecord(d, j.Keys, j.answers))
		})
	})
	if err != nil {
		return err
	}
	if err := d.in.commit(loader, nil); err != nil {
		return fmt.Errorf("%s is whole, but its lines were not recorded and will come again: %w", path, err)
	}
	return nil
}

// admit counts a batch in which so many lines are fresh. If a fixed filter lacks the room for
// them, it returns ErrFull and the number of lines that come before the first one too many.
func (d *dedupRun) admit(seen []bool, fresh uint64) (fits int, err error) {
	if d.printed+fresh <= d.room {
		d.read, d.printed = d.read+uint64(len(seen)), d.printed+fresh
		return len(seen), nil
	}
	for ; seen[fits] || d.printed < d.room; fits++ {
		if !seen[fits] {
			d.printed++
		}
	}
	return fits, fmt.Errorf("filter %q: %w: it is fixed at %d keys", d.filter.Name(), filterstore.ErrFull, d.filter.Config().Capacity)
}

// toRecord drops, in place, the keys or values that need not be added again.
func toRecord[T []byte | uint64](d *dedupRun, keys []T, seen []bool) []T {
	if d.renews {
		return keys
	}
	kept := 0
	for i, key := range keys {
		keys[kept] = key
		if !seen[i] {
			kept++
		}
	}
	return keys[:kept]
}
