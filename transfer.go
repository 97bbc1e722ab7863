package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/inbox"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending"
	"github.com/filterstore/filterstore/internal/pending/journal"
	"github.com/filterstore/filterstore/internal/pending/table"
)

// This file copies and checks whole filters, block by block: exports, imports, backups and Verify.

// blocks is where the contents of a record come from, or go to. A layer is given by its index in AllLayers.
type blocks struct {
	segment func(layer, segment int, pages []byte) error
	journal func(journal, at int, words []uint64) error
}

// copyBlocks moves each block of a record's contents, in the order of an export.
func copyBlocks(ctx context.Context, memory *budget.Budget, progress *build.Progress, r *format.Filter, from, to blocks) error {
	largest := 0
	for _, l := range r.AllLayers() {
		for _, s := range l.Segments {
			largest = max(largest, s.Pages*pageSize)
			progress.Expect(int64(s.Pages) * pageSize)
		}
	}
	for _, j := range r.Journals {
		largest = max(largest, 8*min(j.Words, format.BlockWords))
		progress.Expect(8 * int64(j.Words))
	}
	buffer, err := memory.Alloc(int64(largest))
	if err != nil {
		return err
	}
	defer buffer.Release()
	for i, l := range r.AllLayers() {
		for n, s := range l.Segments {
			if s.File == 0 {
				continue
			}
			pages := buffer.Data[:s.Pages*pageSize]
			if err := cmp.Or(context.Cause(ctx), from.segment(i, n, pages)); err != nil {
				return err
			}
			if err := to.segment(i, n, pages); err != nil {
				return err
			}
			progress.Step(int64(len(pages)))
		}
	}
	for i, j := range r.Journals {
		for at := 0; at < j.Words; at += format.BlockWords {
			words := osfs.Words(buffer.Data)[:min(j.Words-at, format.BlockWords)]
			if err := cmp.Or(context.Cause(ctx), from.journal(i, at, words)); err != nil {
				return err
			}
			if err := to.journal(i, at, words); err != nil {
				return err
			}
			progress.Step(8 * int64(len(words)))
		}
	}
	return context.Cause(ctx)
}

// blocks reads the snapshot, and verifies all that it reads. It sets tail to that of each segment.
func (s *snapshot) blocks(tail *[]byte) blocks {
	layers := s.record.AllLayers()
	return blocks{
		segment: func(i, n int, pages []byte) (err error) {
			*tail, err = s.view.contents.segments[layers[i].Segments[n].File].readWithTail(0, pages)
			return err
		},
		journal: func(i, at int, words []uint64) error { return s.pending[i].CopyWords(words, at) },
	}
}

// streamBlocks passes each block to a call that reads or writes the next one of an export.
func streamBlocks(next func(block []byte) error) blocks {
	return blocks{
		segment: func(_, _ int, pages []byte) error { return next(pages) },
		journal: func(_, _ int, words []uint64) error { return next(osfs.Bytes(words)) },
	}
}

// copyIn writes the contents of a record as new files, and returns the record of those.
func (w *rewrite) copyIn(from *format.Filter, source blocks) (*format.Filter, error) {
	r := from.Clone()
	r.ID, r.Journals = w.filter.id, nil
	described, layers := from.AllLayers(), r.AllLayers()
	for _, l := range layers {
		l.Segments = make([]format.Segment, len(l.Segments))
	}
	var file *journal.File
	defer func() { file.Close() }()
	err := copyBlocks(w.Ctx, w.Budget, w.Progress, from, source, blocks{
		segment: func(i, n int, pages []byte) (err error) {
			layers[i].Segments[n], err = w.CopySegment(layers[i], described[i].Segments[n], pages, format.ExportName)
			return err
		},
		journal: func(i, at int, words []uint64) (err error) {
			j := from.Journals[i]
			if at == 0 {
				file.Close()
				j.File = format.NewID()
				path := w.folder.JournalPath(r.ID, j.File)
				r.Journals, w.journals = append(r.Journals, j), append(w.journals, path)
				if file, err = journal.Create(w.folder.FS, path, journal.ID{Filter: r.ID, File: j.File}); err != nil {
					return err
				}
			}
			if err := file.Grow(len(words)); err != nil {
				return err
			}
			if err := file.Append(words...); err != nil || file.Len() < j.Words {
				return err
			}
			return file.Sync(0)
		},
	})
	if err != nil {
		return nil, fmt.Errorf("copying filter %q: %w", from.Name, err)
	}
	return r, nil
}

// Export writes the filter as it is now, with its settings, history and cursor,
// as one checksummed stream for [Store.Import] or [OpenFile]. It verifies all that it reads. The
// filter stays in use meanwhile, and may be open read-only.
func (f *Filter) Export(ctx context.Context, w io.Writer) error {
	return f.store.jobs.Run(ctx, func(ctx context.Context) error {
		s, err := f.snapshot()
		if err != nil {
			return err
		}
		defer s.release()
		s.record.Expires, s.record.Aligned = 0, true
		out, err := format.NewExportWriter(w, s.record)
		if err != nil {
			return err
		}
		var tail []byte
		from, to := s.blocks(&tail), streamBlocks(out.Block)
		to.segment = func(_, _ int, pages []byte) error { return out.Segment(pages, tail) }
		return copyBlocks(ctx, f.store.budget, progressOf(ctx), s.record, from, to)
	})
}

