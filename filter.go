package filterstore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/cpu"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/head"
	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/internal/record"
	"github.com/filterstore/filterstore/internal/window"
)

// Filter is a named set of keys in a [Store]. It needs no closing. It follows
// the filter through renames and rebuilds; once the filter is deleted its calls
// give [ErrNotFound], and once the store is closed, [ErrClosed].
type Filter struct {
	*filter
	valuer
}

// filter is the state that all handles on a filter share.
//
// Locks are taken in this order: rewriting, mu, Store.commitMu.
type filter struct {
	// What lookups read. It changes rarely, so it stays in every core's cache.
	view       atomic.Pointer[view]
	lag        atomic.Uint32  // odd while a journal has changes that its table lacks
	watched    atomic.Bool    // this process looks keys up, so tables are kept up to date
	generation atomic.Uint64  // in a read-only store: of the catalog that the view is from
	head       *head.File     // in a read-only store
	window     *window.Window // nil without a TTL
	record     atomic.Pointer[record.Filter]
	store      *Store
	id         uint64
	kind       Kind
	handle     *Filter
	ctx        context.Context // ends, with the reason, when the filter is deleted or closed
	cancel     context.CancelCauseFunc
	rewriting  chan struct{} // held while new segments are built; only its holder changes layers
	listed     bool          // the catalog has the filter; guarded by Store.commitMu
	_          [64]byte

	mu       cpu.Mutex // serialises changes, and guards all below
	layers   []*layer
	pendings []*pending // oldest first
	writer
	merger
	loads
}

// newFilter returns a filter that has nothing open yet.
func (s *Store) newFilter(r *record.Filter) (*filter, error) {
	keyType, err := keys.Restore(r.Keys, r.KeyRule)
	if err == nil {
		err = r.CheckKeyType(keyType)
	}
	switch {
	case errors.Is(err, keys.ErrVersion):
		return nil, record.ErrorOf(r.Name, fmt.Errorf("%w: %w", ErrVersion, err))
	case err != nil:
		return nil, record.ErrorOf(r.Name, damage.In(s.catalog.path, "%v", err))
	}
	f := &filter{store: s, id: r.ID, kind: Kind(r.Kind), window: window.New(s.clock, r.TTL, r.State), rewriting: make(chan struct{}, 1)}
	f.ctx, f.cancel = context.WithCancelCause(context.Background())
	f.handle = &Filter{f, newValuer(keyType, f.kind)}
	f.record.Store(r)
	f.watched.Store(f.kind != Bloom) // the others merge from their tables
	if s.options.ReadOnly {
		f.head = s.catalog.head
	}
	return f, nil
}

// Name returns the filter's name.
func (f *Filter) Name() string { return f.name() }

func (f *filter) name() string { return f.record.Load().Name }

// Config returns the filter's settings, with their defaults filled in.
func (f *Filter) Config() Config { return configOf(f.record.Load().Settings) }

// InRegion returns a handle on the same filter of phone numbers that reads
// national numbers as dialled in another region, such as "GB".
func (f *Filter) InRegion(region string) (*Filter, error) {
	keyType, err := f.keyType.InRegion(region)
	if err != nil {
		return nil, err
	}
	return &Filter{f.filter, newValuer(keyType, f.kind)}, nil
}

// amend commits a change of the filter's record.
func (f *filter) amend(change func(*record.Filter)) error {
	s := f.store
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if !f.listed {
		return record.ErrorOf(f.name(), ErrNotFound)
	}
	old := f.record.Load()
	r := old.Clone()
	change(r)
	if err := s.commit(old.Name, r); err != nil {
		return err
	}
	f.record.Store(r)
	return nil
}

// retire ends the filter's life in this process. If it was deleted, its files
// go when the last lookup has left them. It reports whether it had any open.
func (f *filter) retire(why error, deleted bool) bool {
	f.cancel(why)
	f.rewriting <- struct{}{}
	defer func() { <-f.rewriting }()
	f.mu.Lock()
	v := f.vacate()
	f.mu.Unlock()
	if v != nil && deleted {
		for _, s := range v.held {
			s.Obsolete.Store(true)
		}
	}
	v.release()
	return v != nil
}

// vacate takes the view away, for the caller to release. It needs f.mu.
func (f *filter) vacate() *view {
	v := f.view.Swap(nil)
	f.layers, f.pendings, f.active, f.credit = nil, nil, nil, 0
	f.caughtUp()
	return v
}
