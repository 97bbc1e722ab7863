package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
	"github.com/filterstore/filterstore/tools/filterstore/internal/output"
)

// Keys in a batch. Changes do best in batches that stay in the processor's cache;
// lookups in a cold filter are faster the more pages the kernel is asked for at once.
const (
	changeBatch = 16 << 10
	lookupBatch = 128 << 10
)

// keyFlags are the flags of every subcommand that reads keys.
type keyFlags struct {
	column, delimiter string
	header, raw       bool
	rejects           string
	region            string
}

func (k *keyFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&k.column, "column", "c", "", "the input is a table, and the key is in the column with this `NAME|N`")
	flags.StringVarP(&k.delimiter, "delimiter", "d", "", "the `character` between columns, or \"tab\" (default: found from the first rows)")
	flags.BoolVar(&k.header, "header", false, "the first row holds column names, not a key")
	flags.BoolVar(&k.raw, "raw", false, "every byte of a line counts: keep spaces, CR and blank lines")
	flags.StringVar(&k.rejects, "rejects", "", "write bad keys to this `FILE` and go on")
}

func (k *keyFlags) registerRegion(cmd *cobra.Command) {
	cmd.Flags().StringVar(&k.region, "region", "", "read national phone numbers as those of this `country`, such as GB")
}

func (k *keyFlags) options() (input.Options, error) {
	opts := input.Options{Column: k.column, Header: k.header, Raw: k.raw}
	switch d := k.delimiter; {
	case d == "":
	case strings.EqualFold(d, "tab"), d == `\t`:
		opts.Delimiter = '\t'
	case len(d) == 1 && !strings.ContainsAny(d, "\"\r\n"):
		opts.Delimiter = d[0]
	default:
		return opts, fmt.Errorf("--delimiter %q: give one ASCII character, such as , or ; or the word tab", d)
	}
	return opts, nil
}

// keyInput is one run's keys: where they come from and where the bad ones go.
type keyInput struct {
	app     *app
	flags   *keyFlags
	readers []*input.Reader
	keyType filterstore.KeyType // of the filter, for advice on bad keys
	noBar   bool                // results are going to the terminal

	rejectsFile *os.File
	rejects     *output.Rejects // nil if a bad key stops the run
	rejected    uint64
	notUTF8     uint64
}

// withKeys runs use with a reader for each list of files. It finds what is
// wrong with the flags and the files' names before use opens any store.
func (a *app) withKeys(flags *keyFlags, batchKeys int, lists [][]string, use func(*keyInput) error) error {
	opts, err := flags.options()
	if err != nil {
		return err
	}
	opts.BatchKeys, opts.BatchBytes = batchKeys, int(min(a.memory/48, 16<<20))
	in := &keyInput{app: a, flags: flags}
	for _, files := range lists {
		reader, err := input.NewReader(files, os.Stdin, opts)
		if err != nil {
			return err
		}
		in.readers = append(in.readers, reader)
	}
	if err := in.openRejects(); err != nil {
		return err
	}
	err = use(in)
	if in.rejectsFile != nil {
		err = closing(err, in.rejectsFile.Close())
	}
	return err
}

// orStdin returns files, or standard input if there are none.
func orStdin(files []string) []string {
	if len(files) == 0 {
		return []string{"-"}
	}
	return files
}

// reads takes the result of a Stat, and reports whether that is a regular file among the inputs.
func (in *keyInput) reads(file os.FileInfo, err error) bool {
	return err == nil && file.Mode().IsRegular() &&
		slices.ContainsFunc(in.readers, func(reader *input.Reader) bool { return reader.Reads(file) })
}

// willPrint prepares for lines on standard output, which must not be read again without end.
func (in *keyInput) willPrint() error {
	in.noBar = isTerminal(os.Stdout)
	if in.reads(os.Stdout.Stat()) {
		return errors.New("an input file is also the standard output; redirect to another name")
	}
	return nil
}

func samePath(a, b string) bool {
	absA, _ := filepath.Abs(a)
	absB, _ := filepath.Abs(b)
	return a != "" && b != "" && absA == absB
}
