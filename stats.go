package filterstore

import (
	"errors"
	"math"
	"time"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/stack"
)

// Stats describes a filter at one moment.
type Stats struct {
	// Count is the number of keys. It is exact in an Exact filter; counts each
	// copy in a Counting filter; and is an estimate of the distinct keys in a
	// Bloom or Static filter. With a TTL a key counts in each half-window that added it.
	// In a fixed filter it is the number that counts against the capacity.
	Count uint64
	// Capacity is how many keys fit before the filter grows or is full; 0 if nothing bounds it.
	Capacity uint64
	// FPRate is the false-positive rate as the filter is filled now.
	FPRate float64
	// Layers is the number of layers that a lookup reads, besides any runs.
	Layers int
	// Adopted names the scheme of the library whose bits the filter has adopted, if any. Count and FPRate include those.
	Adopted string
	// Bytes is the size on disk, with JournalBytes.
	Bytes int64

	// PendingKeys is the number of keys whose changes wait, in journals or runs, to be merged into the layers.
	PendingKeys uint64
	// JournalBytes is the size of the journals.
	JournalBytes int64

	// Merges counts how often this process has changed the filter's layers or runs.
	Merges uint64
	// Stalls counts how often a change in this process has waited for a merge.
	Stalls uint64
	// LastSync is when this process last knew all changes to be durable, or zero.
	LastSync time.Time
}

// Stats returns the filter's statistics. It looks pending keys up, to see which
// are new: all of them in an Exact filter, and a sample in a Bloom filter.
func (f *Filter) Stats() (Stats, error) {
	for attempt := 0; ; attempt++ {
		s, err := f.capture(true)
		if err != nil {
			return Stats{}, err
		}
		stats, err := f.statsOf(s)
		outdated := f.view.Load() != s.view || f.outdated()
		s.release()
		if !errors.Is(err, ErrCorrupt) || !outdated || attempt == maxRereads {
			return stats, err
		}
	}
}

func (f *filter) statsOf(s *snapshot) (Stats, error) {
	r, m, oldest := s.record, &f.merger, f.window.Oldest()
	stats := Stats{JournalBytes: s.journalBytes, Bytes: s.journalBytes + s.view.contents.bytes}
	stats.Merges, stats.Stalls, stats.LastSync = m.Merges.Load(), m.Stalls.Load(), timeOf(m.Synced())
	for _, l := range r.Layers {
		if l.Epoch >= oldest && len(l.Segments) > 0 {
			capacity, rate := f.kind.Measure(l)
			stats.Layers++
			stats.Count += format.SizeOf(l).Keys
			stats.Capacity += capacity
			stats.FPRate += rate
		}
	}
	if r.Fixed || !f.kind.Exact && stats.Layers <= 1 && stats.Count <= r.Capacity {
		stats.Capacity = r.Capacity // the first layer's margin is not the caller's to plan with
	}
	adoptedKeys, adoptedRate := format.MeasureAdopted(r.Adopted)
	stats.Count, stats.FPRate, stats.Layers = stats.Count+adoptedKeys, stats.FPRate+adoptedRate-stats.FPRate*adoptedRate, stats.Layers+len(r.Adopted)
	if len(r.Adopted) > 0 {
		stats.Adopted = string(r.Adopted[0].Adopted.Scheme)
	}
	count := int64(stats.Count)
	for _, run := range r.Runs {
		if run.Epoch >= oldest {
			count, stats.PendingKeys = count+run.Net, stats.PendingKeys+run.Values()
		}
	}
	for i, t := range s.tables {
		if t.Epoch < oldest {
			continue
		}
		stats.PendingKeys += uint64(s.values[i])
		if !f.kind.Counts {
			change, err := s.effectOf(i, oldest)
			if err != nil {
				return Stats{}, err
			}
			count += change
		}
	}
	for _, set := range s.pending {
		if f.kind.Counts {
			count += set.Net
		}
	}
	if r.Fixed && f.kind.Estimates {
		count = int64(r.Accepted)
		for _, set := range s.pending {
			count += set.Net
		}
	}
	stats.Count = uint64(max(count, 0))
	if !f.kind.Exact {
		stats.FPRate += codec.CollisionRate(stats.Count)
	}
	return stats, nil
}

