package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
)

// Why a row is removed.
const (
	reasonListed = "on the list"
	reasonBadKey = "unreadable key"
	reasonBadRow = "unreadable row"
)

// scrubCounts counts each row once, under the first reason to remove it.
type scrubCounts struct {
	clean, badRows  uint64
	listed, badKeys []uint64 // for each check
}

func newScrubCounts(checks int) scrubCounts {
	return scrubCounts{listed: make([]uint64, checks), badKeys: make([]uint64, checks)}
}

func (c *scrubCounts) add(other scrubCounts) {
	c.clean += other.clean
	c.badRows += other.badRows
	for i := range c.listed {
		c.listed[i] += other.listed[i]
		c.badKeys[i] += other.badKeys[i]
	}
}

// A scrubReport is what --report writes.
type scrubReport struct {
	Time    time.Time  `json:"time"`
	Version string     `json:"version"`
	Store   string     `json:"store"`
	Inputs  []fileInfo `json:"inputs"`
	Sheet   string     `json:"sheet,omitempty"`
	Where   []string   `json:"where,omitempty"`
	Region  string     `json:"region,omitempty"`
	MaxAge  string     `json:"max_age,omitempty"`

	RowsIn      uint64       `json:"rows_in"`
	RowsClean   uint64       `json:"rows_clean"`
	RowsRemoved uint64       `json:"rows_removed"`
	RowsLeftOut uint64       `json:"rows_left_out,omitempty"`
	Comments    uint64       `json:"comments,omitempty"`
	Reasons     []reasonInfo `json:"reasons"`
	Lists       []listInfo   `json:"lists"`

	checks []scrubCheck
	counts scrubCounts
}

type reasonInfo struct {
	Reason string `json:"reason"`
	List   string `json:"list,omitempty"`
	Column string `json:"column,omitempty"`
	Rows   uint64 `json:"rows"`
}

type listInfo struct {
	historyInfo
	Kind          filterstore.Kind    `json:"kind"`
	Keys          filterstore.KeyType `json:"keys"`
	Count         uint64              `json:"count"`
	FPRate        float64             `json:"fp_rate"`
	CurrentFPRate float64             `json:"current_fp_rate"`
}

func newScrubReport(start time.Time, store string, flags *scrubFlags, checks []scrubCheck) *scrubReport {
	r := &scrubReport{
		Time: start.UTC(), Version: version(), Store: store, Sheet: flags.keys.Sheet, Where: flags.keys.where, Region: flags.keys.region,
		checks: checks, counts: newScrubCounts(len(checks)),
	}
	if flags.maxAge.Duration > 0 {
		r.MaxAge = flags.maxAge.String()
	}
	return r
}

func (r *scrubReport) addList(name string, f *filterstore.Filter) error {
	stats, err := f.Stats()
	if err != nil {
		return err
	}
	history, err := f.History()
	cfg := f.Config()
	r.Lists = append(r.Lists, listInfo{describeHistory(name, history), cfg.Kind, cfg.Keys, stats.Count, cfg.FPRate, stats.FPRate})
	return err
}

// complete fills in what is known once the input has ended.
func (r *scrubReport) complete(digests []input.Digest, tally input.Tally) {
	for _, digest := range digests {
		r.Inputs = append(r.Inputs, describeFile(filterstore.OriginFile(digest)))
	}
	for i, c := range r.checks {
		r.Reasons = append(r.Reasons, reasonInfo{reasonListed, c.list, c.column, r.counts.listed[i]})
	}
	for i, c := range r.checks {
		if r.counts.badKeys[i] > 0 {
			r.Reasons = append(r.Reasons, reasonInfo{reasonBadKey, c.list, c.column, r.counts.badKeys[i]})
		}
	}
	if r.counts.badRows > 0 {
		r.Reasons = append(r.Reasons, reasonInfo{Reason: reasonBadRow, Rows: r.counts.badRows})
	}
	for _, reason := range r.Reasons {
		r.RowsRemoved += reason.Rows
	}
	r.RowsClean, r.RowsLeftOut, r.Comments = r.counts.clean, tally.LeftOut, tally.Comments
	r.RowsIn = r.RowsClean + r.RowsRemoved + r.RowsLeftOut
}

func (r *scrubReport) table() string {
	var text strings.Builder
	width := len(commas(r.RowsIn))
	line := func(rows uint64, what string) { fmt.Fprintf(&text, "%*s  %s\n", width, commas(rows), what) }
	line(r.RowsIn, "rows in")
	line(r.RowsClean, "clean")
	line(r.RowsRemoved, "removed")
	for _, reason := range r.Reasons {
		switch reason.Reason {
		case reasonListed:
			line(reason.Rows, fmt.Sprintf("  %s is on %q", reason.Column, reason.List))
		case reasonBadKey:
			line(reason.Rows, fmt.Sprintf("  %s is unreadable as a key of %q", reason.Column, reason.List))
		default:
			line(reason.Rows, "  the row is unreadable")
		}
	}
	return text.String()
}

func (a *app) summarizeScrub(run *scrubRun) {
	for _, list := range run.report.Lists {
		if list.Count == 0 {
			a.say(fmt.Sprintf("filterstore: warning: %q is empty, so it removes no row", list.Name))
		}
	}
	notes := run.in.notes()
	for _, c := range run.checks {
		if remark := cmp.Or(c.in.doubt, c.in.hint); remark != "" {
			notes += fmt.Sprintf("; for %s on %q, %s", c.column, c.list, remark)
		}
	}
	a.summarize("%schecked against %s%s", run.report.table(), counted(uint64(len(run.lists)), "list"), notes)
}
