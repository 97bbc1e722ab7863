package filterstore

import (
	"fmt"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

const (
	folderName    = "data"
	segmentSuffix = "seg"
	journalSuffix = "log"
	scratchSuffix = "tmp"
)

var ownName = regexp.MustCompile(`^[0-9a-f]{16}-[0-9a-f]{16}\.(seg|log|tmp)$`)

// folder is the directory of a store's segments, journals and scratch files.
// Their names are made of numbers alone.
type folder struct {
	fs       osfs.FS
	dir      string
	readOnly bool
}

func newFolder(fs osfs.FS, storeDir string, readOnly bool) *folder {
	return &folder{fs: fs, dir: filepath.Join(storeDir, folderName), readOnly: readOnly}
}

func (d *folder) path(filter, file uint64, suffix string) string {
	return filepath.Join(d.dir, fmt.Sprintf("%016x-%016x.%s", filter, file, suffix))
}

// paths lists the files of a record.
func (d *folder) paths(r *record.Filter) []string {
	var paths []string
	for _, l := range r.Layers {
		for _, s := range l.Segments {
			if s.File != 0 {
				paths = append(paths, d.path(r.ID, s.File, segmentSuffix))
			}
		}
	}
	for _, j := range r.Journals {
		paths = append(paths, d.path(r.ID, j.File, journalSuffix))
	}
	return paths
}

// list returns the paths of all files that a store could have made here.
func (d *folder) list() ([]string, error) {
	names, err := d.fs.List(d.dir)
	var paths []string
	for _, name := range names {
		if ownName.MatchString(name) {
			paths = append(paths, filepath.Join(d.dir, name))
		}
	}
	return paths, err
}

// remove deletes files that nothing refers to. The next Open sweeps up any that stay.
func (d *folder) remove(paths ...string) {
	for _, path := range paths {
		_ = d.fs.Remove(path)
	}
}

// scratch is the temporary files of one job.
type scratch struct {
	folder *folder
	filter uint64
	mu     sync.Mutex
	files  []*osfs.File
}

func (s *scratch) path() string { return s.folder.path(s.filter, record.NewID(), scratchSuffix) }

// open returns a new file, which close deletes.
func (s *scratch) open() (file *osfs.File, err error) {
	if s.folder.readOnly {
		file, err = osfs.TempFile()
	} else {
		file, err = s.folder.fs.Create(s.path())
	}
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.files = append(s.files, file)
	}
	return file, err
}

func (s *scratch) close() {
	for _, file := range s.files {
		file.Close()
		if !s.folder.readOnly {
			s.folder.remove(file.Path())
		}
	}
	s.files = nil
}

// shared counts the holders of a mapping or file, and frees it after the last.
type shared struct {
	holders atomic.Int32
	// obsolete says that the catalog does not name the file, which goes with the last holder.
	obsolete atomic.Bool
	free     func()
}

func (s *shared) hold() { s.holders.Add(1) }

func (s *shared) release() {
	if s.holders.Add(-1) == 0 {
		s.free()
	}
}

// own makes s the keeper of a file.
func (s *shared) own(d *folder, path string, unmap func()) {
	s.free = func() {
		unmap()
		if s.obsolete.Load() {
			d.remove(path)
		}
	}
}
