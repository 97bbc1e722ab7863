package filterstore

import (
	"cmp"
	"context"
	"io"
	"math"

	"github.com/filterstore/filterstore/internal/archive"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
	"github.com/filterstore/filterstore/internal/window"
)

// Export writes the filter as it is now, with its settings and cursor, as one
// checksummed stream for [Store.Import]. It verifies all that it reads. The
// filter stays in use meanwhile, and may be open read-only.
func (f *Filter) Export(ctx context.Context, w io.Writer) error {
	return f.store.running(ctx, func(ctx context.Context) error {
		s, err := f.snapshot()
		if err != nil {
			return err
		}
		defer s.release()
		out, err := archive.NewWriter(w, s.record)
		if err != nil {
			return err
		}
		return eachBlock(ctx, f.store.budget, s.record, progressOf(ctx), func(layer, segment int, pages []byte) error {
			if err := s.readSegment(layer, segment, pages); err != nil {
				return err
			}
			return out.Block(pages)
		}, func(journal, at int, words []uint64) error {
			if err := s.readJournal(journal, at, words); err != nil {
				return err
			}
			return out.Block(osfs.Bytes(words))
		})
	})
}

// Import creates a filter from the stream of [Filter.Export], atomically and
// durably, or gives [ErrExists]. A stream that is damaged or cut short gives
// [ErrCorrupt] and changes nothing. It reads r to the stream's end and no further.
func (s *Store) Import(ctx context.Context, name string, r io.Reader) (f *Filter, err error) {
	if err := cmp.Or(s.writable(), record.CheckName(name), s.checkFree(name)); err != nil {
		return nil, err
	}
	err = s.running(ctx, func(ctx context.Context) error {
		in, err := archive.NewReader(r)
		if err != nil {
			return err
		}
		in.Filter.ID, in.Filter.Name = record.NewID(), name
		in.Filter.State = window.New(s.clock, in.Filter.TTL, window.State{}).Record() // the exporter's clock may differ
		draft, err := s.newFilter(in.Filter)
		if err != nil {
			return err
		}
		b := draft.newBuild(ctx)
		defer b.close()
		copied, err := b.copyIn(in.Filter, streamSource{in})
		if err == nil {
			f, err = b.install(copied, false)
		}
		return err
	})
	return f, err
}

// Replace is [Store.Import] in place of this filter's contents and cursor. It
// is a [Store.Rebuild] from the stream, with the same promises and limits.
func (f *Filter) Replace(ctx context.Context, r io.Reader) error {
	if err := f.writable(); err != nil {
		return err
	}
	in, err := archive.NewReader(r)
	if err != nil {
		return err
	}
	own := f.record.Load()
	if err := cmp.Or(own.SameMeaning(in.Filter.Settings), own.SameRule(in.Filter.Settings)); err != nil {
		return record.ErrorOf(own.Name, err)
	}
	l := &Loader{settings: in.Filter.Settings, count: math.MaxInt64, imported: &imported{record: in.Filter}}
	if err := l.startReplacing(f); err != nil {
		return err
	}
	defer l.Close()
	// The stream may be slow, so it is read before the commit holds up any merge.
	return f.store.running(ctx, func(ctx context.Context) error {
		b := f.newBuild(ctx)
		defer b.close()
		b.settings = l.settings
		layers, err := b.unpack(in)
		if err := cmp.Or(err, b.sync()); err != nil {
			return err
		}
		l.imported.layers = layers
		return l.CommitContext(ctx)
	})
}

// imported is what a rebuild starts from, in place of nothing.
type imported struct {
	layers []*layer
	record *record.Filter
}

// unpack writes a stream's contents as layers, with its journals merged in.
func (b *build) unpack(in *archive.Reader) ([]*layer, error) {
	r, err := b.copyIn(in.Filter, streamSource{in})
	if err != nil {
		return nil, err
	}
	made := map[uint64]*segment{}
	for _, s := range b.made {
		made[s.File] = s
	}
	layers := b.filter.layersOf(r, made)
	for _, j := range r.Journals {
		p, err := b.filter.openJournal(j)
		if err != nil {
			return nil, err
		}
		if err = p.journal.Follow(func([]uint64) error { return nil }); err == nil {
			layers, err = b.applyJournal(layers, p.journal.All(), p.epoch)
		}
		if p.Free(); err != nil {
			return nil, err
		}
	}
	return layers, nil
}

// streamSource is asked for its blocks in the order in which they come.
type streamSource struct{ *archive.Reader }

func (s streamSource) readSegment(_, _ int, pages []byte) error { return s.Block(pages) }

func (s streamSource) readJournal(_, _ int, words []uint64) error { return s.Block(osfs.Bytes(words)) }
