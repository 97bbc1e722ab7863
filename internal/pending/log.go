// Package pending holds the changes that a filter's layers and runs still lack.
//
// A change is first appended to a journal, a file that outlives the process. It
// is then entered in a table in memory, where lookups find it. A journal with its
// table is a [Part], and a filter's parts, oldest first, are its [Log]. Only the
// last part takes changes. Once it is sealed, a merge consumes it as a [Frozen]
// set of changes and drops it from the log.
//
// Tables are filled late where that is cheaper: the cache misses of many changes
// overlap, and a filter that nobody reads needs no table at all. The log is then
// behind, and a lookup has it catch up first.
package pending

import (
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/cpu"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/pending/journal"
	"github.com/filterstore/filterstore/internal/pending/table"
)

// Owner is the filter that a log belongs to. Publish and Fail are called with the log locked.
type Owner interface {
	// Files returns where the journals are, and the memory that tables may take.
	Files() (folder *format.Folder, filterID uint64, memory *budget.Budget)
	// Publish shows lookups the log's present tables.
	Publish()
	// Fail says that changes which were acknowledged can no longer be read.
	Fail(error)
	// Syncing runs a sync of a journal, and gives it the time.
	Syncing(sync func(now int64) error) error
}

// Log is the pending changes of one filter. Its lock serialises all changes of
// the filter's contents. Methods need it held unless they say otherwise.
type Log struct {
	// Lookups read these two, so they keep away from the cache line of the lock.
	lag     atomic.Uint32 // odd while the log is behind
	watched atomic.Bool   // this process looks keys up
	owner   Owner
	parts   []*Part
	mirror  *Mirror // takes the place of the tables for lookups, or nil
	mode    table.Mode

	cpu.Mutex
	// MustJudge keeps TryAppend from taking changes, because the owner has to look at each.
	MustJudge bool
	active    *Part         // the last part, unless that is sealed
	spare     *budget.Block // for the next table, or nil
	credit    int           // changes for which room is known to exist
	eager     int           // single changes that go straight to the table, because a lookup had to wait
}

// Init prepares an empty log. The mode says what its tables remember of a value.
func (l *Log) Init(owner Owner, mode table.Mode) {
	l.owner, l.mode = owner, mode
}

// Parts returns the parts, oldest first. The caller must not change the list.
func (l *Log) Parts() []*Part { return l.parts }

// Active returns the part that takes changes, or nil.
func (l *Log) Active() *Part { return l.active }

// Sealed returns the parts that take no more changes.
func (l *Log) Sealed() []*Part {
	if l.active != nil {
		return l.parts[:len(l.parts)-1]
	}
	return l.parts
}

// Words is the length of some parts' journals.
func Words(parts []*Part) (words int) {
	for _, p := range parts {
		words += p.journal.Len()
	}
	return words
}

// Start makes a new part the active one. Its file is durable when enter is
// called to name it in the filter's record. An error of enter that keepFile
// matches leaves the file on disk, since the record may name it after all.
func (l *Log) Start(epoch int64, enter func(format.Journal) error, keepFile error) error {
	folder, filterID, _ := l.owner.Files()
	r := format.Journal{File: format.NewID(), Epoch: epoch}
	path := folder.JournalPath(filterID, r.File)
	file, err := journal.Create(folder.FS, path, journal.ID{Filter: filterID, File: r.File})
	if err != nil {
		folder.Remove(path)
		return err
	}
	p := newPart(folder, r, file)
	if err = folder.FS.SyncDir(folder.Dir); err == nil {
		err = enter(r)
	}
	if err != nil {
		p.Obsolete.Store(!errors.Is(err, keepFile))
		p.close()
		return err
	}
	l.active, l.parts = p, append(slices.Clip(l.parts), p)
	l.owner.Publish()
	return nil
}

// Seal ends the active part, if there is one. Its journal is synced before
// another starts, so what survives a crash is always a prefix of the changes.
func (l *Log) Seal() error { return l.seal((*journal.File).Sync) }

// SealLast is a quicker Seal for an owner that commits the result of NoteLengths before it closes.
func (l *Log) SealLast() error { return l.seal((*journal.File).SyncWords) }

func (l *Log) seal(sync func(j *journal.File, now int64) error) error {
	if err := l.catchUpIfWatched(); err != nil || l.active == nil {
		return err
	}
	err := l.owner.Syncing(func(now int64) error { return sync(l.active.journal, now) })
	if err != nil {
		return err
	}
	l.active, l.credit = nil, 0
	return nil
}

// Sync makes every change durable that has returned. It takes the lock itself, but not for the wait.
func (l *Log) Sync() error {
	l.Lock()
	p := l.active
	if p == nil {
		l.Unlock()
		return nil
	}
	p.Hold()
	l.Unlock()
	defer p.Release()
	return l.owner.Syncing(p.journal.Sync)
}

// Unsynced reports whether Sync has anything to do.
func (l *Log) Unsynced() bool { return l.active != nil && l.active.journal.Unsynced() }

