package osfs

import (
	"errors"
	"strings"
	"sync"
	"syscall"
)

// MarkNoSpace makes an error match syscall.ENOSPC if it is another way of saying
// that there is no room, such as a spent quota or a full disk on Windows.
// It also knows them by their text, which is all that bbolt keeps of some errors.
func MarkNoSpace(err error) error {
	if err == nil || errors.Is(err, syscall.ENOSPC) {
		return err
	}
	for _, other := range noSpaceErrors {
		if errors.Is(err, other) || strings.HasSuffix(err.Error(), ": "+other.Error()) {
			return noSpace{err}
		}
	}
	return err
}

type noSpace struct{ error }

func (e noSpace) Unwrap() []error { return []error{e.error, syscall.ENOSPC} }

const (
	// headroom is the space that a database gets past its end.
	headroom = 64 << 10
	// leastReserve is added to the size of the database, which bounds what one transaction writes.
	leastReserve = 64 << 10
)

// Reserve is disk space that is kept so that a database can still be changed on
// a full disk, since that is how room is made. Some is allocated past the
// database's end, where no other process can take it. The rest is a file that is
// deleted at need, for file systems that write every change to a new place.
// All calls may run side by side.
type Reserve struct {
	fs             FS
	path, database string

	mu      sync.Mutex
	keptFor int64 // the size of the database for which all the space is held, or 0
}

// NewReserve returns the reserve at path for a database, and creates nothing.
func NewReserve(files FS, path, database string) *Reserve {
	return &Reserve{fs: files, path: path, database: database}
}

// Spend frees the reserve and runs a job. The next Use sets the space aside again.
func (r *Reserve) Spend(job func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keptFor = 0
	_ = r.fs.Remove(r.path) // the job will tell whether there is room
	return job()
}

// Use runs a job, and spends the reserve on a second try if the disk is full.
// Then it sets aside as much of the reserve as there is room for.
func (r *Reserve) Use(job func() error) error {
	err := job()
	if errors.Is(err, syscall.ENOSPC) {
		err = r.Spend(job)
	}
	r.refill()
	return err
}

// refill reports no error, because the next Use tries again.
func (r *Reserve) refill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	info, err := r.fs.Stat(r.database)
	if err != nil || info.Size() == r.keptFor {
		return
	}
	file, err := r.fs.Create(r.path)
	if err != nil {
		return
	}
	defer file.Close()
	wanted := leastReserve + info.Size()
	if file.holdUpTo(wanted) < wanted {
		return
	}
	database, err := r.fs.Edit(r.database)
	if err != nil {
		return
	}
	defer database.Close()
	if err := setAside(database.os, info.Size()+headroom); !errors.Is(err, syscall.ENOSPC) {
		r.keptFor = info.Size()
	}
}

// holdUpTo has the file take up a number of bytes on the disk, or else a half or
// a quarter of them and so on, and returns how many. Where it can, it leaves the
// file empty, so that a copy of the file neither shares its blocks nor seems to have any.
func (f *File) holdUpTo(size int64) int64 {
	for ; size >= 4<<10; size /= 2 {
		err := setAside(f.os, size)
		if errors.Is(err, errors.ErrUnsupported) {
			err = f.extendTo(size)
		}
		if err == nil {
			return size
		}
	}
	return 0
}

func (f *File) extendTo(size int64) error {
	has, err := f.Size()
	if err != nil || has >= size {
		return err
	}
	return f.Allocate(has, size)
}
