package filterstore

import (
	"fmt"
	"math"
	"runtime/debug"
	"slices"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending/table"
	"github.com/filterstore/filterstore/internal/record"
)

// This file puts changes in the journal and then in the table.

// change is the path of single adds and removals.
func (f *filter) change(value uint64, by int32) error {
	if f.tryChange(value, by) {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.room(1, by); err != nil {
		return err
	}
	if f.counted {
		_, err := f.appendNeeded(make([]bool, 0, 1), []uint64{value}, by)
		return err
	}
	if f.eager == 0 {
		return f.appendLazily([]uint64{value}, by)
	}
	f.eager--
	return f.appendAll([]uint64{value}, by)
}

// tryChange only journals a change, when nothing stands in the way. It leaves
// the table for later, when the cache misses of many changes can overlap.
func (f *filter) tryChange(value uint64, by int32) (done bool) {
	if !f.mu.TryEnter() {
		return false
	}
	old := debug.SetPanicOnFault(true) // osfs.Guard, written out to save two calls
	defer func() {
		debug.SetPanicOnFault(old)
		if f.mu.Leave(); !done {
			osfs.IsFault(recover()) // it comes up again in change
		}
	}()
	if f.counted || f.eager > 0 || !f.hasCredit(1) || f.window != nil && f.epochEnded() {
		return false
	}
	p := f.active
	words := []uint64{runHeader(1, by), value}
	if p.index.addsOnly {
		words = words[1:]
	}
	if !p.journal.TryAppend(words...) {
		return false
	}
	f.journaled(1, by)
	f.fallBehind()
	return true
}

func (f *filter) changeIfNeeded(value uint64, by int32) (changed bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.room(1, by); err != nil {
		return false, err
	}
	results, err := f.appendNeeded(make([]bool, 0, 1), []uint64{value}, by)
	return err == nil && results[0], err
}

func (f *Filter) changeBatch(keys batch, by int32) error {
	if err := f.kind.allows(by); err != nil {
		return err
	}
	return f.eachChange(keys, func(values []uint64) error {
		return f.withRoom(values, by, func(values []uint64) error {
			if f.counted || by == remove && f.kind == Counting {
				var unused [maxAppend]bool
				_, err := f.appendNeeded(unused[:0], values, by)
				return err
			}
			return f.appendAll(values, by)
		})
	})
}

// withRoom passes values to write in pieces, each under f.mu and with room made for it.
func (f *filter) withRoom(values []uint64, by int32, write func(values []uint64) error) error {
	if len(values) == 0 {
		return f.writable()
	}
	for piece := range slices.Chunk(values, maxAppend) {
		f.mu.Lock()
		err := f.room(len(piece), by)
		if err == nil {
			err = write(piece)
		}
		f.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// appendAll journals values and then shows them to lookups.
func (f *filter) appendAll(values []uint64, by int32) error {
	if !f.watched.Load() {
		return f.appendLazily(values, by)
	}
	if err := f.indexLag(); err != nil {
		return err
	}
	err := f.journalAll(values, by)
	if p := f.active; err == nil {
		p.index.Change(values, by)
		p.indexed = p.journal.End()
	}
	return err
}

// appendLazily journals values, and leaves the table to the next lookup.
func (f *filter) appendLazily(values []uint64, by int32) error {
	err := f.journalAll(values, by)
	if err == nil {
		f.fallBehind()
	}
	return err
}

func (f *filter) journalAll(values []uint64, by int32) (err error) {
	switch p := f.active; {
	case p.index.addsOnly:
		err = p.journal.Append(values...)
	case len(values) == 1:
		err = p.journal.Append(runHeader(1, by), values[0])
	default:
		w := workspaces.Get().(*workspace)
		w.rest = append(append(w.rest[:0], runHeader(len(values), by)), values...)
		err = p.journal.Append(w.rest...)
		workspaces.Put(w)
	}
	if err == nil {
		f.journaled(len(values), by)
	}
	return err
}

func (f *filter) journaled(values int, by int32) {
	f.credit -= values
	f.active.net += int64(values) * int64(by)
}

// A piece of a batch must fit table.Repeats, or this does not compile.
const _ = uint(table.MaxBatch - maxAppend)

// appendNeeded looks values up, and writes only the changes that have an
// effect. For each value that it gets through, it appends to changed whether the
// value came or went.
func (f *filter) appendNeeded(changed []bool, values []uint64, by int32) ([]bool, error) {
	if err := f.watch(); err != nil {
		return changed, err
	}
	if len(values) == 1 {
		if count := f.peek(values[0]); count < codec.Unready {
			return f.appendJudged(changed, []uint64{values[0]}, []uint32{count}, []int32{0}, by)
		}
	}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	w.values = append(w.values[:0], values...)
	v := f.view.Load()
	counts, err := v.count(w, w.values, v.tables, f.oldestEpoch())
	if err != nil {
		return changed, err
	}
	return f.appendJudged(changed, w.values, counts, w.repeats.Count(values), by)
}

// appendJudged takes each value's count from before the call, and how often it
// stands earlier in values. It overwrites values.
func (f *filter) appendJudged(changed []bool, values []uint64, counts []uint32, earlier []int32, by int32) ([]bool, error) {
	room := uint64(math.MaxUint64)
	if f.counted && by == add {
		room = f.limit - min(f.held(), f.limit)
	}
	var (
		v, p, before = f.view.Load(), f.active, len(changed)
		// What the filter holds proves nothing if it will expire, or be replaced.
		renew   = f.window != nil || f.rebuild != nil && f.kind != Counting
		write   = values[:0]
		renewed int64
		full    error
	)
	for i, value := range values {
		changes := (v.settle(counts[i], earlier[i]*by) == 0) == (by == add)
		if changes || by == add && f.kind == Counting {
			if room == 0 {
				full = f.errFull(f.settings)
				break
			}
			room--
		} else if renew && earlier[i] == 0 && p.index.Net(value) != by {
			renewed++
		} else {
			changed = append(changed, false)
			continue
		}
		write, changed = append(write, value), append(changed, changes)
	}
	if len(write) > 0 {
		if err := f.appendAll(write, by); err != nil {
			return changed[:before], err
		}
	}
	if renewed > 0 && f.window == nil {
		p.net, p.renews = p.net-renewed*int64(by), true
	}
	return changed, full
}

func (f *filter) errFull(s record.Settings) error {
	if s.Fixed {
		return record.ErrorOf(f.name(), fmt.Errorf("%w: it is fixed at %d keys", ErrFull, s.Capacity))
	}
	return record.ErrorOf(f.name(), fmt.Errorf("%w: past %d keys, 64-bit hashes cannot keep a rate of %g", ErrFull, maxKeys(s), s.FPRate))
}
