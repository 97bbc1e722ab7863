package filterstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/filterstore/filterstore/internal/record"
)

// Rebuild starts a load whose commit creates the named filter, or replaces its
// contents and its Capacity, FPRate and Fixed. Until then nothing changes. With
// no Capacity, the filter is sized for the keys loaded.
//
// Changes made to the filter after Rebuild has returned are kept, and so is its
// cursor. Handles on it, in other processes too, see the old contents and then
// the new. A damaged filter can be rebuilt. A second rebuild at once gives
// [ErrLocked], and another Kind, Keys or TTL gives [ErrConfigMismatch].
func (s *Store) Rebuild(name string, cfg Config) (*Loader, error) {
	fresh, err := s.draft(name, cfg)
	if err != nil {
		return nil, err
	}
	l := &Loader{valuer: fresh.handle.valuer, filter: fresh, settings: fresh.record.Load().Settings}
	existing, err := s.Filter(name)
	switch damaged := errors.Is(err, ErrCorrupt); {
	case err == nil:
		err = l.startReplacing(existing)
	case damaged || errors.Is(err, ErrNotFound):
		l.finish = func(ctx context.Context) error { return l.create(ctx, damaged) }
		err = l.start(nil)
	}
	if err != nil {
		return nil, err
	}
	if c := l.stageable(); c != nil {
		room := l.settings.Capacity
		c.startStage(l.filter.firstLayer(l.settings).Shape, func(values uint64) bool {
			fits := values <= room
			room -= min(values, room)
			return fits
		})
	}
	return l, nil
}

// rebuild keeps the journals of the changes made while it runs, even once they
// are merged into the old contents.
type rebuild struct {
	loader   *Loader
	journals []*pending
}

func (r *rebuild) keep(p *pending) {
	p.hold()
	r.journals = append(r.journals, p)
}

func (r *rebuild) release() {
	for _, p := range r.journals {
		p.release()
	}
}

func (l *Loader) startReplacing(existing *Filter) error {
	f, old := existing.filter, existing.record.Load()
	if err := old.SameMeaning(l.settings); err != nil {
		return errFilter(old.Name, fmt.Errorf("%w; to change that, build it under another name or delete it first", err))
	}
	l.valuer, l.filter, l.settings.KeyRule, l.finish = existing.valuer, f, old.KeyRule, l.replace
	if err := l.start(nil); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changes == nil {
		return l.err
	}
	f.mu.Lock()
	err := errFilter(old.Name, fmt.Errorf("%w: it is being rebuilt already", ErrLocked))
	if f.rebuild == nil {
		if err = f.seal(); err == nil {
			f.rebuild = &rebuild{loader: l}
		}
	}
	f.mu.Unlock()
	if err != nil {
		l.end(err)
	}
	return err
}

// create commits a load as a filter that does not exist, or whose record or journal is damaged.
func (l *Loader) create(ctx context.Context, overDamaged bool) error {
	f := l.filter
	b := f.newBuild(ctx)
	defer b.close()
	layers, err := l.changes.apply(b, nil, f.epoch())
	if err != nil {
		return err
	}
	keys := f.countAfter(l.settings, layers, l.count)
	if keys > maxKeys(l.settings) {
		return f.errFull(l.settings)
	}
	r := f.record.Load().Clone()
	r.Layers, r.Epoch = recordsOf(layers), f.epoch()
	setAccepted(r, keys)
	_, err = b.install(r, overDamaged)
	return err
}

// replace commits a load, and the changes made since it began, in place of the filter's contents.
func (l *Loader) replace(ctx context.Context) error {
	f := l.filter
	b := f.newBuild(ctx)
	defer b.close()
	b.settings = l.settings
	var (
		layers []*layer
		err    error
	)
	if l.stream != nil {
		if layers, err = b.unpack(l.stream); err != nil {
			return err
		}
	}
	f.mu.Lock()
	err = f.seal()
	superseded, since := f.pendings, slices.Clone(f.rebuild.journals)
	f.mu.Unlock()
	if err != nil {
		return err
	}

	// In an Exact filter the order of changes matters, so they follow the load.
	// The others' join it: a Counting filter's removals then meet whole hashes,
	// and cannot take a stranger's entry for a key that the load left out.
	added := l.count
	for _, p := range since {
		added += uint64(p.journal.Len())
		if f.kind != Exact {
			if err := b.collectJournal(l.changes, p); err != nil {
				return err
			}
		}
	}
	layers, err = l.changes.apply(b, layers, f.epoch())
	for i := 0; err == nil && f.kind == Exact && i < len(since); i++ {
		layers, err = b.applyJournal(layers, since[i])
	}
	if err != nil {
		return err
	}
	keys := f.countAfter(l.settings, layers, added)
	if keys > maxKeys(l.settings) {
		return f.errFull(l.settings)
	}
	err = b.commit(layers, superseded, func(r *record.Filter) {
		if r.Settings = l.settings; l.stream != nil {
			r.Cursor, r.Epoch = l.stream.Filter.Cursor, max(r.Epoch, l.stream.Filter.Epoch)
		}
		setAccepted(r, keys)
	})
	if err == nil {
		f.dropStager()
	}
	return err
}

// dropStager voids what a load has staged for layers that are no more.
func (f *filter) dropStager() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stager, f.claimed, f.failure = nil, 0, nil
}

func (b *build) applyJournal(layers []*layer, p *pending) ([]*layer, error) {
	f := b.filter
	x, err := f.newIndex(f.kind.tableMode().Bytes(p.journal.Len()), p.epoch, nil)
	if err != nil {
		return nil, err
	}
	defer x.free()
	if err := f.reread(p, p.journal.All(), x.change); err != nil {
		return nil, err
	}
	return b.applyIndex(layers, x, x.Len())
}
