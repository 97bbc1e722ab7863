package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/output"
)

type scrubFlags struct {
	keys                    keyFlags
	checks                  []string
	output, removed, report string
	maxAge                  maxAgeFlag
}

func (a *app) scrubCommand() *cobra.Command {
	var flags scrubFlags
	cmd := &cobra.Command{
		Use:   "scrub STORE [FILE...] --check COLUMN[,COLUMN...]=FILTER[,FILTER...]",
		Short: "Part a table's clean rows from those on any of several lists",
		Long: `Check several columns of FILEs, or of standard input, against several filters in
one pass, and print the clean rows. A row is removed if any of its cells is in
any of that column's filters, or cannot be read as a key. An empty cell matches
nothing. The output files appear together and whole, or not at all.`,
		Example: `  filterstore scrub ./store leads.xlsx --check home,cell=dnc,optout --check email=partner \
      --output clean.xlsx --removed removed.xlsx --report report.json --max-age 31d`,
		Args: takes(1, anyNumber),
		RunE: func(_ *cobra.Command, args []string) error { return a.scrub(&flags, args[0], orStdin(args[1:])) },
	}
	cmd.Flags().StringArrayVar(&flags.checks, "check", nil, "check each of the columns against each of the filters, as `COLUMNS=FILTERS`; may be repeated")
	cmd.Flags().StringVarP(&flags.output, "output", "o", "", "write the clean rows to this `FILE`")
	cmd.Flags().StringVar(&flags.removed, "removed", "", "write the other rows to this `FILE`, each with its list, column and reason")
	cmd.Flags().StringVar(&flags.report, "report", "", "write the counts, the input's SHA-256 and each list's history to this JSON `FILE`")
	flags.maxAge.register(cmd)
	flags.keys.register(cmd, "column", "lines", "rejects")
	flags.keys.registerRegion(cmd)
	return cmd
}

// parseChecks returns every pair of a column and a filter once, in order, and sets the columns to be read.
func (f *scrubFlags) parseChecks() (checks []scrubCheck, err error) {
	const form = "write --check COLUMN=FILTER, or several of each as in --check home,cell=dnc,optout"
	if len(f.checks) == 0 {
		return nil, errors.New("there is nothing to check; " + form)
	}
	for _, text := range f.checks {
		columns, lists, _ := strings.Cut(text, "=")
		for column := range strings.SplitSeq(columns, ",") {
			for list := range strings.SplitSeq(lists, ",") {
				c := scrubCheck{column: strings.TrimSpace(column), list: strings.TrimSpace(list)}
				if c.column == "" || c.list == "" {
					return nil, fmt.Errorf("--check %q: %s", text, form)
				}
				if !slices.Contains(f.keys.Columns, c.column) {
					f.keys.Columns = append(f.keys.Columns, c.column)
				}
				c.position = slices.Index(f.keys.Columns, c.column)
				if !slices.Contains(checks, c) {
					checks = append(checks, c)
				}
			}
		}
	}
	return checks, nil
}

// checkPaths refuses outputs that would take the place of each other, or of the input that the report is about.
func (f *scrubFlags) checkPaths(in *keyInput) error {
	names, paths := []string{"--output", "--removed", "--report"}, []string{f.output, f.removed, f.report}
	for i, path := range paths {
		if i > 0 && path != "" && isStdout(path) {
			return fmt.Errorf("%s needs the name of a file", names[i])
		}
		if in.reads(os.Stat(path)) {
			return fmt.Errorf("%s %s would overwrite an input; choose another name", names[i], path)
		}
		if at := slices.IndexFunc(paths[:i], func(other string) bool { return sameDestination(path, other) }); at >= 0 {
			return fmt.Errorf("%s and %s name the same file", names[at], names[i])
		}
	}
	if isStdout(f.output) {
		return in.willPrint()
	}
	return nil
}

func (a *app) scrub(flags *scrubFlags, dir string, files []string) error {
	checks, err := flags.parseChecks()
	if err != nil {
		return err
	}
	flags.keys.Optional, flags.keys.Digests = true, flags.report != ""
	return a.withKeys(&flags.keys, scrubBatch, [][]string{files}, func(in *keyInput) error {
		if err := flags.checkPaths(in); err != nil {
			return err
		}
		in.keepsBad, in.strict = true, true
		return a.withLocal(dir, toRead, func(s localStore) error {
			run := &scrubRun{in: in, checks: checks, report: newScrubReport(a.start, dir, flags, checks)}
			defer run.close()
			if err := run.openLists(s, flags); err != nil {
				return err
			}
			if err := a.writeScrubbed(run, flags); err != nil {
				return err
			}
			a.summarizeScrub(run)
			return nil
		})
	})
}

// openLists takes one snapshot of each filter, which gives both its answers and its part of the report.
func (r *scrubRun) openLists(s localStore, flags *scrubFlags) error {
	r.lists = map[string]*filterstore.Snapshot{}
	for i := range r.checks {
		c := &r.checks[i]
		if r.lists[c.list] == nil {
			if err := r.openList(s, c.list, flags.maxAge); err != nil {
				return err
			}
		}
		c.filter = r.lists[c.list].Filter
		c.in = &keyInput{app: r.in.app, flags: r.in.flags, hash: r.in.hash, keepsBad: true, strict: true}
		err := c.in.askOf(localFilter{c.filter})
		if err == nil && flags.keys.region != "" && isPhoneFilter(c.filter) {
			c.filter, err = c.filter.InRegion(flags.keys.region)
		}
		if err != nil {
			return fmt.Errorf("%q: %w", c.list, err)
		}
	}
	if flags.keys.region != "" && !slices.ContainsFunc(r.checks, func(c scrubCheck) bool { return isPhoneFilter(c.filter) }) {
		return errors.New("--region is for filters of phone numbers, and none of these is one")
	}
	return nil
}

func isPhoneFilter(f *filterstore.Filter) bool {
	return strings.HasPrefix(string(f.Config().Keys), "phone")
}

func (r *scrubRun) openList(s localStore, name string, maxAge maxAgeFlag) error {
	f, err := s.open(name, "")
	if err != nil {
		return err
	}
	snapshot, err := f.Snapshot()
	if err != nil {
		return err
	}
	r.lists[name] = snapshot
	if err := maxAge.check(name, localFilter{snapshot.Filter}); err != nil {
		return err
	}
	return r.report.addList(name, snapshot.Filter)
}

// writeScrubbed makes the pass, and then puts all its files in place together.
func (a *app) writeScrubbed(run *scrubRun, flags *scrubFlags) error {
	clean, removed, report := a.stdout, io.Discard, io.Discard
	var files []*output.File
	for _, to := range []struct {
		path string
		w    *io.Writer
	}{{flags.output, &clean}, {flags.removed, &removed}, {flags.report, &report}} {
		if isStdout(to.path) {
			continue
		}
		if err := refuseStoreFile(to.path); err != nil {
			return err
		}
		file, err := output.Create(to.path)
		if err != nil {
			return err
		}
		defer file.Discard()
		*to.w, files = file, append(files, file)
	}
	run.clean = output.New(clean, flags.output)
	if flags.removed != "" {
		run.removed = output.New(removed, flags.removed, "removed_list", "removed_column", "removed_reason")
	}
	err := run.pass()
	if errors.Is(err, errPipeClosed) && len(files) > 0 {
		return errors.New("standard output was closed before the last clean row, so no file was written")
	}
	if err != nil {
		return err
	}
	if err := writeJSON(report, run.report); err != nil {
		return err
	}
	if err := a.ctx.Err(); err != nil {
		return err
	}
	return output.CommitTogether(files...)
}
