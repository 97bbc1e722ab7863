package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/record"
)

// Union adds all keys of the sources, which may be in other stores, atomically
// and durably. All filters stay in use meanwhile. In Counting filters, counts add up.
//
// The settings must be equal, or the error is [ErrConfigMismatch] and names the
// first that is not; Exact filters need only the same Keys. Hashed keys cannot
// be spread out again, so if together they would pass the false-positive rate,
// the error is [ErrFull]: give all the filters the Capacity of the whole.
func (f *Filter) Union(ctx context.Context, sources ...*Filter) error {
	return f.combine(ctx, sources, (*build).join)
}

// CreateUnion makes a filter of all keys of the sources, with the settings of
// the first, or gives [ErrExists]. It is otherwise [Filter.Union]: the filter
// appears whole and durably, or not at all.
func (s *Store) CreateUnion(ctx context.Context, name string, sources ...*Filter) (f *Filter, err error) {
	if len(sources) == 0 {
		return nil, errors.New("a union needs a source")
	}
	draft, err := s.draftWith(name, sources[0].record.Load().Settings)
	if err := cmp.Or(err, s.checkFree(name)); err != nil {
		return nil, err
	}
	err = s.running(ctx, func(ctx context.Context) error {
		b := draft.newBuild(ctx)
		defer b.close()
		layers, err := b.combine(nil, sources, (*build).join)
		if err == nil {
			f, err = b.create(layers, math.MaxInt64, false)
		}
		return err
	})
	return f, err
}

// setOperation returns layers with a source's keys added or taken out.
type setOperation func(b *build, layers []*layer, source *snapshot) ([]*layer, error)

// combine commits what an operation makes of the filter's layers and each source in turn.
func (f *filter) combine(ctx context.Context, sources []*Filter, operation setOperation) error {
	return f.rewrite(ctx, func(ctx context.Context) error {
		err := f.rewriteAll(ctx, nil, func(b *build, layers []*layer) ([]*layer, uint64, error) {
			layers, err := b.combine(layers, sources, operation)
			return layers, math.MaxInt64, err
		})
		if err == nil {
			f.outdateStage()
		}
		return err
	})
}

