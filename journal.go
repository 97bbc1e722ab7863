package filterstore

import (
	"errors"
	"slices"
	"time"

	"github.com/filterstore/filterstore/internal/record"
)

// This file is the life of a filter's journal: it is started,
// synced and sealed. All but the exported calls need f.mu.

const (
	maxAppend = 8192 // values under one hold of the lock
	maxLag    = 1024 // single adds that the table may be behind
	eagerAdds = 256  // single adds that go straight to the table after a lookup had to wait
	maxSealed = 4    // journals that may wait for a merge
)

// writer is the part of a filter that changes need.
type writer struct {
	active   *pending // the journal that takes changes, if any
	credit   int      // changes for which room is known to exist
	eager    int
	counted  bool   // the filter is fixed or near its limit, so adds must be counted
	stored   uint64 // keys in the layers, as they count against limit
	limit    uint64
	settings record.Settings // of the layers
	stalls   uint64
	synced   time.Time
	failure  error // of background work, until a call has returned it
}

// setContents publishes new layers and pendings, which the record already names.
func (f *filter) setContents(layers []*layer, pendings []*pending) {
	r := f.record.Load()
	if f.settings.Same(r.Settings) != nil {
		f.plannedBytes = 0
	}
	f.layers, f.pendings, f.settings, f.credit = layers, pendings, r.Settings, 0
	f.stored, f.limit = storedKeys(r, layers), maxKeys(r.Settings)
	f.publish()
}

func (f *filter) startJournal() error {
	d := f.store.folder
	r := record.Journal{File: record.NewID(), Epoch: f.epoch()}
	file, err := d.CreateJournal(f.id, r.File)
	if err != nil {
		return err
	}
	p := f.newPending(r, file)
	p.Hold()
	defer p.Release()
	if err = d.FS.SyncDir(d.Dir); err == nil {
		err = f.amend(func(next *record.Filter) {
			f.noteLengths(next)
			next.Journals, next.State = append(next.Journals, r), f.window.Record()
		})
	}
	if err != nil {
		p.Obsolete.Store(!errors.Is(err, errUnsettled))
		return err
	}
	if f.active = p; f.rebuild != nil {
		f.rebuild.keep(p)
	}
	f.pendings = append(slices.Clip(f.pendings), p)
	if f.window != nil {
		f.stored = storedKeys(f.record.Load(), f.layers)
	}
	f.publish()
	return nil
}

// noteLengths records how long the journals are, all being sealed, so that one
// that is swapped for an earlier copy of itself is noticed. It reports any change.
func (f *filter) noteLengths(r *record.Filter) (changed bool) {
	for _, p := range f.pendings {
		for i := range r.Journals {
			if j := &r.Journals[i]; j.File == p.file && j.Words != p.journal.Len() {
				j.Words, changed = p.journal.Len(), true
			}
		}
	}
	return changed
}

// seal ends the active journal. It is synced before another starts, so what
// survives a crash is always a prefix of the changes.
func (f *filter) seal() error {
	if err := f.indexLag(); err != nil || f.active == nil {
		return err
	}
	if err := f.store.syncJournal(f.active); err != nil {
		return err
	}
	f.active, f.credit, f.synced = nil, 0, f.store.clock.Now()
	return nil
}

// Sync makes every change to the filter that has returned proof against power
// loss. Changes and lookups go on beside it. It also returns, once, the error
// of a failed background merge.
func (f *Filter) Sync() error {
	if err := f.writable(); err != nil {
		return err
	}
	return f.syncAndReport()
}

func (f *filter) syncAndReport() error {
	if err := f.sync(); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.takeFailure()
}

// sync takes f.mu itself, but not for the wait.
func (f *filter) sync() error {
	f.mu.Lock()
	p, began := f.active, f.store.clock.Now()
	if p != nil {
		p.Hold()
		f.store.views.Add(1) // the current view keeps the count above 0
		defer f.store.views.Done()
		defer p.Release()
	}
	f.mu.Unlock()
	if p != nil {
		if err := f.store.syncJournal(p); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.synced = began
	return nil
}
