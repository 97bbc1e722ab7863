// Package output writes results: files that appear whole or not at all, and
// records in the form in which they were read.
package output

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A File takes the place of its path on Commit; until then the path is unchanged.
type File struct {
	*os.File
	path string // empty if it is written in place, or was committed
}

// Create starts a file for path. A device or a named pipe is written in place, and
// a file that is replaced keeps its permissions and the symbolic links that lead to it.
func Create(path string) (*File, error) { return CreateAtMost(path, fs.ModePerm) }

// CreateAtMost is Create for a file that may have no permissions beyond limit.
func CreateAtMost(path string, limit fs.FileMode) (*File, error) {
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		return &File{File: file}, err
	}
	mode := 0o666 & limit
	if err == nil {
		mode = old.Mode().Perm() & limit
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return nil, err
		}
	}
	temp := filepath.Join(filepath.Dir(path), ".filterstore-"+rand.Text()+".tmp")
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
	}
	if old != nil {
		_ = file.Chmod(mode) // gives back what the umask took, where the file system has modes
	}
	return &File{File: file, path: path}, nil
}

// Commit syncs the file and moves it to its path.
func (f *File) Commit() error {
	if err := f.finish(); err != nil || f.path == "" {
		return err
	}
	if err := os.Rename(f.Name(), f.path); err != nil {
		return err
	}
	f.path = ""
	return nil
}

// finish closes the file, and syncs it unless it is written in place.
func (f *File) finish() error {
	if f.path == "" {
		return f.Close()
	}
	return errors.Join(f.Sync(), f.Close())
}

// Discard removes the file, unless it was committed.
func (f *File) Discard() {
	f.Close()
	if f.path != "" {
		os.Remove(f.Name())
	}
}
