package filterstore

import (
	"fmt"
	"slices"

	"github.com/filterstore/filterstore/internal/record"
)

// This file puts changes in the journal and then in the table.

// change is the path of single adds and removals.
func (f *filter) change(value uint64, by int32) error {
	if f.mu.TryEnter() {
		if !f.counted && f.hasCredit(1) {
			err := f.appendOne(value, by)
			f.mu.Leave()
			return err
		}
		f.mu.Leave()
	}
	return f.changeSlowly(value, by)
}

func (f *filter) changeSlowly(value uint64, by int32) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.room(1, by); err != nil {
		return err
	}
	if f.counted {
		return f.appendNeeded([]uint64{value}, by, nil)
	}
	return f.appendOne(value, by)
}

// appendOne leaves the table for later, when the cache misses of many changes
// can overlap, unless lookups have been waiting for it.
func (f *filter) appendOne(value uint64, by int32) (err error) {
	if f.eager > 0 {
		f.eager--
		return f.appendAll([]uint64{value}, by)
	}
	p := f.active
	if p.index.addsOnly {
		err = p.journal.Append(value)
	} else {
		err = p.journal.Append(runHeader(1, by), value)
	}
	if err == nil {
		f.credit, p.net = f.credit-1, p.net+int64(by)
		f.fallBehind()
	}
	return err
}

func (f *filter) changeIfNeeded(value uint64, by int32) (changed bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.room(1, by); err != nil {
		return false, err
	}
	err = f.appendNeeded([]uint64{value}, by, func(c bool) { changed = c })
	return changed, err
}

func (f *Filter) changeBatch(keys batch, by int32) error {
	if err := f.kind.allows(by); err != nil {
		return err
	}
	return f.eachLot(keys, func(values []uint64) error {
		return f.withRoom(values, by, func(values []uint64) error {
			if f.counted || by == remove && f.kind == Counting {
				return f.appendNeeded(values, by, nil)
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
	err := f.indexLag()
	p := f.active
	switch {
	case err != nil:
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
	if err != nil {
		return err
	}
	f.credit, p.net = f.credit-len(values), p.net+int64(len(values))*int64(by)
	if !f.watched.Load() {
		f.fallBehind()
		return nil
	}
	p.index.Change(values, by)
	p.indexed = p.journal.End()
	return nil
}

// appendNeeded looks each value up, and writes only the changes that have an
// effect. It tells report, if any, whether the value came or went.
func (f *filter) appendNeeded(values []uint64, by int32, report func(changed bool)) error {
	if err := f.watch(); err != nil {
		return err
	}
	if len(values) == 1 {
		if count, ok := f.peek(values[0]); ok {
			return f.appendIfNeeded(values[0], count, by, report)
		}
	}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	w.values = append(w.values[:0], values...) // keeps the caller's slice off the heap
	v, oldest := f.view.Load(), f.oldestEpoch()
	stored, err := v.count(w, w.values, nil, oldest)
	for i := 0; i < len(values) && err == nil; i++ {
		const stride = 32
		if i%stride == 0 {
			for _, t := range v.tables {
				t.Prefetch(w.values[i:min(i+stride, len(values))])
			}
		}
		err = f.appendIfNeeded(values[i], v.withPending(stored[i], values[i], oldest), by, report)
	}
	return err
}

func (f *filter) appendIfNeeded(value uint64, count uint32, by int32, report func(changed bool)) error {
	changed := (count == 0) == (by == add)
	counts := changed || by == add && f.kind == Counting
	// What the filter holds proves nothing if it will expire, or be replaced.
	renews := (f.epochSpan > 0 || f.rebuild != nil && f.kind != Counting) && f.active.index.Net(value) != by
	if counts && by == add && f.counted && f.held() >= f.limit {
		return f.errFull(f.settings)
	}
	if counts || renews {
		if err := f.appendAll([]uint64{value}, by); err != nil {
			return err
		}
		if !counts && f.epochSpan == 0 {
			f.active.net, f.active.renews = f.active.net-int64(by), true
		}
	}
	if report != nil {
		report(changed)
	}
	return nil
}

func (f *filter) errFull(s record.Settings) error {
	if s.Fixed {
		return errFilter(f.name(), fmt.Errorf("%w: it is fixed at %d keys", ErrFull, s.Capacity))
	}
	return errFilter(f.name(), fmt.Errorf("%w: past %d keys, 64-bit hashes cannot keep a rate of %g", ErrFull, maxKeys(s), s.FPRate))
}
