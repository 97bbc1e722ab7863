package format

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
)

// An export frames one filter as a checksummed stream. After the magic come
// blocks: first the filter's record; then the pages of each segment that has a
// file, in the order of AllLayers; then the words of each journal, as many as its
// Words says, in blocks of at most BlockWords. File numbers in the record only
// tell a segment with pages (not 0) from an empty one.

// BlockWords is the most words of a journal in one block.
const BlockWords = 1 << 16

// ExportName stands for the stream in errors.
const ExportName = "the exported filter"

const exportMagic = "FSEXPORT"

// chain is the checksum of all blocks so far, so that none can be moved or swapped.
type chain uint32

func (c *chain) add(block []byte) uint32 {
	var b [8]byte
	binary.LittleEndian.PutUint32(b[:], uint32(*c))
	binary.LittleEndian.PutUint32(b[4:], damage.Sum(block))
	*c = chain(damage.Sum(b[:]))
	return uint32(*c)
}

// ExportWriter writes a stream.
type ExportWriter struct {
	w     io.Writer
	chain chain
}

// NewExportWriter writes the start of a stream.
func NewExportWriter(w io.Writer, filter *Filter) (*ExportWriter, error) {
	encoded, err := filter.Encode()
	if err != nil {
		return nil, err
	}
	if _, err := w.Write(binary.LittleEndian.AppendUint32([]byte(exportMagic), uint32(len(encoded)))); err != nil {
		return nil, err
	}
	a := &ExportWriter{w: w}
	return a, a.Block(encoded)
}

// Block writes the pages of the next segment, or the next words of a journal.
func (a *ExportWriter) Block(block []byte) error {
	if _, err := a.w.Write(block); err != nil {
		return err
	}
	_, err := a.w.Write(binary.LittleEndian.AppendUint32(nil, a.chain.add(block)))
	return err
}

// ExportReader reads a stream, and not a byte more.
type ExportReader struct {
	Filter *Filter
	r      io.Reader
	chain  chain
}

// NewExportReader reads the start of a stream.
func NewExportReader(r io.Reader) (*ExportReader, error) {
	var start [len(exportMagic) + 4]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return nil, damage.Classify(ExportName, err)
	}
	size := binary.LittleEndian.Uint32(start[len(exportMagic):])
	if string(start[:len(exportMagic)]) != exportMagic || size > MaxBytes {
		return nil, damage.In(ExportName, "it does not begin as an export of filterstore does")
	}
	var encoded bytes.Buffer // grows with what arrives, not with what is claimed
	if _, err := io.CopyN(&encoded, r, int64(size)); err != nil {
		return nil, damage.Classify(ExportName, err)
	}
	a := &ExportReader{r: r}
	err := a.check(encoded.Bytes())
	if err == nil {
		a.Filter, err = Decode(ExportName, encoded.Bytes())
	}
	return a, err
}

// Block fills block, which has the size of the next one, and checks it.
func (a *ExportReader) Block(block []byte) error {
	if _, err := io.ReadFull(a.r, block); err != nil {
		return damage.Classify(ExportName, err)
	}
	return a.check(block)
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

func (a *ExportReader) check(block []byte) error {
	var sum [4]byte
	if _, err := io.ReadFull(a.r, sum[:]); err != nil {
		return damage.Classify(ExportName, err)
	}
	if binary.LittleEndian.Uint32(sum[:]) != a.chain.add(block) {
		return damage.In(ExportName, "a block fails its checksum")
	}
	return nil
}
