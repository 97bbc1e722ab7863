package pending

import (
	"slices"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending/journal"
)

func openPart(folder *format.Folder, filterID uint64, r format.Journal, writable bool) (*Part, error) {
	file, err := journal.Open(folder.FS, folder.JournalPath(filterID, r.File), journal.ID{Filter: filterID, File: r.File}, writable)
	if err != nil {
		return nil, err
	}
	return newPart(folder, r, file), nil
}

func (p *Part) checkLength(r format.Journal) error {
	if p.journal.Len() < r.Words {
		return damage.In(p.journal.Path(), "it has %d words, and once had %d", p.journal.Len(), r.Words)
	}
	return nil
}

// Open makes the journals of a record the log's parts, and reads them. It keeps
// those that are open already. After an error the log is closed.
func (l *Log) Open(journals []format.Journal, writable bool) (err error) {
	defer func() {
		if err != nil {
			l.Close()
		}
	}()
	folder, filterID, _ := l.owner.Files()
	l.parts = slices.DeleteFunc(slices.Clone(l.parts), func(p *Part) bool {
		merged := !slices.ContainsFunc(journals, func(j format.Journal) bool { return j.File == p.id })
		if merged {
			p.close()
		}
		return merged
	})
	for _, r := range journals[len(l.parts):] { // journals only join at the end
		if !writable {
			osfs.CopyUp(folder.JournalPath(filterID, r.File))
		}
		p, err := openPart(folder, filterID, r, writable)
		if err != nil {
			return err
		}
		l.parts = append(l.parts, p)
	}
	if err := l.Follow(); err != nil {
		return err
	}
	for i, p := range l.parts {
		if err := p.checkLength(journals[i]); err != nil {
			return err
		}
	}
	return nil
}

// Follow takes in what other processes, or earlier ones, have appended. After an error the log can only be closed.
func (l *Log) Follow() error {
	for _, p := range l.parts {
		err := p.journal.Follow(func(words []uint64) error {
			if len(words) == 0 {
				return nil
			}
			// A filter that is not read needs no table yet.
			shown := l.watched.Load() && !l.Behind()
			if shown {
				if err := l.fitTable(p, 0); err != nil {
					return err
				}
				p.indexed = p.journal.End()
			} else {
				l.fallBehind()
			}
			return decode(l.mode, p.journal.Path(), words, func(values []uint64, by int32) error {
				p.Net += int64(len(values)) * int64(by)
				if shown {
					p.table.Change(values, by)
				}
				return nil
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Resume is for the writer, after Open. It makes the last part the active one, unless power loss has torn its end.
func (l *Log) Resume() error {
	for i, p := range l.parts {
		torn, err := p.journal.Recover()
		if err != nil {
			return err
		}
		if torn || i < len(l.parts)-1 {
			continue
		}
		// Words above the watermark have survived so far. If a later append were
		// torn they would be dropped with it, so they are synced first.
		if p.journal.Unsynced() {
			if err := l.owner.Syncing(p.journal.Sync); err != nil {
				return err
			}
		}
		l.active = p
	}
	return nil
}
