package catalog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
)

// HeadName is the name of the head within the store.
const HeadName = "head"

const (
	headMagic  = "FSHEAD\r\n"
	stampSize  = 32
	headSize   = 4096
	stampWords = stampSize / 8
	ringLen    = headSize/8 - stampWords
)

// anyFilter, in place of a filter's ID, says that a commit may have changed any.
const anyFilter = 0

// Head is the small file that repeats the catalog's generation, and says which
// filter each of the last few hundred commits changed. Readers in other processes
// map it, to notice a commit with one load. It also exposes a catalog that was
// swapped for an older one, and tells a writer whether the last one was killed.
// It is not synced: after power loss it may lag, but it never leads.
type Head struct {
	words atomic.Pointer[[]uint64] // mapped by watch
	store uint64                   // the ID that watch found, or 0
	fs    osfs.FS
	path  string

	// Only watch and checkWatched use these.
	watched  fs.FileInfo
	seen     stamp
	mappings []*osfs.Mapping
}

func headPathBeside(catalogPath string) string {
	return filepath.Join(filepath.Dir(catalogPath), HeadName)
}

func ringEntry(generation, filter uint64) uint64 { return generation<<32 | filter&(1<<32-1) }

// write creates or changes the file. changed is the filter that the stamp's commit changed.
func (h *Head) write(s stamp, changed uint64, writerIsOpen bool) error {
	b := le.AppendUint64(le.AppendUint64([]byte(headMagic), s.store), s.generation)
	b = le.AppendUint32(b, 0)
	if writerIsOpen {
		b[24] = 1
	}
	file, err := h.fs.Create(h.path)
	if err != nil {
		return err
	}
	size, err := file.Size()
	if err == nil && size < headSize {
		_, err = file.WriteAt(make([]byte, headSize-stampSize), stampSize)
	}
	// Readers take a slot that holds another generation for a change of any filter.
	if err == nil && changed != anyFilter {
		_, err = file.WriteAt(le.AppendUint64(nil, ringEntry(s.generation, changed)), int64(stampSize+8*(s.generation%ringLen)))
	}
	if err == nil {
		_, err = file.WriteAt(le.AppendUint32(b, damage.Sum(b)), 0)
	}
	return errors.Join(err, file.Close())
}

// read returns the stamp, and whether a writer may have the store open or have been killed.
func (h *Head) read() (s stamp, writerIsOpen bool, err error) {
	file, err := h.fs.Open(h.path)
	if err != nil {
		return s, true, damage.Classify(h.path, err)
	}
	defer file.Close()
	for range 100 { // a read may overlap the writer's write
		var b [stampSize]byte
		if _, err := file.ReadAt(b[:], 0); err != nil {
			return s, true, damage.Classify(h.path, err)
		}
		if string(b[:8]) == headMagic && le.Uint32(b[28:]) == damage.Sum(b[:28]) {
			return stamp{le.Uint64(b[8:]), le.Uint64(b[16:])}, le.Uint32(b[24:]) != 0, nil
		}
		runtime.Gosched()
	}
	return s, true, damage.In(h.path, "it fails its checksum; opening the store for writing repairs it")
}

// watch maps the file, and ties h to the store that it is the head of now.
func (h *Head) watch() (err error) {
	osfs.CopyUp(h.path)
	if h.watched, err = h.fs.Stat(h.path); err != nil {
		return damage.Classify(h.path, err)
	}
	if h.seen, _, err = h.read(); err != nil {
		return err
	}
	h.store = h.seen.store
	return h.mapFile()
}

func (h *Head) mapFile() error {
	m, err := h.fs.Map(h.path, false)
	if err != nil {
		return damage.Classify(h.path, err)
	}
	h.mappings = append(h.mappings, m)
	if len(m.Data) < stampSize {
		return damage.In(h.path, "it ends too early")
	}
	words := osfs.Words(m.Data)
	h.words.Store(&words)
	return nil
}

func (h *Head) errReplaced() error {
	return damage.In(h.path, "it was removed or replaced while the store was open; open the store again")
}

// checkWatched is Catalog.CheckReplaced for a reader.
func (h *Head) checkWatched() (reopen bool, err error) {
	now, err := h.fs.Stat(h.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(now, h.watched) {
		return false, h.errReplaced()
	}
	if err != nil || now.ModTime().Equal(h.watched.ModTime()) {
		return false, nil //nolint:nilerr // the next check tries again
	}
	s, _, err := h.read()
	if err != nil {
		return false, nil //nolint:nilerr // lookups report it, if it lasts
	}
	if s.store != h.store {
		return false, h.errReplaced()
	}
	// A copy of the store may have been put over it, with a generation that was seen before.
	reopen = s.generation <= h.seen.generation
	grown := now.Size() > h.watched.Size()
	h.watched, h.seen = now, s
	// The first write may have copied the file up on overlayfs, or have added the ring.
	if len(h.mappings) == 1 && (grown || osfs.IsOverlay(h.path)) {
		return true, h.mapFile()
	}
	return reopen, nil
}

// Generation changes with each commit. It is 0 in a head that was zeroed or is
// that of another store. It is for readers only, and may fault.
func (h *Head) Generation() uint64 {
	words := (*[stampWords]uint64)(*h.words.Load())
	if atomic.LoadUint64(&words[1]) != h.store {
		return 0
	}
	return atomic.LoadUint64(&words[2])
}

// Spared reports whether it is known that no commit after one generation, up to
// another, changed a filter. It is for readers only, and may fault.
func (h *Head) Spared(filter, after, upTo uint64) bool {
	ring := (*h.words.Load())[stampWords:]
	if after == 0 || upTo < after || len(ring) < ringLen {
		return false
	}
	for generation := after + 1; generation <= upTo; generation++ {
		entry := atomic.LoadUint64(&ring[generation%ringLen])
		if entry>>32 != generation&(1<<32-1) || entry == ringEntry(generation, filter) {
			return false
		}
	}
	return true
}

func (h *Head) close() {
	for _, m := range h.mappings {
		m.Close()
	}
}
