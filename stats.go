package filterstore

import (
	"errors"
	"math"
	"time"

	"github.com/filterstore/filterstore/internal/codec"
)

// Stats describes a filter at one moment.
type Stats struct {
	// Count is the number of keys. It is exact in an Exact filter; counts each
	// copy in a Counting filter; and is an estimate of the distinct keys in a
	// Bloom filter, where with a TTL a key counts in each half-window that added it.
	Count uint64
	// Capacity is how many keys fit before the filter grows or is full; 0 if nothing bounds it.
	Capacity uint64
	// FPRate is the false-positive rate as the filter is filled now.
	FPRate float64
	// Layers is the number of layers that a lookup reads.
	Layers int
	// Bytes is the size on disk, with JournalBytes.
	Bytes int64

	// PendingKeys is the number of keys whose changes wait for a merge.
	PendingKeys uint64
	// JournalBytes is the size of the journals that hold them.
	JournalBytes int64

	// Merges counts how often this process has replaced the filter's segments.
	Merges uint64
	// Stalls counts how often a change in this process has waited for a merge.
	Stalls uint64
	// LastSync is when this process last knew all changes to be durable, or zero.
	LastSync time.Time
}

// Stats returns the filter's statistics. It looks pending keys up, to see which
// are new: all of them in an Exact filter, and a sample in a Bloom filter.
func (f *Filter) Stats() (stats Stats, err error) {
	err = f.reading(func(*view) error {
		s, err := f.capture()
		if err != nil {
			return err
		}
		defer s.release()
		stats, err = f.statsOf(s)
		return err
	})
	return stats, err
}

func (f *filter) statsOf(s *snapshot) (Stats, error) {
	f.mu.Lock()
	stats := Stats{Merges: f.merges, Stalls: f.stalls, LastSync: f.synced}
	for _, p := range f.pendings {
		stats.JournalBytes += p.journal.Bytes()
	}
	f.mu.Unlock()
	stats.Bytes = stats.JournalBytes + sizeOf(s.layers...).bytes

	oldest := f.oldestEpoch()
	for _, l := range s.layers {
		if l.epoch >= oldest && len(l.segments) > 0 {
			stats.Layers++
			stats.Count += sizeOf(l).keys
			stats.Capacity += l.bloom.Capacity() + l.tier.Limit
			stats.FPRate += l.rate()
		}
	}
	if r := s.record; r.Fixed || r.Kind != string(Exact) && stats.Layers <= 1 && stats.Count <= r.Capacity {
		stats.Capacity = r.Capacity // the first layer's margin is not the caller's to plan with
	}
	count := int64(stats.Count)
	for i, t := range s.tables {
		if t.epoch < oldest {
			continue
		}
		stats.PendingKeys += uint64(s.values[i])
		if f.kind != Counting {
			change, err := s.effectOf(i, oldest)
			if err != nil {
				return Stats{}, err
			}
			count += change
		}
	}
	if f.kind == Counting {
		count += s.net
	}
	if stats.Count = uint64(max(count, 0)); f.kind != Exact {
		stats.FPRate += codec.CollisionRate(stats.Count)
	}
	return stats, nil
}

var errEnough = errors.New("the sample is large enough")

// effectOf is how much a table changes the number of keys in a set.
func (s *snapshot) effectOf(table int, oldest int64) (int64, error) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	var change, seen int64
	t := s.tables[table]
	err := t.Each(func(values []uint64, nets []int32) error {
		before, err := s.count(w, values, s.tables[:table], oldest)
		for i, n := range before {
			change += int64(s.settle(n, nets[i])) - int64(n)
		}
		if seen += int64(len(values)); err == nil && t.addsOnly && seen >= 4096 {
			return errEnough // a table's order is random
		}
		return err
	})
	if errors.Is(err, errEnough) {
		return int64(math.Round(float64(change) / float64(seen) * float64(s.values[table]))), nil
	}
	return change, err
}
