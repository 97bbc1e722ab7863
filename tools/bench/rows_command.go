package main

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/filterstore/filterstore/examples/phones/mobile"
)

// writeLines writes a scratch file, and returns its path.
func (b *bench) writeLines(name, heading string, lines iter.Seq[[]byte]) string {
	file := must(os.Create(filepath.Join(b.scratch, name)))
	defer file.Close()
	putLines(file, heading, lines)
	check(file.Sync()) // so that it is not written out during a timing
	return file.Name()
}

func putLines(to io.Writer, heading string, lines iter.Seq[[]byte]) {
	w := bufio.NewWriterSize(to, 1<<20)
	must(w.WriteString(heading))
	for line := range lines {
		must(w.Write(line))
		check(w.WriteByte('\n'))
	}
	check(w.Flush())
}

// spelled yields the keys of the set in a form, without storing them.
func (w *workload) spelled(f form) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		key := make([]byte, len(f))
		for i := range uint64(w.n) {
			if f.spell(key, w.shuffle.At(i)); !yield(key) {
				return
			}
		}
	}
}

// timeCommand times whole processes, for each of so many lines. Their output is dropped.
func timeCommand(lines count, prepare func() *exec.Cmd) result {
	var u usage
	ns := median(int(lines), func() time.Duration {
		u = execute(prepare())
		return u.wall
	})
	note := fmt.Sprintf("%.2f s in all", ns*float64(lines)/1e9)
	if u.peakRSS > 0 {
		note += fmt.Sprintf(", RSS %.0f MiB", mebibytes(u.peakRSS))
	}
	return result{value: ns, unit: "ns", note: note}
}

// commands is the files and the figures that the command rows share.
type commands struct {
	*bench
	*workload
	file func() string // of all the lines
}

// vacant returns a scratch path at which there is nothing.
func (c *commands) vacant(name string) string {
	path := filepath.Join(c.scratch, name)
	check(os.RemoveAll(path))
	return path
}

// fill times a command that makes a store from all the lines, and checks that
// none is absent. It does so when first asked.
func (c *commands) fill(store, verb string, flags ...string) func() result {
	return sync.OnceValue(func() result {
		r := timeCommand(c.n, func() *exec.Cmd {
			return c.command(slices.Concat([]string{verb, c.vacant(store), filterName, c.file()}, flags)...)
		})
		c.requireAll(store, c.file())
		return r
	})
}

func (c *commands) checkIn(store, file string, flags ...string) *exec.Cmd {
	return c.command(slices.Concat([]string{"check", filepath.Join(c.scratch, store), filterName, file}, flags)...)
}

func (c *commands) requireAll(store, file string, flags ...string) {
	requireFound(c.checkIn(store, file, append(flags, "--count")...), c.n)
}

// requireFound runs a check with --count, which must find so many lines.
func requireFound(cmd *exec.Cmd, lines count) {
	printed, _ := output(cmd)
	if found := must(strconv.ParseUint(strings.TrimSpace(printed), 10, 64)); found != uint64(lines) {
		check(fmt.Errorf("%d of %d lines are found", found, lines))
	}
}

func (c *commands) timeCheck(store, file string, lines count, flags ...string) result {
	return timeCommand(lines, func() *exec.Cmd { return c.checkIn(store, file, flags...) })
}

// timeDCSO times DCSO's command, which reads standard input.
func timeDCSO(file string, lines count, args ...string) result {
	input := must(os.Open(file))
	defer input.Close()
	return timeCommand(lines, func() *exec.Cmd {
		must(input.Seek(0, 0))
		cmd := exec.Command(installed("bloom"), args...)
		cmd.Stdin = input
		return cmd
	})
}

func (b *bench) commandRows() {
	c := &commands{bench: b, workload: newWorkload(b.lines, mobile.Span, digits)}
	c.file = sync.OnceValue(func() string { return b.writeLines("lines.txt", "", c.spelled(digits)) })
	row := func(name string, measure func() result) { b.row(fmt.Sprintf("command/%v/%s", c.n, name), measure) }
	target := func(ratio float64) float64 { return map[count]float64{50e6: ratio}[c.n] }
	capacity, dcsoFile := fmt.Sprint(uint64(c.n)), filepath.Join(b.scratch, "dcso")

	create := c.fill("plain", "create", "--capacity", capacity, "--fp-rate", fmt.Sprint(baseRate))
	dcsoCreate := b.once("DCSO", func() result {
		installed("bloom")
		return timeDCSO(c.file(), c.n, "create", "-n", capacity, "-p", fmt.Sprint(baseRate), dcsoFile)
	})
	dcsoCheck := func(file func() string, lines count) peer {
		dcsoCreate()
		return b.once("DCSO", func() result { return timeDCSO(file(), lines, "check", dcsoFile) })()
	}
	checkAll := sync.OnceValue(func() result {
		create()
		return c.timeCheck("plain", c.file(), c.n)
	})
	within4 := func(name string, plain result) peer {
		return peer{name: name, value: plain.value, target: target(1.0 / 4)}
	}

	row("create-bloom", func() result {
		dcso := dcsoCreate()
		return create().beside(dcso.atLeast(target(20)))
	})
	row("create-exact", func() result {
		sqlite := b.once("sqlite3", c.timeSQLite)()
		return c.fill("exact", "create", "--kind", "exact")().beside(sqlite.atLeast(target(15)))
	})
	row("check-all", func() result {
		dcso := dcsoCheck(c.file, c.n)
		return checkAll().beside(dcso.atLeast(target(30)))
	})
	row("check-100K", func() result {
		p := c.newProbes(coldKeys)
		file := b.writeLines("probes.txt", "", slices.Values(p.keys))
		dcso := dcsoCheck(func() string { return file }, coldKeys)
		create()
		r := c.timeCheck("plain", file, coldKeys)
		printed, _ := output(c.checkIn("plain", file))
		r.note += ", " + describeRate(p.answerFrom(printed))
		return r.beside(dcso.atLeast(target(4)))
	})
	row("check-column", func() result {
		plain := within4("plain check", checkAll())
		file := b.writeLines("table.csv", "name,phone,city\n", c.spelled("Ann,"+digits+",Oslo"))
		defer os.Remove(file)
		c.requireAll("plain", file, "--column", "phone")
		return c.timeCheck("plain", file, c.n, "--column", "phone").beside(plain)
	})
	createPhone := c.fill("phone", "create", "--capacity", capacity, "--fp-rate", fmt.Sprint(baseRate), "--kind", "bloom", "--keys", "phone:CN")
	row("create-phone", func() result { return createPhone().beside(within4("plain create", create())) })
	row("check-phone", func() result {
		createPhone()
		return c.timeCheck("phone", c.file(), c.n).beside(within4("plain check", checkAll()))
	})
	row("dedup", func() result {
		both := result{value: create().value + checkAll().value}
		return c.fill("dedup", "dedup", "--capacity", capacity)().beside(within4("plain create and check", both))
	})
}

// timeSQLite times an import into a table without an index or a journal.
func (c *commands) timeSQLite() result {
	program := installed("sqlite3")
	defer c.vacant("sqlite")
	return timeCommand(c.n, func() *exec.Cmd {
		return exec.Command(program, "-bail", c.vacant("sqlite"),
			"pragma journal_mode=off", "create table t(k integer)", ".import "+strconv.Quote(c.file())+" t")
	})
}
