package filterstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending"
)

// Snapshot is a filter that never changes: a [Filter] as it was at one moment, or
// an export. All its answers, its Stats and its History describe the same
// contents. Calls that would change it give [ErrReadOnly]. Keys with a TTL still expire.
type Snapshot struct {
	*Filter
	ownStore bool
	closed   sync.Once
}

// Snapshot returns the filter as it is now. Until the snapshot or the store is
// closed, it keeps the filter's present files on the disk, and a table of its pending keys in memory.
func (f *Filter) Snapshot() (*Snapshot, error) {
	s, err := f.snapshot()
	if err != nil {
		return nil, err
	}
	frozen, err := f.store.freeze(f.store.catalog.Path, s, s.view.contents.segments)
	if err != nil {
		return nil, err
	}
	snapshot := &Snapshot{Filter: &Filter{frozen, f.valuer}}
	if err := f.store.jobs.Enrol(snapshot); err != nil {
		return nil, errors.Join(err, snapshot.Close())
	}
	return snapshot, nil
}

// freeze returns a filter that always holds what a snapshot does, which it takes over.
func (s *Store) freeze(path string, of *snapshot, segments map[uint64]*segment) (f *filter, err error) {
	defer func() {
		if err != nil {
			of.release()
		}
	}()
	if f, err = s.newFilter(path, of.record); err != nil {
		return nil, err
	}
	for _, set := range of.pending[len(of.tables):] {
		t, net, err := set.NewTable()
		if err != nil {
			return nil, err
		}
		of.tables, of.values, set.Net = append(of.tables, t), append(of.values, t.Len()), cmp.Or(set.Net, net)
	}
	f.frozen = of
	f.setContents(of.record, segments)
	return f, nil
}

// Close releases the snapshot's files and memory. Calls that are running end first,
// and later ones give [ErrClosed]. A second Close does nothing.
func (s *Snapshot) Close() (err error) {
	s.closed.Do(func() {
		if s.ownStore {
			err = s.store.Close()
			return
		}
		s.retire(fmt.Errorf("the snapshot is %w", ErrClosed), false)
		s.store.jobs.Dismiss(s)
	})
	return err
}

// snapshot is a filter at one moment. It stays readable, whatever this process
// does to the filter, until it is released.
type snapshot struct {
	view    *view
	record  *format.Filter // names exactly these layers, runs and journals
	pending pending.FrozenSets
	// These are set only if they were asked for. The newest table may gain changes.
	tables []*pending.Table
	values []int // in each table

	journalBytes int64
}

// capture returns the filter as it is now.
func (f *filter) capture(withTables bool) (*snapshot, error) {
	if err := f.lock(); err != nil {
		return nil, err
	}
	defer f.log.Unlock()
	if f.frozen != nil {
		return f.frozen.again(f.view.Load()), nil
	}
	if withTables {
		if err := f.log.FillTables(); err != nil {
			return nil, err
		}
	}
	s := &snapshot{view: f.view.Load(), record: f.record.Load().Clone(), pending: f.log.Freeze(f.log.Parts()...)}
	s.view.pin()
	// The record runs ahead of the contents while a commit is being published.
	r, shown := s.record, f.contents.record
	r.Settings, r.History, r.Accepted = shown.Settings, shown.History, shown.Accepted
	r.Layers, r.Adopted, r.Runs, r.Journals = shown.Layers, shown.Adopted, shown.Runs, nil
	for _, set := range s.pending {
		r.Journals, r.Updated = append(r.Journals, set.Record), max(r.Updated, set.ChangedAt())
	}
	if f.log.Unsynced() {
		r.Updated = f.store.clock.Now().UnixNano()
	}
	for _, p := range f.log.Parts() {
		s.journalBytes += p.JournalBytes()
		if t := p.Table(); t != nil && withTables {
			t.Hold()
			s.tables, s.values = append(s.tables, t), append(s.values, p.Values())
		}
	}
	return s, nil
}

// snapshot is capture for a caller that reads all files. They stay readable even if another process deletes them.
func (f *filter) snapshot() (s *snapshot, err error) {
	for attempt := 0; ; attempt++ {
		if s, err = f.capture(false); err != nil || s.view.head == nil {
			return s, err
		}
		// Only a mapping outlasts the writer's deleting a file.
		for _, segment := range s.view.contents.segments {
			err = cmp.Or(err, segment.mapFile())
		}
		if err == nil {
			return s, nil
		}
		outdated := f.view.Load() != s.view || f.outdated()
		s.release()
		if !errors.Is(err, ErrCorrupt) || !outdated || attempt == maxRereads {
			return nil, err
		}
	}
}

// again returns a copy of a snapshot, on a view of the same contents, to be released by itself.
func (s *snapshot) again(v *view) *snapshot {
	copied := *s
	copied.view, copied.record = v, s.record.Clone()
	v.pin()
	for _, t := range s.tables {
		t.Hold()
	}
	for _, set := range s.pending {
		set.Hold()
	}
	return &copied
}

func (s *snapshot) release() {
	for _, t := range s.tables {
		t.Release()
	}
	s.pending.Release()
	s.view.release()
}

// contentsFrom returns what the snapshot holds from an epoch on, as builders take it.
func (s *snapshot) contentsFrom(oldest int64) build.Contents {
	c := build.Contents{
		Layers: slices.DeleteFunc(slices.Clone(s.record.Layers), func(l format.Layer) bool { return l.Epoch < oldest }),
		Runs:   slices.DeleteFunc(slices.Clone(s.record.Runs), func(r format.Run) bool { return r.Epoch < oldest }),
	}
	for _, set := range s.pending {
		if set.Epoch() >= oldest {
			c.Pending = append(c.Pending, set)
		}
	}
	return c
}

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
	s.names.Enter(e.filter, r)
	s.awake.Add(e.filter)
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
