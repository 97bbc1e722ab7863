package pending

import (
	"runtime/debug"
	"sync"
	"time"

	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending/table"
)

const (
	// MaxAppend is the most changes under one hold of the lock.
	MaxAppend = 8192
	// maxLag is the most single changes between two calls of Reserve, at which the log catches up.
	maxLag = 1024
)

// A call's changes must fit table.Repeats, or this does not compile.
const _ = uint(table.MaxBatch - MaxAppend)

// In the journal of a filter that can only add, every word is an added value.
// In the others each group of values follows a word with its length and its change.
func groupHeader(values int, by int32) uint64 { return uint64(values)<<1 | uint64(uint32(by)>>31) }

// wordsPerChange is the most words that one change takes.
func (l *Log) wordsPerChange() int {
	if l.mode == table.Presence {
		return 1
	}
	return 2
}

// HasCredit reports whether Append may take n changes of an epoch without another Reserve.
func (l *Log) HasCredit(n int, epoch int64) bool { return l.credit >= n && l.active.Epoch == epoch }

// Credit is the number of changes that Append may take without another Reserve.
func (l *Log) Credit() int { return l.credit }

// RevokeCredit sends the next change through Reserve, and so past its owner's checks.
func (l *Log) RevokeCredit() { l.credit = 0 }

// largestTable is the most memory that one part takes.
func (l *Log) largestTable() int64 {
	_, _, memory := l.owner.Files()
	return max(min(memory.TableLimit(), 2<<30), l.mode.Bytes(2*MaxAppend))
}

// Fullness is how full the active part would be after n more changes. Above 1 it cannot take them.
func (l *Log) Fullness(n int) float64 {
	p := l.active
	if p.most == 0 {
		// The journal leaves most of a small disk to the merge that follows.
		folder, _, _ := l.owner.Files()
		onDisk := max(osfs.FreeSpace(folder.Dir)/int64(128*l.wordsPerChange()), 2*MaxAppend)
		p.most = int(min(int64(l.mode.Capacity(l.largestTable())), onDisk))
	}
	return float64(max(p.Values(), p.journal.Len()/l.wordsPerChange())+n) / float64(p.most)
}

// Reserve makes room in the active part for at least n changes. expected is how
// many it is likely to get in all, or 0. It reports false if the table would
// need memory that the budget lacks, unless it may overdraw.
func (l *Log) Reserve(n int, expected uint64, overdraw bool) (reserved bool, err error) {
	if err := l.catchUpIfWatched(); err != nil {
		return false, err
	}
	p, credit := l.active, max(n, maxLag)
	if l.watched.Load() && l.mirror == nil {
		if l.spare != nil && p.table == nil && p.lag() == 0 {
			l.moveTable(p, l.takeSpare())
		}
		if p.room() < n {
			_, _, memory := l.owner.Files()
			bytes := l.nextTableBytes(n, expected)
			if !overdraw && !memory.AdmitsTable(bytes) {
				return false, nil
			}
			if err := l.growTable(p, bytes); err != nil {
				return false, err
			}
		}
		credit = min(credit, p.room())
	}
	if err := p.journal.Grow(n * l.wordsPerChange()); err != nil {
		return false, err
	}
	l.credit = min(credit, p.journal.Room()/l.wordsPerChange())
	return true, nil
}

// nextTableBytes is the size that the active table grows to, to take n more changes.
func (l *Log) nextTableBytes(n int, expected uint64) int64 {
	_, _, memory := l.owner.Files()
	p, largest := l.active, l.largestTable()
	need := l.mode.Bytes(p.Values() + n)
	if l.parts[0].Due && largest <= memory.Free() {
		return max(largest, need) // the stream that filled the last table goes on
	}
	// Growing a large table holds up all changes, so a fast stream into a large filter skips the steps between.
	isStream := p.TableBytes() >= 1<<20 && time.Since(p.grownAt) < time.Second
	if isStream && expected >= uint64(p.most) && largest <= memory.Free()/2 {
		return max(largest, need)
	}
	bytes, ample := max(need, min(2*p.TableBytes(), largest)), 4*p.TableBytes()
	if ample <= bytes || ample > min(largest, memory.Free()/4) {
		return bytes
	}
	// A table much larger than the filter's capacity would only miss the cache more.
	if planned := l.mode.Bytes(int(min(expected/4*5, uint64(p.most)))); planned >= need {
		return min(ample, planned)
	}
	return ample
}

