package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

const boostName = "Boost.Bloom"

// boostFigures is what boost/bloom.cpp has measured.
type boostFigures struct{ size, insert, single, bulk peer }

// boostRows puts the base case beside Boost.Bloom. They are rows of their own, so that they can be skipped.
func (x *fixture) boostRows() {
	boost := sync.OnceValue(x.runBoost)
	x.row("boost/size", func() result {
		theirs := boost().size
		return x.size().beside(theirs)
	})
	x.row("boost/has", func() result {
		theirs := boost().single
		return x.timeHas().beside(theirs)
	})
	x.row("boost/hasbatch-1000-1core", func() result {
		theirs := boost().bulk.atLeast(x.target(1.2, 2))
		return x.timeHasBatch(batchSize, 1).beside(theirs)
	})
	x.row("boost/loader", func() result {
		theirs := boost().insert
		return x.timeKeys((*subject).load).beside(theirs)
	})
}

func (x *fixture) runBoost() boostFigures {
	if !x.peers {
		skip("peers are turned off")
	}
	program := x.buildBoost()
	keys, p := x.keys(), x.probes()
	cmd := exec.Command(program, fmt.Sprint(keys.len()), fmt.Sprint(len(p.keys)), fmt.Sprint(keys.width), fmt.Sprint(x.cfg.FPRate))
	cmd.Stdin = io.MultiReader(bytes.NewReader(keys.bytes), bytes.NewReader(bytes.Join(p.keys, nil)))
	printed, _ := output(cmd)

	named := peer{name: boostName}
	f := boostFigures{named, named, named, named}
	var answers string
	must(fmt.Sscan(printed, &f.size.value, &f.insert.value, &f.single.value, &f.bulk.value, &answers))
	for i := range p.answers {
		p.answers[i] = answers[i] == '1'
	}
	f.single.note = describeRate(p.rate())
	f.bulk.note = f.single.note
	return f
}

// buildBoost compiles the C++ program, once, and returns its path.
func (b *bench) buildBoost() string {
	const path = "tools/bench/boost"
	if b.programs[path] != "" {
		return b.programs[path]
	}
	compile := func(args ...string) *exec.Cmd {
		if root := os.Getenv("BOOST_ROOT"); root != "" {
			args = append(args, "-I", filepath.Join(root, "include"))
		}
		return exec.Command(installed("g++"), args...)
	}
	probe := compile("-fsyntax-only", "-x", "c++", "-")
	probe.Stdin = strings.NewReader("#include <boost/version.hpp>\nstatic_assert(BOOST_VERSION >= 109000);\n")
	if probe.Run() != nil {
		skip("g++ finds no headers of Boost 1.90 or later; set BOOST_ROOT")
	}
	program := must(filepath.Abs(filepath.Join(b.scratch, "boost.exe")))
	execute(compile("-std=c++20", "-O3", "-march=native", "-DNDEBUG", "-o", program, filepath.Join(sourceDir(path), "bloom.cpp")))
	b.programs[path] = program
	return program
}
