package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/filterstore/filterstore/internal/codec/bloom"
)

// kernelRows measures rows of the base case again, in child processes that use other kernels.
func (x *fixture) kernelRows() {
	for _, row := range []struct {
		name    string
		measure func() result
		target  float64 // for plain Go
	}{
		{"has", x.timeHas, 0},
		{"hasbatch-1000-1core", func() result { return x.timeHasBatch(batchSize, 1) }, x.target(1/2.5, 1/2.5)},
		{"loader", func() result { return x.timeKeys((*subject).load) }, 0},
	} {
		best := sync.OnceValue(func() peer { return peer{name: bloom.Kernel(), value: row.measure().value} })
		x.row("kernel=avx2/"+row.name, func() result {
			if bloom.Kernel() != "AVX-512" {
				skip("the other rows use the " + bloom.Kernel() + " kernel")
			}
			const noAVX512 = "cpu.avx512=off,cpu.avx512f=off,cpu.avx512bw=off,cpu.avx512cd=off,cpu.avx512dq=off,cpu.avx512vl=off"
			return x.inChild(must(os.Executable()), noAVX512, row.name).beside(best())
		})
		x.row("kernel=purego/"+row.name, func() result {
			return x.inChild(x.build("tools/bench", "-tags", "purego"), "", row.name).beside(best().atLeast(row.target))
		})
	}
}

// inChild has another bench process measure one of the fixture's rows.
func (x *fixture) inChild(program, godebug, row string) result {
	tsv := filepath.Join(x.scratch, "child.tsv")
	cmd := exec.Command(program, "-peers=false", "-dir", x.scratch, "-tsv", tsv, "-time", patience.String(),
		"-huge", x.huge.String(), "-sizes", x.n.String(), "-run", "^"+regexp.QuoteMeta(x.prefix+row)+"$")
	cmd.Env = append(os.Environ(), "GODEBUG="+godebug)
	printed, _ := output(cmd)
	_, kernel, _ := strings.Cut(printed, ", ")
	kernel, _, _ = strings.Cut(kernel, ";")
	record := readTable(tsv)[0]
	return result{value: must(strconv.ParseFloat(record[columnOurs], 64)), unit: record[columnUnit], note: kernel}
}
