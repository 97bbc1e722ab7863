package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"syscall"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/filterstore/filterstore/internal/format"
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

// awaitedStdout is standard output, where a write to a pipe returns only once it has been read.
type awaitedStdout struct {
	app    *app
	isPipe bool
	lost   int // after errPipeClosed, how many bytes at the end of the last write were never read
}

func (s *awaitedStdout) Write(p []byte) (int, error) {
	n, err := s.app.stdout.Write(p)
	s.lost = len(p) - n
	if !s.isPipe || err != nil && !errors.Is(err, errPipeClosed) {
		return n, err
	}
	unread, waitErr := output.AwaitReader(s.app.ctx, os.Stdout)
	if waitErr != nil {
		return n, waitErr
	}
	if unread > 0 {
		s.lost, err = s.lost+unread, errPipeClosed
	}
	return n, err
}

// writeTo has write fill the file at path, which appears only if it succeeds, or standard output.
func (a *app) writeTo(path string, write func(io.Writer) error) error {
	return a.writeAtMost(path, os.ModePerm, write)
}

// writeRecords is writeTo for records, which begin with the given extra columns.
func (a *app) writeRecords(path string, columns []string, write func(*output.Output) error) error {
	return a.writeTo(path, func(w io.Writer) error {
		out := output.New(w, path, columns...)
		if err := write(out); err != nil {
			return err
		}
		return out.Close()
	})
}

// writeCopyTo is writeTo for the contents of the store in dir. The file is no more open than the store.
func (a *app) writeCopyTo(path, dir string, write func(io.Writer) error) error {
	access, err := format.AccessTo(dir)
	if err != nil {
		return err
	}
	return a.writeAtMost(path, access.FileMode(), write)
}

func (a *app) writeAtMost(path string, limit os.FileMode, write func(io.Writer) error) error {
	if isStdout(path) {
		return write(a.stdout)
	}
	if err := refuseStoreFile(path); err != nil {
		return err
	}
	file, err := output.CreateAtMost(path, limit)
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

func writeTable(w io.Writer, rows [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	table.Flush()
	_, err := io.WriteString(w, text.String())
	return err
}

func writeJSON[T filterInfo | []filterInfo | historyInfo | *scrubReport | []plannedKind](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
