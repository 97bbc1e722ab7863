package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/adoption"
	"github.com/filterstore/filterstore/tools/filterstore/internal/units"
)

// filterInfo is one filter as info reports it.
type filterInfo struct {
	Name           string              `json:"name"`
	Kind           filterstore.Kind    `json:"kind"`
	Keys           filterstore.KeyType `json:"keys"`
	Count          uint64              `json:"count"`
	Capacity       uint64              `json:"capacity"`
	StatedCapacity uint64              `json:"stated_capacity"`
	FPRate         float64             `json:"fp_rate"`
	CurrentFPRate  float64             `json:"current_fp_rate"`
	Fixed          bool                `json:"fixed"`
	TTLSeconds     float64             `json:"ttl_seconds"`
	Layers         int                 `json:"layers"`
	Adopted        string              `json:"adopted,omitempty"`
	Bytes          int64               `json:"bytes"`
	PendingKeys    uint64              `json:"pending_keys"`
	JournalBytes   int64               `json:"journal_bytes"`
	Created        time.Time           `json:"created,omitzero"`
	Updated        time.Time           `json:"updated,omitzero"`

	ttl        units.Duration
	isEstimate bool // of Count
}

func (a *app) infoCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "info STORE [NAME]",
		Short: "Show a store's filters, or one of them",
		Example: `  filterstore info ./store
  filterstore info ./store optout --json`,
		Args:              takes(1, 2),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withStore(args[0], toRead, func(s store) error {
				if len(args) == 1 {
					return a.infoAll(s, asJSON)
				}
				info, err := inspect(s, args[1])
				switch {
				case err != nil:
					return err
				case asJSON:
					return writeJSON(a.stdout, info)
				}
				return writeTable(a.stdout, info.details())
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON: an object for one filter, an array for a store")
	return cmd
}

// infoAll lists the filters that can be read, and then reports those that cannot.
func (a *app) infoAll(s store, asJSON bool) error {
	names, err := s.Filters()
	if err != nil {
		return err
	}
	infos := []filterInfo{}
	rows := [][]string{{"NAME", "KIND", "KEYS", "COUNT", "FILL", "RATE", "SIZE", "UPDATED"}}
	var failures []error
	for _, name := range names {
		info, err := inspect(s, name)
		if err != nil {
			failures = append(failures, fmt.Errorf("%q: %w", name, err))
			continue
		}
		infos = append(infos, info)
		rows = append(rows, []string{name, string(info.Kind), string(info.Keys), info.count(), info.fill(),
			info.rate().String(), size(info.Bytes), moment(info.Updated)})
	}
	if asJSON {
		err = writeJSON(a.stdout, infos)
	} else {
		err = writeTable(a.stdout, rows)
	}
	return closing(err, errors.Join(failures...))
}

func inspect(s store, name string) (filterInfo, error) {
	f, err := s.filter(name, "")
	if err != nil {
		return filterInfo{}, err
	}
	cfg := f.Config()
	stats, err := f.Stats()
	if err != nil {
		return filterInfo{}, err
	}
	if adoption.IsReserved(stats) {
		return filterInfo{}, errors.New("its contents have not been loaded in full; load it again, or drop it")
	}
	history, err := historyOf(f)
	return filterInfo{
		Created: history.Created.UTC(), Updated: history.Updated.UTC(),
		Name: name, Kind: cfg.Kind, Keys: cfg.Keys, Count: stats.Count, Capacity: stats.Capacity, StatedCapacity: cfg.Capacity,
		FPRate: cfg.FPRate, CurrentFPRate: stats.FPRate, Fixed: cfg.Fixed, TTLSeconds: cfg.TTL.Seconds(),
		Layers: stats.Layers, Bytes: stats.Bytes, PendingKeys: stats.PendingKeys, JournalBytes: stats.JournalBytes,
		Adopted: stats.Adopted, ttl: units.Duration(cfg.TTL), isEstimate: estimatesCount(cfg, history),
	}, err
}

// estimatesCount reports whether a filter's count is an estimate. A fixed filter
// counts each add, but judges what a load or a union has brought from its bits.
func estimatesCount(cfg filterstore.Config, history filterstore.History) bool {
	if cfg.Kind != filterstore.Bloom && cfg.Kind != filterstore.Static {
		return false
	}
	return !cfg.Fixed || slices.ContainsFunc(history.Loads, func(l filterstore.Load) bool {
		return l.Added > 0 || l.Action == filterstore.ActionUnion
	})
}

func (f filterInfo) details() [][]string {
	rows := [][]string{{"name", f.Name}, {"kind", string(f.Kind)}, {"keys", string(f.Keys)}, {"count", f.count()}}
	switch {
	case f.Kind == filterstore.Exact:
		rows = append(rows, []string{"false positives", "none"})
	case f.Adopted != "":
		rows = append(rows,
			[]string{"adopted", f.Adopted},
			[]string{"false positives", fmt.Sprintf("%v now; new keys add %v at most", units.Rate(f.CurrentFPRate), units.Rate(f.FPRate))},
			[]string{"layers", fmt.Sprint(f.Layers)})
	case !f.fillsUp():
		rows = append(rows, f.rateRows()...)
	default:
		growth := " (grows when full)"
		switch {
		case f.Fixed:
			growth = " (fixed)"
		case f.StatedCapacity == 0:
			growth = " (grows when full; none was stated)"
		case f.StatedCapacity != f.Capacity:
			growth = " (grows when full; " + commas(f.StatedCapacity) + " was stated)"
		}
		rows = append(rows, []string{"capacity", commas(f.Capacity) + growth}, []string{"fill", f.fill()})
		rows = append(rows, f.rateRows()...)
	}
	if f.ttl > 0 {
		rows = append(rows, []string{"ttl", f.ttl.String()})
	}
	rows = append(rows, []string{"size", size(f.Bytes)})
	if f.PendingKeys > 0 {
		rows = append(rows, []string{"not yet merged", "changes to " + counted(f.PendingKeys, "key") + ", which lookups already see"})
	}
	return append(rows, []string{"updated", moment(f.Updated)})
}

func (f filterInfo) rateRows() [][]string {
	return [][]string{
		{"false positives", fmt.Sprintf("%v now, %v at most", units.Rate(f.CurrentFPRate), units.Rate(f.FPRate))},
		{"layers", fmt.Sprint(f.Layers)},
	}
}

// fillsUp reports whether the filter has a capacity that its keys use up. A Static
// filter is built to fit its keys, and keeps later ones beside them.
func (f filterInfo) fillsUp() bool {
	return f.Kind != filterstore.Exact && f.Adopted == "" && (f.Kind != filterstore.Static || f.Fixed)
}

func (f filterInfo) count() string {
	if f.isEstimate && f.Count > 0 {
		return "~" + commas(f.Count)
	}
	return commas(f.Count)
}

// rate is the filter's ceiling, or for an adopted one the combined rate as it is now.
func (f filterInfo) rate() units.Rate {
	if f.Adopted != "" {
		return units.Rate(f.CurrentFPRate)
	}
	return units.Rate(f.FPRate)
}

func (f filterInfo) fill() string {
	const width = 20
	if f.Capacity == 0 || !f.fillsUp() {
		return "-"
	}
	share := float64(f.Count) / float64(f.Capacity)
	filled := int(math.Round(min(share, 1) * width))
	return fmt.Sprintf("[%s%s] %.0f%%", strings.Repeat("#", filled), strings.Repeat(".", width-filled), 100*share)
}
