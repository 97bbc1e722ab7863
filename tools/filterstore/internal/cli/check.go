package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore/tools/filterstore/internal/output"
)

const subdomainsHelp = "a name is also present if a domain above it is; for domain keys"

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
	flags.BoolVar(&c.mark, "mark", false, `print every line, after "present", "absent", "skipped" or "rejected"`)
	flags.StringVarP(&c.output, "output", "o", "", "write to this `FILE`, whole or not at all, and exit 0 even if no line is selected")
}

func (a *app) checkCommand() *cobra.Command {
	var flags checkFlags
	var subdomains bool
	var maxAge maxAgeFlag
	cmd := &cobra.Command{
		Use:   "check STORE NAME [FILE...]",
		Short: "Print the lines that are in a filter",
		Long: `Print the lines of FILEs, or of standard input, whose key is present, in order.
A table comes back with its header, and with its rows as they were written. With
several --column flags, a row is present if any of its keys is.

The exit status is 0 if a line was selected, 1 if none was, and 2 on an error.`,
		Example: `  echo alice@example.com | filterstore check ./store users
  filterstore check ./store optout numbers.txt --count
  filterstore check ./store optout leads.csv --column phone --absent --output callable.csv`,
		Args:              takes(2, anyNumber),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withChecks(&flags, args[2:], func(in *keyInput) error {
				return a.withFilter(args[0], args[1], flags.keys.region, toRead, func(f filter) error {
					if err := maxAge.check(args[1], f); err != nil {
						return err
					}
					return a.checkFilter(&flags, in, args[1], f, subdomains)
				})
			})
		},
	}
	flags.register(cmd)
	flags.keys.registerRegion(cmd)
	maxAge.register(cmd)
	cmd.Flags().BoolVar(&subdomains, "subdomains", false, subdomainsHelp)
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
	flags.keys.EveryLine = flags.mark
	return a.withKeys(&flags.keys, lookupBatch, [][]string{orStdin(files)}, use)
}

type hasBatch func(dst []bool, keys [][]byte) ([]bool, error)

// A checkTarget is what a check asks.
type checkTarget struct {
	description string
	has         hasBatch
	isEmpty     func() bool // nil if that cannot be told
}

func (a *app) checkFilter(flags *checkFlags, in *keyInput, name string, f filter, subdomains bool) (err error) {
	cfg := f.Config()
	target := checkTarget{describeFilter(name, f), f.HasBatch, func() bool {
		stats, err := f.Stats()
		return err == nil && stats.Count == 0
	}}
	if subdomains {
		if target.has, err = withParents(f.HasBatch, cfg.Keys); err != nil {
			return err
		}
	}
	if err := in.askOf(f); err != nil {
		return err
	}
	return a.check(flags, in, target)
}

// check looks up every key, and prints what the flags ask for.
func (a *app) check(flags *checkFlags, in *keyInput, target checkTarget) error {
	var present, absent uint64
	if isStdout(flags.output) && !flags.count {
		if err := in.willPrint(); err != nil {
			return err
		}
	}
	// pass writes the chosen records to out, unless it is nil.
	pass := func(out *output.Output) error {
		return in.each(in.readers[0], "checking",
			func(j *job) error { return flags.answer(j, in, target.has, out) },
			func(j *job) error {
				present, absent = present+j.present, absent+j.absent
				if out == nil {
					return nil
				}
				return in.write(out, j)
			})
	}
	var err error
	switch {
	case flags.count:
		err = a.writeTo(flags.output, func(w io.Writer) error {
			if err := pass(nil); err != nil {
				return err
			}
			_, err := fmt.Fprintln(w, flags.chosen(present, absent))
			return err
		})
	case flags.mark:
		err = a.writeRecords(flags.output, []string{"answer"}, pass)
	default:
		err = a.writeRecords(flags.output, nil, pass)
	}
	if err != nil {
		return err
	}
	if present+absent == 0 && in.hash != nil && !flags.mark {
		// The status for "none is present" would let through a password that was empty, or never arrived.
		return errors.New("the input has no password to check; with --raw, an empty line is the empty password")
	}
	if present == 0 && target.isEmpty != nil && target.isEmpty() {
		a.say("filterstore: warning: " + target.description + " is empty, so every key is absent")
	}
	noun := "key"
	if len(flags.keys.Columns) > 1 {
		noun = "row"
	}
	if present >= absent { // the list is spelt as the input is
		in.doubt = ""
	}
	a.summarize("found %s of %s in %s%s", commas(present), counted(present+absent, noun), target.description, in.notes())
	if flags.chosen(present, absent) == 0 && flags.output == "" {
		return errNoneChosen
	}
	return nil
}

// chosen returns how many records the flags select.
func (c *checkFlags) chosen(present, absent uint64) uint64 {
	switch {
	case c.mark:
		return present + absent
	case c.absent:
		return absent
	}
	return present
}

// answer looks up a job's keys and chooses its records.
func (c *checkFlags) answer(j *job, in *keyInput, has hasBatch, out *output.Output) (err error) {
	j.answers, err = gather(in, &j.Batch, j.answers, has)
	if err != nil || len(j.answers) < len(j.Keys) { // a bad key is about to end the run
		return err
	}
	j.present, j.absent = output.CountAnswers(&j.Batch, j.answers)
	switch {
	case c.mark:
		out.Mark(&j.chosen, &j.Batch, j.answers)
	case !c.count:
		out.Choose(&j.chosen, &j.Batch, j.answers, !c.absent)
	}
	return nil
}
