package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// result is the figures of one row. Less is better in every unit.
type result struct {
	value float64
	unit  string
	limit float64 // the most that the target allows; 0 if there is none
	peers []peer
	note  string
}

// peer is another's figure for the same job, in the same unit.
type peer struct {
	name   string
	value  float64
	target float64 // the least ratio of value to ours; 0 if there is none
	note   string
}

// atLeast returns p with a target.
func (p peer) atLeast(ratio float64) peer {
	p.target = ratio
	return p
}

// atMost returns r with a target.
func (r result) atMost(limit float64) result {
	r.limit = limit
	return r
}

// beside returns r with peers, less those that were not measured.
func (r result) beside(peers ...peer) result {
	for _, p := range peers {
		if p.name != "" {
			r.peers = append(slices.Clip(r.peers), p)
		}
	}
	return r
}

// as returns r as a peer of another row.
func (r result) as(name string) peer { return peer{name: name, value: r.value, note: r.note} }

// skip abandons a row that cannot be measured here.
func skip(reason string) { check(fmt.Errorf("%w: %s", errSkipped, reason)) }

// errSkipped is the failure of skip.
var errSkipped = errors.New("skipped")

// table chooses rows, measures them and prints each as it ends.
type table struct {
	out     io.Writer
	tsv     *csv.Writer
	pattern *regexp.Regexp
	list    bool

	rows, met, missed, failed int
}

// The columns of the tab-separated form, which has a line for each peer of a row.
const (
	columnRow = iota
	columnOurs
	columnUnit
	columnPeer
	columnTheirs
)

var heading = []string{"row", "ours", "unit", "peer", "theirs", "ratio", "target", "verdict", "note"}

func (t *table) copyTo(w io.Writer) {
	t.tsv = csv.NewWriter(w)
	t.tsv.Comma = '\t'
	t.record(heading...)
}

// readTable reads the tab-separated form, less its heading.
func readTable(path string) [][]string {
	file := must(os.Open(path))
	defer file.Close()
	reader := csv.NewReader(file)
	reader.Comma = '\t'
	records := must(reader.ReadAll())
	if len(records) == 0 || !slices.Equal(records[0], heading) {
		check(fmt.Errorf("%s was not written by -tsv", path))
	}
	return records[1:]
}

func (t *table) record(fields ...string) {
	if t.tsv != nil {
		check(t.tsv.WriteAll([][]string{fields}))
	}
}

// row measures and prints the row of a name, if it was chosen.
func (t *table) row(name string, measure func() result) {
	t.section(name, func() { t.print(name, measure()) })
}

// section runs work if name was chosen, and reports its failure.
func (t *table) section(name string, work func()) {
	if t.pattern != nil && !t.pattern.MatchString(name) {
		return
	}
	t.rows++
	if t.list {
		fmt.Fprintln(t.out, name)
		return
	}
	err := func() (err error) {
		defer catch(&err)
		work()
		return nil
	}()
	if err == nil {
		return
	}
	if !errors.Is(err, errSkipped) {
		t.failed++
		err = fmt.Errorf("FAILED: %w", err)
	}
	fmt.Fprintf(t.out, "%-48s %v\n", name, err)
	t.record(name, "", "", "", "", "", "", "", err.Error())
}

func (t *table) print(name string, r result) {
	ours := figure(r.value)
	line := fmt.Sprintf("%-48s %7s %-4s", name, ours, r.unit)
	if r.limit > 0 {
		target, verdict := "<="+figure(r.limit), t.judge(r.value <= r.limit)
		line += bracket(target, verdict)
		t.record(name, ours, r.unit, "", "", "", target, verdict, r.note)
	} else if len(r.peers) == 0 {
		t.record(name, ours, r.unit, "", "", "", "", "", r.note)
	}
	line += parenthesis(r.note)
	for _, p := range r.peers {
		ratio := p.value / r.value
		var target, verdict string
		if p.target > 0 {
			target, verdict = fmt.Sprintf(">=%.3gx", p.target), t.judge(ratio >= p.target)
		}
		line += fmt.Sprintf(" | %s %s%s %sx%s", p.name, figure(p.value), parenthesis(p.note), figure(ratio), bracket(target, verdict))
		t.record(name, ours, r.unit, p.name, figure(p.value), figure(ratio), target, verdict, r.note)
	}
	fmt.Fprintln(t.out, strings.TrimSpace(line))
}

func (t *table) judge(met bool) string {
	if met {
		t.met++
		return "met"
	}
	t.missed++
	return "MISSED"
}

// finish sums the table up. A missed target is no error, but a wrong answer is.
func (t *table) finish() error {
	fmt.Fprintf(t.out, "# %d rows; %d targets met, %d missed\n", t.rows, t.met, t.missed)
	switch {
	case t.rows == 0:
		return errors.New("no row matches; -list prints their names")
	case t.failed > 0:
		return fmt.Errorf("%d rows failed", t.failed)
	}
	return nil
}

// figure writes x with at least three significant digits and no exponent.
func figure(x float64) string {
	if x == 0 {
		return "0"
	}
	return strconv.FormatFloat(x, 'f', max(0, 2-int(math.Floor(math.Log10(math.Abs(x))))), 64)
}

func bracket(target, verdict string) string {
	if target == "" {
		return ""
	}
	return " [" + target + " " + verdict + "]"
}

func parenthesis(note string) string {
	if note == "" {
		return ""
	}
	return " (" + note + ")"
}
