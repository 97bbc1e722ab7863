package filterstore

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore/internal/build/spill"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/journal"
	"github.com/filterstore/filterstore/internal/record"
	"github.com/filterstore/filterstore/internal/window"
)

// build writes new segments for a filter, and then commits them all or none.
// Merges, loads, unions and imports differ only in where the values come from.
type build struct {
	ctx      context.Context
	filter   *filter
	folder   *folder.Folder
	settings record.Settings
	progress *progress
	isMerge  bool
	outcome  Outcome // the removals so far
	syncs    errgroup.Group

	mu   sync.Mutex
	made []*segment

	journals []string // paths of new ones, until they are committed
}

func (f *filter) newBuild(ctx context.Context) *build {
	b := &build{ctx: ctx, filter: f, folder: f.store.folder, settings: f.record.Load().Settings, progress: progressOf(ctx)}
	b.syncs.SetLimit(8)
	return b
}

// changes collects adds and removals of any number, in bounded memory, for one
// codec to apply. Its calls are made one at a time.
type changes interface {
	collect(ctx context.Context, values []uint64, by int32) error
	// apply returns the layers with the changes made. Adds belong to the epoch.
	apply(b *build, layers []*layer, epoch int64) ([]*layer, error)
	close()
}

// newChanges takes the number of values to come, or unknownCount for a load.
func (f *filter) newChanges(settings record.Settings, layers []*layer, count int) (changes, error) {
	if f.kind == Bloom {
		return f.newBloomChanges(settings, layers, count)
	}
	return f.newSortedChanges(count), nil
}

const unknownCount = -1

// applyChanges applies at most count changes of an epoch, which feed collects.
func (b *build) applyChanges(layers []*layer, epoch int64, count int, feed func(changes) error) ([]*layer, error) {
	c, err := b.filter.newChanges(b.settings, layers, count+1)
	if err != nil {
		return nil, err
	}
	defer c.close()
	if err := feed(c); err != nil {
		return nil, err
	}
	return b.pruned(c.apply(b, layers, epoch))
}

// applyIndex applies the net changes in an index of so many values.
func (b *build) applyIndex(layers []*layer, x *index, values int) ([]*layer, error) {
	return b.applyChanges(layers, x.epoch, values, func(c changes) error {
		return x.eachChange(func(values []uint64, by int32) error { return c.collect(b.ctx, values, by) })
	})
}

// applyPending applies a sealed journal. Adds alone need no netting, and so no index.
func (b *build) applyPending(layers []*layer, p *pending) ([]*layer, error) {
	switch {
	case p.journal.Len() == 0:
		return layers, nil
	case b.filter.kind.hasRuns():
		return b.applyIndex(layers, p.index, p.values())
	}
	epoch := p.epoch
	if present := b.filter.epoch(); window.IsAhead(epoch, present) {
		epoch = present
	}
	var merged []*layer
	err := p.journal.All().Read(func(words []uint64) (err error) {
		if b.filter.partsFor(b.settings, layers) == 1 { // so there is nothing to partition
			c := b.filter.bloomChangesOf(spill.Of(words, damage.Faulted(p.journal.Path())))
			defer c.close()
			merged, err = b.pruned(c.apply(b, layers, epoch))
			return err
		}
		merged, err = b.applyChanges(layers, epoch, len(words), func(c changes) error { return c.collect(b.ctx, words, add) })
		return err
	})
	return merged, err
}

// applyJournal applies words of a journal, through an index of its own where they need netting.
func (b *build) applyJournal(layers []*layer, words journal.Stretch, epoch int64) ([]*layer, error) {
	f := b.filter
	if !f.kind.hasRuns() {
		return b.applyChanges(layers, epoch, words.Len(), func(c changes) error {
			return words.Read(func(values []uint64) error { return c.collect(b.ctx, values, add) })
		})
	}
	x, err := f.newIndex(f.kind.tableMode().Bytes(words.Len()), epoch, nil)
	if err != nil {
		return nil, err
	}
	defer x.Free()
	if err := f.reread(words, x.change); err != nil {
		return nil, err
	}
	return b.applyIndex(layers, x, x.Len())
}

