// Package journal is an append-only file of 64-bit words that survives the
// process without a system call for each append.
//
// The words have no framing. Instead the header holds two marks, each a length
// with the checksum of everything up to it: the tail, which every append moves,
// and the watermark, which follows once the words are on disk. A tail that does
// not hold was torn by power loss; a watermark that does not hold is damage.
package journal

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/filterstore/filterstore/internal/cpu"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
)

// The header, by index of word. It has a sector to itself.
const (
	atMagic = iota
	atFormat
	atFilter
	atFile
	atTail
	atWatermark
	atSynced
	headerWords = 64
)

const (
	firstSize = 4 << 10
	readyStep = 8 << 10   // words prepared at once; a sync writes all of them
	flushStep = 1 << 20   // bytes that are sent to the disk once full, which shortens the next sync
	directLen = readyStep // so many words are cheaper by write than through the mapping
)

var magic = binary.LittleEndian.Uint64([]byte("FSJOURNL"))

// Mark is a number of words in the low half, and their checksum in the high.
type Mark uint64

// Len is the number of words.
func (m Mark) Len() int { return int(uint32(m) & (1<<31 - 1)) }

// plus adds a term that depends on the word and on its place, and on no other
// term, so that the terms of a batch are computed side by side.
func (m Mark) plus(word uint64, at int) Mark {
	hi, lo := bits.Mul64(word^uint64(at+1)*0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93)
	return m + Mark((hi^lo)&^(1<<32-1)) + 1
}

func (m Mark) plusAll(words []uint64) Mark {
	start := m.Len()
	for i, w := range words {
		m = m.plus(w, start+i)
	}
	return m
}

// ID says whose journal a file is.
type ID struct{ Filter, File uint64 }

func (id ID) empty() Mark { return Mark(0).plus(id.Filter, 0).plus(id.File, 1) - 2 }

// File is an open journal. Sync and Moved may run beside any call but Close;
// the caller serialises the others.
type File struct {
	fs       osfs.FS
	path     string
	id       ID
	writable bool

	header  *[headerWords]uint64
	words   []uint64      // all that is allocated
	end     Mark          // of the words in use
	ready   int           // words that were prepared for stores
	flushed int64         // bytes that were sent to the disk
	seen    atomic.Uint64 // the tail as Follow last found it

	// Each growth maps the file anew; the old mappings stay for those who use them.
	mapMu    sync.Mutex
	mappings []*osfs.Mapping

	syncMu sync.Mutex
}

