package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/output"
)

// errPipeClosed ends a run quietly: whoever read standard output has seen enough.
var errPipeClosed = errors.New("standard output is closed")

// stdout is standard output, where a write that nobody reads does not hold up Ctrl-C.
type stdout struct{ ctx context.Context }

func (s stdout) Write(p []byte) (int, error) {
	const windowsBrokenPipe, windowsNoData = syscall.Errno(109), syscall.Errno(232)
	n, err := await(s.ctx, func() (int, error) { return os.Stdout.Write(p) })
	if errors.Is(err, syscall.EPIPE) ||
		runtime.GOOS == "windows" && (errors.Is(err, windowsBrokenPipe) || errors.Is(err, windowsNoData)) {
		err = errPipeClosed
	}
	return n, err
}

// writeTo has write fill the file at path, which appears only if it succeeds, or standard output.
func (a *app) writeTo(path string, write func(io.Writer) error) error {
	if isStdout(path) {
		return write(a.stdout)
	}
	file, err := output.Create(path)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := write(file); err != nil {
		return err
	}
	return file.Commit()
}

func isStdout(path string) bool { return path == "" || path == "-" || path == "/dev/stdout" }

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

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