// write stores pages as a new segment, and syncs it in the background.
func (b *build) write(pages []byte, index sorted.Index, r record.Segment) (*segment, error) {
	r.File, r.Pages = record.NewID(), len(pages)/pageSize
	tail := encodeTail(b.filter.id, r.File, pages, index)
	r.Sum = damage.Sum(tail)
	s := newSegment(b.folder, b.filter.id, r)
	s.Obsolete.Store(true)
	s.Hold()
	b.mu.Lock()
	b.made = append(b.made, s)
	b.mu.Unlock()

	file, err := b.folder.FS.Create(s.path)
	if err != nil {
		return nil, err
	}
	// One large write makes the kernel cache the pages in huge ones.
	if _, err = file.WriteAt(pages, 0); err == nil {
		_, err = file.WriteAt(tail, int64(len(pages)))
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	b.syncs.Go(func() error { return errors.Join(file.Sync(), file.Close()) })
	return s, nil
}

// pruned deletes the new segments that a later step has already replaced.
func (b *build) pruned(layers []*layer, err error) ([]*layer, error) {
	if err != nil {
		return nil, err
	}
	kept := segmentsOf(layers)
	b.made = slices.DeleteFunc(b.made, func(s *segment) bool {
		if kept[s.File] != nil {
			return false
		}
		err = b.syncs.Wait()
		s.Release()
		return true
	})
	return layers, err
}

// sync makes the new files durable.
func (b *build) sync() error {
	if err := errors.Join(b.syncs.Wait(), context.Cause(b.ctx)); err != nil || len(b.made)+len(b.journals) == 0 {
		return err
	}
	return b.folder.FS.SyncDir(b.folder.Dir)
}

// commit makes layers the filter's, drops the journals that they have taken in,
// and makes any other change to the record, in one transaction. It needs f.rewriting.
func (b *build) commit(layers []*layer, merged []*pending, change func(*record.Filter)) error {
	f := b.filter
	f.mu.Lock()
	old := segmentsOf(f.layers)
	f.mu.Unlock()
	kept := segmentsOf(layers)
	b.warm(old, kept)
	if err := b.sync(); err != nil {
		return err
	}
	err := f.amend(func(r *record.Filter) {
		r.Layers, r.State = recordsOf(layers), f.window.Record()
		r.Journals = slices.DeleteFunc(r.Journals, func(j record.Journal) bool {
			return slices.ContainsFunc(merged, func(p *pending) bool { return p.file == j.File })
		})
		if change != nil {
			change(r)
		}
	})
	if err != nil {
		if errors.Is(err, errUnsettled) {
			keep(kept)
		}
		return err
	}
	keep(kept)
	for file, s := range old {
		s.Obsolete.Store(kept[file] == nil)
	}
	for _, p := range merged {
		p.Obsolete.Store(true)
	}

	f.mu.Lock()
	before := f.view.Load()
	if before != nil {
		before.pin() // so that the old files are not deleted under the lock
		f.merges++
		f.setContents(layers, slices.DeleteFunc(slices.Clone(f.pendings), func(p *pending) bool { return slices.Contains(merged, p) }))
	}
	f.mu.Unlock()
	before.release()
	return nil
}

func keep(segments map[uint64]*segment) {
	for _, s := range segments {
		s.Obsolete.Store(false)
	}
}

func recordsOf(layers []*layer) (records []record.Layer) {
	for _, l := range layers {
		records = append(records, l.record())
	}
	return records
}

// warm readies the new segments if lookups use most of the old ones. A filter
// that is only written, or little read, stays out of the process's memory.
func (b *build) warm(old, kept map[uint64]*segment) {
	mapped := 0
	for _, s := range old {
		if s.isMapped() {
			mapped++
		}
	}
	for _, s := range b.made {
		if 2*mapped > len(old) && kept[s.File] != nil && b.ctx.Err() == nil {
			_ = s.warm() // a lookup would meet the same error, and report it
		}
	}
}

// close deletes the segments that were not committed.
func (b *build) close() {
	_ = b.syncs.Wait() // sync has reported it, if it matters
	for _, s := range b.made {
		s.Release()
	}
	b.folder.Remove(b.journals...)
}
