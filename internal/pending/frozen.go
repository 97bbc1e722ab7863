package pending

import (
	"errors"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/pending/journal"
	"github.com/filterstore/filterstore/internal/pending/table"
)

// Frozen is the changes of one part at one moment. Later changes do not show in
// it, and it stays readable without any lock until it is released. It is the one
// form in which merges, unions, exports, rebuilds and listings take pending changes.
type Frozen struct {
	// Record names the journal, with its exact length.
	Record format.Journal
	// Net is that of the part.
	Net int64

	part      *Part // nil if the words are in no file
	words     journal.Stretch
	table     *Table // of exactly these words, or nil
	changedAt int64
	mode      table.Mode
	memory    *budget.Budget
}

// Freeze returns the changes of some of the log's parts, present or past, which the caller holds.
func (l *Log) Freeze(parts ...*Part) (sets FrozenSets) {
	_, _, memory := l.owner.Files()
	for _, p := range parts {
		f := p.freeze(l.mode, memory)
		// In a reader the last part is never active, and yet may grow.
		sealed := len(l.parts) == 0 || p != l.parts[len(l.parts)-1] || l.active == nil && p.journal.Writable()
		if sealed && l.mode != table.Presence && p.table != nil && p.lag() == 0 {
			f.table = p.table
			f.table.Hold()
		}
		sets = append(sets, f)
	}
	return sets
}

func (p *Part) freeze(mode table.Mode, memory *budget.Budget) *Frozen {
	p.Hold()
	r := format.Journal{File: p.id, Epoch: p.Epoch, Words: p.journal.Len()}
	return &Frozen{Record: r, Net: p.Net, part: p, changedAt: p.journal.SyncedAt(), words: p.journal.All(), mode: mode, memory: memory}
}

// ReadJournal verifies a journal that is in no log, and returns its changes.
func ReadJournal(folder *format.Folder, filterID uint64, r format.Journal, mode table.Mode, memory *budget.Budget) (*Frozen, error) {
	p, err := openPart(folder, filterID, r, false)
	if err != nil {
		return nil, err
	}
	defer p.close()
	if err := p.journal.Follow(func([]uint64) error { return nil }); err != nil {
		return nil, err
	}
	if err := p.checkLength(r); err != nil {
		return nil, err
	}
	return p.freeze(mode, memory), nil
}

// FrozenWords returns the changes in a copy of a journal. path names where it is from.
func FrozenWords(path string, r format.Journal, words []uint64, mode table.Mode, memory *budget.Budget) *Frozen {
	return &Frozen{Record: r, words: journal.InMemory(path, words), mode: mode, memory: memory}
}

// Hold adds a user of f, who releases it.
func (f *Frozen) Hold() {
	if f.table != nil {
		f.table.Hold()
	}
	if f.part != nil {
		f.part.Hold()
	}
}

// Release ends one use of f.
func (f *Frozen) Release() {
	if f.table != nil {
		f.table.Release()
	}
	if f.part != nil {
		f.part.Release()
	}
}

// NewTable returns a table of exactly these changes, for the caller to release, and their sum.
func (f *Frozen) NewTable() (t *Table, net int64, err error) {
	block, err := f.memory.AllocTable(f.mode.Bytes(f.Len()))
	if err != nil {
		return nil, 0, err
	}
	t = newTable(block, f.mode, f.Epoch(), nil)
	err = f.Replay(func(values []uint64, by int32) error {
		net += int64(len(values)) * int64(by)
		return t.change(values, by)
	})
	if err != nil {
		t.Release()
		return nil, 0, err
	}
	return t, net, nil
}

// FrozenSets is the changes of several parts, oldest first.
type FrozenSets []*Frozen

// Release ends the use of all the sets.
func (sets FrozenSets) Release() {
	for _, f := range sets {
		f.Release()
	}
}

// Epoch is the epoch of the changes.
func (f *Frozen) Epoch() int64 { return f.Record.Epoch }

// Len is at least the number of values that Each and Replay pass.
func (f *Frozen) Len() int { return f.words.Len() }

// Path names the file that the changes are in.
func (f *Frozen) Path() string { return f.words.Path() }

// ChangedAt is when the changes were last synced, in Unix nanoseconds, or 0.
func (f *Frozen) ChangedAt() int64 { return f.changedAt }

// CopyWords fills dst with the journal's words from an index on. The copy of the last word verifies them all.
func (f *Frozen) CopyWords(dst []uint64, at int) error { return f.words.CopyTo(dst, at) }

// Replay passes use every change, in order. The journal is verified afterwards,
// so what use has made of the changes may be trusted only if Replay returns nil.
func (f *Frozen) Replay(use func(values []uint64, by int32) error) error {
	return replay(f.mode, f.words, use)
}

// Each is Replay for the net changes, in no order: no value is both added and removed.
func (f *Frozen) Each(use func(values []uint64, by int32) error) error {
	if f.mode == table.Presence || f.onlyAdds() {
		return f.Replay(use)
	}
	t := f.table
	if t == nil {
		var err error
		if t, _, err = f.NewTable(); err != nil {
			return err
		}
		defer t.Release()
	}
	return t.eachChange(use)
}

// onlyAdds reports whether the changes are known to have no removal, so that none cancels another.
func (f *Frozen) onlyAdds() bool {
	removes := false
	err := f.Replay(func(_ []uint64, by int32) error {
		removes = removes || by == format.Remove
		return nil
	})
	return err == nil && !removes
}

// eachChange passes each value as often as its net says.
func (t *Table) eachChange(use func(values []uint64, by int32) error) error {
	var batches [2][]uint64 // of adds and of removals
	flush := func(side int) error {
		values := batches[side]
		batches[side] = values[:0]
		if len(values) == 0 {
			return nil
		}
		return use(values, format.Add-2*int32(side))
	}
	err := t.Each(func(values []uint64, nets []int32) error {
		for i, v := range values {
			side := int(uint32(nets[i]) >> 31)
			for range max(nets[i], -nets[i]) {
				batches[side] = append(batches[side], v)
				if len(batches[side]) < MaxAppend {
					continue
				}
				if err := flush(side); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return errors.Join(err, flush(0), flush(1))
}

func replay(mode table.Mode, words journal.Stretch, use func(values []uint64, by int32) error) error {
	return words.Read(func(all []uint64) error { return decode(mode, words.Path(), all, use) })
}

// decode passes the changes in a journal's words to use, in order. It joins short
// groups, so that use can overlap their cache misses.
func decode(mode table.Mode, path string, words []uint64, use func(values []uint64, by int32) error) error {
	if mode == table.Presence {
		return use(words, format.Add)
	}
	const short = 256
	var joined []uint64
	last := format.Add
	for len(words) > 0 {
		n, by := words[0]>>1, 1-2*int32(words[0]&1)
		if n >= uint64(len(words)) {
			return damage.In(path, "a group of changes is longer than the journal")
		}
		if by != last || len(joined) >= short || n >= short {
			if err := use(joined, last); err != nil {
				return err
			}
			joined = joined[:0]
		}
		group := words[1 : 1+n]
		last, words = by, words[1+n:]
		if n < short {
			joined = append(joined, group...)
		} else if err := use(group, by); err != nil {
			return err
		}
	}
	return use(joined, last)
}
