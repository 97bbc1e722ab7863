package main

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	// Under -race, each run of the command would otherwise sleep for a second as it exits.
	os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	testscript.Main(m, map[string]func(){"filterstore": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "write": write, "seq": seq, "cutgzip": cutGzip, "cutsegments": cutSegments,
			"join": join, "zip": zipFiles, "suffix": suffix, "xlsx": workbook, "parquet": parquetFile, "catparquet": catParquet, "sha256in": sha256In,
		},
	})
}

// exits STATUS ARG... runs the command and checks its exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	var exit *exec.ExitError
	if err := ts.Exec("filterstore", args[1:]...); errors.As(err, &exit) {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d; want %s", status, args[0])
	}
}

// write FILE TEXT writes text with Go's escapes, for bytes that a script cannot hold.
func write(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[1], `"`, `\"`) + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}

// seq FILE FIRST LAST writes numbers, one a line.
func seq(ts *testscript.TestScript, _ bool, args []string) {
	first, err := strconv.Atoi(args[1])
	ts.Check(err)
	last, err := strconv.Atoi(args[2])
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), numbers(first, last), 0o600))
}

func numbers(first, last int) (text []byte) {
	for n := first; n <= last; n++ {
		text = append(strconv.AppendInt(text, int64(n), 10), '\n')
	}
	return text
}

// cutgzip FILE writes FILE.gz without its end.
func cutGzip(ts *testscript.TestScript, _ bool, args []string) {
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, ts.ReadFile(args[0]))
	ts.Check(errors.Join(err, w.Close()))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]+".gz"), []byte(packed.String()[:packed.Len()*9/10]), 0o600))
}

// zip ARCHIVE FILE... writes a zip archive.
func zipFiles(ts *testscript.TestScript, _ bool, args []string) {
	var packed strings.Builder
	w := zip.NewWriter(&packed)
	for _, name := range args[1:] {
		member, err := w.Create(name)
		ts.Check(err)
		_, err = io.WriteString(member, ts.ReadFile(name))
		ts.Check(err)
	}
	ts.Check(w.Close())
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(packed.String()), 0o600))
}

// join FILE PART... writes the parts one after another.
func join(ts *testscript.TestScript, _ bool, args []string) {
	var text []byte
	for _, part := range args[1:] {
		text = append(text, ts.ReadFile(part)...)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), text, 0o600))
}

// suffix FILE TEXT puts text at the end of every line.
func suffix(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(ts.ReadFile(args[0]), "\n", args[1]+"\n")), 0o600))
}

// cutsegments STORE cuts a store's segment files short.
func cutSegments(ts *testscript.TestScript, _ bool, args []string) {
	paths, err := filepath.Glob(filepath.Join(ts.MkAbs(args[0]), "*", "*.seg"))
	ts.Check(err)
	for _, path := range paths {
		ts.Check(os.Truncate(path, 100))
	}
}

// A process is the command, running with a pipe at each end.
type process struct {
	*exec.Cmd
	t      *testing.T
	stdin  io.WriteCloser
	stdout io.ReadCloser
	lines  *bufio.Reader
	stderr strings.Builder
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.CommandContext(t.Context(), "filterstore", args...), t: t}
	p.stdin, _ = p.StdinPipe()
	p.stdout, _ = p.StdoutPipe()
	p.lines, p.Stderr = bufio.NewReader(p.stdout), &p.stderr
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	watchdog := time.AfterFunc(time.Minute, func() { _ = p.Process.Kill() })
	t.Cleanup(func() { watchdog.Stop() })
	return p
}

// exchange sends text, leaves the pipe open, and expects a line back.
func (p *process) exchange(text, want string) {
	p.t.Helper()
	fmt.Fprint(p.stdin, text)
	if got, err := p.lines.ReadString('\n'); got != want {
		p.t.Fatalf("after %q: got %q, %v; want %q", text, got, err, want)
	}
}

func (p *process) ends(status int) {
	p.t.Helper()
	if err := p.Wait(); p.ProcessState.ExitCode() != status {
		p.t.Fatalf("%v: %v; want status %d\n%s", p.Args, err, status, &p.stderr)
	}
}

func run(t *testing.T, status int, stdin string, args ...string) string {
	t.Helper()
	p := start(t, args...)
	fmt.Fprint(p.stdin, stdin)
	p.stdin.Close()
	out, _ := io.ReadAll(p.lines)
	p.ends(status)
	return string(out)
}

