package filterstore

import (
	"context"
	"errors"
	"iter"
	"math"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/inbox"
)

// Union adds all keys of the sources, which may be in other stores, atomically
// and durably. All filters stay in use meanwhile. In Counting filters, counts add up.
//
// The settings must be equal, or the error is [ErrConfigMismatch] and names the
// first that is not; Exact filters need only the same Keys. Hashed keys cannot
// be spread out again, so if together they would pass the false-positive rate,
// the error is [ErrFull]: give all the filters the Capacity of the whole.
func (f *Filter) Union(ctx context.Context, sources ...*Filter) error {
	return f.combine(ctx, ActionUnion, sources)
}

// CreateUnion makes a filter of all keys of the sources, with the settings of
// the first, or gives [ErrExists]. It is otherwise [Filter.Union]: the filter
// appears whole and durably, or not at all.
func (s *Store) CreateUnion(ctx context.Context, name string, sources ...*Filter) (*Filter, error) {
	if len(sources) == 0 {
		return nil, errors.New("a union needs a source")
	}
	if s.guest != nil {
		if err := s.guest.combine(ctx, message{Verb: inbox.AskCreateUnion, Filter: inbox.Ref{Name: name}}, sources); err != nil {
			return nil, err
		}
		return s.Filter(name)
	}
	return s.create(ctx, name, sources[0].record.Load().Settings, func(w *rewrite, r *format.Filter) error {
		// A new filter would trust the clock, and leave out all keys during a leap that its source sees through.
		w.filter.window.Resume(sources[0].record.Load().State)
		layers, err := w.combine(nil, sources, (*build.Job).Join)
		if err != nil {
			return err
		}
		enter, err := w.asContents(layers, ActionUnion, math.MaxInt64)
		if err == nil {
			enter(r)
		}
		return err
	})
}

// Intersect removes from an Exact filter the numbers that another lacks.
// It is atomic and durable, as [Filter.Union] is.
func (f *Filter) Intersect(ctx context.Context, other *Filter) error {
	if !f.kind.Exact {
		return errNotExact
	}
	return f.combine(ctx, ActionIntersect, []*Filter{other})
}

// Subtract removes from an Exact filter the numbers that another has.
// It is atomic and durable, as [Filter.Union] is.
func (f *Filter) Subtract(ctx context.Context, other *Filter) error {
	if !f.kind.Exact {
		return errNotExact
	}
	return f.combine(ctx, ActionSubtract, []*Filter{other})
}

// setOperation returns layers with a source's keys added or taken out.
type setOperation func(j *build.Job, layers []format.Layer, source build.Contents) ([]format.Layer, error)

var setOperations = map[Action]setOperation{
	ActionUnion: (*build.Job).Join, ActionIntersect: (*build.Job).Intersect, ActionSubtract: (*build.Job).Subtract,
}

// combine commits what an operation makes of the filter's layers and each source in turn.
func (f *filter) combine(ctx context.Context, action Action, sources []*Filter) error {
	if g := f.guest(); g != nil {
		return g.combine(ctx, message{Verb: inbox.AskCombine, Filter: f.ref(), Action: string(action)}, sources)
	}
	operation := setOperations[action]
	if operation == nil {
		return unsupported("there is no set operation " + string(action))
	}
	return f.exclusively(ctx, func(ctx context.Context) error {
		err := f.changeLayers(ctx, action, math.MaxInt64, func(w *rewrite, layers []format.Layer) ([]format.Layer, error) {
			return w.combine(layers, sources, operation)
		})
		if err == nil {
			f.claims.Outdate()
		}
		return err
	})
}

func (w *rewrite) combine(layers []format.Layer, sources []*Filter, operation setOperation) ([]format.Layer, error) {
	for _, source := range sources {
		if err := w.Kind.Joinable(source.record.Load().Settings, w.Settings); err != nil {
			return nil, format.ErrorOf(source.name(), err)
		}
	}
	for _, source := range sources {
		err := source.store.jobs.Run(w.Ctx, func(context.Context) error {
			s, err := source.snapshot()
			if err != nil {
				return err
			}
			defer s.release()
			if err := w.Kind.Joinable(s.record.Settings, w.Settings); err != nil { // it may have been rebuilt since
				return err
			}
			if len(s.record.Adopted) > 0 {
				return format.ErrorOf(source.name(), errAdoptedSource)
			}
			w.use(s.view.contents, s.record.Layers...)
			w.useRuns(s.view.contents, s.record.Runs)
			if layers, err = operation(&w.Job, layers, s.contentsFrom(w.filter.window.OldestKept())); err != nil {
				return err
			}
			return w.Prune(layers)
		})
		if err != nil {
			return nil, err
		}
	}
	return layers, nil
}

// Numbers yields the numbers of an Exact filter in ascending order, or an error
// as its last pair. The filter stays in use meanwhile, by the loop's body too;
// a number that is added or removed meanwhile may or may not be yielded.
func (f *Filter) Numbers() iter.Seq2[uint64, error] {
	return func(yield func(uint64, error) bool) {
		err := f.eachNumber(func(batch sorted.Run) error {
			for _, n := range batch.Values {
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
	if !f.kind.Exact {
		return errNotExact
	}
	s, err := f.capture(false)
	if err != nil {
		return err
	}
	overlay, err := build.NewOverlay(f.space(), s.contentsFrom(0).Pending)
	s.release()
	if err != nil {
		return err
	}
	defer overlay.Close()
	var (
		current *contents
		stored  sorted.Source
		from    uint64
		ended   bool
	)
	return build.Drain(overlay.Over(func() (batch sorted.Run, err error) {
		if ended {
			return batch, nil
		}
		err = f.reading(func(v *view) error {
			if c := v.contents; c != current { // a merge has replaced the files
				current, stored = c, build.Stored(segmentReader(c.segments), c.record.Layers, c.record.Runs, from)
			}
			batch, err = stored()
			return err
		})
		if n := len(batch.Values); n > 0 {
			from, ended = batch.Values[n-1]+1, batch.Values[n-1] == math.MaxUint64
		}
		return batch, err
	}), use)
}
