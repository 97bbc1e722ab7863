package filterstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending"
	"github.com/filterstore/filterstore/internal/pending/journal"
	"github.com/filterstore/filterstore/internal/pending/table"
	"github.com/filterstore/filterstore/internal/window"
)

// Filter is a named set of keys in a [Store]. It needs no closing. It follows
// the filter through renames and rebuilds; once the filter is deleted its calls
// give [ErrNotFound], and once the store is closed, [ErrClosed].
type Filter struct {
	*filter
	valuer
}

// filter is the state that all handles on a filter share. The comment on Store gives the order of its locks.
type filter struct {
	// Lookups read these. They change rarely, so they stay in every core's cache.
	view          atomic.Pointer[view] // nil while the filter is asleep, and once it is gone
	window        *window.Window       // nil without a TTL
	generation    atomic.Uint64        // while following: the catalog's generation that the view is good for, or 0
	store         *Store
	kind          *build.Kind
	id            uint64
	record        atomic.Pointer[format.Filter] // as last committed, or last read
	following     atomic.Bool                   // the store is read-only
	hasAdopted    atomic.Bool                   // it has, or has had, adopted layers
	frozen        *snapshot                     // what a filter that never changes holds, or nil
	handedChanges atomic.Bool                   // a guest has handed over changes, which its Sync has to cover
	idleTicks     atomic.Int32
	lookups       atomic.Int32 // the sampled ones of this tick
	handle        Filter
	ctx           context.Context // ends, with the reason, when the filter is deleted or closed
	cancel        context.CancelCauseFunc

	// The lock of the log guards these three too.
	log      pending.Log
	contents *contents // nil while the filter is asleep or being opened
	limit    keyLimit
	rebuild  *rebuild // or nil

	flushing, rewriting token
	committing          sync.Mutex
	claims              build.Claims
	merger              merger

	// Store.commitMu guards these.
	listed  bool // the catalog has the filter
	unsaved bool // record has lengths of journals that the catalog lacks
}

// newFilter returns a filter that is asleep. path is where its record is from.
func (s *Store) newFilter(path string, r *format.Filter) (*filter, error) {
	kind, err := build.KindOf(path, r)
	if err != nil {
		return nil, format.ErrorOf(r.Name, err)
	}
	keyType, err := keys.Restore(r.Keys, r.KeyRule)
	if err == nil {
		err = kind.CheckKeyType(keyType)
	}
	switch {
	case errors.Is(err, keys.ErrVersion):
		return nil, format.ErrorOf(r.Name, fmt.Errorf("%w: %w", ErrVersion, err))
	case err != nil:
		return nil, format.ErrorOf(r.Name, damage.In(path, "%v", err))
	}
	f := &filter{store: s, id: r.ID, kind: kind, window: window.New(s.clock, r.TTL, r.State)}
	f.ctx, f.cancel = context.WithCancelCause(context.Background())
	f.handle = Filter{f, newValuer(keyType, kind)}
	f.record.Store(r)
	f.hasAdopted.Store(len(r.Adopted) > 0)
	f.log.Init((*logOwner)(f), tableMode(kind))
	return f, nil
}

