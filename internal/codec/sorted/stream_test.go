package sorted

import (
	"errors"
	"math"
	"math/bits"
	"math/rand/v2"
	"testing"
)

func readAll(source Source) (all Run, err error) {
	all.reset(true)
	err = NewStream(source).each(math.MaxUint64, func(r Run) error { all.Extend(r); return nil })
	return all, err
}

func TestCombinatorsMatchModel(t *testing.T) {
	rng := rand.New(rand.NewPCG(11, 12))
	for name, shape := range shapes {
		for _, step := range []int{1, 700, 30_000} {
			a, b := model{}, model{}
			for range 12_000 {
				v, w := shape(rng), shape(rng)
				a[v] = AddCounts(a[v], counters["heavy"](rng))
				b[w]++
				if rng.IntN(3) == 0 {
					b[v]++
				}
			}
			minus, mapped, shifted, none := model{}, model{}, model{}, model{}
			for v, c := range a {
				if c == MaxCount {
					minus[v] = c
				} else if c > b[v] {
					minus[v] = c - b[v]
				}
				hi, _ := bits.Mul64(v, 9001)
				mapped[hi], shifted[v>>3], none[0] = AddCounts(mapped[hi], c), AddCounts(shifted[v>>3], c), AddCounts(none[0], c)
			}
			runA, runB := a.run(), b.run()
			sa, sb := func() *Stream { return streamOf(runA, step) }, func() *Stream { return streamOf(runB, 333) }
			for i, c := range []struct {
				got  Source
				want model
			}{
				{Subtract(sa(), sb()), minus}, {Subtract(sa(), nil), a},
				{Map(sa(), 9001), mapped}, {Shift(sa(), 3), shifted}, {Shift(sa(), 0), a}, {Shift(sa(), 64), none},
			} {
				if got, err := readAll(c.got); err != nil || !equalRuns(got, c.want.run()) {
					t.Errorf("%s, step %d, case %d: %d values, want %d; %v", name, step, i, len(got.Values), len(c.want), err)
				}
			}
		}
	}
}

func TestErrorsAreNeverAnEnd(t *testing.T) {
	broken := errors.New("broken")
	some := func() *Stream { return streamOf(consecutive(0, 100), 7) }
	failing := func() *Stream {
		first := consecutive(0, 5).Source()
		return NewStream(func() (Run, error) {
			if r, _ := first(); len(r.Values) > 0 {
				return r, nil
			}
			return Run{}, broken
		})
	}
	for i, source := range []Source{
		Subtract(failing(), some()), Subtract(some(), failing()),
		Map(failing(), 10), Shift(failing(), 0),
	} {
		if _, err := readAll(source); !errors.Is(err, broken) {
			t.Errorf("source %d: %v", i, err)
		}
	}
	old := edit(t, nil, fiveOfSeven(50_000), Run{}, false)
	accept, refuse := func(*Page) error { return nil }, func(*Page) error { return broken }
	for i, err := range []error{
		(&Editor{Emit: accept}).Edit(old, failing(), nil, math.MaxUint64),
		(&Editor{Emit: accept}).Edit(old, nil, failing(), math.MaxUint64),
		(&Editor{Emit: refuse}).Edit(old, nil, nil, math.MaxUint64),
		(&Editor{Emit: accept, Unmatched: func(Run) error { return broken }}).Edit(old, nil, some(), math.MaxUint64),
	} {
		if !errors.Is(err, broken) {
			t.Errorf("edit %d: %v", i, err)
		}
	}
	if err := (&Editor{Emit: accept}).Edit(make([]byte, PageSize), nil, nil, 5); !errors.Is(err, ErrBadPage) {
		t.Errorf("a zeroed page: %v", err)
	}
}
