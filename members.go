package filterstore

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/folder"
)

// This file reads an Exact filter in order, and does arithmetic on whole sets.

// overlay is the pending changes of an Exact filter, sorted.
type overlay struct{ adds, removes *sorter }

func (f *filter) overlayOf(s *snapshot) (*overlay, error) {
	var values int64
	for _, n := range s.values {
		values += int64(n)
	}
	o := &overlay{f.newSorter(values), f.newSorter(values)}
	// Nameless files need no cleaning up, so these may outlast the store.
	o.adds.scratch, o.removes.scratch = new(folder.Scratch), new(folder.Scratch)
	for i, t := range s.tables {
		err := t.eachChange(func(values []uint64, by int32) error {
			for _, later := range s.tables[i+1:] {
				values = slices.DeleteFunc(values, func(v uint64) bool { return later.Net(v) != 0 })
			}
			if by == remove {
				return o.removes.add(values)
			}
			return o.adds.add(values)
		})
		if err != nil {
			o.close()
			return nil, err
		}
	}
	return o, nil
}

// over returns stored values with the changes made.
func (o *overlay) over(stored sorted.Source) sorted.Source {
	a, b := sorted.NewStream(subtract(stored, o.removes.source())), sorted.NewStream(o.adds.source())
	return func() (sorted.Run, error) {
		nextA, anyA, errA := a.Peek()
		nextB, anyB, errB := b.Peek()
		switch {
		case errA != nil || errB != nil:
			return sorted.Run{}, errors.Join(errA, errB)
		case !anyB:
			return a.Take(math.MaxUint64)
		case !anyA:
			return b.Take(math.MaxUint64)
		case nextA < nextB:
			return a.Take(nextB - 1)
		case nextB < nextA:
			return b.Take(nextA - 1)
		}
		if _, err := b.Take(nextB); err != nil {
			return sorted.Run{}, err
		}
		return a.Take(nextA)
	}
}

func (o *overlay) close() {
	o.adds.close()
	o.removes.close()
}

// Numbers yields the numbers of an Exact filter in ascending order, or an error
// as its last pair. The filter stays in use meanwhile, by the loop's body too;
// a number that is added or removed meanwhile may or may not be yielded.
func (f *Filter) Numbers() iter.Seq2[uint64, error] {
	return func(yield func(uint64, error) bool) {
		err := f.eachNumber(func(run sorted.Run) error {
			for _, n := range run.Values {
				if !yield(n, nil) {
					return errEnough
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(0, err)
		}
	}
}

// eachNumber holds no view while use runs, so use may even close the store.
func (f *filter) eachNumber(use func(sorted.Run) error) error {
	if f.kind != Exact {
		return errNotExact
	}
	s, err := f.capture()
	if err != nil {
		return err
	}
	o, err := f.overlayOf(s)
	if s.release(); err != nil {
		return err
	}
	defer o.close()
	var (
		current *layer
		entries sorted.Source
		from    uint64
		ended   bool
	)
	return drain(o.over(func() (run sorted.Run, err error) {
		if ended {
			return run, nil
		}
		err = f.reading(func(v *view) error {
			if l := onlyLayer(v.layers); l != current {
				current, entries = l, l.entries(from)
			}
			run, err = entries()
			return err
		})
		if n := len(run.Values); n > 0 {
			from, ended = run.Values[n-1]+1, run.Values[n-1] == math.MaxUint64
		}
		return run, err
	}), use)
}

// Intersect removes from an Exact filter the numbers that another lacks.
// It is atomic and durable, as [Filter.Union] is.
func (f *Filter) Intersect(ctx context.Context, other *Filter) error {
	return f.removeBy(ctx, other, func(own *layer, members sorted.Source) sorted.Source {
		return subtract(own.entries(0), members)
	})
}

// Subtract removes from an Exact filter the numbers that another has.
// It is atomic and durable, as [Filter.Union] is.
func (f *Filter) Subtract(ctx context.Context, other *Filter) error {
	return f.removeBy(ctx, other, func(_ *layer, members sorted.Source) sorted.Source { return members })
}

func (f *Filter) removeBy(ctx context.Context, other *Filter, removes func(own *layer, members sorted.Source) sorted.Source) error {
	if f.kind != Exact {
		return errNotExact
	}
	return f.combine(ctx, []*Filter{other}, func(b *build, layers []*layer, s *snapshot) ([]*layer, error) {
		return b.withMembers(s, func(members sorted.Source) ([]*layer, error) {
			return b.editExact(layers, nil, removes(onlyLayer(layers), members))
		})
	})
}

func (b *build) withMembers(s *snapshot, use func(members sorted.Source) ([]*layer, error)) ([]*layer, error) {
	o, err := b.filter.overlayOf(s)
	if err != nil {
		return nil, err
	}
	defer o.close()
	stored := onlyLayer(s.layers)
	return use(b.tracked(o.over(stored.entries(0)), sizeOf(stored).distinct+o.adds.len()))
}