func TestStreamsBesideEachOther(t *testing.T) {
	store := t.TempDir()
	dedup := start(t, "dedup", store, "seen")
	dedup.exchange("a\na\n", "a\n")
	dedup.exchange("a\nb\n", "b\n")

	check := start(t, "check", store, "seen")
	check.exchange("z\na\n", "a\n")
	run(t, 0, "d\n", "add", store, "seen") // dedup, as the store's writer, makes this change
	dedup.exchange("d\ne\n", "e\n")
	waiting := start(t, "add", store, "seen", "--wait", "1m")
	fmt.Fprintln(waiting.stdin, "c")
	waiting.stdin.Close()

	dedup.stdin.Close()
	dedup.ends(0)
	waiting.ends(0)
	check.exchange("c\n", "c\n")
	check.stdin.Close()
	check.ends(0)
}

func TestDedupWaitsForTheCommandsThatItServes(t *testing.T) {
	store := t.TempDir()
	first := start(t, "dedup", store, "seen")
	first.exchange("a\n", "a\n")
	second := start(t, "dedup", store, "seen")
	second.exchange("a\nb\n", "b\n")
	first.stdin.Close()
	time.Sleep(200 * time.Millisecond) // in which the first would end
	second.exchange("b\nc\n", "c\n")
	second.stdin.Close()
	second.ends(0)
	first.ends(0)
	if got := run(t, 0, "c\nd\n", "check", store, "seen"); got != "c\n" {
		t.Errorf("check printed %q", got)
	}
}

func TestDedupsIntoFilesTakeTurnsBesideAWriter(t *testing.T) {
	store, outputs := t.TempDir(), []string{filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")}
	writer := start(t, "dedup", store, "seen")
	writer.exchange("a\n", "a\n")
	first, second := start(t, "dedup", store, "seen", "-o", outputs[0]), start(t, "dedup", store, "seen", "-o", outputs[1])
	fmt.Fprint(first.stdin, "a\nb\n")
	fmt.Fprint(second.stdin, "a\nb\n")
	time.Sleep(200 * time.Millisecond) // in which both would judge their lines
	first.stdin.Close()
	second.stdin.Close()
	first.ends(0)
	second.ends(0)
	var passed []byte
	for _, path := range outputs {
		lines, err := os.ReadFile(path)
		noError(t, err)
		passed = append(passed, lines...)
	}
	if string(passed) != "b\n" {
		t.Errorf("the two files have %q", passed)
	}
	writer.exchange("b\nc\n", "c\n")
	writer.stdin.Close()
	writer.ends(0)
}

func TestCreateSparesAFilterThatIsMadeMeanwhile(t *testing.T) {
	store := t.TempDir()
	writer := start(t, "dedup", store, "seen")
	writer.exchange("a\n", "a\n")
	slow := start(t, "create", store, "list", "-")
	time.Sleep(300 * time.Millisecond) // in which it finds the name free, and waits for keys to choose their type
	run(t, 0, "alice\n", "create", store, "list", "-")
	fmt.Fprintln(slow.stdin, "bob")
	slow.stdin.Close()
	slow.ends(2)
	if got := run(t, 0, "alice\nbob\n", "check", store, "list"); got != "alice\n" {
		t.Errorf("the list has %q", got)
	}
	writer.stdin.Close()
	writer.ends(0)
}

func TestDedupPrintsAnExpiredLineAgain(t *testing.T) {
	dedup := start(t, "dedup", t.TempDir(), "seen", "--ttl", "20ms")
	for round := range 3 {
		dedup.exchange("a\n", "a\n")
		// A line is recorded before the next is printed, and has expired 30 ms later.
		dedup.exchange(fmt.Sprintln(round), fmt.Sprintln(round))
		time.Sleep(40 * time.Millisecond)
	}
	dedup.stdin.Close()
	dedup.ends(0)
}

func TestClosedPipeIsQuietAndRecordsNothing(t *testing.T) {
	store := t.TempDir()
	dedup := start(t, "dedup", store, "seen")
	dedup.exchange("a\n", "a\n")
	dedup.stdout.Close()
	fmt.Fprintln(dedup.stdin, "b")
	dedup.ends(0)
	if got := run(t, 0, "a\nb\n", "check", store, "seen"); got != "a\n" || dedup.stderr.Len() > 0 {
		t.Errorf("recorded %q and said %q", got, &dedup.stderr)
	}
}

func TestDedupRecordsOnlyWhatLeftThePipe(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells a pipe's writer what was read")
	}
	for _, lines := range []int{3000, 100_000} { // less than a pipe holds, and more
		store, path := t.TempDir(), filepath.Join(t.TempDir(), "keys")
		if err := os.WriteFile(path, numbers(1, lines), 0o600); err != nil {
			t.Fatal(err)
		}
		dedup := start(t, "dedup", store, "seen", path)
		if _, err := io.ReadFull(dedup.stdout, make([]byte, len(numbers(1, 10))+1)); err != nil {
			t.Fatal(err)
		}
		dedup.stdout.Close()
		dedup.ends(0)
		if got := run(t, 0, "", "dedup", store, "seen", path); got != string(numbers(11, lines)) {
			t.Errorf("of %d lines, the next run printed %d bytes, from %.20q", lines, len(got), got)
		}
	}
}

