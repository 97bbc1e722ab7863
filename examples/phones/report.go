package main

import (
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/filterstore/filterstore"
)

// newBar returns a progress bar, which is drawn only on a terminal.
func newBar(kind filterstore.Kind, step string, total int64) *progressbar.ProgressBar {
	bar := progressbar.NewOptions64(total,
		progressbar.OptionSetDescription(fmt.Sprintf("%s: %s", kind, step)),
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish())
	bar.StartWithoutRender()
	return bar
}

// report prints the trials side by side, and fails if one gave an answer that it must not.
func report(out io.Writer, trials []*trial) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	row := func(label string, cell func(*trial) string) {
		fmt.Fprint(table, label)
		for _, t := range trials {
			fmt.Fprint(table, "\t", cell(t))
		}
		fmt.Fprintln(table)
	}
	row(humanize.Comma(int64(trials[0].n))+" numbers", func(t *trial) string { return string(t.kind) })
	row("load and close", func(t *trial) string { return t.loading.Round(time.Millisecond).String() })
	row("reopen", func(t *trial) string { return t.opening.Round(10 * time.Microsecond).String() })
	row("check "+humanize.Comma(checks), func(t *trial) string { return t.checking.Round(10 * time.Microsecond).String() })
	row("misses", func(t *trial) string { return fmt.Sprint(t.misses) })
	row("false positives", func(t *trial) string { return fmt.Sprintf("%.2f%%", float64(t.falsePositives)*100/(checks/2)) })
	row("on disk", func(t *trial) string { return humanize.IBytes(t.disk) })
	if trials[0].peakMemory > 0 {
		row("peak memory of the load", func(t *trial) string { return humanize.IBytes(t.peakMemory) })
	}
	if err := table.Flush(); err != nil {
		return err
	}

	for _, t := range trials {
		if t.misses > 0 || t.kind == filterstore.Exact && t.falsePositives > 0 {
			return fmt.Errorf("the %s filter gave wrong answers", t.kind)
		}
	}
	return nil
}
