package format

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/filterstore/filterstore/internal/osfs"
)

// The names of the folder, and of the catalog that lists its files, within the store.
const (
	FolderName  = "data"
	CatalogName = "catalog.db"
)

// The endings of file names.
const (
	SegmentExt = ".seg"
	JournalExt = ".log"
	ScratchExt = ".tmp"
)

var ownName = regexp.MustCompile(`^[0-9a-f]{16}-[0-9a-f]{16}\.(seg|log|tmp)$`)

// Folder is the directory of a store's segments, journals and scratch files.
// Their names are made of numbers alone. All calls may run side by side.
type Folder struct {
	FS  osfs.FS
	Dir string
}

// NewFolder returns the folder of the store in a directory, and creates nothing.
func NewFolder(fs osfs.FS, storeDir string) *Folder {
	return &Folder{FS: fs, Dir: filepath.Join(storeDir, FolderName)}
}

// NewFolderForCopy creates the directory and the folder for a copy of the store in
// sourceDir. They, and all that the folder's FS creates, are no more open than that store.
// The folder is durable once the caller has synced the directory.
func NewFolderForCopy(fs osfs.FS, storeDir, sourceDir string) (*Folder, error) {
	access, err := AccessTo(sourceDir)
	if err != nil {
		return nil, err
	}
	fs, err = fs.MakeCopyDir(storeDir, access)
	if err != nil {
		return nil, err
	}
	d := NewFolder(fs, storeDir)
	return d, fs.AddDir(d.Dir)
}

// AccessTo returns who may read the store in a directory, which bounds who may read a copy of it.
func AccessTo(storeDir string) (osfs.Access, error) {
	return osfs.AccessTo(storeDir, FolderName, CatalogName)
}

func (d *Folder) path(filter, file uint64, ext string) string {
	return filepath.Join(d.Dir, fmt.Sprintf("%016x-%016x%s", filter, file, ext))
}

// SegmentPath names a filter's segment.
func (d *Folder) SegmentPath(filter, file uint64) string { return d.path(filter, file, SegmentExt) }

// JournalPath names a filter's journal.
func (d *Folder) JournalPath(filter, file uint64) string { return d.path(filter, file, JournalExt) }

// Scratch returns the temporary files of a job on a filter.
func (d *Folder) Scratch(filter uint64) *osfs.Scratch {
	return &osfs.Scratch{FS: d.FS, NewPath: func() string { return d.path(filter, NewID(), ScratchExt) }}
}

// Paths lists the files of a record.
func (d *Folder) Paths(r *Filter) []string {
	var paths []string
	for _, l := range r.AllLayers() {
		for _, s := range l.Segments {
			if s.File != 0 {
				paths = append(paths, d.SegmentPath(r.ID, s.File))
			}
		}
	}
	for _, j := range r.Journals {
		paths = append(paths, d.JournalPath(r.ID, j.File))
	}
	return paths
}

// List returns the paths of all files that a store could have made here.
func (d *Folder) List() ([]string, error) {
	names, err := d.FS.List(d.Dir)
	var paths []string
	for _, name := range names {
		if ownName.MatchString(name) {
			paths = append(paths, filepath.Join(d.Dir, name))
		}
	}
	return paths, err
}

// Remove deletes files that nothing refers to. Readers keep those that they have
// mapped until they let go. The store's next writer sweeps up any that stay.
func (d *Folder) Remove(paths ...string) {
	for _, path := range paths {
		_ = d.FS.Discard(path, strings.TrimSuffix(path, filepath.Ext(path))+ScratchExt)
	}
}
