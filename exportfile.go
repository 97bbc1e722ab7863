package filterstore

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending"
)

// OpenFile opens a file that [Filter.Export] has written, of any kind, and answers
// from it in place. The file is mapped and never changed. Opening reads none of
// the filter's pages, and each is verified at its first use. An export of format
// version 1 lacks what that takes, and is read into memory instead.
//
// To update the file, rename a new one over it, and open that. Always close the result.
func OpenFile(path string) (*Snapshot, error) {
	return openSnapshot(path, func(s *Store) error { return s.openExportFile(nil) })
}

// OpenBytes is [OpenFile] for an export in memory, such as one from go:embed.
// data must stay as it is until the result is closed.
func OpenBytes(data []byte) (*Snapshot, error) {
	return openSnapshot(format.ExportName, func(s *Store) error {
		s.export = &exportFile{path: format.ExportName, mapping: &osfs.Mapping{Data: data}}
		return s.export.open(s)
	})
}

func openSnapshot(path string, open func(*Store) error) (*Snapshot, error) {
	s, err := newStore(path, Options{})
	if err != nil {
		return nil, err
	}
	if err := open(s); err != nil {
		return nil, errors.Join(err, s.letGo())
	}
	s.startTicking()
	return &Snapshot{Filter: &s.export.filter.handle, ownStore: true}, nil
}

// exportFile is an export that a store answers from.
type exportFile struct {
	path    string
	mapping *osfs.Mapping
	copies  *osfs.Mapping // of the segments of an export that is not aligned, or nil
	watched fs.FileInfo   // the file, if the store is to fail once another has its name
	filter  *filter
}

func (s *Store) openExportFile(watched fs.FileInfo) error {
	m, err := s.folder.FS.Map(s.dir, false)
	if err != nil {
		return err
	}
	s.export = &exportFile{path: s.dir, mapping: m, watched: watched}
	return s.export.open(s)
}

// guard runs a job on the export's memory, and has errors name the file.
func (e *exportFile) guard(job func() error) (err error) {
	if osfs.Guard(func() { err = job() }) {
		return damage.Faulted(e.path)
	}
	if corrupt, ok := errors.AsType[*CorruptError](err); ok {
		corrupt.Path = e.path
	}
	return err
}

func (e *exportFile) open(s *Store) error {
	var parts *format.ExportInMemory
	err := e.guard(func() (err error) {
		if parts, err = format.SplitExport(e.mapping.Data); err == nil && !parts.Aligned {
			err = e.completeSegments(parts)
		}
		return err
	})
	if err != nil {
		return err
	}
	r := parts.Filter
	kind, err := build.KindOf(e.path, r)
	if err != nil {
		return err
	}
	segments, contents := map[uint64]*segment{}, &snapshot{record: r}
	for _, l := range r.AllLayers() {
		for _, described := range l.Segments {
			if described.File != 0 {
				segment := s.newSegment(s.folder, r.ID, l.Codec(), described)
				segment.path, segment.inExport = e.path, parts.Segments[described.File]
				segments[described.File] = segment
			}
		}
	}
	for i, j := range r.Journals {
		contents.pending = append(contents.pending, pending.FrozenWords(e.path, j, parts.Journals[i], tableMode(kind), s.budget))
		contents.journalBytes += 8 * int64(j.Words)
	}
	if e.filter, err = s.freeze(e.path, contents, segments); err != nil {
		return err
	}
	s.names.enter(e.filter)
	s.awake.add(e.filter)
	return nil
}

// completeSegments copies segments that are only pages, and gives each the tail of its file.
func (e *exportFile) completeSegments(parts *format.ExportInMemory) (err error) {
	r := parts.Filter
	if e.copies, err = osfs.Memory(int64(len(e.mapping.Data)) + int64(len(e.mapping.Data))/128 + 2*pageSize*int64(len(parts.Segments))); err != nil {
		return err
	}
	free := e.copies.Data
	for _, l := range r.AllLayers() {
		for i, s := range l.Segments {
			pages := parts.Segments[s.File]
			if pages == nil {
				continue
			}
			tail := encodeTail(r.ID, s.File, pages, build.IndexOf(l, pages))
			file := append(append(free[:0], pages...), tail...)
			l.Segments[i].Sum, parts.Segments[s.File], free = damage.Sum(tail), file, free[(len(file)+pageSize-1)/pageSize*pageSize:]
		}
	}
	return nil
}

// verify reads the export as an import would.
func (e *exportFile) verify(ctx context.Context, s *Store) error {
	err := e.guard(func() error {
		e.mapping.WillNeed(0, len(e.mapping.Data))
		in, err := format.NewExportReader(bytes.NewReader(e.mapping.Data))
		if err != nil {
			return err
		}
		return copyBlocks(ctx, s.budget, progressOf(ctx), in.Filter, streamBlocks(in.Block), streamBlocks(func([]byte) error { return nil }))
	})
	if err != nil {
		s.distrust(e.filter.id, e.path)
	}
	return err
}

// checkReplaced is Catalog.CheckReplaced for an export.
func (e *exportFile) checkReplaced() (reopen bool, err error) {
	if e.watched == nil {
		return false, nil
	}
	if now, err := os.Stat(e.path); err == nil && (!os.SameFile(now, e.watched) || !now.ModTime().Equal(e.watched.ModTime())) {
		return false, damage.In(e.path, "it was replaced while it was open; open it again")
	}
	return false, nil
}

func (e *exportFile) close() {
	if e != nil {
		e.mapping.Close()
		e.copies.Close()
	}
}