func (b *build) combine(layers []*layer, sources []*Filter, operation setOperation) ([]*layer, error) {
	for _, source := range sources {
		if err := source.record.Load().Joinable(b.settings); err != nil {
			return nil, record.ErrorOf(source.name(), err)
		}
	}
	for _, source := range sources {
		err := source.store.running(b.ctx, func(context.Context) error {
			s, err := source.snapshot()
			if err != nil {
				return err
			}
			defer s.release()
			if err = s.record.Joinable(b.settings); err == nil { // it may have been rebuilt since
				layers, err = b.pruned(operation(b, layers, s))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return layers, nil
}

func (b *build) join(layers []*layer, s *snapshot) (_ []*layer, err error) {
	if b.filter.kind == Exact {
		return b.withMembers(s, func(members sorted.Source) ([]*layer, error) { return b.editExact(layers, members, nil) })
	}
	layers = slices.Clone(layers)
	oldest := b.filter.window.OldestKept()
	for _, l := range s.layers {
		switch {
		case l.epoch < oldest:
		case l.isBloom():
			layers, err = b.pruned(b.joinBloom(layers, l))
		default:
			layers, err = b.pruned(b.joinTier(layers, l))
		}
		if err != nil {
			return nil, err
		}
	}
	if err := b.keepRate(layers); err != nil {
		return nil, err
	}
	// The source's tables go on changing, and a later removal in them may be of a key that these layers lack.
	for i, journal := range s.journals {
		if epoch := s.record.Journals[i].Epoch; epoch >= oldest && err == nil {
			layers, err = b.applyJournal(layers, journal, epoch)
		}
	}
	return layers, err
}

// joinBloom ORs a layer into one of its shape that has room, or else keeps it apart.
func (b *build) joinBloom(layers []*layer, from *layer) ([]*layer, error) {
	for i, l := range layers {
		if l.epoch != from.epoch || l.bloom.Shape != from.bloom.Shape {
			continue
		}
		joined, err := b.or(l, from)
		if err != nil {
			return nil, err
		}
		if from.bloom.Limit > l.bloom.Limit {
			joined.bloom = from.bloom
		}
		if fullest(joined) <= joined.bloom.Limit {
			layers[i] = joined
			return layers, nil
		}
	}
	copied, err := b.or(b.emptyLayer(from.layout), from)
	return append(layers, copied), err
}

func fullest(l *layer) uint64 {
	return slices.MaxFunc(l.segments, func(a, b *segment) int { return cmp.Compare(a.Distinct, b.Distinct) }).Distinct
}

func (b *build) or(l, from *layer) (*layer, error) {
	budget, size := b.filter.store.budget, l.bloom.Pages*pageSize
	segments := slices.Clone(l.segments)
	b.progress.expect(l.bloom.Bytes())
	err := budget.InParallel(b.ctx, len(segments), func(ctx context.Context, i int) error {
		defer b.progress.step(int64(size))
		if from.segments[i].File == 0 {
			return nil
		}
		return budget.Building(ctx, size, func(pages []byte) (err error) {
			if err := from.segments[i].read(0, pages); err != nil {
				return err
			}
			if err := segments[i].orInto(pages); err != nil {
				return err
			}
			segments[i], err = b.write(pages, nil, record.Segment{Distinct: l.bloom.Keys(bloom.SetBits(pages))})
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return newLayer(l.layout, segments), nil
}

func (s *segment) orInto(pages []byte) error {
	const piece = 256
	buffer := make([]byte, min(piece, s.Pages)*pageSize)
	for first := 0; first < s.Pages; first += piece {
		own := buffer[:min(piece, s.Pages-first)*pageSize]
		if err := s.read(first, own); err != nil {
			return err
		}
		bloom.Or(pages[first*pageSize:][:len(own)], own)
	}
	return nil
}

// joinTier adds a tier's entries to the one with its prefixes, which may be new.
func (b *build) joinTier(tiers []*layer, from *layer) (_ []*layer, err error) {
	i, found := slices.BinarySearchFunc(tiers, from.tier.Universe, func(l *layer, universe uint64) int {
		return cmp.Compare(l.tier.Universe, universe)
	})
	if !found {
		if i > 0 && !tiers[i-1].tier.Nests(from.tier) || i < len(tiers) && !from.tier.Nests(tiers[i].tier) {
			return nil, fmt.Errorf("%w: the filters were sized by different releases", ErrConfigMismatch)
		}
		tiers = slices.Insert(tiers, i, newLayer(from.layout, nil))
	}
	tiers[i], err = b.edit(tiers[i], b.tracked(from.entries(0), sizeOf(from).distinct), nil, nil)
	return tiers, err
}

// keepRate makes joined layers fit the filter's rate. If their limits promise
// more than there is, it closes each at its present fill.
func (b *build) keepRate(layers []*layer) error {
	const forGrowth = 0.03
	promised := func() (most float64) {
		sums := map[int64]float64{}
		for _, l := range layers {
			if sums[l.epoch] += l.bloom.Rate; !l.isBloom() {
				sums[l.epoch] += l.tier.Rate(max(l.tier.Limit, sizeOf(l).distinct))
			}
			most = max(most, sums[l.epoch])
		}
		return most
	}
	budget := b.settings.Goal().Budget()
	overfull := slices.ContainsFunc(layers, func(l *layer) bool { return !l.isBloom() && sizeOf(l).distinct > l.tier.Limit })
	if !overfull && promised() < budget {
		return nil
	}
	for i, l := range layers {
		of := l.layout
		if l.isBloom() {
			of.bloom = l.bloom.Trim(fullest(l))
		} else {
			of.tier.Limit = sizeOf(l).distinct
		}
		layers[i] = newLayer(of, l.segments)
	}
	if promised() > (1-forGrowth)*budget {
		return record.ErrorOf(b.filter.name(), fmt.Errorf(
			"%w: the union would pass the false-positive rate of %g; build the filters with the capacity of the whole", ErrFull, b.settings.FPRate))
	}
	return nil
}
