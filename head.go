package filterstore

import (
	"encoding/binary"
	"errors"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
)

// The head file repeats the catalog's generation. Readers in other processes
// map it, to notice a commit with one load. It also exposes a catalog that was
// swapped for an older one, and tells a writer whether the last one was killed.
// Its changes are not synced: after power loss it may lag, but it never leads.
type head struct {
	fs      osfs.FS
	path    string
	mapping *osfs.Mapping // in a read-only store
	word    *uint64
}

// stamp identifies one state of one store's catalog.
type stamp struct{ Store, Generation uint64 }

const (
	headName  = "head"
	headMagic = "FSHEAD\r\n"
	headSize  = 32
)

func newHead(fs osfs.FS, dir string) *head { return &head{fs: fs, path: filepath.Join(dir, headName)} }

// The states of a store's writer.
const (
	writerClosed uint32 = iota
	writerOpen
	writerWaiting // for the catalog, which readers have locked
)

func (h *head) write(s stamp, writer uint32) error {
	b := binary.LittleEndian.AppendUint64([]byte(headMagic), s.Store)
	b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(b, s.Generation), writer)
	file, err := h.fs.Create(h.path)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(binary.LittleEndian.AppendUint32(b, damage.Sum(b)), 0)
	return errors.Join(err, file.Close())
}

func (h *head) read() (stamp, error) {
	s, _, err := h.readAll()
	return s, err
}

func (h *head) readAll() (s stamp, writer uint32, err error) {
	le := binary.LittleEndian
	file, err := h.fs.Open(h.path)
	if err != nil {
		return s, writerOpen, damage.Classify(h.path, err)
	}
	defer file.Close()
	for range 100 { // a read may overlap the writer's write
		var b [headSize]byte
		if _, err := file.ReadAt(b[:], 0); err != nil {
			return s, writerOpen, damage.Classify(h.path, err)
		}
		if string(b[:8]) == headMagic && le.Uint32(b[28:]) == damage.Sum(b[:28]) {
			return stamp{le.Uint64(b[8:]), le.Uint64(b[16:])}, le.Uint32(b[24:]), nil
		}
		runtime.Gosched()
	}
	return s, writerOpen, damage.In(h.path, "it fails its checksum; opening the store for writing repairs it")
}

// giveWay lets a waiting writer have the catalog first. It gives up soon, as the writer may be dead.
func (h *head) giveWay() {
	_ = osfs.Retry(100*time.Millisecond, func() (bool, error) {
		_, writer, _ := h.readAll()
		return writer != writerWaiting, nil
	})
}

// watch maps the file for generation.
func (h *head) watch() (err error) {
	if h.mapping, err = h.fs.Map(h.path, false); err != nil {
		return damage.Classify(h.path, err)
	}
	if len(h.mapping.Data) < headSize {
		return damage.In(h.path, "it ends too early")
	}
	h.word = &osfs.Words(h.mapping.Data)[2]
	return nil
}

// generation is good only for seeing a change. It may fault.
func (h *head) generation() uint64 { return atomic.LoadUint64(h.word) }
