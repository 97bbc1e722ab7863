package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// headlines are the rows of the chart. Of each, it shows the last size in the table.
var headlines = []struct{ row, title string }{
	{`bloom/([^/]+)/hasbatch-1000-1core`, "Batched lookups, one core, %s keys"},
	{`bloom/([^/]+)/has`, "Single lookups, %s keys"},
	{`bloom/([^/]+)/loader`, "Bulk load of %s keys (ours to disk on two cores, theirs in memory on one)"},
	{`exact/([^/]+)/random/hasbatch-1000-1core`, "Exact set, batched lookups, one core, %s numbers"},
	{`command/([^/]+)/check-all`, "The command, checking %s lines"},
}

type bar struct {
	name string
	ns   float64
}

// chart draws the headline rows of a table as SVG.
func chart(args []string, out io.Writer) error {
	if len(args) != 1 {
		return errors.New("usage: bench chart TABLE.tsv > CHART.svg")
	}
	const width, left, longest, step = 720, 140, 480, 22
	records := readTable(args[0])
	var body strings.Builder
	y := 24
	for _, headline := range headlines {
		size, bars := findBars(records, regexp.MustCompile("^"+headline.row+"$"))
		if bars == nil {
			continue
		}
		y += step + 10
		fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(fmt.Sprintf(headline.title, size)))
		slowest := slices.MaxFunc(bars, func(a, b bar) int { return cmp.Compare(a.ns, b.ns) }).ns
		for i, bar := range bars {
			y += step
			length, color := max(1, int(longest*bar.ns/slowest)), "#b4bcc6"
			if i == 0 {
				color = "#1f6feb"
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y, html.EscapeString(bar.name))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%d" height="16" fill="%s"/>`, left, y-13, length, color)
			fmt.Fprintf(&body, `<text x="%d" y="%d">%s ns</text>`+"\n", left+length+6, y, figure(bar.ns))
		}
	}
	if body.Len() == 0 {
		return fmt.Errorf("%s has no headline row with a peer", args[0])
	}
	_, err := fmt.Fprintf(out, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="%[1]d" height="%[2]d" fill="#ffffff"/>
<text x="16" y="24" fill="#59636e">Time for one key; shorter is better. Each group has its own scale.</text>
%[3]s</svg>
`, width, y+18, &body)
	return err
}

// findBars returns our figure and the peers' from the last row that matches.
// Huge rows, whose peer is a smaller filter, are passed over.
func findBars(records [][]string, row *regexp.Regexp) (size string, bars []bar) {
	for _, record := range records {
		match, name := row.FindStringSubmatch(record[columnRow]), record[columnPeer]
		if match == nil || name == "" || strings.HasPrefix(name, classicName+" at ") {
			continue
		}
		if match[1] != size {
			size, bars = match[1], []bar{{"filterstore", must(strconv.ParseFloat(record[columnOurs], 64))}}
		}
		bars = append(bars, bar{name, must(strconv.ParseFloat(record[columnTheirs], 64))})
	}
	return size, bars
}