// NoteLengths enters the journals' lengths in a record, so that a journal that is
// swapped for an earlier copy of itself is noticed. They must all be synced. It
// reports whether the record has changed.
func (l *Log) NoteLengths(r *format.Filter) (changed bool) {
	for _, p := range l.parts {
		for i := range r.Journals {
			if j := &r.Journals[i]; j.File == p.id && j.Words != p.journal.Len() {
				j.Words, changed = p.journal.Len(), true
			}
		}
	}
	return changed
}

// Retain drops the parts that a record no longer names, and has their files
// deleted after the last lookup. It also drops a mirror that lacks some of their
// changes, which would hide the layer that now has them. The caller publishes the result.
func (l *Log) Retain(journals []format.Journal) {
	missed := false
	l.parts = slices.DeleteFunc(slices.Clone(l.parts), func(p *Part) bool {
		if slices.ContainsFunc(journals, func(j format.Journal) bool { return j.File == p.id }) {
			return false
		}
		missed = missed || l.mirror != nil && p.mirrored != p.journal.End()
		p.Obsolete.Store(true)
		p.close()
		return true
	})
	if missed {
		l.SetMirror(nil)
	}
	l.credit = 0
	if l.active == nil || l.active.prepared == 0 {
		l.takeSpare().Release() // the stream has ended
	}
}

// Close lets go of all parts. The log can be opened again.
func (l *Log) Close() {
	for _, p := range l.parts {
		p.close()
	}
	l.parts, l.active = nil, nil
	l.takeSpare().Release()
	l.SetMirror(nil)
	l.caughtUp()
}

// Behind reports whether the journals have changes that lookups would miss. It needs no lock.
func (l *Log) Behind() bool { return l.lag.Load()&1 != 0 }

func (l *Log) fallBehind() {
	if !l.Behind() {
		l.lag.Add(1)
	}
}

func (l *Log) caughtUp() { l.lag.Add(l.lag.Load() & 1) }

// AwaitCatchUp returns once lookups find every change whose call has returned. It takes the lock itself.
func (l *Log) AwaitCatchUp() error {
	const spins, eagerChanges = 1000, 256
	// Whoever holds the lock catches up before anything slow, so queueing for it is the last resort.
	for lag, tries := l.lag.Load(), 0; lag&1 != 0 && l.lag.Load() == lag; tries++ {
		switch {
		case tries == spins || !l.watched.Load():
			l.Lock()
			defer l.Unlock()
		case l.TryEnter():
			defer l.Leave()
		default:
			runtime.Gosched()
			continue
		}
		l.eager = eagerChanges
		return l.CatchUp()
	}
	return nil
}

// CatchUp shows lookups the changes that only the journals have.
func (l *Log) CatchUp() error {
	if !l.watched.Load() {
		l.watched.Store(true)
	}
	return l.catchUpIfWatched()
}

// Watched reports whether this process has looked keys up while changes were pending. It needs no lock.
func (l *Log) Watched() bool { return l.watched.Load() }

func (l *Log) catchUpIfWatched() (err error) {
	if !l.Behind() || !l.watched.Load() {
		return nil
	}
	if l.mirror != nil {
		err = l.fillMirror()
	} else {
		err = l.FillTables()
	}
	if err == nil {
		l.caughtUp()
	}
	return err
}

// FillTables enters all changes in the tables, even if lookups use a mirror.
func (l *Log) FillTables() error {
	for _, p := range l.parts {
		if p.lag() == 0 {
			continue
		}
		if err := l.fitTable(p, 0); err != nil {
			return err
		}
		if err := l.reread(p, &p.indexed, p.table.change); err != nil {
			return err
		}
	}
	return nil
}

// reread passes use a part's changes after a mark, and moves the mark.
func (l *Log) reread(p *Part, mark *journal.Mark, use func(values []uint64, by int32) error) error {
	err := replay(l.mode, p.journal.Since(*mark), use)
	*mark = p.journal.End()
	if err != nil {
		l.owner.Fail(err)
	}
	return err
}

func (l *Log) fillMirror() error {
	for _, p := range l.parts {
		if p.mirrored == p.journal.End() {
			continue
		}
		err := l.reread(p, &p.mirrored, func(values []uint64, _ int32) error {
			l.mirror.Add(values)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Mirror returns the log's mirror, or nil.
func (l *Log) Mirror() *Mirror { return l.mirror }

// SetMirror has a mirror take every added value, past and future, in place of
// the tables; nil goes back to the tables. The log takes over one hold of the
// mirror. It is behind afterwards, so the owner can publish before it catches up.
func (l *Log) SetMirror(m *Mirror) {
	l.fallBehind()
	if l.mirror != nil {
		l.mirror.Release()
	}
	l.mirror, l.credit = m, 0
	for _, p := range l.parts {
		p.mirrored = p.journal.Start()
		if m != nil {
			p.dropTable()
		}
	}
}
