package pending

import (
	"time"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending/journal"
	"github.com/filterstore/filterstore/internal/pending/table"
)

// Part is one journal with its table. Whoever uses its journal without the log's lock holds it.
type Part struct {
	osfs.Shared
	// Epoch is the epoch of all its changes.
	Epoch int64
	// Net is its adds less its removals, apart from those that were known to change nothing.
	Net int64
	// Due says that the part is to be merged, however short it is.
	Due bool
	// Renews says that it has changes without effect, which Net would count if the journal were read anew.
	Renews bool

	id       uint64
	journal  *journal.File
	table    *Table       // nil until lookups need one
	indexed  journal.Mark // how far table covers the journal
	mirrored journal.Mark // how far the log's mirror does
	grownAt  time.Time    // when table got its size
	prepared int          // how many of the preparations have begun
	most     int          // changes that it may take, once that is computed
}

// Table is the index of a part. Whoever reads it without the log's lock holds it.
type Table struct {
	*table.Table
	// Epoch is that of its part.
	Epoch int64
	osfs.Shared
	bytes int64
}

// newPart returns a part with one holder, which close releases.
func newPart(folder *format.Folder, r format.Journal, file *journal.File) *Part {
	p := &Part{id: r.File, Epoch: r.Epoch, journal: file, indexed: file.Start(), mirrored: file.Start()}
	p.Free = func() {
		file.Close()
		if p.Obsolete.Load() {
			folder.Remove(file.Path())
		}
	}
	p.Hold()
	return p
}

func (p *Part) close() {
	p.dropTable()
	p.Release()
}

func (p *Part) dropTable() {
	if p.table != nil {
		p.table.Release()
	}
	p.table, p.indexed = nil, p.journal.Start()
}

// Table returns the part's table, or nil.
func (p *Part) Table() *Table { return p.table }

// Moved reports whether another process has appended since the log last followed it. It needs no lock, and may fault.
func (p *Part) Moved() bool { return p.journal.Moved() }

// JournalBytes is the size of its file.
func (p *Part) JournalBytes() int64 { return p.journal.Bytes() }

// TableBytes is the memory that it takes.
func (p *Part) TableBytes() int64 {
	if p.table == nil {
		return 0
	}
	return p.table.bytes
}

// Values is the number of different values that it changes, or more while the table is behind.
func (p *Part) Values() int {
	if p.table == nil {
		return p.lag()
	}
	return p.table.Len() + p.lag()
}

// lag is the number of words that the table lacks.
func (p *Part) lag() int { return p.journal.Len() - p.indexed.Len() }

// room is the number of further changes that the table takes, once it has caught up.
func (p *Part) room() int {
	if p.table == nil {
		return -p.lag()
	}
	return p.table.Room() - p.lag()
}

// newTable returns a table in zeroed memory, with one holder. It has the contents of old, if that is not nil.
func newTable(block *budget.Block, mode table.Mode, epoch int64, old *Table) *Table {
	t := &Table{Epoch: epoch, bytes: int64(len(block.Data))}
	t.Free = block.Release
	t.Hold()
	if old != nil {
		t.Table = old.Grown(block.Data)
	} else {
		t.Table = table.New(mode, block.Data)
	}
	return t
}

func (t *Table) change(values []uint64, by int32) error {
	t.Change(values, by)
	return nil
}

// growTable gives a part a table of so many bytes.
func (l *Log) growTable(p *Part, bytes int64) error {
	_, _, memory := l.owner.Files()
	block, err := memory.AllocTable(bytes)
	if err == nil {
		l.moveTable(p, block)
	}
	return err
}

// moveTable gives a part a table in larger zeroed memory.
func (l *Log) moveTable(p *Part, block *budget.Block) {
	old := p.table
	p.table, p.grownAt = newTable(block, l.mode, p.Epoch, old), time.Now()
	l.owner.Publish()
	if old != nil {
		old.Release()
	}
}

// fitTable makes a part's table large enough for its journal and n more changes, whatever the budget says.
func (l *Log) fitTable(p *Part, n int) error {
	if p.table != nil && p.room() >= n {
		return nil
	}
	return l.growTable(p, max(l.mode.Bytes(p.Values()+n), 2*p.TableBytes()))
}
