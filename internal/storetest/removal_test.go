package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
)

func TestRemovingStrangersLosesNoKeyByDefault(t *testing.T) {
	f, keys := Create(t, NewStore(t), "f", filterstore.Config{Kind: filterstore.Counting}), KeyRange(0, 100_000)
	Load(t, f, keys)
	Must(t, f.RemoveBatch(KeyRange(1e6, 1.1e6)))
	Merge(t, f)
	WantAll(t, f, keys)
}

func TestLowRateIsNeverRefused(t *testing.T) {
	for _, cfg := range []filterstore.Config{{Kind: filterstore.Counting}, {FPRate: filterstore.LowRate}, {FPRate: filterstore.LowRate, TTL: time.Hour}} {
		for _, cfg.Capacity = range []uint64{0, 1000, 5e9, 100e9} {
			resolved, err := cfg.Resolve()
			Must(t, err)
			if resolved.FPRate < 1e-9 || resolved.FPRate > 1e-9+float64(cfg.Capacity)*7e-19 {
				t.Errorf("%+v gets a rate of %g", cfg, resolved.FPRate)
			}
			if rate, err := filterstore.PredictRate(cfg, 100e9); err != nil || rate > 1e-7 {
				t.Errorf("%+v, grown to 100 billion keys: %g, %v", cfg, rate, err)
			}
		}
	}
	s := NewStore(t)
	Create(t, s, "f", filterstore.Config{Kind: filterstore.Counting})
	l, err := s.Rebuild("f", filterstore.Config{Capacity: 50e9})
	Must(t, err)
	Must(t, Commit(l, KeyRange(0, 10)))
}

func TestUnstatedSettingsMatchTheStoredOnes(t *testing.T) {
	s := NewStore(t)
	for i, c := range []struct {
		stored, asked filterstore.Config
		want          error
	}{
		{filterstore.Config{Kind: filterstore.Counting, FPRate: 0.01}, filterstore.Config{Kind: filterstore.Counting}, nil},
		{filterstore.Config{Keys: "caseless", FPRate: 1e-9}, filterstore.Config{}, nil},
		{filterstore.Config{Keys: "int", FPRate: 0.01}, filterstore.Config{Keys: "int", FPRate: filterstore.LowRate}, nil},
		{filterstore.Config{Keys: "phone:US"}, filterstore.Config{}, nil},
		{filterstore.Config{Keys: "caseless"}, filterstore.Config{Keys: "bytes"}, filterstore.ErrConfigMismatch},
		{filterstore.Config{}, filterstore.Config{Kind: filterstore.Exact}, filterstore.ErrConfigMismatch},
		{filterstore.Config{Kind: filterstore.Counting}, filterstore.Config{}, filterstore.ErrConfigMismatch},
	} {
		Create(t, s, fmt.Sprint(i), c.stored)
		if _, err := s.CreateFilterIfNotExists(fmt.Sprint(i), c.asked); !errors.Is(err, c.want) {
			t.Errorf("%+v over %+v: %v", c.asked, c.stored, err)
		}
	}
}

// The same load goes to the journal of a large filter, and rewrites a small one.
func TestLoadOutcome(t *testing.T) {
	refusal := errors.New("no")
	for _, held := range []int{100, 300_000} {
		for kind, want := range map[filterstore.Kind]filterstore.Outcome{
			filterstore.Exact:    {Count: uint64(held) - 3, Added: 7, Removed: 10, Missing: 5},
			filterstore.Counting: {Count: uint64(held) + 1, Added: 11, Removed: 10, Missing: 6},
		} {
			f := Create(t, NewStore(t), "f", filterstore.Config{Kind: kind, FPRate: 1e-5})
			Load(t, f, KeyRange(0, held))
			for _, answer := range []error{refusal, nil} {
				l, err := f.NewLoader()
				Must(t, err)
				Must(t, l.AddBatch(slices.Concat(KeyRange(-7, 0), KeyRange(50, 55))))
				Must(t, l.RemoveBatch(slices.Concat(KeyRange(0, 10), KeyRange(0, 1), KeyRange(-20, -15), KeyRange(50, 51))))
				var got filterstore.Outcome
				WantError(t, l.CommitContext(filterstore.WithApproval(context.Background(), func(o filterstore.Outcome) error { got = o; return answer })), answer)
				if want.Risk = got.Risk; got != want || (got.Risk > 0) != (kind == filterstore.Counting) || got.Risk > 6e-5 {
					t.Errorf("%s of %d: %+v, want %+v", kind, held, got, want)
				}
				if changed := Hits(t, f, KeyRange(-7, 0)) + 10 - Hits(t, f, KeyRange(0, 10)); changed != 17*btoi(answer == nil) {
					t.Errorf("%s of %d: %d keys changed, and the approval gave %v", kind, held, changed, answer)
				}
			}
			if stats := StatsOf(t, f); (stats.PendingKeys > 0) != (held > 100) || stats.Count != want.Count {
				t.Errorf("%s of %d: %+v", kind, held, stats)
			}
		}
	}
}

func TestSmallLoadOverfillsNothing(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s := NewStore(t)
		f := Create(t, s, "f", filterstore.Config{Kind: kind, Capacity: 200_000, FPRate: 1e-7, Fixed: true})
		Load(t, f, KeyRange(0, 199_000))
		Must(t, f.AddBatch(KeyRange(199_000, 199_990)))
		l, err := f.NewLoader()
		Must(t, err)
		room := 200_000 - 990 - int(cmp.Or(s.Record(t, "f").Accepted, 199_000))
		WantError(t, Commit(l, KeyRange(-room-1, 0)), filterstore.ErrFull)
		if n := Hits(t, f, KeyRange(-room-1, 0)); n > 0 {
			t.Errorf("%d keys of a refused load are in", n)
		}
		Load(t, f, KeyRange(-room, 0))
	})
}