// Create makes an empty journal, and syncs it but not its directory.
func Create(fs osfs.FS, path string, id ID) (*File, error) {
	file, err := fs.Create(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	page := make([]uint64, firstSize/8)
	copy(page, []uint64{magic, damage.Format, id.Filter, id.File, uint64(id.empty()), uint64(id.empty())})
	if _, err := file.WriteAt(osfs.Bytes(page), 0); err != nil {
		return nil, err
	}
	if err := file.Sync(); err != nil {
		return nil, err
	}
	return Open(fs, path, id, true)
}

// Open opens a journal, with no words in use until Follow or Recover.
func Open(fs osfs.FS, path string, id ID, writable bool) (*File, error) {
	j := &File{fs: fs, path: path, id: id, writable: writable, end: id.empty()}
	err := j.remap()
	if err == nil {
		err = j.guard(j.checkHeader)
	}
	if err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

func (j *File) checkHeader() error {
	if h := j.header; h[atMagic] != magic || h[atFormat] != damage.Format || h[atFilter] != j.id.Filter || h[atFile] != j.id.File {
		return damage.In(j.path, "its header is not that of this journal")
	}
	return nil
}

func (j *File) remap() error {
	m, err := j.fs.Map(j.path, j.writable)
	if err != nil {
		return damage.Classify(j.path, err)
	}
	if len(m.Data) < firstSize {
		m.Close()
		return damage.In(j.path, "it has %d bytes, and a journal has at least %d", len(m.Data), firstSize)
	}
	j.mapMu.Lock()
	defer j.mapMu.Unlock()
	j.mappings = append(j.mappings, m)
	// A growth that ran out of space may have left part of a page, which no word is in.
	all := osfs.Words(m.Data[:len(m.Data)&^(firstSize-1)])
	j.words = all[headerWords:]
	if j.header == nil {
		j.header = (*[headerWords]uint64)(all)
	}
	return nil
}

func (j *File) newest() *osfs.Mapping { return j.mappings[len(j.mappings)-1] }

func (j *File) guard(f func() error) error { return guard(j.path, f) }

func guard(path string, f func() error) (err error) {
	if osfs.Guard(func() { err = f() }) {
		return damage.Faulted(path)
	}
	return err
}

// guardStores is guard for a function that stores to the file. Where the file
// system copies on write, as btrfs does and XFS after a copy, even allocated
// pages need new space, and the lack of it shows only as a fault.
func (j *File) guardStores(f func() error) (err error) {
	address := osfs.FaultAddress(func() { err = f() })
	if address == 0 {
		return err
	}
	file, err := j.fs.Edit(j.path) // this fails if the volume has turned read-only
	if err != nil {
		return damage.Classify(j.path, err)
	}
	defer file.Close()
	for _, m := range j.allMappings() {
		offset, inside := m.Offset(address)
		if !inside {
			continue
		}
		// A page that is there and can be read has failed for want of space.
		if _, err := file.ReadAt(make([]byte, 1), offset); err == nil {
			return &os.PathError{Op: "write", Path: j.path, Err: syscall.ENOSPC}
		}
	}
	return damage.Faulted(j.path)
}

func (j *File) allMappings() []*osfs.Mapping {
	j.mapMu.Lock()
	defer j.mapMu.Unlock()
	return j.mappings
}

// Path returns the file's name.
func (j *File) Path() string { return j.path }

// Writable reports whether this process may append.
func (j *File) Writable() bool { return j.writable }

// Len is the number of words in use.
func (j *File) Len() int { return j.end.Len() }

// Room is the number of words that can be appended without Grow.
func (j *File) Room() int { return len(j.words) - j.Len() }

// Bytes is the size of the file, in whole pages.
func (j *File) Bytes() int64 { return 8 * int64(headerWords+len(j.words)) }

// Stretch is some words of a journal. It may be read beside any call, until Close.
type Stretch struct {
	path     string
	words    []uint64
	from, to Mark
}

// InMemory returns words that are in no file. path names where they are from.
func InMemory(path string, words []uint64) Stretch {
	return Stretch{path, words, 0, Mark(0).plusAll(words)}
}

// Start is the mark of no words.
func (j *File) Start() Mark { return j.id.empty() }

// End is the mark of the words in use.
func (j *File) End() Mark { return j.end }

// Since returns the words in use after a mark that End gave.
func (j *File) Since(m Mark) Stretch { return Stretch{j.path, j.words[m.Len():j.Len()], m, j.end} }

// All returns the words in use.
func (j *File) All() Stretch { return j.Since(j.id.empty()) }

// Path returns the name of the journal that the words are from.
func (s Stretch) Path() string { return s.path }

// Len is the number of words.
func (s Stretch) Len() int { return len(s.words) }

// Read passes the words to use and then verifies them, so that what use has
// made of them may be trusted only if Read returns nil.
func (s Stretch) Read(use func(words []uint64) error) error {
	return guard(s.path, func() error {
		if err := use(s.words); err != nil || s.from.plusAll(s.words) == s.to {
			return err
		}
		return damage.In(s.path, "its words fail their checksum")
	})
}

// CopyTo fills dst from the word at an index. The copy of the last word verifies them all.
func (s Stretch) CopyTo(dst []uint64, at int) error {
	if osfs.Guard(func() { copy(dst, s.words[at:]) }) {
		return damage.Faulted(s.path)
	}
	if at+len(dst) < len(s.words) {
		return nil
	}
	return s.Read(func([]uint64) error { return nil })
}

// Moved reports whether another process has appended since Follow. It may fault.
func (j *File) Moved() bool { return atomic.LoadUint64(&j.header[atTail]) != j.seen.Load() }

// Follow checks the words that have arrived since the last call and passes them to use.
// After an error the file can only be closed.
func (j *File) Follow(use func(words []uint64) error) error {
	return j.guard(func() error {
		watermark := Mark(atomic.LoadUint64(&j.header[atWatermark]))
		tail := Mark(atomic.LoadUint64(&j.header[atTail]))
		if max(tail.Len(), watermark.Len()) > len(j.words) {
			if info, err := j.fs.Stat(j.path); err != nil || info.Size() > j.Bytes() {
				if err := j.remap(); err != nil {
					return err
				}
			}
		}
		from := j.Len()
		if (from == 0 || watermark.Len() > from) && !j.advance(watermark) {
			return damage.In(j.path, "words that were synced fail their checksum")
		}
		// Only power loss tears a tail, so not one that has moved under this process.
		if seen := j.seen.Load(); !j.advance(tail) && seen != 0 && seen != uint64(tail) {
			return damage.In(j.path, "its latest words fail their checksum")
		}
		if err := use(j.words[from:j.Len()]); err != nil {
			return err
		}
		j.seen.Store(uint64(tail))
		return nil
	})
}

// advance moves the end to m if the words up to there bear it out.
func (j *File) advance(m Mark) bool {
	if m.Len() < j.Len() || m.Len() > len(j.words) {
		return false
	}
	words := j.words[j.Len():m.Len()]
	if len(words) > firstSize/8 {
		j.newest().WillNeed(8*(headerWords+j.Len()), 8*len(words))
	}
	if j.end.plusAll(words) != m {
		return false
	}
	j.end = m
	return true
}

// Recover prepares a journal that Follow has read for syncing. It writes the
// words above the watermark again: after a failed sync the kernel may hold them
// as clean though the disk lacks them. It reports a torn tail. Such a journal
// needs no sync and takes no more words, as a reader could miss the same tail
// coming back whole.
func (j *File) Recover() (torn bool, err error) {
	err = j.guardStores(func() error {
		torn = Mark(j.header[atTail]) != j.end
		for i := Mark(j.header[atWatermark]).Len(); i < j.Len(); i++ {
			atomic.StoreUint64(&j.words[i], j.words[i])
		}
		return nil
	})
	return torn, err
}

// SyncLeftover makes durable what a killed process appended to a journal that nobody has open.
func SyncLeftover(fs osfs.FS, path string, id ID) error {
	j, err := Open(fs, path, id, true)
	if err != nil {
		return err
	}
	defer j.Close()
	err = j.guard(func() error {
		if j.header[atTail] == j.header[atWatermark] {
			return nil
		}
		if err := j.Follow(func([]uint64) error { return nil }); err != nil {
			return err
		}
		if torn, err := j.Recover(); torn || err != nil {
			return err
		}
		return j.Sync(0)
	})
	if !errors.Is(err, syscall.ENOSPC) || errors.Is(err, ErrSync) {
		return err
	}
	// There is no room to move the watermark. The tail will do, since it cannot
	// move, and so cannot be torn, before the journal is opened and synced.
	file, err := fs.Edit(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(j.mappings...), file.Close())
}

// Grow makes room for n more words.
func (j *File) Grow(n int) error {
	size := j.Bytes()
	for size < 8*int64(headerWords+j.Len()+n) {
		if size *= 2; size < 1<<20 {
			size *= 2
		}
	}
	if size == j.Bytes() {
		return nil
	}
	file, err := j.fs.Edit(j.path)
	if err != nil {
		return damage.Classify(j.path, err)
	}
	defer file.Close()
	if err := file.Allocate(j.Bytes(), size); err != nil {
		return err
	}
	return j.remap()
}

// Append adds words, for which there is room, all or none.
func (j *File) Append(words ...uint64) error {
	return j.guardStores(func() (err error) {
		if len(words) >= directLen {
			if err = j.write(forWriting(words)); err == nil {
				j.moveEnd(j.end.plusAll(words))
			}
			return err
		}
		if j.TryAppend(words...) {
			return nil
		}
		if err = j.prepare(j.Len() + len(words)); err == nil && !j.TryAppend(words...) {
			panic("journal: no room was made for an append")
		}
		return err
	})
}

// forWriting copies words on Windows. There all that may reach a file's WriteAt
// is put on the heap, which would cost each single change an allocation.
func forWriting(words []uint64) []uint64 {
	if runtime.GOOS == "windows" {
		return append([]uint64(nil), words...)
	}
	return words
}

// TryAppend is Append, if that takes no system call. It may fault, and has then added nothing.
func (j *File) TryAppend(words ...uint64) bool {
	end, at := j.end, j.Len()
	if at+len(words) > j.ready {
		return false
	}
	for i, w := range words {
		j.words[at+i] = w
		end = end.plus(w, at+i)
	}
	j.moveEnd(end)
	return true
}

func (j *File) moveEnd(end Mark) {
	cpu.StoreRelease(&j.header[atTail], uint64(end))
	j.end = end
}

var zeros [directLen + readyStep]uint64

// prepare writes zeros ahead of the end. The kernel then holds them in one
// piece of memory, which takes a fifth of the time that page after page would.
func (j *File) prepare(upTo int) error {
	ready := min((headerWords+upTo+readyStep-1)&^(readyStep-1)-headerWords, len(j.words))
	if ready > readyStep { // a short journal is not worth it
		if err := j.write(zeros[:ready-j.Len()]); err != nil {
			return err
		}
		j.newest().WillWrite(8*(headerWords+j.Len()), 8*(headerWords+ready))
	}
	j.ready = ready
	return nil
}

// write puts words at the end, without moving it.
func (j *File) write(words []uint64) error {
	file, err := j.fs.Edit(j.path)
	if err != nil {
		return damage.Classify(j.path, err)
	}
	offset := 8 * int64(headerWords+j.Len())
	if full := offset &^ (flushStep - 1); full > j.flushed {
		j.newest().Leave(int(j.flushed), int(full))
		file.StartWriting(j.flushed, full-j.flushed)
		j.flushed = full
	}
	_, err = file.WriteAt(osfs.Bytes(words), offset)
	return errors.Join(err, file.Close())
}

// ErrSync marks an error after which the file's state on disk is unknown.
var ErrSync = errors.New("sync failed")

// Unsynced reports whether there may be words that Sync has not covered.
func (j *File) Unsynced() (unsynced bool) {
	return osfs.Guard(func() {
		unsynced = atomic.LoadUint64(&j.header[atTail]) != atomic.LoadUint64(&j.header[atWatermark])
	}) || unsynced
}

// SyncedAt returns the time that was given to the last Sync that had new words, or 0.
func (j *File) SyncedAt() (nanos int64) {
	osfs.Guard(func() { nanos = int64(atomic.LoadUint64(&j.header[atSynced])) })
	return nanos
}

// Sync makes every word durable whose Append has returned. It notes the time, in
// Unix nanoseconds, unless that is 0.
func (j *File) Sync(now int64) error { return j.sync(now, true) }

// SyncWords is Sync in half the time, but power loss may undo the watermark. The caller
// must store the journal's length elsewhere, or later damage would pass for a torn end.
func (j *File) SyncWords(now int64) error { return j.sync(now, false) }

func (j *File) sync(now int64, watermarkToo bool) error {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	return j.guardStores(func() error {
		tail := atomic.LoadUint64(&j.header[atTail])
		if tail == atomic.LoadUint64(&j.header[atWatermark]) {
			return nil
		}
		mappings := j.allMappings()
		file, err := j.fs.Edit(j.path)
		if err != nil {
			return damage.Classify(j.path, err)
		}
		defer file.Close()
		if err := file.Sync(mappings...); err != nil {
			return errors.Join(ErrSync, err)
		}
		atomic.StoreUint64(&j.header[atWatermark], tail)
		if now != 0 {
			atomic.StoreUint64(&j.header[atSynced], uint64(now))
		}
		if !watermarkToo {
			return nil
		}
		if err := file.Sync(mappings[0]); err != nil {
			return errors.Join(ErrSync, err)
		}
		return nil
	})
}

// Close unmaps the file without syncing it.
func (j *File) Close() {
	if j == nil {
		return
	}
	for _, m := range j.mappings {
		m.Close()
	}
}
