package input

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// A stream is the content of one input, unpacked if it is gzip or zstd.
type stream struct {
	*openInput
	content *bufio.Reader
	packed  bool

	digested chan error // nil unless digestInBackground was called
}

// openStream returns a stream that is to be released even after an error.
func openStream(in *openInput) (*stream, error) {
	const bufferSize = 64 << 10
	s := &stream{openInput: in, content: bufio.NewReaderSize(&stickyReader{r: in}, bufferSize)}
	var unpacked io.Reader
	switch {
	case startsWith(s.content, gzipMagic):
		members, err := newGzipReader(s.content)
		if err != nil {
			return s, err
		}
		unpacked = members
	case startsWith(s.content, "\x28\xb5\x2f\xfd"), startsWith(s.content, "\x50\x2a\x4d\x18"): // the second is pzstd's
		decoder, err := zstd.NewReader(s.content)
		if err != nil {
			return s, err
		}
		s.onRelease(decoder.Close)
		unpacked = decoder
	case namedLikeArchive(in.name) && s.content.Buffered() < 4: // too short to be known by its content
		return s, io.ErrUnexpectedEOF
	default:
		return s, nil
	}
	s.content, s.packed = bufio.NewReaderSize(&stickyReader{r: unpacked}, bufferSize), true
	return s, nil
}

// onRelease adds a step to the start of release.
func (s *stream) onRelease(step func()) {
	rest := s.release
	s.release = func() {
		step()
		rest()
	}
}

// stickyReader repeats its first error, which bufio reports only once and startsWith ignores.
type stickyReader struct {
	r   io.Reader
	err error
}

func (s *stickyReader) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}

// startsWith looks no further than the first byte that differs, so that it never waits on a pipe's short first line.
func startsWith(r *bufio.Reader, prefix string) bool {
	for i := range len(prefix) {
		if head, err := r.Peek(i + 1); err != nil || head[i] != prefix[i] {
			return false
		}
	}
	return true
}

func namedLikeArchive(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return extension == ".gz" || extension == ".zst" || extension == ".zip"
}

// explain says what to do about the errors of unpacking.
func explain(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the archive is cut off; copy or download it again")
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return errors.New("this zstd archive needs over 512 MiB of memory to unpack; pipe it through zstd -dc --long=31")
	case errors.Is(err, zstd.ErrUnknownDictionary):
		return errors.New("this zstd archive was made with a dictionary; pipe it through zstd -dc -D DICTIONARY")
	case errors.Is(err, zip.ErrAlgorithm):
		return errors.New("this zip archive is compressed in an unusual way; unzip it first")
	case corrupt, errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader), errors.Is(err, zip.ErrChecksum),
		errors.Is(err, zip.ErrFormat), errors.Is(err, zstd.ErrCRCMismatch), errors.Is(err, zstd.ErrMagicMismatch):
		return fmt.Errorf("the archive is damaged (%w); copy or download it again", err)
	}
	return err
}
