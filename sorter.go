package filterstore

import (
	"errors"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/build/extsort"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/osfs"
)

// sorter is an external sort on the store's memory and scratch files. It takes
// neither until it has a value.
type sorter struct {
	filter  *filter
	want    int64 // bytes
	sort    *extsort.Sorter
	memory  *budget.Block
	scratch *folder.Scratch
}

// newSorter takes the number of values to come, or unknownCount.
func (f *filter) newSorter(count int64) *sorter {
	s := &sorter{filter: f, want: min(f.store.budget.Total()/2, 1<<30), scratch: f.store.folder.Scratch(f.id)}
	if count != unknownCount {
		s.want = min(s.want, 20*count)
	}
	return s
}

func (s *sorter) add(values []uint64) (err error) {
	if len(values) == 0 {
		return nil
	}
	if s.sort == nil {
		const least = 8 * extsort.MinMemory
		budget := s.filter.store.budget
		if s.memory, err = budget.Alloc(budget.Spare(max(s.want, least), max(least, budget.Total()/32))); err != nil {
			return err
		}
		open := func() (extsort.Scratch, error) { return s.scratch.Open() }
		s.sort = extsort.New(osfs.Words(s.memory.Data), open, s.filter.kind == Counting)
	}
	return s.blame(s.sort.Add(values))
}

// addRun adds each value as often as it counts.
func (s *sorter) addRun(run sorted.Run) error {
	if run.Counts == nil {
		return s.add(run.Values)
	}
	for i := range run.Values {
		for range run.Count(i) {
			if err := s.add(run.Values[i : i+1]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sorter) len() uint64 {
	if s.sort == nil {
		return 0
	}
	return s.sort.Len()
}

// source starts a pass over the values at its first call, which ends any earlier pass.
func (s *sorter) source() sorted.Source {
	var pass sorted.Source
	return func() (run sorted.Run, err error) {
		if s.sort == nil {
			return run, nil
		}
		if pass == nil {
			if pass, err = s.sort.Sorted(); err != nil {
				return run, s.blame(err)
			}
		}
		run, err = pass()
		return run, s.blame(err)
	}
}

func (s *sorter) blame(err error) error {
	if errors.Is(err, extsort.ErrDamaged) {
		return damage.In(s.scratch.FirstPath(), "%v", err)
	}
	return err
}

func (s *sorter) close() {
	if s.sort != nil {
		s.sort.Close()
	}
	s.scratch.Close()
	s.memory.Release()
	s.sort, s.memory = nil, nil
}

// drain passes each run of a source to use.
func drain(source sorted.Source, use func(sorted.Run) error) error {
	for {
		run, err := source()
		if err != nil || len(run.Values) == 0 {
			return err
		}
		if err := use(run); err != nil {
			return err
		}
	}
}

func subtract(a, b sorted.Source) sorted.Source {
	return sorted.Subtract(sorted.NewStream(a), sorted.NewStream(b))
}
