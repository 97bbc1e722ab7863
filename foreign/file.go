package foreign

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/edsrzf/mmap-go"
	"github.com/klauspost/compress/gzip"

	"github.com/filterstore/filterstore/internal/osfs"
)

// maxDeflateRatio is the most that gzip can shrink anything.
const maxDeflateRatio = 1032

var errChanged = corrupt("cut, rewritten or unreadable since it was opened")

// mappedFile is a filter's header and words, mapped read-only.
//
// Reading a file that has been cut faults only in pages that are wholly gone:
// the rest of the page with the cut reads as zeros, which would mean "absent".
// So each read ends by looking at a witness in the last page, the last bytes
// there that are not zero. Any cut that loses a set bit zeroes or unmaps it.
type mappedFile struct {
	data      mmap.MMap
	header    []byte // a copy
	witness   []byte // a copy of data[witnessAt:][:len(witness)]
	witnessAt int
	temp      string // an unpacked copy that is still to be removed

	// These describe the file as it was opened, unless it was gzipped.
	path string
	stat fs.FileInfo
}

// mapFilter checks the header of src, which may be gzipped, and maps the filter.
func mapFilter(src *os.File, funnel Funnel) (header, *mappedFile, error) {
	stat, err := src.Stat()
	if err != nil {
		return header{}, nil, err
	}
	if !stat.Mode().IsRegular() {
		return header{}, nil, errors.New("not a regular file")
	}
	r := bufio.NewReader(src)
	magic, _ := r.Peek(2) // an error comes back with the next read
	gzipped := string(magic) == "\x1f\x8b"
	if gzipped {
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return header{}, nil, readError(err)
		}
		r = bufio.NewReader(unzipped)
	}
	head, err := r.Peek(maxHeaderSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return header{}, nil, readError(err)
	}
	h, err := parseHeader(head)
	if err != nil {
		return h, nil, err
	}
	if !gzipped {
		err = h.checkSize(stat.Size())
	} else if h.end()/maxDeflateRatio > stat.Size() {
		err = corrupt("its %s header describes %d bytes, more than %d gzipped bytes can hold", h.Format, h.end(), stat.Size())
	}
	if err == nil {
		err = funnel.check(h.Format)
	}
	if err != nil {
		return h, nil, err
	}

	m := &mappedFile{header: bytes.Clone(head[:h.size])}
	if gzipped {
		err = m.unpack(r, &h)
	} else {
		m.path, m.stat = src.Name(), stat
		err = m.attach(src, h.end())
	}
	if err != nil {
		return h, nil, errors.Join(err, m.close())
	}
	return h, m, nil
}

// readError tells a bad gzip stream from a failure of the system.
func readError(err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return err
	}
	return corrupt("gzip: %v", err)
}

// unpack copies the filter in r to a temporary file and maps that.
func (m *mappedFile) unpack(r io.Reader, h *header) error {
	temp, err := os.CreateTemp("", "filterstore-foreign-")
	if err != nil {
		return err
	}
	defer temp.Close()
	// Where an open file can be unlinked, not even a kill leaves it behind.
	if os.Remove(temp.Name()) != nil {
		m.temp = temp.Name()
	}
	size, err := io.Copy(temp, io.LimitReader(r, h.end()))
	if err != nil {
		return readError(err)
	}
	rest, err := io.Copy(io.Discard, r) // gzip's checksum comes last
	if err != nil {
		return readError(err)
	}
	if err := h.checkSize(size + rest); err != nil {
		return err
	}
	return m.attach(temp, size)
}

// attach maps the first size bytes of file and picks the witness.
func (m *mappedFile) attach(file *os.File, size int64) (err error) {
	if size > math.MaxInt {
		return fmt.Errorf("a filter of %d bytes needs a 64-bit build", size)
	}
	if m.data, err = mmap.MapRegion(file, int(size), mmap.RDONLY, 0, 0); err != nil {
		return fmt.Errorf("mapping: %w", err)
	}
	return m.read(func([]byte) error {
		lastPage := (len(m.data) - 1) &^ (os.Getpagesize() - 1)
		end := lastPage + max(1, len(bytes.TrimRight(m.data[lastPage:], "\x00")))
		m.witnessAt = max(0, end-8)
		m.witness = bytes.Clone(m.data[m.witnessAt:end])
		return nil
	})
}

// read runs use on the words, and fails if they were not those of the file that
// was opened.
func (m *mappedFile) read(use func(words []byte) error) (err error) {
	changed := false
	if osfs.Guard(func() {
		err = use(m.data[len(m.header):])
		changed = !bytes.HasPrefix(m.data[m.witnessAt:], m.witness) || !bytes.HasPrefix(m.data, m.header)
	}) || changed {
		return errChanged
	}
	return err
}

// checkUnwritten notices a writer that replaces the bits in place, and has not reached the witness
// yet. A copy would then be a mix of two filters. A file that is renamed over this one does no harm.
func (m *mappedFile) checkUnwritten() error {
	if m.stat == nil {
		return nil
	}
	now, err := os.Stat(m.path)
	if err == nil && os.SameFile(now, m.stat) && !now.ModTime().Equal(m.stat.ModTime()) {
		return errChanged
	}
	return nil
}

// leave takes a range of whole pages out of the process's resident memory. It stays readable.
func (m *mappedFile) leave(from, to uint64) {
	if size := uint64(len(m.data)); from < size {
		(&osfs.Mapping{Data: m.data}).Leave(int(from), int(min(to, size)))
	}
}

func (m *mappedFile) close() (err error) {
	if m.data != nil {
		err = m.data.Unmap()
	}
	if m.temp != "" {
		err = errors.Join(err, os.Remove(m.temp))
	}
	return err
}
