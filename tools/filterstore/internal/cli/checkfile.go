package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/foreign"
)

type checkFileFlags struct {
	checkFlags
	set        *pflag.FlagSet
	funnel     string
	subdomains bool
	maxAge     maxAgeFlag
}

func (a *app) checkFileCommand() *cobra.Command {
	var flags checkFileFlags
	cmd := &cobra.Command{
		Use:   "check-file FILTERFILE [FILE...]",
		Short: "Check against an export, or a Guava, bits-and-blooms or DCSO file",
		Long: `Work as check does, against a file that 'export' wrote or a Bloom filter that
another library wrote. A Guava file does not record its funnel, so --funnel must
name it; the wrong one misses keys.`,
		Example: `  filterstore check-file optout.filter numbers.txt
  filterstore check-file users.guava ids.txt --funnel long --absent`,
		Args: takes(1, anyNumber),
		RunE: func(_ *cobra.Command, args []string) error {
			filterFile, filterErr := os.Stat(args[0])
			output, outputErr := os.Stat(flags.output)
			if filterErr == nil && outputErr == nil && os.SameFile(filterFile, output) {
				return fmt.Errorf("%s is the filter, and --output would overwrite it; choose another name", flags.output)
			}
			return a.withChecks(&flags.checkFlags, args[1:], func(in *keyInput) error {
				if isExport(args[0]) {
					return adviseOnExport(args[0], a.checkExport(&flags, in, args[0]))
				}
				return a.checkForeign(&flags, in, args[0])
			})
		},
	}
	flags.set = cmd.Flags()
	flags.register(cmd)
	flags.keys.registerRegion(cmd)
	flags.maxAge.register(cmd)
	cmd.Flags().BoolVar(&flags.subdomains, "subdomains", false, subdomainsHelp)
	registerFunnel(cmd, &flags.funnel)
	return cmd
}

func (a *app) checkExport(flags *checkFileFlags, in *keyInput, path string) error {
	if flags.funnel != "" {
		return fmt.Errorf("%s is an export, and only a Guava file takes --funnel", path)
	}
	return a.withLocal(path, toRead, func(s localStore) error {
		names, err := s.Filters()
		if err != nil {
			return err
		}
		if len(names) == 0 {
			return fmt.Errorf("the filter in %s has expired", path)
		}
		f, err := s.filter(names[0], flags.keys.region)
		if err != nil {
			return err
		}
		if err := flags.maxAge.check(names[0], f); err != nil {
			return err
		}
		return a.checkFilter(&flags.checkFlags, in, names[0], f, flags.subdomains)
	})
}

func (a *app) checkForeign(flags *checkFileFlags, in *keyInput, path string) error {
	f, err := a.openForeign(path, flags.funnel)
	if err != nil {
		return err
	}
	defer f.Close()
	for _, name := range []string{"region", "max-age", "subdomains"} {
		if flags.set.Changed(name) {
			return fmt.Errorf("--%s needs an export, and %s is a %s file", name, path, f.Info().Format)
		}
	}
	if err := in.expect("bytes"); err != nil {
		return err
	}
	description := fmt.Sprintf("%s (%s bloom filter)", path, f.Info().Format)
	return a.check(&flags.checkFlags, in, checkTarget{description: description, has: foreignLookup(f)})
}

func registerFunnel(cmd *cobra.Command, funnel *string) {
	cmd.Flags().StringVar(funnel, "funnel", "", "the `FUNNEL` of a Guava filter: string, long or bytes")
	completeFlag(cmd, "funnel", "string", "long", "bytes")
}

// openForeign opens a filter file of another library.
func (a *app) openForeign(path, funnel string) (*foreign.Filter, error) {
	f, err := await(a.ctx, func() (*foreign.Filter, error) {
		return foreign.Open(path, &foreign.Options{Funnel: foreign.Funnel(funnel)})
	})
	if err != nil && isCompressed(path) {
		return nil, fmt.Errorf("%s is compressed, and a filter is read in place; unpack it first, as with gunzip or unzstd", path)
	}
	if errors.Is(err, foreign.ErrFunnel) {
		return nil, fmt.Errorf("%w\nA Guava file, and no other, takes --funnel string, long or bytes", err)
	}
	return f, err
}

// foreignLookup reports f's bad keys as a store's are.
func foreignLookup(f *foreign.Filter) hasBatch {
	return func(dst []bool, keys [][]byte) ([]bool, error) {
		answers, err := f.HasBatch(dst, keys)
		if bad := (*foreign.KeyError)(nil); errors.As(err, &bad) {
			err = &filterstore.KeyError{Index: bad.Index, Key: bad.Key, Reason: "not a signed 64-bit decimal number"}
		}
		return answers, err
	}
}
