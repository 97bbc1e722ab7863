package osfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// ErrLocked means that another holds a lock.
var ErrLocked = errors.New("in use")

// Lock is the right to write to a directory.
type Lock struct {
	file, dir *flock.Flock
	locked    fs.FileInfo // of the directory
}

// TryLock locks a file and, since someone may delete that file, the directory
// that it is in. It returns nil if another process has either.
func (f FS) TryLock(path string) (*Lock, error) {
	err := f.Touch(path)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(path)
	l := &Lock{file: flock.New(path), dir: flock.New(dir, flock.SetFlag(os.O_RDONLY))}
	if l.locked, err = f.Stat(dir); err != nil {
		return nil, err
	}
	if ok, err := l.file.TryLock(); !ok {
		return nil, err
	}
	// Windows cannot lock a directory, and does not let an open file be deleted.
	if ok, err := l.dir.TryLock(); !ok && err == nil {
		return nil, l.file.Close()
	}
	return l, nil
}

// Moved reports whether the directory was removed, or another has taken its name.
func (l *Lock) Moved() bool {
	now, err := os.Stat(l.dir.Path())
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(now, l.locked)
}

// Close gives the lock up.
func (l *Lock) Close() error { return errors.Join(l.dir.Close(), l.file.Close()) }

// Retry calls try until it is done or the time is up, and returns its last error.
func Retry(limit time.Duration, try func() (done bool, err error)) error {
	start := time.Now()
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 2*time.Millisecond) {
		if done, err := try(); done || time.Since(start) >= limit {
			return err
		}
		time.Sleep(pause)
	}
}