// readExport reads the start of an export, and checks that this program can use it.
func (s *Store) readExport(r io.Reader) (*format.ExportReader, error) {
	in, err := format.NewExportReader(r)
	if err == nil {
		_, err = s.newFilter(format.ExportName, in.Filter)
	}
	return in, err
}

// Import creates a filter from the stream of [Filter.Export], atomically and
// durably, or gives [ErrExists]. A stream that is damaged or cut short gives
// [ErrCorrupt] and changes nothing. It reads r to the stream's end and no further.
func (s *Store) Import(ctx context.Context, name string, r io.Reader) (*Filter, error) {
	if s.guest != nil {
		return s.guest.create(ctx, message{Verb: inbox.AskImport, Filter: inbox.Ref{Name: name}}, inbox.ReadingFrom(r))
	}
	if err := cmp.Or(s.writable(), format.CheckName(name), s.checkFree(name)); err != nil {
		return nil, err
	}
	in, err := s.readExport(r)
	if err != nil {
		return nil, err
	}
	return s.create(ctx, name, in.Filter.Settings, func(w *rewrite, r *format.Filter) error {
		copied, err := w.copyIn(in.Filter, streamBlocks(in.Block))
		if err == nil {
			*r = *copied
			r.Name = name
		}
		return err
	})
}

// Replace is [Store.Import] in place of this filter's contents, history and cursor.
// It is a [Store.Rebuild] from the stream, with the same promises and limits.
func (f *Filter) Replace(ctx context.Context, r io.Reader) error {
	if g := f.guest(); g != nil {
		_, err := g.call(ctx, message{Verb: inbox.AskReplace, Filter: f.ref()}, inbox.ReadingFrom(r))
		return err
	}
	if err := f.writable(); err != nil {
		return err
	}
	in, err := f.store.readExport(r)
	if err != nil {
		return err
	}
	own := f.record.Load()
	if err := cmp.Or(own.SameMeaning(in.Filter.Settings), own.SameRule(in.Filter.Settings)); err != nil {
		return format.ErrorOf(own.Name, err)
	}
	from := new(imported)
	l, err := f.startRebuild(in.Filter.Settings, from)
	if err != nil {
		return err
	}
	defer l.Close()
	// The stream may be slow, so it is read before the commit holds up any merge.
	return f.store.jobs.Run(ctx, func(ctx context.Context) error {
		w := f.newRewrite(ctx)
		defer w.close()
		w.Settings, w.Claims, from.rewrite = in.Filter.Settings, nil, w
		if from.record, err = w.copyIn(in.Filter, streamBlocks(in.Block)); err != nil {
			return err
		}
		if err := w.mergeCopy(from.record); err != nil {
			return err
		}
		if err := w.sync(); err != nil {
			return err
		}
		return l.CommitContext(ctx)
	})
}

// mergeCopy takes the runs and journals that copyIn has written into the layers of their record.
func (w *rewrite) mergeCopy(r *format.Filter) (err error) {
	rest := build.Contents{Runs: r.Runs}
	for _, j := range r.Journals {
		set, err := pending.ReadJournal(w.folder, r.ID, j, tableMode(w.Kind), w.Budget)
		if err != nil {
			return err
		}
		defer set.Release()
		rest.Pending = append(rest.Pending, set)
	}
	for _, l := range r.AllLayers()[len(r.Layers):] {
		w.Spared = append(w.Spared, *l)
	}
	r.Layers, err = w.ApplyRest(r.Layers, rest)
	r.Runs, r.Journals = nil, nil
	return err
}

