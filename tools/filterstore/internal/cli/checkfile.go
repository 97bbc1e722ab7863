package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/foreign"
)

func (a *app) checkFileCommand() *cobra.Command {
	var flags checkFlags
	var funnel string
	cmd := &cobra.Command{
		Use:   "check-file FILTERFILE [FILE...]",
		Short: "Check against a Guava, bits-and-blooms or DCSO filter file",
		Long: `Work as check does, against a Bloom filter that another library wrote. A Guava
file does not record its funnel, so --funnel must name it; the wrong one misses
keys.`,
		Example: `  filterstore check-file blocklist.bloom hosts.txt
  filterstore check-file users.guava ids.txt --funnel long --absent`,
		Args: takes(1, anyNumber),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withChecks(&flags, args[1:], func(in *keyInput) error {
				f, err := await(a.ctx, func() (*foreign.Filter, error) {
					return foreign.Open(args[0], &foreign.Options{Funnel: foreign.Funnel(funnel)})
				})
				if errors.Is(err, foreign.ErrFunnel) {
					return fmt.Errorf("%w\nA Guava file, and no other, takes --funnel string, long or bytes", err)
				}
				if err != nil {
					return err
				}
				defer f.Close()
				if err := in.expect("bytes"); err != nil {
					return err
				}
				description := fmt.Sprintf("%s (%s bloom filter)", args[0], f.Info().Format)
				return a.check(&flags, in, checkTarget{description: description, has: foreignLookup(f)})
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&funnel, "funnel", "", "the `FUNNEL` of a Guava filter: string, long or bytes")
	completeFlag(cmd, "funnel", "string", "long", "bytes")
	return cmd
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