func TestOutputIsNotReadAgain(t *testing.T) {
	store, path := t.TempDir(), filepath.Join(t.TempDir(), "keys")
	run(t, 0, "a\n", "create", store, "f", "-")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for _, verb := range []string{"check", "dedup"} {
		var said strings.Builder
		cmd := exec.CommandContext(t.Context(), "filterstore", verb, store, "f", path)
		cmd.Stdout, cmd.Stderr = file, &said
		if err := cmd.Run(); err == nil || !strings.Contains(said.String(), "also the standard output") {
			t.Errorf("%s: %v, %q", verb, err, &said)
		}
	}
}

func TestReplaceDoesNotChangeTheKeyTypeInSilence(t *testing.T) {
	store := t.TempDir()
	run(t, 0, "a\n", "dedup", store, "f", "--keys", "caseless")
	run(t, 0, "b\n", "add", store, "f")
	journals, _ := filepath.Glob(filepath.Join(store, "*", "*.log"))
	if len(journals) == 0 || os.Truncate(journals[0], 3) != nil {
		t.Fatalf("cannot damage a journal among %v", journals)
	}
	p := start(t, "import", store, "f", "--replace")
	if p.ends(2); !strings.Contains(p.stderr.String(), ".log is damaged") || !strings.Contains(p.stderr.String(), "'drop' it") {
		t.Errorf("an import over the damaged filter said %q", &p.stderr)
	}
	p = start(t, "create", store, "f", "-", "--replace", "--quiet")
	fmt.Fprintln(p.stdin, "a")
	p.stdin.Close()
	p.ends(0)
	if info := run(t, 0, "", "info", store, "f"); strings.Contains(info, "caseless") == strings.Contains(p.stderr.String(), "--keys") {
		t.Errorf("said %q of\n%s", &p.stderr, info)
	}
}

// With this budget, each long line is a batch that the reader waits for.
func TestLongLinesAmongShortOnes(t *testing.T) {
	store, path := t.TempDir(), filepath.Join(t.TempDir(), "keys")
	var text []byte
	for i := range 12 {
		text = fmt.Appendf(text, "%s%d\n%s", strings.Repeat("x", 1<<20), i, numbers(1, i%3*30_000))
	}
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, 0, "", "create", store, "f", path, "--memory", "4MiB")
	if got := run(t, 0, "", "check", store, "f", path, "--memory", "4MiB"); got != string(text) {
		t.Errorf("got %d bytes; want the %d that went in", len(got), len(text))
	}
}

func TestInterruptLeavesNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send Ctrl-C to one process")
	}
	store, results := t.TempDir(), t.TempDir()
	run(t, 0, "a\n", "create", store, "kept", "-")
	for _, args := range [][]string{
		{"create", store, "new", "-"},
		{"add", store, "kept"},
		{"check", store, "kept", "--absent", "--output", results + "/out"},
		{"check", store, "kept", "--absent"}, // into a pipe that nobody reads
	} {
		p := start(t, args...)
		// More than a pipe holds, so the command is at work when the write returns.
		_, err := p.stdin.Write(numbers(1, 50_000))
		if err := errors.Join(err, p.Process.Signal(os.Interrupt)); err != nil {
			t.Fatal(err)
		}
		p.ends(130)
	}
	run(t, 2, "", "info", store, "new")
	if got := run(t, 0, "a\n1\n2\n", "check", store, "kept"); got != "a\n" {
		t.Errorf("the filter holds %q", got)
	}
	if left, _ := os.ReadDir(results); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// Repeats lie at every distance, so some fall in batches that are looked up before the first is recorded.
func TestDedupFindsRepeatsOfBatchesUnderWay(t *testing.T) {
	random, path := rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "keys")
	var text, want []byte
	for n := 1; n <= 300_000; n++ {
		line := numbers(n, n)
		repeat := n - random.IntN(n)>>random.IntN(18)
		text, want = append(append(text, line...), numbers(repeat, repeat)...), append(want, line...)
	}
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, keys := range []string{"bytes", "int"} {
		if got := run(t, 0, "", "dedup", t.TempDir(), "f", path, "--keys", keys); got != string(want) {
			t.Errorf("%s keys: got %d bytes; want %d", keys, len(got), len(want))
		}
	}
}