var errEnough = errors.New("the caller has seen enough")

// effectOf is how much a table changes the number of keys in a set. Where keys can only be added, it is judged from a sample.
func (s *snapshot) effectOf(table int, oldest int64) (int64, error) {
	const sample = 4096
	w := stack.Borrow()
	defer w.Return()
	earlier := s.view.contents.Stack
	earlier.Tables = s.tables[:table]
	var change, seen int64
	err := s.tables[table].Each(func(values []uint64, nets []int32) error {
		before, err := earlier.Count(w, values, oldest)
		for i, n := range before {
			change += int64(earlier.Settle(n, int64(nets[i]))) - int64(n)
		}
		seen += int64(len(values))
		if err == nil && earlier.AddsOnly && seen >= sample {
			return errEnough // a table's order is random
		}
		return err
	})
	if errors.Is(err, errEnough) {
		return int64(math.Round(float64(change) / float64(seen) * float64(s.values[table]))), nil
	}
	return change, err
}

// AdoptedRate returns the false-positive rate of the bits that the filter has adopted
// from another library, or 0 if it has none. The FPRate of its Config comes on top.
func (f *Filter) AdoptedRate() float64 {
	_, rate := format.MeasureAdopted(f.record.Load().Adopted)
	return rate
}

// Action is a way to change a filter wholesale.
type Action string

// The actions in a filter's history.
const (
	ActionLoad      Action = "load"    // on top of the contents
	ActionRebuild   Action = "rebuild" // in place of them, or as a new filter
	ActionUnion     Action = "union"
	ActionIntersect Action = "intersect"
	ActionSubtract  Action = "subtract"
	ActionAdopt     Action = "adopt" // of another library's filter, which the label names
)

// Load is one entry of a filter's history.
type Load struct {
	Time   time.Time
	Action Action
	Origin
	// OmittedFiles is the number of further files that were read.
	OmittedFiles int
	// Added and Removed are as in [Outcome].
	Added, Removed uint64
}

// History is when and how a filter was changed. Backups and exports carry it, and
// [Store.Import] and [Filter.Replace] take it over with the keys. A time is zero
// if it is from before filters had a history.
type History struct {
	Created time.Time
	// Updated is the time of the last load, or within a second that of the last add or removal.
	Updated time.Time
	// Loads are the last hundred, or fewer if they name many files, oldest first.
	Loads []Load
}

// History returns the filter's history. It may run beside any other call.
func (f *Filter) History() (History, error) {
	s, err := f.capture(false)
	if err != nil {
		return History{}, err
	}
	defer s.release()
	h := History{Created: timeOf(s.record.Created), Updated: timeOf(s.record.Updated)}
	for _, entry := range s.record.Loads {
		l := Load{
			Time: timeOf(entry.Time), Action: Action(entry.Action), Origin: Origin{Label: entry.Label, Rejected: entry.Rejected},
			OmittedFiles: entry.Omitted, Added: entry.Added, Removed: entry.Removed,
		}
		for _, file := range entry.Files {
			described := OriginFile{Name: file.Name}
			copy(described.SHA256[:], file.SHA256)
			l.Files = append(l.Files, described)
		}
		h.Loads = append(h.Loads, l)
	}
	return h, nil
}

// Edition returns a number that changes whenever a rebuild or [Filter.Replace] replaces the filter's
// contents, and at no other time. It changes before any lookup sees the new contents, so a
// caller that gets the same number before and after a lookup knows which contents answered.
func (f *Filter) Edition() (uint64, error) {
	if err := f.catchUp(); err != nil {
		return 0, err
	}
	return f.record.Load().Edition, nil
}
