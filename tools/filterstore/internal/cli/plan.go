package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/units"
)

// plannedKind is one row of a plan. A kind that is not possible has no figures, and its note says why.
type plannedKind struct {
	Kind     filterstore.Kind `json:"kind"`
	Possible bool             `json:"possible"`
	*plannedSize
	Note string `json:"note"`
}

type plannedSize struct {
	Bytes      int64   `json:"bytes"`
	BitsPerKey float64 `json:"bits_per_key"`
	FPRate     float64 `json:"fp_rate"`
}

func (k plannedKind) row() []string {
	if !k.Possible {
		return []string{string(k.Kind), "-", "-", "-", k.Note}
	}
	return []string{string(k.Kind), size(k.Bytes), fmt.Sprintf("%.1f", k.BitsPerKey), units.Rate(k.FPRate).String(), k.Note}
}

func (a *app) planCommand() *cobra.Command {
	var capacity, span units.Count
	var rate units.Rate
	var fixed, asJSON bool
	cmd := &cobra.Command{
		Use:   "plan --capacity N [--fp-rate P]",
		Short: "Compare the kinds of filter for a size and rate",
		Example: `  filterstore plan --capacity 100M --fp-rate 1e-6
  filterstore plan --capacity 5G --range 7G`,
		Args: takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			fpRate := cmp.Or(float64(rate), filterstore.LowRate)
			kinds, err := plan(filterstore.Config{Capacity: uint64(capacity), FPRate: fpRate, Fixed: fixed}, uint64(span))
			if err == nil {
				err = a.printPlan(kinds, asJSON)
			}
			// Without a range, nothing says that the keys are numbers and that the exact kind would do.
			takesAnyKeys := func(k plannedKind) bool { return k.Possible && k.Kind != filterstore.Exact }
			if err == nil && span == 0 && !slices.ContainsFunc(kinds, takesAnyKeys) {
				return errors.New(kinds[0].Note)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.Var(&capacity, "capacity", "how many keys, such as 5G")
	flags.Var(&rate, "fp-rate", rateHelp)
	flags.Var(&span, "range", "for the exact kind: how many values the numbers are spread over (default: all of 64 bits)")
	flags.BoolVar(&fixed, "fixed", false, "plan for a filter that does not grow")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) printPlan(kinds []plannedKind, asJSON bool) error {
	if asJSON {
		return writeJSON(a.stdout, kinds)
	}
	rows := [][]string{{"KIND", "SIZE", "BITS/KEY", "RATE", "NOTE"}}
	for _, k := range kinds {
		rows = append(rows, k.row())
	}
	return writeTable(a.stdout, rows)
}

func plan(cfg filterstore.Config, span uint64) ([]plannedKind, error) {
	exactNote := "numbers only, spread over a range of " + commas(span) + "; can remove"
	switch {
	case cfg.Capacity == 0:
		return nil, errors.New("say how many keys to plan for, such as --capacity 100M")
	case span == 0:
		span, exactNote = math.MaxUint64, "numbers only; can remove; far smaller within a --range"
	case span < cfg.Capacity:
		return nil, fmt.Errorf("a --range of %s cannot hold %s", commas(span), counted(cfg.Capacity, "number"))
	}
	kinds := []plannedKind{
		{Kind: filterstore.Bloom, Note: "any keys; the fastest"},
		{Kind: filterstore.Counting, Note: "any keys; can remove"},
		{Kind: filterstore.Exact, Note: exactNote},
		{Kind: filterstore.Static, Note: "any keys; the smallest, for a list that is built once"},
	}
	for i := range kinds {
		k, sizing := &kinds[i], filterstore.PlanExact(cfg.Capacity, span)
		if cfg.Kind = k.Kind; k.Kind != filterstore.Exact {
			var err error
			if sizing, err = filterstore.Plan(cfg); err != nil {
				k.Note = err.Error()
				continue
			}
		}
		k.Possible, k.plannedSize = true, (*plannedSize)(&sizing)
	}
	return kinds, nil
}
