// Package foreign answers lookups from Bloom filter files written by other
// libraries, exactly as those libraries would:
//
//   - Guava's BloomFilter.writeTo, with either hashing strategy
//   - bits-and-blooms/bloom v3's WriteTo and MarshalBinary
//   - DCSO/bloom, from v0.2.2 on
//
// A file is mapped, not loaded, so opening is immediate and a lookup reads only
// the pages it needs. None of the formats has a checksum: a bad header or a
// wrong length is an error, but a flipped bit cannot be noticed.
//
// [Filter.Adopt] copies a file into a store, where it has checksums and takes new keys.
package foreign

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/filterstore/filterstore/internal/codec/adopted"
)

var (
	// ErrCorrupt marks a file that is not a whole filter in a known format, or
	// that was cut or rewritten while open.
	ErrCorrupt = errors.New("bad filter file")
	// ErrFunnel marks an Options.Funnel that is missing, unknown or meaningless
	// for the file.
	ErrFunnel = errors.New("bad funnel")
)

// KeyError reports a key that FunnelLong cannot read.
type KeyError struct {
	Index int    // position in the batch; 0 from Has
	Key   string // as it was given
}

// Error names the key and its index.
func (e *KeyError) Error() string {
	return fmt.Sprintf("key %.64q at index %d is not a signed 64-bit decimal integer", e.Key, e.Index)
}

// Funnel names how a Java program turned its values into bytes for Guava.
type Funnel string

// The funnels that can be read.
const (
	FunnelString Funnel = "string" // Funnels.stringFunnel(UTF_8); keys are UTF-8 text
	FunnelBytes  Funnel = "bytes"  // Funnels.byteArrayFunnel(); keys are the bytes themselves
	FunnelLong   Funnel = "long"   // Funnels.longFunnel(); keys are signed decimal text
)

// Options configures Open.
type Options struct {
	// Funnel is required for a Guava file, which does not record it, and refused
	// for any other. The wrong funnel gives false negatives and no error.
	Funnel Funnel
}

// Format names the library that wrote a file.
type Format string

// The formats that Open recognises.
const (
	Guava         Format = "guava"
	BitsAndBlooms Format = "bits-and-blooms"
	DCSO          Format = "dcso"
)

// Info is what a file's header says about its filter.
type Info struct {
	Format Format // whose file it is
	Bits   uint64 // m, the number of addressable bits
	Probes int    // k, the number of bits a key sets
}

// Filter is an open filter file. All its methods may run at the same time.
type Filter struct {
	path   string
	header header

	mu   sync.RWMutex // held for reading while a lookup uses file
	file *mappedFile  // nil once closed
}

// Open maps the filter at path, telling its format from the header. opts may be
// nil unless it is a Guava file. A gzipped file is first unpacked into
// os.TempDir, where it takes up space until Close.
//
// To update a file that is open, rename a new one over it and open that.
func Open(path string, opts *Options) (*Filter, error) {
	f := &Filter{path: path}
	var funnel Funnel
	if opts != nil {
		funnel = opts.Funnel
	}
	src, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	if f.header, f.file, err = mapFilter(src, funnel); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f.header.array.Long = funnel == FunnelLong
	return f, nil
}

func (fn Funnel) check(format Format) error {
	switch {
	case format != Guava && fn != "":
		return fmt.Errorf("%w: this is a %s file, and only Guava files take a funnel", ErrFunnel, format)
	case format != Guava, fn == FunnelString, fn == FunnelBytes, fn == FunnelLong:
		return nil
	case fn == "":
		return fmt.Errorf("%w: a Guava file does not record its funnel, so one must be named: string, bytes or long", ErrFunnel)
	}
	return fmt.Errorf("%w: %q is not string, bytes or long", ErrFunnel, fn)
}

// Info describes the filter.
func (f *Filter) Info() Info { return f.header.Info }

// Has reports whether key may have been added. After Close the error is
// fs.ErrClosed.
func (f *Filter) Has(key []byte) (found bool, err error) {
	var h adopted.Hashes
	if !f.header.array.Hash(&h, key) {
		return false, &KeyError{Key: string(key)}
	}
	err = f.read(func(words []byte) error {
		found = f.header.probe(words, &h)
		return nil
	})
	return found && err == nil, err
}

// HasBatch appends Has's answer for each key to dst[:0], and is faster than
// asking one by one. With an error, such as a *KeyError for the first bad key,
// it returns no answers.
func (f *Filter) HasBatch(dst []bool, keys [][]byte) ([]bool, error) {
	dst = slices.Grow(dst[:0], len(keys))[:len(keys)]
	err := f.read(func(words []byte) error {
		var group [groupSize]adopted.Hashes
		for start := 0; start < len(keys); start += groupSize {
			end := min(start+groupSize, len(keys))
			for i, key := range keys[start:end] {
				if !f.header.array.Hash(&group[i], key) {
					return &KeyError{Index: start + i, Key: string(key)}
				}
			}
			f.header.probeGroup(dst[start:end], words, &group)
		}
		return nil
	})
	if err != nil {
		return dst[:0], err
	}
	return dst, nil
}

// read runs use on the filter's words, which stay mapped until it returns.
func (f *Filter) read(use func(words []byte) error) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	err := fs.ErrClosed
	if f.file != nil {
		err = f.file.read(use)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return nil
}

// Close waits for running lookups and releases the file. Closing again does
// nothing.
func (f *Filter) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil {
		return nil
	}
	file := f.file
	f.file = nil
	return file.close()
}
