// Package input turns the files that people have (lists and tables, in UTF-8 or
// UTF-16, plain or compressed) into batches of keys that point into the read buffer.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
)

const (
	// MaxRecord is the length of the longest line or table row.
	MaxRecord = 16 << 20

	// readSize keeps the bytes of one read in the processor's cache until they are split.
	readSize = 256 << 10
)

var (
	errTooLong = errors.New("the line is longer than 16 MiB; is this a list with one key a line?")
	errNUL     = errors.New("there is a NUL byte, as in a binary file or in UTF-16 without a byte-order mark; " +
		"save the file as UTF-8, or add --raw if such bytes belong in it")
)

// Options say where in a line the key is, and how large batches are.
type Options struct {
	Column    string // a name in the header or a number from 1; empty if the key is the whole line
	Delimiter byte   // 0: found from the first rows
	Header    bool   // the first row holds names, not a key; a named Column implies it
	Raw       bool   // nothing is trimmed, and outside tables nothing is skipped or decoded

	// A batch ends with the read that reaches either limit, or when a pipe pauses.
	BatchKeys, BatchBytes int
}

// A Source describes one input. It does not change once a batch refers to it.
type Source struct {
	Name     string
	Mark     string            // its byte-order mark, if it has one
	Encoding encoding.Encoding // nil unless it was decoded from UTF-16
	Table    *Table            // nil for a list
}