// tableMode says what a table has to remember of a pending value.
func tableMode(kind *build.Kind) table.Mode {
	switch {
	case kind.Counts:
		return table.Balance
	case kind.Removes:
		return table.Latest
	}
	return table.Presence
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

func (f *filter) writable() error {
	if f.ctx.Err() != nil {
		return context.Cause(f.ctx)
	}
	if f.frozen != nil {
		return ErrReadOnly
	}
	return f.store.writable()
}

// amend commits a change of the filter's record.
func (f *filter) amend(change func(*format.Filter)) error {
	f.store.commitMu.Lock()
	defer f.store.commitMu.Unlock()
	return f.amendLocked(nil, change)
}

// amendLocked is amend for the holder of Store.commitMu, and removes names in the same transaction.
func (f *filter) amendLocked(remove []string, change func(*format.Filter)) error {
	if !f.listed {
		return format.ErrorOf(f.name(), ErrNotFound)
	}
	r := f.record.Load().Clone()
	change(r)
	if err := f.store.commit(remove, r); err != nil {
		return err
	}
	f.record.Store(r)
	f.unsaved = false
	return nil
}

// noteLengths enters the lengths of the journals, which are synced, in the record
// for its next commit. The caller holds the log's lock.
func (f *filter) noteLengths() {
	f.store.commitMu.Lock()
	defer f.store.commitMu.Unlock()
	if r := f.record.Load().Clone(); f.log.NoteLengths(r) {
		f.record.Store(r)
		f.unsaved = true
	}
}

// logOwner is a filter as its log sees it.
type logOwner filter

func (o *logOwner) Files() (*format.Folder, uint64, *budget.Budget) {
	return o.store.folder, o.id, o.store.budget
}

func (o *logOwner) Publish() { (*filter)(o).publish() }

// Fail ends the filter: keys that were acknowledged are lost, so nothing may be answered any more.
func (o *logOwner) Fail(err error) {
	o.cancel(err)
	o.view.Swap(nil).release()
}

// Syncing stops the store if the sync fails.
func (o *logOwner) Syncing(sync func(now int64) error) error {
	s := o.store
	err := s.Err()
	if err == nil {
		err = sync(s.clock.Now().UnixNano())
	}
	if errors.Is(err, journal.ErrSync) && s.Err() == nil {
		return s.fail(err)
	}
	// A sync that raced with a failed one may have succeeded with its pages lost.
	return cmp.Or(err, s.Err())
}

// lock locks the log of a filter that is awake and, in a read-only store, up to date. With an error it is not locked.
func (f *filter) lock() error {
	if f.view.Load() == nil {
		f.store.makeRoomToWake()
	}
	f.log.Lock()
	var err error
	switch {
	case f.view.Load() == nil && f.ctx.Err() != nil:
		err = context.Cause(f.ctx)
	case f.following.Load():
		err = f.follow()
	case f.contents == nil:
		err = f.adopt(f.record.Load())
	}
	if err != nil {
		f.log.Unlock()
	}
	return err
}

// open wakes the filter, or in a read-only store brings it up to date.
func (f *filter) open() error {
	err := f.lock()
	if err == nil {
		f.log.Unlock()
	}
	return err
}

// adopt opens the files of a record and publishes them, keeping those that are
// open already. No view is published before it is complete. The caller holds the log's lock.
func (f *filter) adopt(r *format.Filter) error {
	old, isWriter := f.contents, !f.following.Load()
	f.contents = nil
	err := f.log.Open(r.Journals, isWriter)
	if err == nil && isWriter {
		err = f.log.Resume()
	}
	f.contents = old
	if err != nil {
		f.log.Close()
		return err
	}
	if !isWriter {
		f.record.Store(r)
	}
	f.setContents(r, nil)
	f.idleTicks.Store(0)
	f.store.awake.add(f)
	return nil
}

// vacate lets go of all files, and returns the last view for the caller to release. The caller holds the log's lock.
func (f *filter) vacate() *view {
	v := f.view.Swap(nil)
	if f.contents != nil {
		f.contents.Release()
	}
	f.contents = nil
	f.log.Close()
	f.store.awake.remove(f)
	return v
}

// retire ends the filter's life in this process, and reports whether it was awake.
// If it was deleted, its open files go when the last lookup has left them.
func (f *filter) retire(why error, deleted bool) (wasAwake bool) {
	f.cancel(why)
	_ = f.flushing.take(context.Background())
	defer f.flushing.release()
	_ = f.rewriting.take(context.Background())
	defer f.rewriting.release()
	f.log.Lock()
	wasAwake = f.contents != nil
	if wasAwake && deleted {
		f.contents.markObsolete(nil)
		f.log.Retain(nil)
	}
	v := f.vacate()
	f.log.Unlock()
	if f.frozen != nil && wasAwake {
		f.frozen.release()
	}
	v.release()
	return wasAwake
}

// sleep has the filter give back its mappings and its memory, unless it is in the middle of something.
func (f *filter) sleep() {
	if f.frozen != nil || !f.flushing.tryTake() {
		return
	}
	defer f.flushing.release()
	if !f.rewriting.tryTake() {
		return
	}
	defer f.rewriting.release()
	f.log.Lock()
	defer f.log.Unlock()
	// A journal that is read anew would count as new the keys that were written again for a rebuild.
	unfinished := slices.ContainsFunc(f.log.Parts(), func(p *pending.Part) bool { return p.Due || p.Renews })
	if f.rebuild != nil || unfinished || f.merger.isBusy() {
		return
	}
	if !f.following.Load() {
		if f.log.Unsynced() && f.log.Seal() != nil {
			return // the next tick meets the same error, and reports it
		}
		f.noteLengths()
	}
	f.vacate().release()
}

// sleepIfIdle is called each second. Lookups leave no trace, so it puts to sleep
// only a filter that has not changed for a while and is quick to wake.
func (f *filter) sleepIfIdle() {
	const ticks, smallBytes = 20, 256 << 10
	if f.idleTicks.Add(1) != ticks {
		return
	}
	f.log.Lock()
	small := f.contents != nil && f.contents.bytes+8*int64(pending.Words(f.log.Parts())) <= smallBytes
	f.log.Unlock()
	if small {
		f.sleep()
	}
	f.idleTicks.Store(0)
}

// catchUp returns once the view has every change whose call has returned.
func (f *filter) catchUp() error {
	if f.view.Load() == nil || f.outdated() {
		return f.open()
	}
	return nil
}

// outdated reports whether a read-only filter may be behind the writer.
func (f *filter) outdated() bool {
	v, moved := f.view.Load(), true
	if v != nil && v.head == nil {
		return false
	}
	if v != nil && v.pin() {
		osfs.Guard(func() { moved = f.recordChanged() || v.tail != nil && v.tail.Moved() || f.view.Load() != v })
		v.releaseSoon()
	}
	return moved
}

// recordChanged reports whether the writer may have committed a change of this
// filter since the view was made. It passes over commits of other filters. It may fault.
func (f *filter) recordChanged() bool {
	head := &f.store.catalog.Head
	seen, now := f.generation.Load(), head.Generation()
	if !head.Spared(f.id, seen, now) && (now != seen || now == 0) {
		return true
	}
	return now != seen && !f.generation.CompareAndSwap(seen, now)
}

// maxRereads bounds how often a reader starts again because the writer has deleted a file under it.
const maxRereads = 1000

// follow takes in the writer's commits and journal entries that this reader has
// not seen. The caller holds the log's lock.
func (f *filter) follow() error {
	changed := true
	osfs.Guard(func() { changed = f.contents == nil || f.recordChanged() })
	if !changed && f.log.Follow() == nil {
		return nil
	}
	// Until this succeeds, lookups keep coming here.
	f.generation.Store(0)
	if !changed {
		f.log.Close() // a journal is half read
	}
	var failed error
	for attempt, last := 0, uint64(0); attempt < maxRereads; attempt++ {
		r, generation, err := f.store.catalog.Find(f.name(), f.id)
		if errors.Is(err, ErrNotFound) {
			f.cancel(err)
			f.vacate().release()
			f.store.names.forgetFilter(f)
		}
		if err == nil {
			_, err = build.KindOf(f.store.catalog.Path, r)
		}
		if err != nil {
			return err
		}
		if generation == last {
			break // no file was deleted under the last attempt, so the damage is real
		}
		last, failed = generation, f.adopt(r)
		if failed == nil {
			f.generation.Store(generation)
		}
		if !errors.Is(failed, ErrCorrupt) {
			break
		}
	}
	return failed
}

// distrustFiles has a reader read the filter's record and journals anew.
func (f *filter) distrustFiles() {
	f.log.Lock()
	defer f.log.Unlock()
	if f.following.Load() {
		f.generation.Store(0)
		f.log.Close()
	}
}

// stopFollowing turns a reader's filter into the writer's, which has this record
// for it, or nil. The filter falls asleep, and so opens its journals anew for writing.
func (f *filter) stopFollowing(r *format.Filter) {
	if r == nil {
		f.retire(format.ErrorOf(f.name(), ErrNotFound), false)
		return
	}
	f.log.Lock()
	defer f.log.Unlock()
	f.vacate().release()
	f.record.Store(r)
	f.window.Resume(r.State)
	f.following.Store(false)
}

// MaxCursor is the most bytes that a cursor has.
const MaxCursor = 64 << 10

// SetCursor stores the caller's own position, such as a log offset. On return
// it is durable, and so is every change made before: after any crash the
// filter holds at least the keys that had been added when its cursor was set.
// It costs a few disk syncs.
func (f *Filter) SetCursor(cursor []byte) error {
	if len(cursor) > MaxCursor {
		return fmt.Errorf("a cursor has at most %d bytes, and this one has %d", MaxCursor, len(cursor))
	}
	if g := f.guest(); g != nil {
		return g.do(context.Background(), message{Verb: askCursor, Filter: f.ref(), data: cursor})
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return f.store.jobs.run(context.Background(), func(context.Context) error {
		return f.amend(func(r *format.Filter) { r.Cursor = bytes.Clone(cursor) })
	})
}

// Cursor returns a copy of what [Filter.SetCursor] last stored, or nil.
func (f *Filter) Cursor() ([]byte, error) {
	if err := f.catchUp(); err != nil {
		return nil, err
	}
	return bytes.Clone(f.record.Load().Cursor), nil
}
