package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
)

func (a *app) importCommand() *cobra.Command {
	var replace, force bool
	cmd := &cobra.Command{
		Use:   "import STORE NAME [FILE]",
		Short: "Make a filter from an export",
		Long: `Make a filter, and the store if it is missing, from what 'export' wrote to FILE
or to standard input.`,
		Example:           `  filterstore import /srv/store optout optout.filter`,
		Args:              takes(2, 3),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if force && !replace {
				return errForceAlone
			}
			file := os.Stdin
			if path := orStdin(args[2:])[0]; path != "-" {
				if file, err = os.Open(path); err != nil {
					return err
				}
				defer file.Close()
			}
			return a.withLocal(args[0], toCreate, func(s localStore) error { return a.importFilter(s, args[1], file, replace, force) })
		},
	}
	cmd.Flags().BoolVar(&replace, "replace", false, "if the filter exists, replace its contents atomically")
	cmd.Flags().BoolVar(&force, "force", false, forceHelp)
	return cmd
}

func (a *app) importFilter(s localStore, name string, file *os.File, replace, force bool) (err error) {
	var f *filterstore.Filter
	if replace {
		if f, err = s.toReplace(name); err != nil {
			return err
		}
	}
	err = a.withProgress("importing", func(ctx context.Context) (err error) {
		stream := bufio.NewReaderSize(interruptible{ctx, file}, 256<<10)
		if f == nil {
			f, err = s.Import(ctx, name, stream)
			return err
		}
		if !force {
			if ctx, err = refusingShrink(ctx, "the export", f); err != nil {
				return err
			}
		}
		return f.Replace(ctx, stream)
	})
	switch {
	case a.ctx.Err() != nil && err != nil:
		return a.ctx.Err()
	case errors.Is(err, filterstore.ErrCorrupt):
		return advised(fmt.Errorf("%s is not a whole export: %w", file.Name(), err), "Export or copy it again; a list of keys goes to 'create'.")
	case errors.Is(err, filterstore.ErrExists):
		return fmt.Errorf("%w; add --replace to swap in the export's contents", err)
	case err == nil:
		a.summarize("imported %s", describeFilter(name, f))
	}
	return err
}

// interruptible reads a file, and does not let a silent pipe hold up Ctrl-C.
type interruptible struct {
	ctx  context.Context
	file *os.File
}

func (r interruptible) Read(p []byte) (int, error) {
	return await(r.ctx, func() (int, error) { return r.file.Read(p) })
}
