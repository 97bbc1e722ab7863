// Package boltfile uses a bbolt database that other processes share, and that may be damaged.
package boltfile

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

// Wait bounds the wait for another process's transaction.
const Wait = 30 * time.Second

// Create makes a new database for one use. No file may have its name.
func Create(files osfs.FS, path string, use func(*bolt.DB) error) error {
	if err := files.Touch(path); err != nil {
		return err
	}
	db, err := bolt.Open(path, 0, &bolt.Options{Timeout: Wait})
	if err != nil {
		return osfs.MarkNoSpace(err)
	}
	return osfs.MarkNoSpace(errors.Join(use(db), db.Close()))
}

// With opens an existing database for one use, because bbolt keeps every
// other process out while a writer has it open. bbolt trusts its file, and
// panics or faults on a damaged one: that becomes an error here. waiting, if
// not nil, is called once if another process has the database.
func With(path string, writable bool, waiting func(), use func(*bolt.DB) error) (err error) {
	var file *os.File
	options := &bolt.Options{
		ReadOnly: !writable,
		Timeout:  time.Nanosecond, // one try: bbolt's own retries are 50 ms apart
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
	err = osfs.Retry(Wait, func() (done bool, err error) {
		db, err = bolt.Open(path, 0, options)
		if done = !errors.Is(err, bolterrors.ErrTimeout); !done && waiting != nil {
			waiting()
			waiting = nil
		}
		return done, err
	})
	var errno syscall.Errno
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s is %w: another process has held it for %v", path, osfs.ErrLocked, Wait)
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
