// Package head is the small file that repeats the catalog's generation. Readers
// in other processes map it, to notice a commit with one load. It also exposes a
// catalog that was swapped for an older one, and tells a writer whether the last
// one was killed. Its changes are not synced: after power loss it may lag, but
// it never leads.
package head

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
)

// Stamp identifies one state of one store's catalog.
type Stamp struct{ Store, Generation uint64 }

// Writer is the state of a store's writer.
type Writer uint32

// The states of a writer.
const (
	Closed Writer = iota
	Open
	Waiting // for the catalog, which readers have locked
)

// Name is the file's name within the store.
const Name = "head"

const (
	magic = "FSHEAD\r\n"
	size  = 32
)

// File is one store's head. The caller serialises Write, and runs nothing beside Watch or Close.
type File struct {
	fs    osfs.FS
	path  string
	store uint64 // the ID that Watch found, or 0
	words atomic.Pointer[[size / 8]uint64]

	// Only Watch and CheckWatched use these.
	watched  fs.FileInfo
	seen     Stamp
	mappings []*osfs.Mapping
}

// New returns the head of the store in a directory, and creates nothing.
func New(files osfs.FS, dir string) *File { return &File{fs: files, path: filepath.Join(dir, Name)} }

// Path returns the file's name.
func (h *File) Path() string { return h.path }

// Write creates or changes the file.
func (h *File) Write(s Stamp, writer Writer) error {
	b := binary.LittleEndian.AppendUint64([]byte(magic), s.Store)
	b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(b, s.Generation), uint32(writer))
	file, err := h.fs.Create(h.path)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(binary.LittleEndian.AppendUint32(b, damage.Sum(b)), 0)
	return errors.Join(err, file.Close())
}

// Read returns the stamp.
func (h *File) Read() (Stamp, error) {
	s, _, err := h.ReadAll()
	if err == nil && h.store != 0 && s.Store != h.store {
		return Stamp{}, h.ErrReplaced()
	}
	return s, err
}

// ReadAll returns the stamp and the writer's state. With an error, that is Open.
func (h *File) ReadAll() (s Stamp, writer Writer, err error) {
	le := binary.LittleEndian
	file, err := h.fs.Open(h.path)
	if err != nil {
		return s, Open, damage.Classify(h.path, err)
	}
	defer file.Close()
	for range 100 { // a read may overlap the writer's write
		var b [size]byte
		if _, err := file.ReadAt(b[:], 0); err != nil {
			return s, Open, damage.Classify(h.path, err)
		}
		if string(b[:8]) == magic && le.Uint32(b[28:]) == damage.Sum(b[:28]) {
			return Stamp{le.Uint64(b[8:]), le.Uint64(b[16:])}, Writer(le.Uint32(b[24:])), nil
		}
		runtime.Gosched()
	}
	return s, Open, damage.In(h.path, "it fails its checksum; opening the store for writing repairs it")
}

// GiveWay lets a waiting writer have the catalog first. It gives up soon, as the writer may be dead.
func (h *File) GiveWay() {
	_ = osfs.Retry(100*time.Millisecond, func() (bool, error) {
		_, writer, _ := h.ReadAll()
		return writer != Waiting, nil
	})
}

// Watch maps the file for Generation, and ties h to the store that it is the head of now.
func (h *File) Watch() (err error) {
	osfs.CopyUp(h.path)
	if h.watched, err = h.fs.Stat(h.path); err != nil {
		return damage.Classify(h.path, err)
	}
	if h.seen, err = h.Read(); err != nil {
		return err
	}
	h.store = h.seen.Store
	return h.mapFile()
}

func (h *File) mapFile() error {
	m, err := h.fs.Map(h.path, false)
	if err != nil {
		return damage.Classify(h.path, err)
	}
	h.mappings = append(h.mappings, m)
	if len(m.Data) < size {
		return damage.In(h.path, "it ends too early")
	}
	h.words.Store((*[size / 8]uint64)(osfs.Words(m.Data)))
	return nil
}

// ErrReplaced returns the error for a store that is no longer the one that was opened.
func (h *File) ErrReplaced() error {
	return damage.In(h.path, "it was removed or replaced while the store was open; open the store again")
}

// CheckWatched gives an error once the path leads to another file or store than
// Watch found. It reports whether the store may have changed in a way that
// Generation does not show, so that its catalog and journals must be opened again.
func (h *File) CheckWatched() (reopen bool, err error) {
	now, err := h.fs.Stat(h.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(now, h.watched) {
		return false, h.ErrReplaced()
	}
	if err != nil || now.ModTime().Equal(h.watched.ModTime()) {
		return false, nil //nolint:nilerr // the next check tries again
	}
	stamp, _, err := h.ReadAll()
	if err != nil {
		return false, nil //nolint:nilerr // lookups report it, if it lasts
	}
	if stamp.Store != h.store {
		return false, h.ErrReplaced()
	}
	// A copy of the store may have been put over it, with a generation that was seen before.
	reopen = stamp.Generation <= h.seen.Generation
	h.watched, h.seen = now, stamp
	if len(h.mappings) == 1 && osfs.IsOverlay(h.path) {
		return true, h.mapFile() // the first write may have copied the file up
	}
	return reopen, nil
}

// Generation is good only for seeing a change. It is 0 in the head of another store. It may fault.
func (h *File) Generation() uint64 {
	words := h.words.Load()
	if atomic.LoadUint64(&words[1]) != h.store {
		return 0
	}
	return atomic.LoadUint64(&words[2])
}

// Close undoes Watch, if that was called.
func (h *File) Close() {
	for _, m := range h.mappings {
		m.Close()
	}
}
