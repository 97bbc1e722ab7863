package build

import (
	"context"
	"errors"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/build/extsort"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// sorter is an external sort on the store's memory and scratch files. It takes
// neither until it has a value.
type sorter struct {
	space   Space
	want    int64 // bytes
	sort    *extsort.Sorter
	memory  *budget.Block
	scratch *osfs.Scratch
}

// newSorter takes the number of values to come, or unknownCount.
func (s Space) newSorter(count int64) *sorter {
	want := min(s.Budget.Total()/2, 1<<30)
	if count != unknownCount {
		want = min(s.Budget.Total()*3/4, 1<<30, 17*count)
	}
	return &sorter{space: s, want: want, scratch: s.NewScratch()}
}

func (s *sorter) add(values []uint64) (err error) {
	if len(values) == 0 {
		return nil
	}
	if s.sort == nil {
		const least = 8 * extsort.MinMemory
		budget := s.space.Budget
		if s.memory, err = budget.Alloc(budget.Spare(max(s.want, least), max(least, budget.Total()/32))); err != nil {
			return err
		}
		open := func() (extsort.Scratch, error) { return s.scratch.Open() }
		s.sort = extsort.New(osfs.Words(s.memory.Data), open, s.space.Kind.Counts)
	}
	return s.blame(s.sort.Add(values))
}

func (s *sorter) addCopies(batch sorted.Run) error { return eachCopy(batch, s.add) }

// eachCopy passes each value as often as it counts.
func eachCopy(batch sorted.Run, use func(values []uint64) error) error {
	if err := use(batch.Values); err != nil {
		return err
	}
	for i, count := range batch.Counts {
		for range count - 1 {
			if err := use(batch.Values[i : i+1]); err != nil {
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
	return func() (batch sorted.Run, err error) {
		if s.sort == nil {
			return batch, nil
		}
		if pass == nil {
			if pass, err = s.sort.Sorted(); err != nil {
				return batch, s.blame(err)
			}
		}
		batch, err = pass()
		return batch, s.blame(err)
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

// sortedChanges collects changes to give them back in order.
type sortedChanges struct {
	adds, removes *sorter
	isLoad        bool
}

func (s Space) newSortedChanges(count int) *sortedChanges {
	return &sortedChanges{adds: s.newSorter(int64(count)), removes: s.newSorter(int64(count)), isLoad: count == unknownCount}
}

// sortChanges returns a set's changes, for the caller to close.
func (s Space) sortChanges(set Frozen) (*sortedChanges, error) {
	c := s.newSortedChanges(set.Len())
	if err := set.Each(func(values []uint64, by int32) error { return c.collect(context.Background(), values, by) }); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *sortedChanges) collect(_ context.Context, values []uint64, by int32) error {
	if by == format.Remove {
		return c.removes.add(values)
	}
	return c.adds.add(values)
}

func (c *sortedChanges) len() uint64 { return c.adds.len() + c.removes.len() }

func (c *sortedChanges) close() {
	c.adds.close()
	c.removes.close()
}

// netAdds returns the adds that stand. Where copies are counted, a removal cancels
// one of them while both are still whole values; otherwise an add wins.
func (c *sortedChanges) netAdds() sorted.Source {
	if c.adds.space.Kind.Counts {
		return subtract(c.adds.source(), c.removes.source())
	}
	return c.adds.source()
}

// netRemoves returns the removals that no add cancels, for the caller to close.
// They are sorted apart, so that they can be read beside netAdds.
func (c *sortedChanges) netRemoves(j *Job) (*sorter, error) {
	if c.adds.len() == 0 || c.removes.len() == 0 {
		all := c.removes
		c.removes = j.newSorter(0)
		return all, nil
	}
	left := j.newSorter(int64(c.removes.len()))
	if err := Drain(j.tracked(subtract(c.removes.source(), c.adds.source()), c.removes.len()), left.addCopies); err != nil {
		left.close()
		return nil, err
	}
	return left, nil
}

// Drain passes each batch of a source to use.
func Drain(source sorted.Source, use func(sorted.Run) error) error {
	for {
		batch, err := source()
		if err != nil || len(batch.Values) == 0 {
			return err
		}
		if err := use(batch); err != nil {
			return err
		}
	}
}

func subtract(a, b sorted.Source) sorted.Source {
	return sorted.Subtract(sorted.NewStream(a), sorted.NewStream(b))
}

// tracked reports a source's progress, and ends it with the job's context.
func (j *Job) tracked(source sorted.Source, values uint64) sorted.Source {
	j.Progress.Expect(int64(values))
	left, stream := int64(values), sorted.NewStream(source)
	return func() (sorted.Run, error) {
		if err := context.Cause(j.Ctx); err != nil {
			return sorted.Run{}, err
		}
		batch, err := stream.Piece()
		done := min(int64(len(batch.Values)), left)
		if done == 0 {
			done = left // repeats made the values fewer
		}
		left -= done
		j.Progress.Step(done)
		return batch, err
	}
}
