package filterstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestRemovingStrangersLosesNoKeyByDefault(t *testing.T) {
	f, keys := create(t, newStore(t), "f", Config{Kind: Counting}), keyRange(0, 100_000)
	load(t, f, keys)
	must(t, f.RemoveBatch(keyRange(1e6, 1.1e6)))
	merge(t, f)
	wantAll(t, f, keys)
}

func TestLowRateIsNeverRefused(t *testing.T) {
	for _, cfg := range []Config{{Kind: Counting}, {FPRate: LowRate}, {FPRate: LowRate, TTL: time.Hour}} {
		for _, cfg.Capacity = range []uint64{0, 1000, 5e9, 100e9} {
			resolved, err := cfg.Resolve()
			must(t, err)
			if resolved.FPRate < 1e-9 || resolved.FPRate > 1e-9+float64(cfg.Capacity)*7e-19 {
				t.Errorf("%+v gets a rate of %g", cfg, resolved.FPRate)
			}
			if rate, err := PredictRate(cfg, 100e9); err != nil || rate > 1e-7 {
				t.Errorf("%+v, grown to 100 billion keys: %g, %v", cfg, rate, err)
			}
		}
	}
	s := newStore(t)
	create(t, s, "f", Config{Kind: Counting})
	l, err := s.Rebuild("f", Config{Capacity: 50e9})
	must(t, err)
	must(t, commit(l, keyRange(0, 10)))
}

func TestUnstatedSettingsMatchTheStoredOnes(t *testing.T) {
	s := newStore(t)
	for i, c := range []struct {
		stored, asked Config
		want          error
	}{
		{Config{Kind: Counting, FPRate: 0.01}, Config{Kind: Counting}, nil},
		{Config{Keys: "caseless", FPRate: 1e-9}, Config{}, nil},
		{Config{Keys: "int", FPRate: 0.01}, Config{Keys: "int", FPRate: LowRate}, nil},
		{Config{Keys: "phone:US"}, Config{}, nil},
		{Config{Keys: "caseless"}, Config{Keys: "bytes"}, ErrConfigMismatch},
		{Config{}, Config{Kind: Exact}, ErrConfigMismatch},
		{Config{Kind: Counting}, Config{}, ErrConfigMismatch},
	} {
		create(t, s, fmt.Sprint(i), c.stored)
		if _, err := s.CreateFilterIfNotExists(fmt.Sprint(i), c.asked); !errors.Is(err, c.want) {
			t.Errorf("%+v over %+v: %v", c.asked, c.stored, err)
		}
	}
}

// The same load goes to the journal of a large filter, and rewrites a small one.
func TestLoadOutcome(t *testing.T) {
	refusal := errors.New("no")
	for _, held := range []int{100, 300_000} {
		for kind, want := range map[Kind]Outcome{
			Exact:    {Count: uint64(held) - 3, Added: 7, Removed: 10, Missing: 5},
			Counting: {Count: uint64(held) + 1, Added: 11, Removed: 10, Missing: 6},
		} {
			f := create(t, newStore(t), "f", Config{Kind: kind, FPRate: 1e-5})
			load(t, f, keyRange(0, held))
			for _, answer := range []error{refusal, nil} {
				l, err := f.NewLoader()
				must(t, err)
				must(t, l.AddBatch(slices.Concat(keyRange(-7, 0), keyRange(50, 55))))
				must(t, l.RemoveBatch(slices.Concat(keyRange(0, 10), keyRange(0, 1), keyRange(-20, -15), keyRange(50, 51))))
				var got Outcome
				wantError(t, l.CommitContext(WithApproval(context.Background(), func(o Outcome) error { got = o; return answer })), answer)
				if want.Risk = got.Risk; got != want || (got.Risk > 0) != (kind == Counting) || got.Risk > 6e-5 {
					t.Errorf("%s of %d: %+v, want %+v", kind, held, got, want)
				}
				if changed := hits(t, f, keyRange(-7, 0)) + 10 - hits(t, f, keyRange(0, 10)); changed != 17*btoi(answer == nil) {
					t.Errorf("%s of %d: %d keys changed, and the approval gave %v", kind, held, changed, answer)
				}
			}
			if stats := statsOf(t, f); (stats.PendingKeys > 0) != (held > 100) || stats.Count != want.Count {
				t.Errorf("%s of %d: %+v", kind, held, stats)
			}
		}
	}
}

func TestSmallLoadOverfillsNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		f := create(t, newStore(t), "f", Config{Kind: kind, Capacity: 200_000, FPRate: 1e-7, Fixed: true})
		load(t, f, keyRange(0, 199_000))
		must(t, f.AddBatch(keyRange(199_000, 199_990)))
		l, err := f.NewLoader()
		must(t, err)
		room := 200_000 - int(f.held())
		wantError(t, commit(l, keyRange(-room-1, 0)), ErrFull)
		if n := hits(t, f, keyRange(-room-1, 0)); n > 0 {
			t.Errorf("%d keys of a refused load are in", n)
		}
		load(t, f, keyRange(-room, 0))
	})
}
