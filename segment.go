package filterstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

// A segment file is its pages and then a tail: the codec's index, a checksum
// for each page, and a footer. The pages come first so that huge pages can map
// them. The catalog holds the checksum of the tail.
const (
	pageSize     = record.PageSize
	sumSize      = 4
	footerSize   = 32
	segmentMagic = "FSSEGMNT"
	maxTailSize  = 1 << 20
)

// segment is an immutable file of pages for one range of values.
type segment struct {
	span   codec.Span     // a page is ready once it is verified
	sorted sorted.Segment // unused in Bloom pages

	record.Segment
	folder.Shared
	folder *folder.Folder
	path   string

	mu      sync.Mutex // guards mapping, and the writing of tail
	mapping *osfs.Mapping
	tail    tail
	opened  atomic.Bool // tail is set and verified

	singleReads atomic.Uint32
}

// tail is a segment's tail, taken apart.
type tail struct {
	index sorted.Index
	sums  []byte
}

func newSegment(d *folder.Folder, filter uint64, r record.Segment) *segment {
	s := &segment{Segment: r, folder: d}
	if s.span.Init(r.Pages); r.File == 0 {
		s.Free = func() {}
		s.opened.Store(true)
		return s
	}
	s.path = d.SegmentPath(filter, r.File)
	s.Own(d, s.path, func() { s.mapping.Close() })
	return s
}

func (s *segment) pageBytes() int { return s.Pages * pageSize }

func encodeTail(filter, file uint64, pages []byte, index sorted.Index) []byte {
	le := binary.LittleEndian
	b := append(make([]byte, 0, len(index)+len(pages)/pageSize*sumSize+footerSize), index...)
	for at := 0; at < len(pages); at += pageSize {
		b = le.AppendUint32(b, damage.Sum(pages[at:at+pageSize]))
	}
	b = le.AppendUint64(le.AppendUint64(b, filter), file)
	b = le.AppendUint32(le.AppendUint32(b, uint32(len(pages)/pageSize)), damage.Format)
	return append(b, segmentMagic...)
}

// checkSize vets a file's size before anything is sized by it.
func (s *segment) checkSize(size int64) error {
	least := int64(s.Pages*(pageSize+sumSize) + footerSize)
	if size < least || size > least+maxTailSize {
		return damage.In(s.path, "it has %d bytes, and its %d pages need %d", size, s.Pages, least)
	}
	return nil
}

func (s *segment) parseTail(b []byte) (tail, error) {
	if damage.Sum(b) != s.Sum {
		return tail{}, damage.In(s.path, "its table of checksums is not the one that the catalog records")
	}
	sums := len(b) - footerSize - s.Pages*sumSize
	return tail{index: b[:sums:sums], sums: b[sums:]}, nil
}

// checkPages verifies whole pages, the first of which has the given number.
func (s *segment) checkPages(t tail, first int, pages []byte) error {
	for n := first; len(pages) > 0; n, pages = n+1, pages[pageSize:] {
		if damage.Sum(pages[:pageSize]) != binary.LittleEndian.Uint32(t.sums[n*sumSize:]) {
			return damage.In(s.path, "page %d fails its checksum", n)
		}
	}
	return nil
}

// read fills pages, from the page numbered first, and verifies them afresh. It
// reads the file and not the mapping, so that the kernel reads ahead and the
// process's resident size stays flat.
func (s *segment) read(first int, pages []byte) (err error) {
	defer func() {
		if errors.Is(err, ErrCorrupt) {
			s.forget() // so that lookups meet the damage too
		}
	}()
	file, err := s.folder.FS.Open(s.path)
	if errors.Is(err, fs.ErrNotExist) && s.folder.ReadOnly && s.isMapped() {
		return s.readMapped(first, pages) // the writer has moved on
	}
	if err != nil {
		return damage.Classify(s.path, err)
	}
	defer file.Close()
	size, err := file.Size()
	if err := cmp.Or(err, s.checkSize(size)); err != nil {
		return err
	}
	rest := make([]byte, size-int64(s.pageBytes()))
	if _, err := file.ReadAt(pages, int64(first)*pageSize); err != nil {
		return damage.Classify(s.path, err)
	}
	if _, err := file.ReadAt(rest, int64(s.pageBytes())); err != nil {
		return damage.Classify(s.path, err)
	}
	t, err := s.parseTail(rest)
	if err != nil {
		return err
	}
	return s.checkPages(t, first, pages)
}
