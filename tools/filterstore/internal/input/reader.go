// Package input turns the files that people have into batches of keys.
//
// A Reader walks through files, folders and zip archives (inputs.go, zip.go), unpacks each
// input (stream.go) and hands it to a format. Text is one format (text.go). It is judged by its
// first lines (judge.go) and then split as a list (lines.go), as a table (layout.go, rows.go),
// or as JSON Lines (json.go). The other formats are Parquet (parquet.go) and workbooks (workbook.go).
//
// A format with columns does not choose keys itself. It gives its column names and then each
// row's cells to a picker (columns.go), which applies the options and fills the batch.
package input

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/text/encoding"

	"github.com/filterstore/filterstore/tools/filterstore/internal/columnar"
	"github.com/filterstore/filterstore/tools/filterstore/internal/xlsx"
)

// A Source describes one input. It does not change once a batch refers to it.
type Source struct {
	Name     string
	Mark     string            // its byte-order mark, if it has one
	Encoding encoding.Encoding // nil unless it was decoded
	Table    *Table            // nil for a list, JSON Lines and Parquet
	JSON     bool              // it is JSON Lines, read by field
	Secret   bool              // as in Options
	Hosts    bool              // it is a hosts file; set only with Options.Patient

	Sheet       string      // of a workbook; empty for any other input
	TypedHeader []xlsx.Cell // of a workbook

	Parquet *columnar.File // nil for any other input
	release func()         // closes that
}

// An Error is a fault at one line of an input.
type Error struct {
	Name string
	Line int64
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: line %d: %v", e.Name, e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// A format reads the records of one open input.
type format interface {
	// read adds the next records to b, which is empty. With the last of them it reports the end.
	read(b *Batch) (end bool, err error)
	close()
}

// A Reader reads several inputs, one after another. Only Done may run beside Read.
type Reader struct {
	opts    Options
	keyType string
	files   []string // every file that was named or found in a folder
	stdin   *os.File
	size    int64
	done    atomic.Int64
	digests []Digest // for each of the files

	opened   int        // how many of the files
	archives []*archive // the zip archives that are being read, the innermost last
	format   format     // nil between inputs
	source   *Source
	sampled  []Batch // read by Sample, and still to be given out
}

// NewReader lists the named files and folders; "-" is stdin. It reads nothing.
func NewReader(names []string, stdin *os.File, opts Options) (*Reader, error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	r := &Reader{opts: opts, stdin: stdin}
	for _, name := range names {
		before := len(r.files)
		if err := r.list(name); err != nil {
			return nil, err
		}
		if len(r.files) == before {
			return nil, fmt.Errorf("there are no files in the folder %s", name)
		}
	}
	if opts.Digests {
		r.digests = make([]Digest, len(r.files))
	}
	return r, nil
}

// SetKeyType names the filter's key type, which tells the reader what cannot be a key.
// Call it before Read. Without it, the reader goes by the first lines alone.
func (r *Reader) SetKeyType(spec string) {
	r.keyType = spec
	if r.opts.OneKey && len(r.opts.Columns) == 0 && (commentsOf(spec) == noComments || r.opts.Secret) {
		r.opts.Lines = true
	}
}

// Size returns the bytes in all inputs as they are stored, or -1 if one is a pipe.
func (r *Reader) Size() int64 { return r.size }

// Done returns how much of Size has been read.
func (r *Reader) Done() int64 { return r.done.Load() }

// Read fills b from one input, reusing its memory, or returns io.EOF after the
// last. Every input gives at least one batch, which may be empty.
func (r *Reader) Read(b *Batch) error {
	if len(r.sampled) == 0 {
		return r.read(b)
	}
	*b, r.sampled[0] = r.sampled[0], Batch{}
	r.sampled = r.sampled[1:]
	return nil
}

// Sample returns up to n of the first keys, and the source of the very first. Read still gives them.
// Call it before Read; the keys are valid until then.
func (r *Reader) Sample(n int) (keys [][]byte, source *Source, err error) {
	const mostBytes = 16 << 20
	for held := 0; len(keys) < n && held < mostBytes; {
		var b Batch
		err := r.read(&b)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, nil, err
		}
		if len(keys) == 0 {
			source = b.Source
		}
		keys = append(keys, b.Keys[:min(len(b.Keys), n-len(keys))]...)
		if b.size() > 0 || b.Tally != (Tally{}) || b.Source.Parquet != nil {
			r.sampled, held = append(r.sampled, b), held+cap(b.buf)
		}
	}
	return keys, source, nil
}

func (r *Reader) read(b *Batch) error {
	first := r.format == nil
	for r.format == nil {
		if err := r.openNext(); err != nil {
			return err
		}
	}
	b.reset(r.source)
	b.First = first
	end, err := r.format.read(b)
	if first && r.source.Table != nil {
		b.Tally.Titles = uint64(r.source.Table.titles)
	}
	if end {
		b.Last = true
		r.closeFormat()
	}
	return err
}

// openNext opens the next input. If that is a zip archive and no workbook, it leaves r.format nil.
func (r *Reader) openNext() error {
	in, err := r.nextInput()
	if err != nil {
		return err
	}
	r.source = &Source{Name: in.name, Secret: r.opts.Secret}
	s, err := openStream(in)
	switch {
	case err != nil:
	case startsWith(s.content, zipMagic), startsWith(s.content, emptyZipMagic):
		err = r.openArchive(s)
	case startsWith(s.content, parquetMagic):
		r.format, err = newParquet(s, r.source, &r.opts)
	default:
		r.format, err = newText(s, r.newSplitter())
	}
	if err != nil {
		s.release()
		return &Error{in.name, 1, explain(err)}
	}
	return nil
}

func (r *Reader) newSplitter() splitter {
	return splitter{opts: &r.opts, keyType: r.keyType, source: r.source, line: 1}
}

func (r *Reader) closeFormat() {
	if r.format != nil {
		r.format.close()
		r.format = nil
	}
}

// Close releases the input that is being read.
func (r *Reader) Close() {
	r.closeFormat()
	for _, a := range r.archives {
		a.release()
	}
	r.archives = nil
}
