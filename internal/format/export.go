package format

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
)

// An export frames one filter as a checksummed stream. After the magic come
// blocks: first the filter's record; then the pages of each segment that has a
// file, in the order of AllLayers; then the words of each journal, as many as its
// Words says, in blocks of at most BlockWords. File numbers in the record only
// tell a segment with pages (not 0) from an empty one.
//
// If the record says Aligned, each segment starts at a multiple of PageSize, after
// zeros, and its block also has the tail of its file. It can then be used in place.

// BlockWords is the most words of a journal in one block.
const BlockWords = 1 << 16

// ExportName stands for the stream in errors.
const ExportName = "the exported filter"

const exportMagic = "FSEXPORT"

// chain is the checksum of all blocks so far, so that none can be moved or swapped.
type chain uint32

func (c *chain) add(block, tail []byte) uint32 {
	var b [8]byte
	binary.LittleEndian.PutUint32(b[:], uint32(*c))
	binary.LittleEndian.PutUint32(b[4:], damage.Extend(damage.Sum(block), tail))
	*c = chain(damage.Sum(b[:]))
	return uint32(*c)
}

// padding is the number of zeros that follow an offset before an aligned segment.
func padding(offset int64) int { return int(-offset & (PageSize - 1)) }

// ExportWriter writes a stream.
type ExportWriter struct {
	w      io.Writer
	chain  chain
	offset int64
}

// NewExportWriter writes the start of a stream.
func NewExportWriter(w io.Writer, filter *Filter) (*ExportWriter, error) {
	encoded, err := filter.Encode()
	if err != nil {
		return nil, err
	}
	out := &ExportWriter{w: w}
	if err := out.write(binary.LittleEndian.AppendUint32([]byte(exportMagic), uint32(len(encoded)))); err != nil {
		return nil, err
	}
	return out, out.Block(encoded)
}

func (a *ExportWriter) write(pieces ...[]byte) error {
	for _, piece := range pieces {
		if _, err := a.w.Write(piece); err != nil {
			return err
		}
		a.offset += int64(len(piece))
	}
	return nil
}

// Block writes the next words of a journal or, unless the record is Aligned, the pages of the next segment.
func (a *ExportWriter) Block(block []byte) error {
	return a.write(block, binary.LittleEndian.AppendUint32(nil, a.chain.add(block, nil)))
}

// Segment writes the next segment of an Aligned record.
func (a *ExportWriter) Segment(pages, tail []byte) error {
	return a.write(make([]byte, padding(a.offset)), pages, binary.LittleEndian.AppendUint32(slices.Clip(tail), a.chain.add(pages, tail)))
}

// ExportReader reads a stream, and not a byte more.
type ExportReader struct {
	// Filter is the stream's record. It does not say Aligned.
	Filter *Filter
	r      io.Reader
	chain  chain
	offset int64
	tails  []int // the sizes of those that are still to come
}

// NewExportReader reads the start of a stream.
func NewExportReader(r io.Reader) (*ExportReader, error) {
	a := &ExportReader{r: r}
	var start [len(exportMagic) + 4]byte
	if err := a.read(start[:]); err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(start[len(exportMagic):])
	if !IsExport(start[:]) || size > MaxBytes {
		return nil, damage.In(ExportName, "it does not begin as an export of filterstore does")
	}
	var encoded bytes.Buffer // grows with what arrives, not with what is claimed
	if _, err := io.CopyN(&encoded, r, int64(size)); err != nil {
		return nil, damage.Classify(ExportName, err)
	}
	a.offset += int64(size)
	err := a.check(encoded.Bytes(), nil)
	if err == nil {
		a.Filter, err = Decode(ExportName, encoded.Bytes())
	}
	if err != nil {
		return nil, err
	}
	for _, l := range a.Filter.AllLayers() {
		for _, s := range l.Segments {
			if s.File != 0 && a.Filter.Aligned {
				a.tails = append(a.tails, l.TailSize(s))
			}
		}
	}
	a.Filter.Aligned = false
	return a, nil
}

