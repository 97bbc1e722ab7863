package cli

import (
	"errors"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/recent"
)

// A valueSet remembers the normal forms of any number of keys for the length of one run.
// It is an exact filter in a temporary store, which Close removes.
type valueSet struct {
	scratchStore
	filter  *filterstore.Filter
	inBatch *recent.Values
	found   []bool
	fresh   []uint64
}

// shareMemoryWithValueSet halves the budget of each store. Call it before any is opened.
func (a *app) shareMemoryWithValueSet() { a.memory = max(a.memory/2, min(a.memory, 4<<20)) }

func (a *app) newValueSet() (*valueSet, error) {
	scratch, err := a.newScratchStore()
	if err != nil {
		return nil, err
	}
	f, err := scratch.CreateFilter("values", filterstore.Config{Kind: filterstore.Exact})
	if err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	return &valueSet{scratchStore: scratch, filter: f, inBatch: recent.New(1)}, nil
}

// sift marks as seen the values that came before, in this call or an earlier one.
// It remembers those that are left unmarked, and returns their number.
func (s *valueSet) sift(values []uint64, seen []bool) (fresh int, err error) {
	s.found, err = s.filter.HasUint64Batch(s.found, values)
	if err != nil {
		return 0, err
	}
	for i, found := range s.found {
		seen[i] = seen[i] || found
	}
	s.inBatch.Sift(values, seen, 0)
	s.fresh = s.fresh[:0]
	for i, value := range values {
		if !seen[i] {
			s.fresh = append(s.fresh, value)
		}
	}
	return len(s.fresh), s.filter.AddUint64Batch(s.fresh)
}

// Close removes the set. Its filter is dropped first, so that closing the store merges nothing.
func (s *valueSet) Close() error {
	return errors.Join(s.DeleteFilter(s.filter.Name()), s.scratchStore.Close())
}
