package filterstore

import (
	"errors"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/journal"
	"github.com/filterstore/filterstore/internal/pending/table"
	"github.com/filterstore/filterstore/internal/record"
)

// The two changes, as what they do to a key's count.
const (
	add    int32 = 1
	remove int32 = -1
)

// pending is a journal, whose changes the segments lack, and their index.
type pending struct {
	folder.Shared
	file    uint64
	epoch   int64
	journal *journal.File
	index   *index       // nil until there is a change
	indexed journal.Mark // how far index covers the journal
	net     int64        // adds less removals
	full    bool         // it was sealed for want of room
	renews  bool         // it has changes without effect, which reading it back would count
}

// index is a table of the values that a journal changes.
type index struct {
	*table.Table
	epoch    int64
	addsOnly bool
	folder.Shared
	bytes int64
}

func (f *filter) newPending(r record.Journal, file *journal.File) *pending {
	p := &pending{file: r.File, epoch: r.Epoch, journal: file, indexed: file.End()}
	p.Own(f.store.folder, file.Path(), file.Close)
	return p
}

// lag is the number of words that the index lacks, and has room set aside for.
func (p *pending) lag() int { return p.journal.Len() - p.indexed.Len() }

func (p *pending) room() int {
	if p.index == nil {
		return 0
	}
	return p.index.Room() - p.lag()
}

func (p *pending) values() int {
	if p.index == nil {
		return 0
	}
	return p.index.Len() + p.lag()
}

func (p *pending) tableBytes() int64 {
	if p.index == nil {
		return 0
	}
	return p.index.bytes
}

func (k Kind) tableMode() table.Mode {
	switch k {
	case Counting:
		return table.Balance
	case Exact:
		return table.Latest
	}
	return table.Presence
}

// newIndex returns an index of so many bytes, with the contents of old, if any.
func (f *filter) newIndex(bytes, epoch int64, old *index) (*index, error) {
	memory, err := f.store.budget.AllocTable(bytes)
	if err != nil {
		return nil, err
	}
	x := &index{epoch: epoch, addsOnly: f.kind == Bloom, bytes: bytes}
	x.Free = memory.Release
	if old != nil {
		x.Table = old.Grown(memory.Data)
	} else {
		x.Table = table.New(f.kind.tableMode(), memory.Data)
	}
	return x, nil
}

// growIndex gives p a larger index, and publishes it. It needs f.mu.
func (f *filter) growIndex(p *pending, bytes int64) error {
	x, err := f.newIndex(bytes, p.epoch, p.index)
	if err == nil {
		p.index = x
		f.publish()
	}
	return err
}

// In a Bloom filter's journal every word is an added value. In the other
// kinds, each run of values follows a word with its length and its change.
func (k Kind) hasRuns() bool { return k != Bloom }

func runHeader(values int, by int32) uint64 { return uint64(values)<<1 | uint64(uint32(by)>>31) }

// replay passes a journal's changes to use, in order. It joins short runs, so
// that use can overlap their cache misses.
func (k Kind) replay(path string, words []uint64, use func(values []uint64, by int32) error) error {
	if !k.hasRuns() {
		return use(words, add)
	}
	var (
		joined []uint64
		last   = add
	)
	flush := func() error {
		values := joined
		joined = joined[:0]
		return use(values, last)
	}
	for len(words) > 0 {
		n, by := words[0]>>1, 1-2*int32(words[0]&1)
		if n >= uint64(len(words)) {
			return damage.In(path, "a run of changes is longer than the journal")
		}
		if by != last || len(joined) >= 256 {
			if err := flush(); err != nil {
				return err
			}
		}
		joined, last, words = append(joined, words[1:1+n]...), by, words[1+n:]
	}
	return flush()
}

// readJournal indexes what other processes, or earlier ones, have appended. It needs f.mu.
func (f *filter) readJournal(p *pending) error {
	return p.journal.Follow(func(words []uint64) error {
		if p.indexed = p.journal.End(); len(words) == 0 {
			return nil
		}
		if p.room() < len(words) {
			if err := f.growIndex(p, max(f.kind.tableMode().Bytes(p.values()+len(words)), 2*p.tableBytes())); err != nil {
				return err
			}
		}
		return f.kind.replay(p.journal.Path(), words, func(values []uint64, by int32) error {
			p.index.Change(values, by)
			p.net += int64(len(values)) * int64(by)
			return nil
		})
	})
}

// reread passes changes from a journal to use, and then verifies them.
func (f *filter) reread(words journal.Stretch, use func(values []uint64, by int32) error) error {
	return words.Read(func(all []uint64) error { return f.kind.replay(words.Path(), all, use) })
}

// indexLag shows lookups the changes that only the journals have. A Bloom filter
// that this process only writes to needs no table, so it waits for the first
// lookup. It needs f.mu.
func (f *filter) indexLag() (err error) {
	if f.lag.Load()&1 == 0 || !f.watched.Load() {
		return nil
	}
	for _, p := range f.pendings {
		if p.lag() > 0 && err == nil {
			err = f.reread(p.journal.Since(p.indexed), p.index.change)
			p.indexed = p.journal.End()
		}
	}
	if err != nil {
		// Acknowledged keys are lost, so nothing may be answered any more.
		f.cancel(err)
		f.vacate().release()
	}
	f.caughtUp()
	return err
}

func (x *index) change(values []uint64, by int32) error {
	x.Change(values, by)
	return nil
}

// eachChange passes each value as often as its net says, in no order.
func (x *index) eachChange(use func(values []uint64, by int32) error) error {
	var lots [2][]uint64
	flush := func(side int) error {
		values := lots[side]
		if lots[side] = values[:0]; len(values) == 0 {
			return nil
		}
		return use(values, add-2*int32(side))
	}
	err := x.Each(func(values []uint64, nets []int32) error {
		if x.addsOnly {
			return use(values, add)
		}
		for i, v := range values {
			side := int(uint32(nets[i]) >> 31)
			for range max(nets[i], -nets[i]) {
				if lots[side] = append(lots[side], v); len(lots[side]) == maxAppend {
					if err := flush(side); err != nil {
						return err
					}
				}
			}
		}
		return nil
	})
	return errors.Join(err, flush(0), flush(1))
}

// watch is indexLag for those who are about to read the tables.
func (f *filter) watch() error {
	if !f.watched.Load() {
		f.watched.Store(true)
	}
	return f.indexLag()
}

func (f *filter) fallBehind() {
	if f.lag.Load()&1 == 0 {
		f.lag.Add(1)
	}
}

func (f *filter) caughtUp() { f.lag.Add(f.lag.Load() & 1) }
