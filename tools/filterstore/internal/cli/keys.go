package cli

import (
	"bytes"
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

// openRejects starts the file of bad keys. It is written as they come, since a stream may never end.
func (in *keyInput) openRejects() (err error) {
	path := in.flags.rejects
	if path == "" {
		return nil
	}
	if path == "-" {
		return errors.New("--rejects needs the name of a file")
	}
	if in.reads(os.Stat(path)) {
		return fmt.Errorf("--rejects %s would overwrite an input; choose another name", path)
	}
	if in.rejectsFile, err = os.Create(path); err == nil {
		in.rejects = output.NewRejects(in.rejectsFile)
	}
	return err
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

// sift gives b's keys, in order, to use, which must do nothing with a slice that has a
// bad key. Bad keys move to b.Bad. It runs beside itself on other batches.
func (in *keyInput) sift(b *input.Batch, use func(keys [][]byte) error) error {
	var refusals []input.Refusal
	// Short steps after a bad key keep the cost linear when there are many.
	for rest, step := b.Keys, len(b.Keys); len(rest) > 0; {
		keys := rest[:min(step, len(rest))]
		err := use(keys)
		var bad *filterstore.KeyError
		switch {
		case err == nil:
			rest, step = rest[len(keys):], 2*len(keys)
			continue
		case !errors.As(err, &bad):
			return err
		}
		refusals = append(refusals, input.Refusal{Index: len(b.Keys) - len(rest) + bad.Index, Reason: bad.Reason})
		if in.rejects == nil {
			break
		}
		if bad.Index > 0 {
			if err := use(keys[:bad.Index]); err != nil {
				return err
			}
		}
		rest, step = rest[bad.Index+1:], 2*bad.Index+16
	}
	b.Refuse(refusals)
	return nil
}

// gather is sift for a call that gives a result for each key. It appends those of the good keys to dst[:0].
func gather[T bool | uint64](in *keyInput, b *input.Batch, dst []T, call func(dst []T, keys [][]byte) ([]T, error)) ([]T, error) {
	dst = slices.Grow(dst[:0], len(b.Keys))
	err := in.sift(b, func(keys [][]byte) error {
		results, err := call(dst[len(dst):], keys)
		if err == nil {
			dst = append(dst, results...)
		}
		return err
	})
	return dst, err
}

// checkNotHashCount refuses a HASH:count list that is read without its column. Hex keys would
// all be rejected, and others would never match; for those, only a digest's length is telling.
func (in *keyInput) checkNotHashCount(b *input.Batch) error {
	const shortestDigest = 32
	if !b.First || len(b.Keys) == 0 || in.flags.column != "" || !input.IsHashCount(b.Keys[0]) {
		return nil
	}
	if !strings.HasPrefix(string(in.keyType), "hex") && (in.flags.raw || bytes.IndexByte(b.Keys[0], ':') < shortestDigest) {
		return nil
	}
	return &input.Error{Name: b.Source.Name, Line: b.Line(0),
		Err: fmt.Errorf("%.100q has the form HASH:count\nAdd --column 1 to take the hash alone", b.Keys[0])}
}

// settle stops the run at b's first bad record, or writes them all to the rejects.
func (in *keyInput) settle(b *input.Batch) error {
	if in.keyType == "" || in.keyType == "bytes" { // the other types refuse such keys
		in.notUTF8 += uint64(b.NotUTF8)
	}
	if len(b.Bad) == 0 {
		return nil
	}
	if in.rejects != nil {
		in.rejected += uint64(len(b.Bad))
		return in.rejects.Write(b)
	}
	bad, table := b.Bad[0], b.Source.Table
	next := "Correct it, or set bad keys aside with --rejects FILE."
	switch {
	case table == nil && bytes.ContainsAny(bad.Key, ",;\t") && bad.Line == 1:
		next = "If this is a table, add --column NAME or --column N. " + next
	case (table == nil || table.Header == "") && bad.Line == 1:
		next = "If this row holds column names, add --header. " + next
	case table != nil && strings.Trim(in.flags.column, "0123456789") == "" && bad.Line <= 5:
		next = "If this row holds column names under a title, use --column NAME. " + next
	}
	err := fmt.Errorf("bad key %.100q: %s\n%s", bad.Key, bad.Reason, next)
	if bad.Key == nil && bad.Row != nil {
		err = fmt.Errorf("bad row %.100q: %s\n%s", bad.Row, bad.Reason, next)
	}
	return &input.Error{Name: b.Source.Name, Line: bad.Line, Err: err}
}

// notes is the part of a summary that tells of bad and doubtful keys.
func (in *keyInput) notes() (text string) {
	if in.rejected > 0 {
		text = fmt.Sprintf("; %s set aside in %s", counted(in.rejected, "bad key"), in.flags.rejects)
	}
	if in.notUTF8 > 0 {
		text += fmt.Sprintf("; %s not in UTF-8, where accents match only the same bytes (save the file as UTF-8)", counted(in.notUTF8, "key"))
	}
	return text
}
