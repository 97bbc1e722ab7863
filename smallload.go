package filterstore

import (
	"cmp"
	"context"
	"slices"

	"github.com/filterstore/filterstore/internal/record"
)

// smallLoad holds a load while it is too small to be worth a rewrite of the
// filter's segments. Its commit is one atomic append to the journal.
type smallLoad struct {
	most          int
	adds, removes []uint64
}

// smallLoadLimit is the most values of a load that would not be merged as soon
// as they were journaled. The caller holds f.mu.
func (f *filter) smallLoadLimit() int {
	return int(min(alwaysWorthWords-1, f.mergeCost()/(8*worthShare), f.store.budget.Total()/128))
}

// hold keeps the values, unless they make the load too large.
func (s *smallLoad) hold(values []uint64, by int32) bool {
	switch {
	case len(s.adds)+len(s.removes)+len(values) > s.most:
		return false
	case by == add:
		s.adds = append(s.adds, values...)
	default:
		s.removes = append(s.removes, values...)
	}
	return true
}

// net sorts the values, and leaves none of them on both sides.
func (s *smallLoad) net(kind Kind) {
	slices.Sort(s.adds)
	slices.Sort(s.removes)
	if kind != Counting {
		s.adds, s.removes = slices.Compact(s.adds), slices.Compact(s.removes)
	}
	adds, removes := s.adds, s.removes
	s.adds, s.removes = adds[:0], removes[:0]
	for len(adds) > 0 && len(removes) > 0 {
		order := cmp.Compare(adds[0], removes[0])
		if order < 0 || order == 0 && kind != Counting {
			s.adds = append(s.adds, adds[0])
		} else if order > 0 {
			s.removes = append(s.removes, removes[0])
		}
		if order <= 0 {
			adds = adds[1:]
		}
		if order >= 0 {
			removes = removes[1:]
		}
	}
	s.adds, s.removes = append(s.adds, adds...), append(s.removes, removes...)
}

// commitSmall journals the changes of a small load that have an effect.
func (f *filter) commitSmall(ctx context.Context, s *smallLoad) error {
	given := uint64(len(s.adds))
	s.net(f.kind)
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.writable()
	if n := len(s.adds) + len(s.removes); err == nil && n > 0 && f.rebuild == nil {
		err = f.room(n, add)
	}
	if err != nil {
		return err
	}
	if f.rebuild != nil {
		return record.ErrorOf(f.name(), errRebuilding)
	}
	adds, removes := s.adds, s.removes
	if f.kind == Exact || f.kind == Bloom && f.counted && f.window == nil {
		if adds, err = f.effective(adds, add); err != nil {
			return err
		}
	}
	if removes, err = f.effective(removes, remove); err != nil {
		return err
	}
	o := Outcome{Added: uint64(len(adds)), Removed: uint64(len(removes)), Missing: uint64(len(s.removes) - len(removes))}
	o.Count = max(f.held()+o.Added, o.Removed) - o.Removed
	if o.Added > o.Removed && o.Count > f.limit {
		return f.errFull(f.settings)
	}
	if o.judgeRisk(rateOf(f.layers)); f.kind == Bloom {
		o.Added = given
	}
	if err := cmp.Or(context.Cause(ctx), askApproval(ctx, o)); err != nil || f.active == nil {
		return err
	}
	return f.commitToJournal(adds, removes)
}

// effective returns the ascending values that the filter lacks, for adds, or
// holds, for removals. The caller holds f.mu.
func (f *filter) effective(values []uint64, by int32) (kept []uint64, err error) {
	if len(values) == 0 {
		return nil, nil
	}
	if err := f.watch(); err != nil {
		return nil, err
	}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	v, copies := f.view.Load(), uint32(0)
	for at := 0; at < len(values); at += wholeBatch {
		counts, err := v.count(w, values[at:min(at+wholeBatch, len(values))], v.tables, f.oldestEpoch())
		if err != nil {
			return nil, err
		}
		for i, count := range counts {
			if copies++; at+i == 0 || values[at+i] != values[at+i-1] {
				copies = 1
			}
			if (count >= copies) == (by == remove) {
				kept = append(kept, values[at+i])
			}
		}
	}
	return kept, nil
}

// commitToJournal appends changes atomically and durably. The caller holds f.mu, and has made room.
func (f *filter) commitToJournal(adds, removes []uint64) error {
	p, words := f.active, adds
	if len(adds)+len(removes) == 0 {
		return f.store.syncJournal(p) // the load relies on earlier changes
	}
	if f.kind.hasRuns() {
		words = nil
		if len(removes) > 0 {
			words = append(append(words, runHeader(len(removes), remove)), removes...)
		}
		if len(adds) > 0 {
			words = append(append(words, runHeader(len(adds), add)), adds...)
		}
	}
	before := p.journal.Len()
	err := f.store.syncing(func() error { return p.journal.Commit(words) })
	if p.journal.Len() > before {
		f.journaled(len(adds), add)
		f.journaled(len(removes), remove)
		f.credit = 0 // the words that head the runs took room too
		f.fallBehind()
	}
	return err
}
