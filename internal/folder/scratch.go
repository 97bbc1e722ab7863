package folder

import (
	"sync"

	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

// Scratch is the temporary files of one job. The zero value makes nameless ones
// in the system's directory, which need no cleaning up after a crash.
type Scratch struct {
	folder *Folder
	filter uint64
	mu     sync.Mutex
	files  []*osfs.File
}

// Scratch returns the temporary files of a job on a filter. They are nameless if the folder is read-only.
func (d *Folder) Scratch(filter uint64) *Scratch {
	if d.ReadOnly {
		return new(Scratch)
	}
	return &Scratch{folder: d, filter: filter}
}

// ScratchPath returns a new name for a temporary file that the caller deletes.
func (d *Folder) ScratchPath(filter uint64) string { return d.path(filter, record.NewID(), ScratchExt) }

// Open returns a new file. Several calls may run at once.
func (s *Scratch) Open() (file *osfs.File, err error) {
	if s.folder == nil {
		file, err = osfs.TempFile()
	} else {
		file, err = s.folder.FS.Create(s.folder.ScratchPath(s.filter))
	}
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.files = append(s.files, file)
	}
	return file, err
}

// FirstPath names the first file that was opened.
func (s *Scratch) FirstPath() string { return s.files[0].Path() }

// Close closes and deletes the files.
func (s *Scratch) Close() {
	for _, file := range s.files {
		if file.Close(); s.folder != nil {
			s.folder.Remove(file.Path())
		}
	}
	s.files = nil
}
