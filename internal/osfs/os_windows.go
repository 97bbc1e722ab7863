package osfs

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/windows"
)

const anonymous = mmap.RDWR

func adviseFile([]byte) {}

// These are called through syscall.SyscallN, because their own Call allocates.
var (
	kernel32              = windows.NewLazySystemDLL("kernel32.dll")
	prefetchVirtualMemory = kernel32.NewProc("PrefetchVirtualMemory")
	getProcessMemoryInfo  = kernel32.NewProc("K32GetProcessMemoryInfo")
)

func willNeed(b []byte) {
	entry := struct { // WIN32_MEMORY_RANGE_ENTRY
		address *byte
		size    int
	}{unsafe.SliceData(b), len(b)}
	_, _, _ = syscall.SyscallN(prefetchVirtualMemory.Addr(), uintptr(windows.CurrentProcess()), 1, uintptr(unsafe.Pointer(&entry)), 0)
}

// DiskFaults counts the page faults of this process. Windows has no cheap count
// of only those that waited for the disk.
func DiskFaults() int64 {
	var counters struct { // PROCESS_MEMORY_COUNTERS
		size, faults uint32
		_            [8]uintptr
	}
	_, _, _ = syscall.SyscallN(getProcessMemoryInfo.Addr(), uintptr(windows.CurrentProcess()), uintptr(unsafe.Pointer(&counters)), unsafe.Sizeof(counters))
	return int64(counters.faults)
}

// noSpaceErrors are the system's ways of saying that there is no room.
var noSpaceErrors = []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}

// openFile is os.OpenFile, but lets others rename and delete the file while it is open.
func openFile(path string, flag int, _ fs.FileMode) (*os.File, error) {
	var rights, disposition uint32 = windows.GENERIC_READ, windows.OPEN_EXISTING
	if flag&(os.O_RDWR|os.O_WRONLY) != 0 {
		rights |= windows.GENERIC_WRITE
	}
	if flag&os.O_EXCL != 0 {
		disposition = windows.CREATE_NEW
	}
	return openShared(path, rights, disposition, windows.FILE_ATTRIBUTE_NORMAL)
}

func openShared(path string, rights, disposition, flags uint32) (*os.File, error) {
	const sharing = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	handle, err := windows.CreateFile(name, rights, sharing, nil, disposition, flags, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

func openNewDir(path string) (*os.File, error) { return os.Open(path) }

// discard has Windows delete a file with its last handle, which it does for a
// mapped file too. Until then, opening the file would give "access denied" where
// readers expect it to be missing, so it moves aside.
func discard(path, aside string) error {
	if os.Rename(path, aside) != nil {
		return os.Remove(path)
	}
	file, err := openShared(aside, windows.DELETE, windows.OPEN_EXISTING, windows.FILE_FLAG_DELETE_ON_CLOSE)
	if err != nil {
		return os.Remove(aside) // it may be a directory
	}
	return file.Close()
}

// accessOf sets no limits: a new file inherits the access list of its directory.
func accessOf(fs.FileInfo) Access { return Access{mode: fs.ModePerm} }

// TempFile returns a file in the system's temporary directory that goes with its descriptor.
func TempFile() (*File, error) {
	path := filepath.Join(os.TempDir(), "filterstore-"+rand.Text())
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
	if err != nil {
		return nil, err
	}
	return &File{os: file}, nil
}

// Abandon closes a file that a library left open when it panicked, which unlocks it.
func Abandon(file *os.File) { file.Close() }