// An Error is a fault at one line of an input.
type Error struct {
	Name string
	Line int64
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: line %d: %v", e.Name, e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// A Reader reads several inputs, one after another. Only Done may run beside Read.
type Reader struct {
	opts  Options
	names []string // the inputs not yet opened
	stdin *os.File
	infos []os.FileInfo
	done  atomic.Int64

	stream *stream // nil between inputs
	source *Source
	layout *layout // nil for a list
	line   int64   // the number of the line at which rest begins
	rest   []byte  // text that was read but is not yet a whole record
}

// NewReader checks that the named files exist; "-" is stdin. It reads nothing.
func NewReader(names []string, stdin *os.File, opts Options) (*Reader, error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	r := &Reader{opts: opts, names: names, stdin: stdin}
	for _, name := range names {
		info, err := os.Stat(name)
		if name == "-" {
			info, err = stdin.Stat()
		}
		if err != nil {
			return nil, err
		}
		if info.IsDir() {
			return nil, fmt.Errorf("%s is a directory; name the files in it", name)
		}
		r.infos = append(r.infos, info)
	}
	return r, nil
}

// Size returns the bytes in all inputs as they are stored, or -1 if one is a pipe.
func (r *Reader) Size() int64 {
	var size int64
	for _, info := range r.infos {
		if !info.Mode().IsRegular() {
			return -1
		}
		size += info.Size()
	}
	return size
}

// Done returns how much of Size has been read.
func (r *Reader) Done() int64 { return r.done.Load() }

// Reads reports whether file is one of the inputs.
func (r *Reader) Reads(file os.FileInfo) bool {
	return slices.ContainsFunc(r.infos, func(info os.FileInfo) bool { return os.SameFile(info, file) })
}

// Read fills b from one input, reusing its memory, or returns io.EOF after the
// last. Every input gives at least one batch, which may be empty.
func (r *Reader) Read(b *Batch) error {
	if b.First = r.stream == nil; b.First {
		if err := r.openNext(); err != nil {
			return err
		}
	}
	b.reset(r.source)
	buf := append(b.buf[:0], r.rest...)
	start, total := 0, 0 // buf[start:] is not yet split
	for {
		// Reads that grow with what is held keep the rescans of a long record linear.
		size := max(readSize, (len(buf)-start)/4)
		if cap(buf)-len(buf) < size {
			// Keys that were split already keep the old buffer alive.
			buf, start = append(make([]byte, 0, 2*(total+len(buf)-start+size)), buf[start:]...), 0
		}
		n, readErr := r.stream.fill(buf[len(buf):len(buf)+size], b.empty())
		buf = buf[:len(buf)+n]
		final := errors.Is(readErr, io.EOF)

		used, err := r.splitText(b, buf[start:], final)
		start += used
		total += used
		switch {
		case readErr != nil && !final:
			return &Error{r.source.Name, r.line, explain(readErr)}
		case err != nil:
			return &Error{r.source.Name, r.line, err}
		case len(buf)-start > MaxRecord+len("\r"):
			return &Error{r.source.Name, r.line, r.tooLong()}
		}
		full := n < size || len(b.Keys)+len(b.Bad) >= r.opts.BatchKeys || total >= r.opts.BatchBytes
		if final || full && !b.empty() {
			b.buf, r.rest = buf, append(r.rest[:0], buf[start:]...)
			b.Oversize = total > r.opts.BatchBytes+2*readSize
			if final {
				r.Close()
			}
			return nil
		}
		if b.empty() && start > 0 { // only blank lines so far, which need not be kept
			buf, start, total = buf[:copy(buf, buf[start:])], 0, 0
		}
	}
}

// Close releases the input that is being read.
func (r *Reader) Close() {
	if r.stream != nil {
		r.stream.close()
		r.stream = nil
	}
}

func (r *Reader) openNext() error {
	if len(r.names) == 0 {
		return io.EOF
	}
	name := r.names[0]
	r.names = r.names[1:]
	r.source, r.layout, r.line = &Source{Name: name}, nil, 1

	file := r.stdin
	if name == "-" {
		r.source.Name = "standard input"
	} else {
		var err error
		if file, err = os.Open(name); err != nil {
			return err
		}
	}
	if r.opts.Column != "" || r.opts.Header || !r.opts.Raw && namedLikeTable(name) {
		r.layout = &layout{}
	}
	r.stream = &stream{file: file, owned: name != "-", done: &r.done}
	if err := r.stream.start(r.source, r.layout != nil || !r.opts.Raw); err != nil {
		return &Error{r.source.Name, 1, explain(err)}
	}
	return nil
}

// splitText is split, with a look at bytes that would make keys which never match.
func (r *Reader) splitText(b *Batch, text []byte, final bool) (int, error) {
	first := len(b.Keys)
	used, err := r.split(b, text, final)
	hasNUL := func(text []byte) bool { return bytes.IndexByte(text, 0) >= 0 }
	switch {
	case r.opts.Raw:
	case err != nil && r.source.Table == nil && hasNUL(text):
		return used, errNUL
	case hasNUL(text[:used]) || !utf8.Valid(text[:used]): // a table's other cells may hold anything
		for i, key := range b.Keys[first:] {
			if hasNUL(key) {
				r.line = b.lines[first+i]
				return used, errNUL
			}
			if !utf8.Valid(key) {
				b.NotUTF8++
			}
		}
	}
	return used, err
}

// split adds the whole records of text to b and returns their length.
func (r *Reader) split(b *Batch, text []byte, final bool) (int, error) {
	if r.layout == nil {
		return r.splitLines(b, text, final)
	}
	return r.splitRows(b, text, final)
}

func (r *Reader) tooLong() error {
	if r.layout != nil {
		return errRowTooLong
	}
	return errTooLong
}

func explain(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the archive is cut off; copy or download it again")
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return errors.New("this zstd archive needs over 512 MiB of memory to unpack; pipe it through zstd -dc --long=31")
	case errors.Is(err, zstd.ErrUnknownDictionary):
		return errors.New("this zstd archive was made with a dictionary; pipe it through zstd -dc -D DICTIONARY")
	case corrupt, errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader),
		errors.Is(err, zstd.ErrCRCMismatch), errors.Is(err, zstd.ErrMagicMismatch):
		return fmt.Errorf("the archive is damaged (%w); copy or download it again", err)
	}
	return err
}
