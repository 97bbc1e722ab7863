package osfs

import (
	"errors"
	"io"
	"time"

	"github.com/gofrs/flock"
)

// ErrLocked means that another holds a lock.
var ErrLocked = errors.New("in use")

// TryLock takes the lock that a file stands for. It returns nil if another has it.
func (f FS) TryLock(path string) (io.Closer, error) {
	if err := f.Announce(OpCreate, path); err != nil {
		return nil, err
	}
	lock := flock.New(path, flock.SetPermissions(0o666))
	if ok, err := lock.TryLock(); !ok {
		return nil, err
	}
	return lock, nil
}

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
