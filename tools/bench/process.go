package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// sourceDir returns a directory of the checkout from which bench was built.
func sourceDir(path string) string {
	_, file, _, _ := runtime.Caller(0)
	dir := filepath.Join(filepath.Dir(file), "..", "..", path)
	if _, err := os.Stat(dir); err != nil {
		skip("the source of " + path + " is not at hand")
	}
	return dir
}

// installed returns the path of a program, or skips the row.
func installed(name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		skip(name + " is not installed")
	}
	return path
}

// build compiles a program of the checkout, once, and returns its path.
func (b *bench) build(path string, flags ...string) string {
	if b.programs[path] == "" {
		program := must(filepath.Abs(filepath.Join(b.scratch, filepath.Base(path)+".exe")))
		cmd := exec.Command(installed("go"), slices.Concat([]string{"build", "-buildvcs=false", "-o", program}, flags)...)
		cmd.Dir = sourceDir(path)
		execute(cmd)
		b.programs[path] = program
	}
	return b.programs[path]
}

// command prepares a run of the filterstore command.
func (b *bench) command(args ...string) *exec.Cmd {
	return exec.Command(b.build("tools/filterstore"), args...)
}

// usage is what a process cost. Its sizes are in bytes, and 0 where the system does not tell.
type usage struct {
	wall                             time.Duration
	peakRSS, peakDisk, read, written int64
}

// execute runs cmd, which must succeed.
func execute(cmd *exec.Cmd) usage { return executeOn(cmd, "") }

// executeOn is execute, and watches how much the disk under dir fills meanwhile.
func executeOn(cmd *exec.Cmd, dir string) (u usage) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	free, start := freeDisk(dir), time.Now()
	check(cmd.Start())
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	// The peak that the kernel reports at exit includes this process's, so ask while it runs.
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-tick:
			u.peakRSS = max(u.peakRSS, peakRSS(cmd.Process.Pid))
			u.peakDisk = max(u.peakDisk, free-freeDisk(dir))
		case err := <-done:
			u.wall = time.Since(start)
			if err != nil {
				check(fmt.Errorf("%v: %w: %s", cmd, err, strings.TrimSpace(stderr.String())))
			}
			u.read, u.written = diskTraffic(cmd.ProcessState)
			return u
		}
	}
}

// output runs cmd and returns what it printed.
func output(cmd *exec.Cmd) (string, usage) {
	var stdout strings.Builder
	cmd.Stdout = &stdout
	u := execute(cmd)
	return stdout.String(), u
}

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// passThrough runs the Go benchmarks of a package, and prints their lines as they are.
func (b *bench) passThrough(name, path string) {
	b.section(name, func() {
		cmd := exec.Command(installed("go"), "test", "-run", "^$", "-bench", ".", "-benchtime", (5 * patience).String())
		var printed strings.Builder
		cmd.Dir, cmd.Stdout = sourceDir(path), io.MultiWriter(b.out, &printed)
		if execute(cmd); !strings.Contains(printed.String(), "Benchmark") {
			skip(path + " ran no benchmark")
		}
	})
}
