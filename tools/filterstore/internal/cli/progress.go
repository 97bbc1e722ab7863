package cli

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/filterstore/filterstore"
)

// A bar shows one step's progress on standard error. It draws nothing unless
// that is a terminal, nor for a step that is over at once.
type bar struct {
	label   string
	inBytes bool
	start   time.Time

	mu    sync.Mutex
	shown bool
	bar   *progressbar.ProgressBar
}

func (a *app) newBar(label string, inBytes bool) *bar {
	return &bar{label: label, inBytes: inBytes, start: time.Now(), shown: !a.quiet && isTerminal(os.Stderr)}
}

// set reports progress; total is not positive if it is unknown.
func (b *bar) set(done, total int64) {
	const redraw = 100 * time.Millisecond
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.shown {
		return
	}
	if total <= 0 {
		total = -1
	}
	if b.bar == nil {
		b.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(b.label),
			progressbar.OptionShowBytes(b.inBytes), progressbar.OptionUseIECUnits(true),
			progressbar.OptionSetWidth(24), progressbar.OptionThrottle(redraw),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
		b.bar.StartWithoutRender()
	}
	if total != b.bar.GetMax64() {
		b.bar.ChangeMax64(total)
	}
	if time.Since(b.start) > redraw {
		_ = b.bar.Set64(done) // a bar that cannot be drawn is no reason to stop
	}
}

// clear takes the bar off the screen for good.
func (b *bar) clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shown && b.bar != nil {
		_ = b.bar.Clear()
	}
	b.shown = false
}

// withProgress runs one of the store's long calls under a bar.
func (a *app) withProgress(label string, call func(context.Context) error) error {
	bar := a.newBar(label, false)
	defer bar.clear()
	return call(filterstore.WithProgress(a.ctx, bar.set))
}
