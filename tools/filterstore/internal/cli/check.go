package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore/tools/filterstore/internal/output"
)

var errOutputIsRejects = errors.New("--output and --rejects name the same file")

// checkFlags are the flags of check and check-file.
type checkFlags struct {
	keys                keyFlags
	absent, count, mark bool
	output              string
}

func (c *checkFlags) register(cmd *cobra.Command) {
	c.keys.register(cmd)
	flags := cmd.Flags()
	flags.BoolVarP(&c.absent, "absent", "v", false, "select the lines that are absent")
	flags.BoolVar(&c.count, "count", false, "print only how many lines are selected")
	flags.BoolVar(&c.mark, "mark", false, `print every line, after "present" or "absent"`)
	flags.StringVarP(&c.output, "output", "o", "", "write to this `FILE`, whole or not at all, and exit 0 even if no line is selected")
}

func (a *app) checkCommand() *cobra.Command {
	var flags checkFlags
	cmd := &cobra.Command{
		Use:   "check STORE NAME [FILE...]",
		Short: "Print the lines that are in a filter",
		Long: `Print the lines of FILEs, or of standard input, whose key is present, in order.
A table comes back with its header, and with its rows as they were written.

The exit status is 0 if a line was selected, 1 if none was, and 2 on an error.`,
		Example: `  echo alice@example.com | filterstore check ./store users
  filterstore check ./store optout numbers.txt --count
  filterstore check ./store optout leads.csv --column phone --absent --output callable.csv`,
		Args:              takes(2, anyNumber),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withChecks(&flags, args[2:], func(in *keyInput) error {
				return a.withFilter(args[0], args[1], flags.keys.region, toRead, func(f filter) error {
					in.keyType = f.Config().Keys
					return a.check(&flags, in, describe(args[1], f.Config()), f.HasBatch)
				})
			})
		},
	}
	flags.register(cmd)
	flags.keys.registerRegion(cmd)
	return cmd
}

// withChecks runs use with the keys that are to be checked.
func (a *app) withChecks(flags *checkFlags, files []string, use func(*keyInput) error) error {
	switch {
	case flags.mark && (flags.absent || flags.count):
		return errors.New("--mark prints every line, so it goes with neither --absent nor --count")
	case samePath(flags.output, flags.keys.rejects):
		return errOutputIsRejects
	}
	return a.withKeys(&flags.keys, lookupBatch, [][]string{orStdin(files)}, use)
}

type hasBatch func(dst []bool, keys [][]byte) ([]bool, error)

// check looks up every key with has, and prints what the flags ask for.
func (a *app) check(flags *checkFlags, in *keyInput, against string, has hasBatch) error {
	var checked, present, chosen uint64
	if isStdout(flags.output) && !flags.count {
		if err := in.willPrint(); err != nil {
			return err
		}
	}
	err := a.writeTo(flags.output, func(w io.Writer) error {
		records := output.NewWriter(w)
		if flags.mark {
			records = output.NewWriter(w, "answer")
		}
		err := in.each(in.readers[0], "checking",
			func(j *job) error { return flags.answer(j, in, has) },
			func(j *job) error {
				checked, present = checked+uint64(len(j.answers)), present+countTrue(j.answers)
				if flags.count {
					return nil
				}
				return records.Write(j.Source, j.text)
			})
		switch chosen = present; {
		case flags.mark:
			chosen = checked
		case flags.absent:
			chosen = checked - present
		}
		if err == nil && flags.count {
			_, err = fmt.Fprintln(w, chosen)
		}
		return err
	})
	if err != nil {
		return err
	}
	a.summarize("found %s of %s in %s%s", commas(present), counted(checked, "key"), against, in.notes())
	if chosen == 0 && flags.output == "" {
		return errNoneChosen
	}
	return nil
}

// answer looks up a job's keys and prepares its text.
func (c *checkFlags) answer(j *job, in *keyInput, has hasBatch) (err error) {
	j.answers, err = gather(in, &j.Batch, j.answers, has)
	switch {
	case c.mark:
		j.text = output.AppendMarked(j.text[:0], &j.Batch, j.answers)
	case !c.count:
		j.text = output.AppendChosen(j.text[:0], &j.Batch, j.answers, !c.absent)
	}
	return err
}

func countTrue(answers []bool) (n uint64) {
	for _, answer := range answers {
		var one uint64 // set this way, it compiles to no branch
		if answer {
			one = 1
		}
		n += one
	}
	return n
}
