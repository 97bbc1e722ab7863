package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
)

// lockWait bounds the wait for bbolt's own lock, which only other programs take, such as the first release.
const lockWait = 30 * time.Second

// createDatabase makes a new database for one use. No file may have its name.
func createDatabase(files osfs.FS, path string, use func(*bolt.DB) error) error {
	if err := files.Touch(path); err != nil {
		return err
	}
	db, err := bolt.Open(path, 0, &bolt.Options{Timeout: lockWait})
	if err != nil {
		return osfs.MarkNoSpace(err)
	}
	return osfs.MarkNoSpace(errors.Join(use(db), db.Close()))
}

// withDatabase opens an existing database for one transaction, so that an open
// store does not keep other tools out of it. bbolt trusts its file, and panics
// or faults on a damaged one: that becomes an error here.
func withDatabase(path string, use func(*bolt.DB) error) (err error) {
	var file *os.File
	options := &bolt.Options{
		Timeout: time.Nanosecond, // one try: bbolt's own retries are 50 ms apart
		OpenFile: func(path string, flag int, mode os.FileMode) (*os.File, error) {
			if info, err := os.Stat(path); err == nil && info.Size() == 0 {
				return nil, damage.In(path, "it is empty") // bbolt would make a new database of it
			}
			var err error
			file, err = os.OpenFile(path, flag&^os.O_CREATE, mode)
			return file, err
		},
	}
	var db *bolt.DB
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			osfs.Abandon(file) // Close could wait for ever on a lock that the panic left held
			err = damage.In(path, "its pages make no sense (%v)", cause)
		}
	}()
	err = osfs.Retry(lockWait, func() (done bool, err error) {
		db, err = bolt.Open(path, 0, options)
		return !errors.Is(err, bolterrors.ErrTimeout), err
	})
	var errno syscall.Errno
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s is %w: another process has held it for %v", path, osfs.ErrLocked, lockWait)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, damage.ErrCorrupt), errors.As(err, &errno):
		return damage.Classify(path, osfs.MarkNoSpace(err))
	case err != nil:
		return damage.In(path, "%v", err)
	}
	db.AllocSize = 64 << 10
	err = db.View(func(tx *bolt.Tx) error {
		info, err := file.Stat()
		if err == nil && info.Size() < tx.Size() {
			err = damage.In(path, "it has %d bytes of %d", info.Size(), tx.Size())
		}
		return err
	})
	if err == nil {
		err = use(db)
	}
	return osfs.MarkNoSpace(errors.Join(err, db.Close()))
}
