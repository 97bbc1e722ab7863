package input

import (
	"archive/zip"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/klauspost/compress/flate"

	"github.com/filterstore/filterstore/tools/filterstore/internal/xlsx"
)

const (
	zipMagic      = "PK\x03\x04"
	emptyZipMagic = "PK\x05\x06"

	// maxArchiveDepth is how many zip archives may lie within each other.
	maxArchiveDepth = 3
)

// An archive is an open zip archive. Its members are read like the files of a folder.
type archive struct {
	*stream
	members []*zip.File // those not yet opened
}

// openArchive reads the directory of the zip archive in s. It opens a workbook as a format.
// Unless it fails, the archive or the format owns s.
func (r *Reader) openArchive(s *stream) (err error) {
	if len(r.archives) == maxArchiveDepth {
		return errors.New("zip archives lie too deep within each other; unzip them first")
	}
	content, size, err := s.seekable()
	if err != nil {
		return err
	}
	directory, err := zip.NewReader(content, size)
	if errors.Is(err, zip.ErrFormat) {
		return errors.New("this zip archive or workbook is cut off or damaged; copy it again, or save the sheet as CSV")
	}
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // no member is ever written to its path
		return err
	}
	directory.RegisterDecompressor(zip.Deflate, flate.NewReader)
	if xlsx.Is(directory) {
		r.format, err = newWorkbook(s, directory, r.newSplitter())
		return err
	}

	a := &archive{stream: s}
	for _, member := range directory.File {
		const encrypted = 1 // a bit of Flags
		switch {
		case member.Name == "[Content_Types].xml", member.Name == "mimetype", strings.HasPrefix(member.Name, "xl/workbook."):
			return errors.New("this is an .ods or .xlsb workbook, or another office document; save it as .xlsx or CSV")
		case !member.Mode().IsRegular(), slices.ContainsFunc(strings.Split(member.Name, "/"), isClutter):
		case member.Flags&encrypted != 0:
			return errors.New("this zip archive has a password; unzip it first")
		default:
			a.members = append(a.members, member)
		}
	}
	if len(a.members) == 0 {
		return errors.New("there are no files in this zip archive")
	}
	slices.SortStableFunc(a.members, func(x, y *zip.File) int { return compareNames(x.Name, y.Name) })
	r.archives = append(r.archives, a)
	return nil
}

func (a *archive) openNext() (*openInput, error) {
	member := a.members[0]
	a.members = a.members[1:]
	name := a.name + "/" + member.Name
	content, err := member.Open()
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, &Error{name, 1, explain(err)}
	}
	return &openInput{Reader: content, name: name, release: func() { content.Close() }}, nil
}

// seekable returns the stream's content for reading at any offset. Unless
// that is a plain file, it is first copied to a temporary one.
func (s *stream) seekable() (io.ReaderAt, int64, error) {
	if s.file != nil && !s.packed && s.hashed {
		s.digestInBackground() // which also counts as the progress
		return s.file.file, s.file.size, nil
	}
	if s.file != nil && !s.packed {
		return s.file, s.file.size, nil
	}
	copied, err := os.CreateTemp("", "filterstore-")
	if err != nil {
		return nil, 0, err
	}
	_ = os.Remove(copied.Name()) // so that even a kill leaves nothing; Windows allows it only after Close
	s.onRelease(func() {
		copied.Close()
		os.Remove(copied.Name())
	})
	size, err := io.Copy(copied, s.content)
	return copied, size, err
}
