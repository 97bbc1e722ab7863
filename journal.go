package filterstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/filterstore/filterstore/internal/journal"
	"github.com/filterstore/filterstore/internal/record"
)

// This file is the life of a filter's journal: it is started, given room,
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

func storedKeys(r *record.Filter, layers []*layer) uint64 {
	if r.Fixed && r.Kind == record.Bloom {
		return r.Accepted
	}
	return keysIn(layers, r.Epoch)
}

func keysIn(layers []*layer, epoch int64) (keys uint64) {
	for _, l := range layers {
		if l.epoch == epoch {
			keys += sizeOf(l).keys
		}
	}
	return keys
}

// held is the number of keys that count against the limit.
func (f *filter) held() uint64 {
	var (
		n     = int64(f.stored + f.claimed)
		epoch = f.record.Load().Epoch
	)
	for _, p := range f.pendings {
		if p.epoch == epoch {
			n += p.net
		}
	}
	return uint64(max(n, 0))
}

func (f *filter) writable() error {
	if f.ctx.Err() != nil {
		return context.Cause(f.ctx)
	}
	return f.store.writable()
}

func (f *filter) hasCredit(n int) bool {
	return f.credit >= n && f.store.stopped.Load() == nil && (f.epochSpan == 0 || f.active.epoch == f.epoch())
}

// room makes sure that the active journal and its table take n more changes.
// It may let go of f.mu meanwhile.
func (f *filter) room(n int) error {
	if f.hasCredit(n) {
		return nil
	}
	f.credit = 0
	for {
		if err := cmp.Or(f.writable(), f.indexLag(), f.takeFailure()); err != nil {
			return err
		}
		wait, err := f.findRoom(n)
		if err != nil || f.credit > 0 {
			return err
		}
		if wait != nil {
			f.stalls++
			f.mu.Unlock()
			err = wait()
			f.mu.Lock()
			if err != nil {
				return err
			}
		}
	}
}

func (f *filter) takeFailure() error {
	err := f.failure
	f.failure = nil
	return err
}

// findRoom takes one step towards credit for n changes, or says what to wait for.
func (f *filter) findRoom(n int) (wait func() error, err error) {
	p := f.active
	switch {
	case p == nil && len(f.pendings) >= maxSealed:
		return f.mergeSealed, nil
	case p == nil:
		return nil, f.startJournal()
	case p.epoch != f.epoch():
		err = f.seal()
		f.startMerge()
		return nil, err
	}

	// A single change takes two words where journals have runs, a batch one a value.
	budget, mode, words := f.store.budget, f.kind.tableMode(), 1
	if f.kind.hasRuns() {
		words = 2
	}
	largest := max(min(budget.tableLimit(), 2<<30), mode.Bytes(2*maxAppend))
	most := mode.Capacity(largest)
	used := float64(max(p.values()+n, p.journal.Len()/words+n)) / float64(most)
	behind := slices.ContainsFunc(f.pendings, func(p *pending) bool { return p.full })
	switch {
	case used > 1 && behind:
		return f.mergeSealed, nil
	case used > 1:
		p.full = true
		err = f.seal()
		f.startMerge()
		return nil, err
	case behind && f.merging && used > 0.5+0.5*f.mergedShare():
		// Keeping step with the merge spreads the wait over many calls.
		return func() error { time.Sleep(200 * time.Microsecond); return nil }, nil
	}

	if p.room() < n {
		need := mode.Bytes(p.values() + n)
		bytes := min(max(need, 2*p.tableBytes()), largest)
		if ample := 4 * p.tableBytes(); behind && largest <= budget.free() {
			bytes = largest // the stream that filled the last table goes on
		} else if ample > bytes && ample <= min(largest, budget.free()/4) {
			bytes = ample
		}
		if bytes > budget.free() && (p.values() > 0 || !f.relieved) {
			f.relieved = true // an empty table gets its few bytes at the second try
			return f.relieve, nil
		}
		f.relieved = false
		if err := f.growIndex(p, bytes); err != nil {
			return nil, err
		}
	}
	if err := p.journal.Grow(n * words); err != nil {
		return nil, err
	}
	f.credit = min(max(n, maxLag), p.room(), p.journal.Room()/words)
	f.counted = f.settings.Fixed || f.held()+uint64(f.credit) > f.limit
	return nil, nil
}

func (f *filter) startJournal() error {
	d := f.store.folder
	r := record.Journal{File: newID(), Epoch: f.epoch()}
	path := d.path(f.id, r.File, journalSuffix)
	file, err := journal.Create(d.fs, path, journal.ID{Filter: f.id, File: r.File})
	if err != nil {
		d.remove(path)
		return err
	}
	p := f.newPending(r, file)
	p.hold()
	defer p.release()
	if err = d.fs.SyncDir(d.dir); err == nil {
		err = f.amend(func(next *record.Filter) {
			f.noteLengths(next)
			next.Journals, next.Epoch = append(next.Journals, r), max(next.Epoch, r.Epoch)
		})
	}
	if err != nil {
		p.obsolete.Store(!errors.Is(err, errUnsettled))
		return err
	}
	if f.active = p; f.rebuild != nil {
		f.rebuild.keep(p)
	}
	f.pendings = append(slices.Clip(f.pendings), p)
	if f.epochSpan > 0 {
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
	f.active, f.credit, f.synced = nil, 0, f.store.options.Clock()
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
	p, began := f.active, f.store.options.Clock()
	if p != nil {
		p.hold()
		f.store.views.Add(1) // the current view keeps the count above 0
		defer f.store.views.Done()
		defer p.release()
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
