package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
	"github.com/filterstore/filterstore/tools/filterstore/internal/output"
)

// Keys in a batch. Changes do best in batches that stay in the processor's cache;
// lookups in a cold filter are faster the more pages the kernel is asked for at once.
const (
	changeBatch = 16 << 10
	lookupBatch = 128 << 10
	scrubBatch  = 16 << 10 // each key may be copied for several filters
)

// keyInput is one run's keys: where they come from and where the bad ones go.
type keyInput struct {
	app        *app
	flags      *keyFlags
	readers    []*input.Reader
	hash       *input.Hash // nil without --hash
	toTerminal bool        // results are going to the terminal

	keyType  filterstore.KeyType // of the filter
	detected bool                // it was chosen from the first keys
	compares bool                // the first keys of each input are compared with it
	compared int                 // how many of the present input have been

	listLabel    string // the sharedLabel of the filter that is asked
	adopted      bool   // that filter has another library's bits
	sawAddresses bool   // the first keys for a caseless filter were e-mail addresses
	strict       bool   // absent keys will be called clean, so what is all but sure to be a mistake is refused

	rejectsFile *os.File
	rejects     *output.Rejects // nil if a bad key stops the run
	keepsBad    bool            // bad keys neither stop the run nor are set aside; the subcommand deals with them
	rejected    uint64
	anyKey      bool // a good key has been read
	tally       input.Tally
	hint        string // for the summary
	doubt       string // for the summary: why a key may be absent although it is listed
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
	if flags.hash != "" {
		if in.hash, err = input.LookUpHash(flags.hash); err != nil {
			return err
		}
	}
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
	in.toTerminal = isTerminal(os.Stdout)
	if in.reads(os.Stdout.Stat()) {
		return errors.New("an input file is also the standard output; redirect to another name")
	}
	return nil
}

// write writes the records that were chosen from a job.
func (in *keyInput) write(out *output.Output, j *job) error {
	if in.toTerminal && j.Source.Parquet != nil {
		return errParquetNeedsFile
	}
	return out.Write(&j.Batch, &j.chosen)
}

var errParquetNeedsFile = errors.New("the rows of a Parquet file come out as Parquet; add --output FILE.parquet")

// sameDestination reports that two outputs would be one regular file, even if links lead to it.
func sameDestination(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return infoA.Mode().IsRegular() && os.SameFile(infoA, infoB)
	}
	dirA, errA := os.Stat(filepath.Dir(a))
	dirB, errB := os.Stat(filepath.Dir(b))
	return a != "" && errA == nil && errB == nil && os.SameFile(dirA, dirB) && strings.EqualFold(filepath.Base(a), filepath.Base(b))
}

func samePath(a, b string) bool {
	absA, _ := filepath.Abs(a)
	absB, _ := filepath.Abs(b)
	return a != "" && b != "" && absA == absB
}