// IsExport reports whether some bytes are the start of an export.
func IsExport(start []byte) bool { return bytes.HasPrefix(start, []byte(exportMagic)) }

func (a *ExportReader) read(pieces ...[]byte) error {
	for _, piece := range pieces {
		if _, err := io.ReadFull(a.r, piece); err != nil {
			return damage.Classify(ExportName, err)
		}
		a.offset += int64(len(piece))
	}
	return nil
}

// Block fills block, which has the size of the next pages or words, and checks it.
func (a *ExportReader) Block(block []byte) error {
	var zeros, tail []byte
	if len(a.tails) > 0 {
		zeros, tail, a.tails = make([]byte, padding(a.offset)), make([]byte, a.tails[0]), a.tails[1:]
	}
	if err := a.read(zeros, block, tail); err != nil {
		return err
	}
	if bytes.Count(zeros, []byte{0}) < len(zeros) {
		return damage.In(ExportName, "the space before a segment is not empty")
	}
	return a.check(block, tail)
}

// ExportInMemory is the parts of an export that lies in memory.
type ExportInMemory struct {
	// Filter has file numbers that are all different.
	Filter *Filter
	// Segments has the bytes of each file. If Aligned is set they are whole files, and
	// nothing in them is verified yet. Otherwise they are only the pages, verified.
	Segments map[uint64][]byte
	Aligned  bool
	// Journals has a verified copy of the words of each.
	Journals [][]uint64
}

// SplitExport takes an export apart. Of an aligned one it reads no segment.
func SplitExport(data []byte) (*ExportInMemory, error) {
	rest := bytes.NewReader(data)
	a, err := NewExportReader(rest)
	if err != nil {
		return nil, err
	}
	e := &ExportInMemory{Filter: a.Filter, Segments: map[uint64][]byte{}, Aligned: len(a.tails) > 0}
	for _, l := range e.Filter.AllLayers() {
		for i, s := range l.Segments {
			if s.File == 0 {
				continue
			}
			start, size := a.offset, int64(s.Pages)*PageSize
			if e.Aligned {
				start, size = start+int64(padding(start)), size+int64(l.TailSize(s))
			}
			if start+size+4 > int64(len(data)) {
				return nil, damage.Classify(ExportName, io.EOF)
			}
			segment, sum := data[start:][:size:size], binary.LittleEndian.Uint32(data[start+size:])
			if !e.Aligned && a.chain.add(segment, nil) != sum {
				return nil, damage.In(ExportName, "a block fails its checksum")
			}
			a.chain, a.offset = chain(sum), start+size+4
			l.Segments[i].File = uint64(len(e.Segments) + 1)
			e.Segments[l.Segments[i].File] = segment
		}
	}
	a.tails = nil
	rest.Reset(data[a.offset:])
	for _, j := range e.Filter.Journals {
		var all []uint64
		err := a.Journal(j, func(words []uint64) error {
			all = append(all, words...)
			return nil
		})
		if err != nil {
			return nil, err
		}
		e.Journals = append(e.Journals, all)
	}
	return e, nil
}

// Journal passes the words of the next journal to f, a block at a time.
// In a Bloom filter each word is an added value.
func (a *ExportReader) Journal(j Journal, f func(words []uint64) error) error {
	buffer := make([]uint64, min(j.Words, BlockWords))
	for left := j.Words; left > 0; left -= BlockWords {
		words := buffer[:min(left, BlockWords)]
		if err := a.Block(osfs.Bytes(words)); err != nil {
			return err
		}
		if err := f(words); err != nil {
			return err
		}
	}
	return nil
}

func (a *ExportReader) check(block, tail []byte) error {
	var sum [4]byte
	if err := a.read(sum[:]); err != nil {
		return err
	}
	if binary.LittleEndian.Uint32(sum[:]) != a.chain.add(block, tail) {
		return damage.In(ExportName, "a block fails its checksum")
	}
	return nil
}