// Backup copies the store into dir, which must be empty or missing, and
// verifies all that it reads. On return the copy is durable, and opens as a
// store; one that was interrupted does not. A writer in any process may go on
// meanwhile: each filter is copied as it was at one moment during the call. The
// copy is closed to all whom the store is closed to.
func (s *Store) Backup(ctx context.Context, dir string) error {
	if dir == "" {
		return errors.New("the backup's directory is not named")
	}
	if s.export != nil {
		return unsupported("an export is one file, and is backed up by copying it")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	return s.jobs.Run(ctx, func(ctx context.Context) error {
		switch names, err := s.folder.FS.List(dir); {
		case len(names) > 0:
			return fmt.Errorf("%s %w and is not empty", dir, ErrExists)
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		}
		to, err := format.NewFolderForCopy(s.folder.FS, dir, s.dir)
		if err != nil {
			return err
		}
		copied := catalog.New(to.FS, dir)
		if err = s.backUp(ctx, to, copied); err != nil {
			to.Remove(copied.Paths()...)
			paths, _ := to.List()
			to.Remove(append(paths, to.Dir)...)
		}
		return err
	})
}

func (s *Store) backUp(ctx context.Context, to *format.Folder, copied *catalog.Catalog) error {
	listed, err := s.catalog.Records()
	if err != nil {
		return err
	}
	progress := progressOf(ctx)
	var records []*format.Filter
	for _, entry := range listed {
		r, err := s.backUpFilter(ctx, entry, to, progress)
		if errors.Is(err, ErrNotFound) {
			continue // it was deleted meanwhile
		}
		if err != nil {
			return err
		}
		r.Name = entry.Name
		records = append(records, r)
	}
	if err := copied.Create(records); err != nil {
		return err
	}
	return to.FS.SyncDir(filepath.Dir(to.Dir))
}

func (s *Store) backUpFilter(ctx context.Context, entry *format.Filter, to *format.Folder, progress *build.Progress) (*format.Filter, error) {
	f, err := s.filterByID(entry.Name, entry.ID)
	if err != nil {
		return nil, err
	}
	snapshot, err := f.snapshot()
	if err != nil {
		return nil, err
	}
	defer snapshot.release()
	w := f.newRewriteIn(ctx, to)
	defer w.close()
	w.Progress = progress
	r, err := w.copyIn(snapshot.record, snapshot.blocks(new([]byte)))
	if err == nil {
		err = w.sync()
	}
	if err == nil {
		w.keep(r)
	}
	return r, err
}

// filterByID opens a filter that had a name, under the one that it has now.
func (s *Store) filterByID(name string, id uint64) (*Filter, error) {
	for {
		f, err := s.Filter(name)
		if err == nil && f.id == id || err != nil && !errors.Is(err, ErrNotFound) {
			return f, err
		}
		r, _, err := s.catalog.Find(name, id)
		if err != nil {
			return nil, err
		}
		if catalog.HasExpired(r.Expires, s.clock.SteadyNanos()) {
			return nil, format.ErrorOf(r.Name, ErrNotFound)
		}
		name = r.Name
	}
}

// Verify reads every file of the store and checks every checksum. It returns
// nil, or an [errors.Join] with a [*CorruptError] for each damaged file. It
// changes nothing, and a writer in any process may go on meanwhile.
func (s *Store) Verify(ctx context.Context) error {
	return s.jobs.Run(ctx, func(ctx context.Context) error {
		if s.export != nil {
			return s.export.verify(ctx, s)
		}
		if err := s.catalog.Vet(); err != nil {
			return err
		}
		records, err := s.catalog.Records()
		found, progress := []error{err}, progressOf(ctx)
		var checks []fileCheck
		for _, r := range records {
			if _, err := s.newFilter(s.catalog.Path, r); err != nil {
				found = append(found, err)
			}
			checks = append(checks, s.checksOf(r)...)
		}
		for _, c := range checks {
			progress.Expect(c.bytes)
		}
		var mu sync.Mutex // guards found
		err = s.budget.InParallel(ctx, len(checks), func(ctx context.Context, i int) error {
			c := checks[i]
			err := c.run(ctx)
			progress.Step(c.bytes)
			if err != nil && ctx.Err() == nil && s.stillHas(c.filter, c.path) {
				s.distrust(c.filter.ID, c.path)
				mu.Lock()
				defer mu.Unlock()
				found = append(found, format.ErrorOf(c.filter.Name, err))
			}
			return nil
		})
		return errors.Join(append(found, err, context.Cause(ctx))...)
	})
}

type fileCheck struct {
	filter *format.Filter
	path   string
	bytes  int64
	run    func(context.Context) error
}

func (s *Store) checksOf(r *format.Filter) (checks []fileCheck) {
	for _, l := range r.AllLayers() {
		for _, described := range l.Segments {
			if segment := s.newSegment(s.folder, r.ID, l.Codec(), described); segment.File != 0 {
				checks = append(checks, fileCheck{r, segment.path, int64(segment.pageBytes()), func(ctx context.Context) error {
					return s.budget.Building(ctx, segment.pageBytes(), func(pages []byte) error { return segment.read(0, pages) })
				}})
			}
		}
	}
	for _, j := range r.Journals {
		checks = append(checks, fileCheck{r, s.folder.JournalPath(r.ID, j.File), 8 * int64(j.Words), func(context.Context) error {
			set, err := pending.ReadJournal(s.folder, r.ID, j, table.Presence, s.budget)
			if err == nil {
				set.Release()
			}
			return err
		}})
	}
	return checks
}

// stillHas tells a damaged file from one that the writer has replaced.
func (s *Store) stillHas(filter *format.Filter, path string) bool {
	r, _, err := s.catalog.Find(filter.Name, filter.ID)
	if err != nil {
		return !errors.Is(err, ErrNotFound)
	}
	return slices.Contains(s.folder.Paths(r), path)
}

// distrust has lookups verify a damaged file's pages again, so that they meet the damage too.
func (s *Store) distrust(filterID uint64, path string) {
	f := s.names.WithID(filterID)
	if f == nil {
		return
	}
	v := f.view.Load()
	if v == nil {
		return
	}
	for _, inUse := range v.contents.mapped() {
		if inUse.path == path {
			inUse.forget()
		}
	}
}
