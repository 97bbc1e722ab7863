// Package osfs holds the store's system calls. Every call on a file passes
// through one hook, where tests inject faults and watch for crash points.
package osfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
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
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(path)
	if _, err := os.Stat(parent); errors.Is(err, fs.ErrNotExist) && parent != path {
		if err := f.MakeDir(parent); err != nil {
			return err
		}
	}
	if err := f.Announce(OpMkdir, path); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o777); err != nil {
		return err
	}
	return f.SyncDir(parent)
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
	dir, err := f.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.os.Readdirnames(0)
}

// Stat describes a file.
func (f FS) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// Rename replaces to by from.
func (f FS) Rename(from, to string) error {
	if err := f.announce(Event{Op: OpRename, Path: from, To: to}); err != nil {
		return err
	}
	return os.Rename(from, to)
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
func (f FS) Create(path string) (*File, error) { return f.open(OpCreate, path, os.O_RDWR|os.O_CREATE) }

func (f FS) open(op Op, path string, flag int) (*File, error) {
	if err := f.Announce(op, path); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, flag, 0o666)
	if err != nil {
		return nil, err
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
		return 0, err
	}
	return f.os.WriteAt(b, offset)
}

// Allocate extends the file from one size to another, and reserves the space,
// so that a full disk is an error here and not a fault in a mapping.
func (f *File) Allocate(from, to int64) error {
	if err := f.fs.Announce(OpAllocate, f.Path()); err != nil {
		return err
	}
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
				return err
			}
		}
	}
	return f.os.Sync()
}

// Close closes the file.
func (f *File) Close() error { return f.os.Close() }
