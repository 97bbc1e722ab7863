package main

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/filterstore/filterstore"
)

// jobVariable is the environment variable in which a child process finds its job.
const jobVariable = "FILTERSTORE_BENCH_JOB"

type task int

const (
	taskLoad task = iota
	taskStream
	taskReopen
	taskMerge
	taskPebble
	taskMany
)

// job is work for a child process, whose memory and writes are counted apart from the benchmark's.
type job struct {
	Task     task
	Dir      string
	N        count
	Config   filterstore.Config
	Memory   int64 // the budget of a load; 0 is the default
	IfNew    bool  // a stream asks of each key whether it is new
	Lookups  bool  // a stream has lookups beside it
	Patience time.Duration
}

// findings is what a child has measured itself. Each task sets the fields that apply to it.
type findings struct {
	Spent   time.Duration // on the task's main step
	Stats   filterstore.Stats
	Batches []time.Duration // of the lookups beside a stream
	Heap    int64
	Held    holdings
	IdleCPU float64 // as a share of one core
}

// runChild runs a job in a new process.
func (b *bench) runChild(j job) (found findings, u usage) {
	j.Patience = patience
	var printed strings.Builder
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), jobVariable+"="+string(must(json.Marshal(j))))
	cmd.Stdout = &printed
	u = executeOn(cmd, b.scratch)
	check(json.Unmarshal([]byte(printed.String()), &found))
	return found, u
}

// runJob is the child's side of runChild.
func runJob(encoded string, out io.Writer) {
	var j job
	check(json.Unmarshal([]byte(encoded), &j))
	patience = j.Patience
	defer useCores(2)()
	var found findings
	switch j.Task {
	case taskLoad:
		runLoad(j)
	case taskStream:
		found = runStream(j)
	case taskReopen:
		found = runReopen(j)
	case taskMerge:
		runMerge(j)
	case taskPebble:
		found = runPebble(j)
	case taskMany:
		found = runMany(j)
	}
	check(json.NewEncoder(out).Encode(found))
}
