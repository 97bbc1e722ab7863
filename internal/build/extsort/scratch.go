package extsort

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/damage"
)

// The scratch file is a row of equal blocks, and a run is a chain of them, so
// that several runs can be written at once and merged runs give their room back.
// A block is a header and then pages:
//
//	uint32 CRC32C of the rest of the header and the pages
//	uint32 number of pages
//	int64  number of the run's next block, or noBlock
//	uint64 the run's ID
//	int64  the block's own number
const (
	blockHeaderSize = 32
	noBlock         = -1
)

var le = binary.LittleEndian

// spilled is a sorted run in the scratch file, or what remains to be read of it.
type spilled struct {
	id     uint64
	block  int64
	chunks uint64 // how many went into it: a measure of its length
}

// blockFile hands out the blocks of the scratch file. It is safe for concurrent use.
type blockFile struct {
	file       Scratch
	blockWords int
	pageLimit  int // the most values in a page

	mu     sync.Mutex // guards the rest
	blocks int64
	free   []int64
	lastID uint64
}

func (f *blockFile) offset(block int64) int64 { return block * int64(f.blockWords) * 8 }

func (f *blockFile) allocate() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if n := len(f.free); n > 0 {
		block := f.free[n-1]
		f.free = f.free[:n-1]
		return block
	}
	f.blocks++
	return f.blocks - 1
}

func (f *blockFile) release(block int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.free = append(f.free, block)
}

func (f *blockFile) newRun() spilled {
	block := f.allocate()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastID++
	return spilled{id: f.lastID, block: block, chunks: 1}
}

func asBytes(words []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words))
}

// write stores source as a new run, using buffer for one block.
func (f *blockFile) write(source sorted.Source, multiset bool, buffer []uint64) (spilled, error) {
	run := f.newRun()
	block, data := run.block, asBytes(buffer)[:blockHeaderSize]
	store := func(next int64) error {
		le.PutUint32(data[4:], uint32(len(data)/sorted.PageSize))
		le.PutUint64(data[8:], uint64(next))
		le.PutUint64(data[16:], run.id)
		le.PutUint64(data[24:], uint64(block))
		le.PutUint32(data, damage.Sum(data[4:]))
		_, err := f.file.WriteAt(data, f.offset(block))
		block, data = next, data[:blockHeaderSize]
		return err
	}
	editor := sorted.Editor{Multiset: multiset, PageLimit: f.pageLimit, Emit: func(p *sorted.Page) (err error) {
		if len(data) == cap(data) {
			err = store(f.allocate())
		}
		data = append(data, p[:]...)
		return err
	}}
	if err := editor.Edit(nil, sorted.NewStream(source), nil, math.MaxUint64); err != nil {
		return run, err
	}
	if err := editor.Flush(); err != nil {
		return run, err
	}
	return run, store(noBlock)
}

// read returns the pages of the run's next block, in buffer, and advances the run.
func (f *blockFile) read(run *spilled, buffer []uint64) ([]byte, error) {
	data := asBytes(buffer)
	n, err := f.file.ReadAt(data, f.offset(run.block))
	if err != nil && !errors.Is(err, io.EOF) { // the last block of the file may be short
		return nil, err
	}
	size := blockHeaderSize + int64(le.Uint32(data[4:]))*sorted.PageSize
	if size > int64(n) || le.Uint32(data) != damage.Sum(data[4:size]) ||
		le.Uint64(data[16:]) != run.id || int64(le.Uint64(data[24:])) != run.block {
		return nil, fmt.Errorf("%w at byte %d", ErrDamaged, f.offset(run.block))
	}
	run.block = int64(le.Uint64(data[8:]))
	return data[blockHeaderSize:size], nil
}
