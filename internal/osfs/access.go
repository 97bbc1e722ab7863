package osfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Access is who may use a directory and the files in it.
type Access struct {
	mode         fs.FileMode // of a directory
	owner, group int
}

const (
	modeBits  = fs.ModePerm | fs.ModeSetgid | fs.ModeSticky
	ownerBits = fs.FileMode(0o700)
)

// AccessTo returns who may use a directory and also each of the named entries
// that it has. That is the most that a copy of its contents may allow.
func AccessTo(dir string, entries ...string) (Access, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return Access{}, err
	}
	a := accessOf(info)
	if a.mode&fs.ModeSticky != 0 {
		// Others may add files to such a directory, but not change those that are there.
		a.mode &^= fs.ModeSticky | 0o022
	}
	a.mode |= ownerBits
	for _, name := range entries {
		info, err := os.Stat(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return Access{}, err
		}
		entry := accessOf(info)
		if !info.IsDir() {
			entry.mode |= entry.mode & 0o444 >> 2 // whoever may read it may enter the directory
		}
		a.mode &= entry.modeIn(a.group) | ownerBits | fs.ModeSetgid
	}
	return a, nil
}

// anyGroup is the ID of no group, for a file whose group is not known yet.
const anyGroup = -1

// modeIn returns the mode for a directory that belongs to a group. If that is
// another group, its members and all others get only what both had.
func (a Access) modeIn(group int) fs.FileMode {
	if group == a.group {
		return a.mode
	}
	common := a.mode & (a.mode >> 3) & 0o007
	return a.mode&ownerBits | common<<3 | common
}

// FileMode returns the most that a file may allow, whatever group it belongs to.
func (a Access) FileMode() fs.FileMode { return a.modeIn(anyGroup) &^ 0o111 }

// grant gives a new file or directory the owner, group and mode, as far as this
// process and the file system allow. It was made with a mode that suits any
// group, so a step that fails never leaves it too open.
func (a Access) grant(file *os.File) {
	info, err := file.Stat()
	if err != nil {
		return
	}
	has := accessOf(info)
	if has.group != a.group && file.Chown(-1, a.group) == nil {
		has.group = a.group
	}
	mode := a.modeIn(has.group)
	if !info.IsDir() {
		mode &= 0o666
	}
	if mode != has.mode {
		_ = file.Chmod(mode)
	}
	if has.owner != a.owner {
		_ = file.Chown(a.owner, -1)
	}
}

// Following returns a file system whose new files and directories take the
// owner, group and mode that dir has at the time, whoever makes them.
func (f FS) Following(dir string) FS {
	f.access = func() (Access, error) { return AccessTo(dir) }
	return f
}

// MakeCopyDir durably creates the directory for a copy, or takes one that exists,
// and closes it to those whom the source is closed to. The file system that it
// returns does the same for all that it creates.
func (f FS) MakeCopyDir(dir string, source Access) (FS, error) {
	f.access = nil
	_, err := os.Stat(dir)
	isNew := err != nil
	if err := f.MakeDir(dir); err != nil {
		return f, err
	}
	target, err := AccessTo(dir) // of a new directory, this is what the umask allows
	if err != nil {
		return f, err
	}
	open := os.Open
	if isNew {
		target.owner, target.group, open = source.owner, source.group, openNewDir
	}
	target.mode &= source.modeIn(target.group) | fs.ModeSetgid
	file, err := open(dir)
	if err != nil {
		return f, err
	}
	target.grant(file)
	f.access = func() (Access, error) { return target, nil }
	return f, file.Close()
}

// createNew creates a file, or fails with fs.ErrExist.
func (f FS) createNew(path string) (*os.File, error) {
	const flag = os.O_RDWR | os.O_CREATE | os.O_EXCL
	if f.access == nil {
		return openFile(path, flag, 0o666)
	}
	a, err := f.access()
	if err != nil {
		return nil, err
	}
	file, err := openFile(path, flag, a.FileMode())
	if err == nil {
		a.grant(file)
	}
	return file, err
}

// makeDir creates a directory whose parent exists.
func (f FS) makeDir(path string) error {
	if f.access == nil {
		return os.MkdirAll(path, 0o777)
	}
	a, err := f.access()
	if errors.Is(err, fs.ErrNotExist) { // this is the directory to follow, or one above it
		return os.MkdirAll(path, 0o777)
	}
	if err != nil {
		return err
	}
	if err := os.MkdirAll(path, a.modeIn(anyGroup)); err != nil {
		return err
	}
	dir, err := openNewDir(path)
	if err != nil {
		return err
	}
	a.grant(dir)
	return dir.Close()
}
