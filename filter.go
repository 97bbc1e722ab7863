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
	"github.com/filterstore/filterstore/internal/inbox"
	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending"
	"github.com/filterstore/filterstore/internal/pending/journal"
	"github.com/filterstore/filterstore/internal/pending/table"
	"github.com/filterstore/filterstore/internal/window"
	"github.com/filterstore/filterstore/internal/work"
)

// Filter is a named set of keys in a [Store]. It needs no closing. It follows
// the filter through renames and rebuilds; once the filter is deleted its calls
// give [ErrNotFound], and once the store is closed, [ErrClosed].
type Filter struct {
	*filter
	valuer keys.Valuer
}

// batch is named here because the calls that take one name their parameter keys.
type batch = keys.Batch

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
	lookups       atomic.Int64 // single ones in this tick, until they are worth a mirror
	traffic       atomic.Int64 // values looked up in this tick, until the filter is busy; see trust
	handle        Filter
	life          work.Life // ends when the filter is deleted or closed

	// The lock of the log guards these three too.
	log      pending.Log
	contents *contents // nil while the filter is asleep or being opened
	limit    build.KeyLimit
	rebuild  *rebuild // or nil

	flushing, rewriting work.Token
	committing          sync.Mutex
	claims              build.Claims
	merger              work.Merger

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
	f.handle = Filter{f, keys.NewValuer(keyType, kind.Exact)}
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
	keyType, err := f.valuer.Type.InRegion(region)
	if err != nil {
		return nil, err
	}
	return &Filter{f.filter, keys.NewValuer(keyType, f.kind.Exact)}, nil
}

func (f *filter) writable() error {
	if err := f.life.Err(); err != nil {
		return err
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
	o.life.End(err)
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
	case f.view.Load() == nil && f.life.Err() != nil:
		err = f.life.Err()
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
	f.store.awake.Add(f)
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
	f.store.awake.Remove(f)
	return v
}

// retire ends the filter's life in this process, and reports whether it was awake.
// If it was deleted, its open files go when the last lookup has left them.
func (f *filter) retire(why error, deleted bool) (wasAwake bool) {
	f.life.End(why)
	for _, t := range []*work.Token{&f.flushing, &f.rewriting} {
		release, _ := t.Take(context.Background())
		defer release()
	}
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
	if f.frozen != nil {
		return
	}
	for _, t := range []*work.Token{&f.flushing, &f.rewriting} {
		release := t.TryTake()
		if release == nil {
			return
		}
		defer release()
	}
	f.log.Lock()
	defer f.log.Unlock()
	// A journal that is read anew would count as new the keys that were written again for a rebuild.
	unfinished := slices.ContainsFunc(f.log.Parts(), func(p *pending.Part) bool { return p.Due || p.Renews })
	if f.rebuild != nil || unfinished || f.merger.IsBusy() {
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
			f.life.End(err)
			f.vacate().release()
			f.store.names.ForgetGone(f.record.Load())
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
		return g.do(context.Background(), message{Verb: inbox.AskCursor, Filter: f.ref(), Data: cursor})
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return f.store.jobs.Do(func() error {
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

// Normalize appends to dst[:0] the 64-bit value that stands for each key: its
// number in an Exact filter, else a hash of its normal form. Two keys with one
// value are the same key to the filter. It reads nothing of the filter's contents.
func (f *Filter) Normalize(dst []uint64, keys [][]byte) ([]uint64, error) {
	dst = slices.Grow(dst[:0], len(keys))[:len(keys)]
	if err := f.valuer.Fill(dst, batch{Bytes: keys}, 0); err != nil {
		return dst[:0], err
	}
	return dst, nil
}

// Typed is a [Filter] whose keys are values of the caller's own type. Each
// method is as durable and as safe for concurrent use as the filter's own.
type Typed[T any] struct {
	filter    *Filter
	appendKey func(dst []byte, value T) []byte
}

// NewTyped wraps a filter. appendKey appends a value's key to dst. It must give
// equal values the same bytes, in every version of the program, and different
// values different bytes: put a length or a separator between fields.
func NewTyped[T any](f *Filter, appendKey func(dst []byte, value T) []byte) *Typed[T] {
	return &Typed[T]{filter: f, appendKey: appendKey}
}

type encoded struct {
	bytes []byte
	ends  []int
	keys  [][]byte
}

var encodings = sync.Pool{New: func() any { return new(encoded) }}

func (t *Typed[T]) encode(values ...T) *encoded {
	e := encodings.Get().(*encoded)
	e.bytes, e.ends, e.keys = e.bytes[:0], e.ends[:0], e.keys[:0]
	for _, v := range values {
		e.bytes = t.appendKey(e.bytes, v)
		e.ends = append(e.ends, len(e.bytes))
	}
	start := 0
	for _, end := range e.ends {
		e.keys, start = append(e.keys, e.bytes[start:end]), end
	}
	return e
}

// Add is [Filter.Add].
func (t *Typed[T]) Add(value T) error {
	e := t.encode(value)
	defer encodings.Put(e)
	return t.filter.Add(e.bytes)
}

// Has is [Filter.Has].
func (t *Typed[T]) Has(value T) (bool, error) {
	e := t.encode(value)
	defer encodings.Put(e)
	return t.filter.Has(e.bytes)
}

// AddIfNew is [Filter.AddIfNew].
func (t *Typed[T]) AddIfNew(value T) (added bool, err error) {
	e := t.encode(value)
	defer encodings.Put(e)
	return t.filter.AddIfNew(e.bytes)
}

// Remove is [Filter.Remove].
func (t *Typed[T]) Remove(value T) error {
	e := t.encode(value)
	defer encodings.Put(e)
	return t.filter.Remove(e.bytes)
}

// AddBatch is [Filter.AddBatch].
func (t *Typed[T]) AddBatch(values []T) error {
	e := t.encode(values...)
	defer encodings.Put(e)
	return t.filter.AddBatch(e.keys)
}

// HasBatch is [Filter.HasBatch].
func (t *Typed[T]) HasBatch(dst []bool, values []T) ([]bool, error) {
	e := t.encode(values...)
	defer encodings.Put(e)
	return t.filter.HasBatch(dst, e.keys)
}
