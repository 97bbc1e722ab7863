package cli

import (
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
	listed, badKeys []uint64     // for each check
	cells           []cellCounts // for each check; here every cell counts
}

// cellCounts says what a check found in its column.
type cellCounts struct {
	Checked    uint64 `json:"keys_checked"`
	Unreadable uint64 `json:"unreadable_keys"`
	Empty      uint64 `json:"empty_cells"`
}

func newScrubCounts(checks int) scrubCounts {
	return scrubCounts{listed: make([]uint64, checks), badKeys: make([]uint64, checks), cells: make([]cellCounts, checks)}
}

func (c *scrubCounts) add(other scrubCounts) {
	c.clean += other.clean
	c.badRows += other.badRows
	for i := range c.listed {
		c.listed[i] += other.listed[i]
		c.badKeys[i] += other.badKeys[i]
		c.cells[i].Checked += other.cells[i].Checked
		c.cells[i].Unreadable += other.cells[i].Unreadable
		c.cells[i].Empty += other.cells[i].Empty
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
	TitleRows   uint64       `json:"title_rows,omitempty"`
	Warnings    []string     `json:"warnings,omitempty"`
	Reasons     []reasonInfo `json:"reasons"`
	Checks      []checkInfo  `json:"checks"`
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

type checkInfo struct {
	List   string `json:"list"`
	Column string `json:"column"`
	cellCounts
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
func (r *scrubReport) complete(digests []input.Digest, in *keyInput) {
	for _, digest := range digests {
		r.Inputs = append(r.Inputs, describeFile(filterstore.OriginFile(digest)))
	}
	for i, c := range r.checks {
		r.Reasons = append(r.Reasons, reasonInfo{reasonListed, c.list, c.column, r.counts.listed[i]})
		r.Checks = append(r.Checks, checkInfo{c.list, c.column, r.counts.cells[i]})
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
	r.RowsClean, r.RowsLeftOut, r.Comments, r.TitleRows = r.counts.clean, in.tally.LeftOut, in.tally.Comments, in.tally.Titles
	r.RowsIn = r.RowsClean + r.RowsRemoved + r.RowsLeftOut
	r.Warnings = append(in.warnings(), r.warningsOfChecks()...)
}

func (r *scrubReport) warningsOfChecks() (warnings []string) {
	for _, list := range r.Lists {
		if list.Count == 0 {
			warnings = append(warnings, fmt.Sprintf("%q is empty, so it removes no row", list.Name))
		}
	}
	for i, c := range r.checks {
		if c.in.doubt != "" {
			warnings = append(warnings, fmt.Sprintf("for %s on %q, %s", c.column, c.list, c.in.doubt))
		}
		if r.Checks[i].Checked == 0 && r.RowsIn > 0 {
			warnings = append(warnings, fmt.Sprintf("%s has no key to check on %q in any row", c.column, c.list))
		}
	}
	return warnings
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
	for _, c := range r.Checks {
		fmt.Fprintf(&text, "%s on %q: %s checked, %s\n", c.Column, c.List, counted(c.Checked, "key"), counted(c.Empty, "empty cell"))
	}
	return text.String()
}

func (a *app) summarizeScrub(run *scrubRun) {
	for _, warning := range run.report.Warnings {
		a.say("filterstore: warning: " + warning)
	}
	a.summarize("%schecked against %s%s", run.report.table(), counted(uint64(len(run.lists)), "list"), run.in.skipped())
}
