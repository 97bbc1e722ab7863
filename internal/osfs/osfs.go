// Package osfs holds the store's system calls. Every call on a file passes
// through one hook, where tests inject faults and watch for crash points.
package osfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// Op is a kind of call.
type Op string

// The calls that a hook sees.
const (
	OpMkdir     Op = "mkdir"
	OpCreate    Op = "create"
	OpOpen      Op = "open"
	OpRead      Op = "read"
	OpMap       Op = "map"
	OpWrite     Op = "write"
	OpAllocate  Op = "allocate"
	OpSync      Op = "sync"
	OpSyncDir   Op = "syncdir"
	OpRename    Op = "rename"
	OpRemove    Op = "remove"
	OpCommit    Op = "commit"    // bbolt is about to write and sync a transaction
	OpCommitted Op = "committed" // it has done so
)

// Event is a call that is about to be made.
type Event struct {
	Op   Op
	Path string
	To   string // of OpRename
}

// FS is the file system. Its zero value is ready for use.
type FS struct {
	// Hook, if set, runs before each call. Its error fails the call.
	Hook func(Event) error

	// access says who may use new files. If it is nil, the umask does.
	access func() (Access, error)
}

// Partly is an error for a hook to return. A write or an allocation then does
// about half of its work before it fails, as on a disk that fills up meanwhile.
type Partly struct{ Err error }

func (p Partly) Error() string { return p.Err.Error() }

// Unwrap returns the error that the call fails with.
func (p Partly) Unwrap() error { return p.Err }

// reached returns how far a call on a range of a file gets before it fails with
// a hook's error. That is the end of a 1 KiB block, and never the end of a page.
func reached(from, to int64, err error) int64 {
	const block = 1 << 10
	middle := (from+to)/2&^(block-1) | block
	if !errors.As(err, new(Partly)) || middle < from || middle >= to {
		return from
	}
	return middle
}

// Announce passes a call to the hook. It is for calls that a library makes.
func (f FS) Announce(op Op, path string) error { return f.announce(Event{Op: op, Path: path}) }

func (f FS) announce(e Event) error {
	if f.Hook == nil {
		return nil
	}
	if err := f.Hook(e); err != nil {
		return &fs.PathError{Op: string(e.Op), Path: e.Path, Err: err}
	}
	return nil
}

// MakeDir durably creates a directory and its missing parents.
func (f FS) MakeDir(path string) error {
	if info, err := os.Stat(path); err == nil {
		if !info.IsDir() {
			return fmt.Errorf("%s is a file where a directory is needed: %w", path, syscall.ENOTDIR)
		}
		return nil
	}
	if parent := filepath.Dir(path); parent != path {
		if err := f.MakeDir(parent); err != nil {
			return err
		}
	}
	if err := f.AddDir(path); err != nil {
		return err
	}
	return f.SyncParent(path)
}

// AddDir creates a directory in one that exists. It is durable once that is synced.
func (f FS) AddDir(path string) error {
	if err := f.Announce(OpMkdir, path); err != nil {
		return err
	}
	return MarkNoSpace(f.makeDir(path))
}

// SyncParent makes a directory's own name durable, where that can be done. The
// parent need not be readable, and above a mount point it may be on a read-only
// file system that has no sync.
func (f FS) SyncParent(path string) error {
	err := f.SyncDir(filepath.Dir(path))
	for _, impossible := range []error{fs.ErrPermission, errors.ErrUnsupported, syscall.EINVAL, syscall.EROFS} {
		if errors.Is(err, impossible) {
			return nil
		}
	}
	return err
}

