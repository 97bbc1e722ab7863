package filterstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"iter"
	"maps"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// A segment file is its pages and then a tail: the codec's index, a checksum
// for each page, and a footer. The pages come first so that huge pages can map
// them. The catalog holds the checksum of the tail.
const (
	pageSize     = format.PageSize
	sumSize      = format.SumSize
	footerSize   = format.FooterSize
	segmentMagic = "FSSEGMNT"
	maxTailSize  = 1 << 20
)

// segment is an immutable file of pages for one range of values.
type segment struct {
	span   codec.Span     // a page is ready once it is verified
	sorted sorted.Segment // unused in Bloom pages

	format.Segment
	osfs.Shared
	store *Store
	path  string
	codec format.Codec
	// inExport is the whole file, if it lies inside an export.
	inExport []byte

	mu      sync.Mutex // guards mapping, and the writing of tail
	mapping *osfs.Mapping
	tail    tail
	mapped  atomic.Bool // mapping is set
	opened  atomic.Bool // tail is set and verified

	gathered    atomic.Bool // the kernel was asked for huge pages
	singleReads atomic.Uint32
}

// tail is a segment's tail, taken apart.
type tail struct {
	index sorted.Index
	sums  []byte
}

// newSegment returns a segment of a filter in a folder, with nothing open and no holder.
func (s *Store) newSegment(folder *format.Folder, filter uint64, codec format.Codec, r format.Segment) *segment {
	made := &segment{Segment: r, store: s, codec: codec}
	made.span.Init(r.Pages)
	if r.File == 0 {
		made.opened.Store(true)
		return made
	}
	made.path = folder.SegmentPath(filter, r.File)
	made.Free = func() {
		made.mapping.Close()
		if made.Obsolete.Load() {
			folder.Remove(made.path)
		}
	}
	return made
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
func (s *segment) read(first int, pages []byte) error {
	_, err := s.readWithTail(first, pages)
	return err
}

// readWithTail is read, and also returns the file's tail.
func (s *segment) readWithTail(first int, pages []byte) (rawTail []byte, err error) {
	defer func() {
		if errors.Is(err, ErrCorrupt) {
			s.forget() // so that lookups meet the damage too
		}
	}()
	if s.inExport != nil {
		return s.readMapped(first, pages)
	}
	file, err := s.store.folder.FS.Open(s.path)
	if errors.Is(err, fs.ErrNotExist) && s.store.readOnly.Load() && s.mapped.Load() {
		return s.readMapped(first, pages) // the writer has moved on
	}
	if err != nil {
		return nil, damage.Classify(s.path, err)
	}
	defer file.Close()
	size, err := file.Size()
	if err := cmp.Or(err, s.checkSize(size)); err != nil {
		return nil, err
	}
	rawTail = make([]byte, size-int64(s.pageBytes()))
	if _, err := file.ReadAt(pages, int64(first)*pageSize); err != nil {
		return nil, damage.Classify(s.path, err)
	}
	if _, err := file.ReadAt(rawTail, int64(s.pageBytes())); err != nil {
		return nil, damage.Classify(s.path, err)
	}
	return rawTail, s.checkCopy(rawTail, first, pages)
}

// pageOf is build.Reader.PageOf.
func (s *segment) pageOf(value uint64) (int, error) {
	rawTail, err := s.readWithTail(0, nil)
	if err != nil {
		return 0, err
	}
	t, err := s.parseTail(rawTail)
	return min(t.index.Find(value), s.Pages-1), err
}

// checkCopy verifies a copy of the tail, and of pages from the one numbered first.
func (s *segment) checkCopy(rawTail []byte, first int, pages []byte) error {
	t, err := s.parseTail(rawTail)
	if err != nil {
		return err
	}
	return s.checkPages(t, first, pages)
}

// segmentReader reads the segments that it has, by their file. It is a build.Reader.
type segmentReader map[uint64]*segment

func (r segmentReader) Read(s format.Segment, first int, pages []byte) error {
	return r[s.File].read(first, pages)
}

func (r segmentReader) PageOf(s format.Segment, value uint64) (int, error) {
	return r[s.File].pageOf(value)
}

func (r segmentReader) Path(s format.Segment) string { return r[s.File].path }

// segmentSet is the segments that one job reads and writes, which it holds. It is a build.Files.
type segmentSet struct {
	store  *Store
	folder *format.Folder // that it writes to
	filter uint64
	syncs  errgroup.Group // of the segments that it has written

	mu    sync.Mutex // guards the two maps
	known map[uint64]*segment
	made  map[uint64]*segment // those among them that it has written; they are obsolete until they are committed
}

func (s *Store) newSegmentSet(folder *format.Folder, filter uint64) *segmentSet {
	set := &segmentSet{store: s, folder: folder, filter: filter, known: map[uint64]*segment{}, made: map[uint64]*segment{}}
	set.syncs.SetLimit(8)
	return set
}

// use adds the segments of layers, which some contents have, to the set.
func (set *segmentSet) use(from *contents, layers ...format.Layer) {
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, l := range layers {
		for _, described := range l.Segments {
			if s := from.segments[described.File]; s != nil && set.known[s.File] == nil {
				s.Hold()
				set.known[s.File] = s
			}
		}
	}
}

// useRuns is use for the sorted pages of runs.
func (set *segmentSet) useRuns(from *contents, runs []format.Run) {
	for _, r := range runs {
		set.use(from, r.Adds, r.Removes)
	}
}

func (set *segmentSet) segment(described format.Segment) *segment {
	if described.File == 0 {
		return set.store.newSegment(set.folder, set.filter, format.BloomPages, described)
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	return set.known[described.File]
}

func (set *segmentSet) Read(s format.Segment, first int, pages []byte) error {
	return set.segment(s).read(first, pages)
}

func (set *segmentSet) PageOf(s format.Segment, value uint64) (int, error) {
	return set.segment(s).pageOf(value)
}

func (set *segmentSet) Path(s format.Segment) string { return set.segment(s).path }

func (set *segmentSet) Counter(r format.Layer) build.Counter {
	return newLayer(r, set.segment).Count
}

// Write syncs the new file in the background.
func (set *segmentSet) Write(codec format.Codec, r format.Segment, pages []byte, index sorted.Index) (format.Segment, error) {
	r.File, r.Pages = format.NewID(), len(pages)/pageSize
	tail := encodeTail(set.filter, r.File, pages, index)
	r.Sum = damage.Sum(tail)
	file, err := set.folder.FS.Create(set.add(codec, r).path)
	if err != nil {
		return r, err
	}
	// One large write makes the kernel cache the pages in huge ones.
	if _, err = file.WriteAt(pages, 0); err == nil {
		_, err = file.WriteAt(tail, int64(len(pages)))
	}
	if err != nil {
		file.Close()
		return r, err
	}
	set.syncs.Go(func() error { return errors.Join(file.Sync(), file.Close()) })
	return r, nil
}

// add enters a new segment, whose file is still to be made.
func (set *segmentSet) add(codec format.Codec, r format.Segment) *segment {
	s := set.store.newSegment(set.folder, set.filter, codec, r)
	s.Obsolete.Store(true)
	s.Hold()
	set.mu.Lock()
	defer set.mu.Unlock()
	set.known[r.File], set.made[r.File] = s, s
	return s
}

// unknown yields the segments of a record that the set lacks.
func (set *segmentSet) unknown(r *format.Filter) iter.Seq2[format.Codec, format.Segment] {
	return func(yield func(format.Codec, format.Segment) bool) {
		for _, l := range r.AllLayers() {
			for _, s := range l.Segments {
				if set.segment(s) == nil && !yield(l.Codec(), s) {
					return
				}
			}
		}
	}
}

// borrow adds the segments of a record, which the store's writer keeps in place meanwhile.
func (set *segmentSet) borrow(r *format.Filter) {
	for codec, described := range set.unknown(r) {
		s := set.store.newSegment(set.store.folder, set.filter, codec, described)
		s.Hold()
		set.known[s.File] = s
	}
}

// take moves the segments of a record that the set lacks out of another folder,
// where they are synced already. They then count as written by this job.
func (set *segmentSet) take(r *format.Filter, from *format.Folder) error {
	for codec, s := range set.unknown(r) {
		if err := set.folder.FS.Rename(from.SegmentPath(set.filter, s.File), set.add(codec, s).path); err != nil {
			return err
		}
	}
	return nil
}

func (set *segmentSet) Prune(layers []format.Layer) error {
	replaced := maps.Clone(set.made)
	for _, l := range layers {
		for _, s := range l.Segments {
			delete(replaced, s.File)
		}
	}
	if len(replaced) == 0 {
		return nil
	}
	err := set.syncs.Wait()
	for file, s := range replaced {
		delete(set.known, file)
		delete(set.made, file)
		s.Release()
	}
	return err
}

// keep spares the new segments that a committed record names.
func (set *segmentSet) keep(r *format.Filter) {
	for _, l := range r.AllLayers() {
		for _, described := range l.Segments {
			if s := set.made[described.File]; s != nil {
				s.Obsolete.Store(false)
			}
		}
	}
}

// close lets go of the segments, which deletes the new ones that were not kept.
func (set *segmentSet) close() {
	_ = set.syncs.Wait() // whoever commits has seen the error
	for _, s := range set.known {
		s.Release()
	}
}