// TryAppend journals one change of an epoch if nothing stands in the way, and
// leaves the log behind. It takes the lock itself, and does not wait for it.
func (l *Log) TryAppend(value uint64, by int32, epoch int64) (done bool) {
	if !l.TryEnter() {
		return false
	}
	old := debug.SetPanicOnFault(true) // this is osfs.Guard, written out to save two calls
	defer func() {
		debug.SetPanicOnFault(old)
		l.Leave()
		if !done {
			osfs.IsFault(recover()) // Append meets the fault again, and reports it
		}
	}()
	if l.MustJudge || l.eager > 0 || !l.HasCredit(1, epoch) || !l.tryJournal(value, by) {
		return false
	}
	l.fallBehind()
	return true
}

// TryAddToMirror adds a value that the filter lacks, if its mirror alone can tell
// and nothing stands in the way. It takes the lock itself, and does not wait for it.
func (l *Log) TryAddToMirror(value uint64) (done bool) {
	if !l.TryEnter() {
		return false
	}
	old := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(old)
		l.Leave()
		if !done {
			osfs.IsFault(recover()) // Append meets the fault again, and reports it
		}
	}()
	m, p := l.mirror, l.active
	if m == nil || !m.IsAll || l.MustJudge || l.credit == 0 || l.Behind() {
		return false
	}
	if bloom.HasFlat(&m.Flat, value) != 0 || !p.journal.TryAppend(value) {
		return false
	}
	l.credit, p.Net, p.mirrored = l.credit-1, p.Net+1, p.journal.End()
	m.AddOne(value)
	return true
}

// CanAddNow reports whether AddNow may be called for a value of an epoch.
func (l *Log) CanAddNow(epoch int64) bool {
	return !l.MustJudge && l.HasCredit(1, epoch) && !l.Behind() && l.watched.Load() && (l.mirror != nil || l.active.room() > 0)
}

// AddNow is Append for one add, unless that would take a system call.
func (l *Log) AddNow(value uint64) (done bool) {
	old := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(old)
		if !done {
			osfs.IsFault(recover()) // Append meets the fault again, and reports it
		}
	}()
	if !l.tryJournal(value, format.Add) {
		return false
	}
	l.show([]uint64{value}, format.Add)
	return true
}

// tryJournal journals one change, unless that would take a system call. It may fault.
func (l *Log) tryJournal(value uint64, by int32) bool {
	words := []uint64{groupHeader(1, by), value}
	if l.mode == table.Presence {
		words = words[1:]
	}
	if !l.active.journal.TryAppend(words...) {
		return false
	}
	l.credit--
	l.active.Net += int64(by)
	return true
}

// AppendOne is Append for a single change that no lookup is known to wait for.
func (l *Log) AppendOne(value uint64, by int32) error {
	if l.eager > 0 {
		l.eager--
		return l.Append([]uint64{value}, by)
	}
	return l.appendLazily([]uint64{value}, by)
}

// Append journals changes for which there is credit, all or none, and shows them to lookups.
func (l *Log) Append(values []uint64, by int32) error {
	if l.Behind() {
		if err := l.catchUpIfWatched(); err != nil {
			return err
		}
	}
	if !l.watched.Load() || l.mirror == nil && l.active.room() < len(values) {
		return l.appendLazily(values, by)
	}
	if err := l.journal(values, by); err != nil {
		return err
	}
	l.show(values, by)
	return nil
}

// show enters the journal's latest changes in the mirror or the table, which has all before them.
func (l *Log) show(values []uint64, by int32) {
	if p := l.active; l.mirror != nil {
		l.mirror.Add(values)
		p.mirrored = p.journal.End()
	} else {
		p.table.Change(values, by)
		p.indexed = p.journal.End()
	}
}

func (l *Log) appendLazily(values []uint64, by int32) error {
	err := l.journal(values, by)
	if err == nil {
		l.fallBehind()
	}
	return err
}

var groups = sync.Pool{New: func() any { return new([]uint64) }}

func (l *Log) journal(values []uint64, by int32) (err error) {
	switch file := l.active.journal; {
	case l.mode == table.Presence:
		err = file.Append(values...)
	case len(values) == 1:
		err = file.Append(groupHeader(1, by), values[0])
	default:
		group := groups.Get().(*[]uint64)
		*group = append(append((*group)[:0], groupHeader(len(values), by)), values...)
		err = file.Append(*group...)
		groups.Put(group)
	}
	if err == nil {
		l.credit -= len(values)
		l.active.Net += int64(len(values)) * int64(by)
	}
	return err
}

// HasLatest reports whether the active part is known to have this change as its last of a value.
func (l *Log) HasLatest(value uint64, by int32) bool {
	return l.active.table != nil && l.active.table.Net(value) == by
}
