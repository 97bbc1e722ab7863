package input

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// unreadable lists formats that would otherwise pass for lines of text.
var unreadable = []struct{ magic, advice string }{
	{"PK\x03\x04", "an Excel workbook (.xlsx) or a zip archive; save the sheet as CSV, or unzip it"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook (.xls); save the sheet as CSV"},
	{"\xfd7zXZ\x00", "an xz archive; pipe it through xzcat"},
	{"BZh91AY&SY", "a bzip2 archive; pipe it through bzcat"},
	{"7z\xbc\xaf\x27\x1c", "a 7-Zip archive; unpack it first"},
	{"PAR1\x15", "a Parquet file; export the column as CSV"},
}

// marks gives the encoding in which a table with each byte-order mark is written back.
var marks = map[string]encoding.Encoding{
	"\xef\xbb\xbf": nil,
	"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
}

// A stream is the text of one input: unpacked and decoded.
type stream struct {
	file  *os.File
	owned bool          // the file is closed with the stream
	done  *atomic.Int64 // counts the bytes read from the file
	zstd  *zstd.Decoder
	text  io.Reader
	pump  *pump // nil for a regular file, which never pauses
}

// Read reads the file as it is stored.
func (s *stream) Read(p []byte) (int, error) {
	n, err := s.file.Read(p)
	s.done.Add(int64(n))
	return n, err
}

func (s *stream) start(source *Source, decode bool) error {
	text, err := s.unpack(source.Name)
	if err != nil {
		return err
	}
	for _, format := range unreadable {
		if startsWith(text, format.magic) {
			return fmt.Errorf("this is %s", format.advice)
		}
	}
	if extension(source.Name) == ".xlsx" {
		return fmt.Errorf("this is %s", unreadable[0].advice)
	}
	s.text = text
	for mark, enc := range marks {
		if decode && startsWith(text, mark) {
			source.Mark, source.Encoding = mark, enc
			s.text = transform.NewReader(text, unicode.BOMOverride(transform.Nop))
		}
	}
	info, err := s.file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		s.pump = startPump(s.text, s.release)
	}
	return err
}

func (s *stream) unpack(name string) (*bufio.Reader, error) {
	const bufferSize = 64 << 10
	stored := bufio.NewReaderSize(&stickyReader{r: s}, bufferSize)
	var unpacked io.Reader
	var err error
	switch {
	case startsWith(stored, gzipMagic):
		unpacked, err = newGzipReader(stored)
	case startsWith(stored, "\x28\xb5\x2f\xfd"), startsWith(stored, "\x50\x2a\x4d\x18"): // the second is pzstd's
		s.zstd, err = zstd.NewReader(stored)
		unpacked = s.zstd
	case namedLikeArchive(name) && stored.Buffered() < 4:
		return nil, io.ErrUnexpectedEOF
	default:
		return stored, nil
	}
	return bufio.NewReaderSize(&stickyReader{r: unpacked}, bufferSize), err
}

// fill reads until p is full or a pipe pauses. With wait it does not return empty-handed.
func (s *stream) fill(p []byte, wait bool) (n int, err error) {
	if s.pump != nil {
		return s.pump.fill(p, wait)
	}
	// Not io.ReadFull, which reports a short last read as a cut-off archive does.
	for n < len(p) && err == nil {
		var got int
		got, err = s.text.Read(p[n:])
		n += got
	}
	return n, err
}

func (s *stream) close() {
	if s.pump != nil {
		close(s.pump.stop) // it releases the stream once its read returns
	} else {
		s.release()
	}
}

func (s *stream) release() {
	if s.zstd != nil {
		s.zstd.Close()
	}
	if s.owned {
		s.file.Close()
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

func namedLikeArchive(name string) bool { return extension(name) == ".gz" || extension(name) == ".zst" }