// SyncDir makes a directory's entries durable.
func (f FS) SyncDir(path string) error {
	if err := f.Announce(OpSyncDir, path); err != nil || runtime.GOOS == "windows" {
		return err // Windows has no such call; NTFS journals its directories
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// List returns the names in a directory.
func (f FS) List(path string) ([]string, error) {
	if err := f.Announce(OpOpen, path); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// Stat describes a file. os.SameFile tells it from one that takes its name later.
func (f FS) Stat(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err == nil {
		os.SameFile(info, info) // on Windows, only the first comparison looks up the file's identity
	}
	return info, err
}

// Rename replaces to by from.
func (f FS) Rename(from, to string) error {
	if err := f.announce(Event{Op: OpRename, Path: from, To: to}); err != nil {
		return err
	}
	return MarkNoSpace(os.Rename(from, to))
}

// Remove deletes a file or an empty directory, if it exists.
func (f FS) Remove(path string) error {
	if err := f.Announce(OpRemove, path); err != nil {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Discard is Remove for a file that other processes may have open or mapped. Its
// name goes at once, and its space when the last of them lets go. Until then
// Windows needs a name for it, which is aside.
func (f FS) Discard(path, aside string) error {
	if err := f.Announce(OpRemove, path); err != nil {
		return err
	}
	if err := discard(path, aside); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// File is an open file.
type File struct {
	fs FS
	os *os.File
}

// Open opens a file for reading.
func (f FS) Open(path string) (*File, error) { return f.open(OpOpen, path, os.O_RDONLY) }

// Edit opens a file for reading and writing.
func (f FS) Edit(path string) (*File, error) { return f.open(OpOpen, path, os.O_RDWR) }

// Create is Edit for a file that may not exist yet.
func (f FS) Create(path string) (*File, error) {
	if err := f.Announce(OpCreate, path); err != nil {
		return nil, err
	}
	file, err := f.createNew(path)
	if errors.Is(err, fs.ErrExist) {
		file, err = openFile(path, os.O_RDWR, 0)
	}
	if err != nil {
		return nil, MarkNoSpace(err)
	}
	return &File{fs: f, os: file}, nil
}

// Touch creates an empty file for a library to open, unless the file exists.
func (f FS) Touch(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	file, err := f.Create(path)
	if err != nil {
		return err
	}
	return file.Close()
}

func (f FS) open(op Op, path string, flag int) (*File, error) {
	if err := f.Announce(op, path); err != nil {
		return nil, err
	}
	file, err := openFile(path, flag, 0)
	if err != nil {
		return nil, MarkNoSpace(err)
	}
	return &File{fs: f, os: file}, nil
}

// Path returns the name that the file was opened by.
func (f *File) Path() string { return f.os.Name() }

// Size returns the file's length.
func (f *File) Size() (int64, error) { return f.os.Seek(0, io.SeekEnd) }

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(b []byte, offset int64) (int, error) {
	if err := f.fs.Announce(OpRead, f.Path()); err != nil {
		return 0, err
	}
	return f.os.ReadAt(b, offset)
}

// WriteAt implements io.WriterAt.
func (f *File) WriteAt(b []byte, offset int64) (int, error) {
	if err := f.fs.Announce(OpWrite, f.Path()); err != nil {
		n, _ := f.os.WriteAt(b[:reached(offset, offset+int64(len(b)), err)-offset], offset)
		return n, err
	}
	n, err := f.os.WriteAt(b, offset)
	return n, MarkNoSpace(err)
}

// Allocate extends the file from one size to another, and reserves the space,
// so that a full disk is an error here and not a fault in a mapping. After an
// error the file may have any size between the two.
func (f *File) Allocate(from, to int64) error {
	if err := f.fs.Announce(OpAllocate, f.Path()); err != nil {
		if end := reached(from, to, err); end > from {
			_ = f.allocate(from, end)
		}
		return err
	}
	return MarkNoSpace(f.allocate(from, to))
}

func (f *File) allocate(from, to int64) error {
	if err := fallocate(f.os, from, to-from); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	zeros := make([]byte, min(to-from, 64<<10))
	for ; from < to; from += int64(len(zeros)) {
		if _, err := f.os.WriteAt(zeros[:min(to-from, int64(len(zeros)))], from); err != nil {
			return err
		}
	}
	return nil
}

// Sync makes the file's contents durable, with what was stored through the given mappings.
func (f *File) Sync(written ...*Mapping) error {
	if err := f.fs.Announce(OpSync, f.Path()); err != nil {
		return err
	}
	if runtime.GOOS != "linux" { // where fsync covers mapped pages too
		for _, m := range written {
			if err := m.mmap.Flush(); err != nil {
				return MarkNoSpace(err)
			}
		}
	}
	return MarkNoSpace(f.os.Sync())
}

// Close closes the file.
func (f *File) Close() error { return f.os.Close() }
