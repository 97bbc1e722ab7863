package osfs

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"unsafe"

	"github.com/edsrzf/mmap-go"
)

// maxMappings stays under Linux's default limit of 65,530 a process, at which
// the Go runtime would die for want of a mapping of its own.
const maxMappings = 60_000

var mappings atomic.Int64

// MappingsRunLow reports whether the process should let go of mapped files before it maps more.
func MappingsRunLow() bool { return mappings.Load() > maxMappings*2/3 }

// Mapping is a whole file in memory, or anonymous memory.
type Mapping struct {
	Data []byte
	mmap mmap.MMap
	file *os.File // kept only on Windows, which needs it until the end
}

// Map maps a file at its present size, for access at random. An empty file gives empty Data.
func (f FS) Map(path string, writable bool) (*Mapping, error) {
	flag, protection := os.O_RDONLY, mmap.RDONLY
	if writable {
		flag, protection = os.O_RDWR, mmap.RDWR
	}
	file, err := f.open(OpMap, path, flag)
	if err != nil {
		return nil, err
	}
	m, err := mapFile(file.os, protection)
	if err != nil {
		return nil, &fs.PathError{Op: "map", Path: path, Err: err}
	}
	adviseFile(m.Data)
	return m, nil
}

// mapFile takes over the file.
func mapFile(file *os.File, protection int) (m *Mapping, err error) {
	defer func() {
		if err == nil && runtime.GOOS == "windows" {
			m.file = file
		} else {
			file.Close()
		}
	}()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return mapRegion(file, info.Size(), protection, 0)
}

func mapRegion(file *os.File, size int64, protection, flags int) (*Mapping, error) {
	switch {
	case size == 0:
		return &Mapping{}, nil
	case size > math.MaxInt:
		return nil, fmt.Errorf("%d bytes do not fit this platform's address space", size)
	case mappings.Load() >= maxMappings:
		return nil, fmt.Errorf("this process has reached the limit of %d mapped files", maxMappings)
	}
	data, err := mmap.MapRegion(file, int(size), protection, flags, 0)
	if err != nil {
		return nil, err
	}
	mappings.Add(1)
	return &Mapping{Data: data, mmap: data}, nil
}

// Memory returns zeroed memory that costs nothing until it is touched, and that
// Close gives back at once. Small amounts come from the heap, to save mappings.
func Memory(size int64) (*Mapping, error) {
	if size <= 128<<10 {
		return &Mapping{Data: Bytes(make([]uint64, (size+7)/8))[:size]}, nil
	}
	m, err := mapRegion(nil, size, anonymous, mmap.ANON)
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes: %w", size, err)
	}
	adviseMemory(m.Data)
	return m, nil
}

// PagedMemory is Memory that the kernel may evict: a nameless temporary file backs it.
func PagedMemory(size int64) (*Mapping, error) {
	file, err := TempFile()
	if err != nil {
		return nil, err
	}
	if err := file.Allocate(0, size); err != nil {
		file.Close()
		return nil, err
	}
	return mapFile(file.os, mmap.RDWR)
}

// Close unmaps. Data keeps its value, and must not be trusted any more.
func (m *Mapping) Close() {
	if m == nil {
		return
	}
	if m.mmap != nil {
		_ = m.mmap.Unmap() // fails only for a slice that is no mapping
		mappings.Add(-1)
	}
	if m.file != nil {
		m.file.Close()
	}
}

// WillNeed asks the kernel to start reading a range, and does not wait for it.
func (m *Mapping) WillNeed(offset, size int) {
	const most = 128 << 10 // the kernel cuts a request to its read-ahead window
	end := min(offset+size, len(m.Data))
	for offset &^= os.Getpagesize() - 1; offset < end; offset += most {
		willNeed(m.Data[offset:min(offset+most, end)])
	}
}

// WillWrite takes the page faults of stores to a range all at once.
func (m *Mapping) WillWrite(from, to int) {
	if m.mmap != nil {
		willWrite(m.Data[from&^(os.Getpagesize()-1) : to])
	}
}

// Leave says that stores to a range of a file are over. The kernel can then write
// it out without interrupting the other cores for each page. The range stays usable.
func (m *Mapping) Leave(from, to int) { leave(m.Data[from:to]) }

// Gather asks the kernel to move a mapped file into huge pages, and waits for that. Only recent versions of Linux can.
func (m *Mapping) Gather() {
	if len(m.mmap) >= hugePage {
		gather(m.mmap)
	}
}

const hugePage = 2 << 20

// ReadAsHugePages reads a large file into the kernel's cache, and reports whether it could. It
// takes a mapping of its own, since one that has asked for huge pages reads megabytes at every fault.
func (f FS) ReadAsHugePages(path string) bool {
	if info, err := os.Stat(path); err != nil || info.Size() < hugePage {
		return false
	}
	m, err := f.Map(path, false)
	if err != nil {
		return false
	}
	defer m.Close()
	return readHuge(m.Data)
}

// Empty gives back the pages of anonymous memory where the system allows it. They then read as zeros.
func (m *Mapping) Empty() { leave(m.mmap) }

// Guard runs f, and reports whether it was cut short by a memory fault, which
// is how a truncated or unreadable mapped file shows itself.
func Guard(f func()) (faulted bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { faulted = IsFault(recover()) }()
	f()
	return false
}

// FaultAddress is Guard, but returns the address of the fault, or 0 if there was none.
func FaultAddress(f func()) (address uintptr) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recovered := recover(); IsFault(recovered) {
			address = recovered.(interface{ Addr() uintptr }).Addr()
		}
	}()
	f()
	return 0
}

// Offset returns the place of an address in the mapping, if it lies there.
func (m *Mapping) Offset(address uintptr) (offset int64, inside bool) {
	distance := address - uintptr(unsafe.Pointer(unsafe.SliceData(m.Data)))
	return int64(distance), distance < uintptr(len(m.Data))
}

// IsFault takes the result of recover, and panics again with anything but a memory fault.
func IsFault(recovered any) bool {
	if recovered == nil {
		return false
	}
	if _, ok := recovered.(interface{ Addr() uintptr }); !ok {
		panic(recovered)
	}
	return true
}

// Words views bytes as words.
func Words(b []byte) []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/8)
}

// Bytes views words as bytes.
func Bytes(w []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(w))), 8*len(w))
}
