package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/filterstore/filterstore/internal/codec/bloom"
)

// bench is one run of the table.
type bench struct {
	*table
	dir     string // outlives the run, and keeps the huge stores
	scratch string // inside dir; removed at the end
	sizes   []count
	huge    count
	lines   count
	filters count
	peers   bool
	tight   bool // the process runs under a memory limit

	programs map[string]string  // the path of each program that was built
	pebbles  map[job]streamCost // what each stream into Pebble cost
}

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) (err error) {
	defer catch(&err)
	if encoded := os.Getenv(jobVariable); encoded != "" {
		runJob(encoded, out)
		return nil
	}
	if len(args) > 0 && args[0] == "chart" {
		return chart(args[1:], out)
	}
	b := &bench{
		table: &table{out: out}, sizes: []count{10e3, 1e6, 200e6}, huge: 1e9, lines: 50e6, filters: 250e3,
		programs: map[string]string{}, pebbles: map[job]streamCost{},
	}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.Func("run", "measure only the rows whose names match this `regexp`", func(s string) (err error) {
		b.pattern, err = regexp.Compile(s)
		return err
	})
	flags.Func("sizes", "`numbers` of keys, such as 1M,5G (default 10K,1M,200M)", b.setSizes)
	flags.Var(&b.huge, "huge", "from this `size` on, measure the out-of-memory rows in place of the others")
	flags.Var(&b.lines, "lines", "`number` of lines in the command rows")
	flags.Var(&b.filters, "filters", "`number` of filters in the rows \"many\"; a 50th of them are followed, and a 125th restarted")
	flags.StringVar(&b.dir, "dir", "", "work in this `directory`, and keep huge stores there for the next run (default: a temporary one)")
	flags.BoolVar(&b.peers, "peers", true, "measure the peer libraries too")
	flags.BoolVar(&b.tight, "tight", false, "say that the process is limited to a sixth of the huge filter's size, for the row of that name")
	flags.BoolVar(&b.list, "list", false, "print the names of the rows, and measure nothing")
	flags.DurationVar(&patience, "time", patience, "repeat a short measurement for about this long")
	tsv := flags.String("tsv", "", "also write the table to this `file`, tab-separated")
	profile := flags.String("cpuprofile", "", "write a CPU profile to this `file`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	}

	if b.dir != "" {
		check(os.MkdirAll(b.dir, 0o755))
	}
	b.scratch = must(os.MkdirTemp(b.dir, "bench-"))
	defer os.RemoveAll(b.scratch)
	defer removeOnInterrupt(b.scratch)()
	if b.dir == "" {
		b.dir = b.scratch
	}
	if *tsv != "" {
		file := must(os.Create(*tsv))
		defer file.Close()
		b.copyTo(file)
	}
	if *profile != "" {
		file := must(os.Create(*profile))
		defer file.Close()
		check(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	defer useCores(2)()
	fmt.Fprintf(out, "# %s %s/%s, %s kernel; times are for one key; a ratio is the peer's figure over ours\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, bloom.Kernel())
	b.allRows()
	return b.finish()
}

// removeOnInterrupt makes Ctrl-C remove dir and exit, until stop is called.
func removeOnInterrupt(dir string) (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		if <-signals != nil {
			os.RemoveAll(dir)
			os.Exit(1)
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}

func (b *bench) allRows() {
	for _, n := range b.sizesUpTo(b.huge) {
		b.bloomRows(n)
	}
	for _, n := range b.sizesUpTo(1e6) {
		b.keyRows(n)
	}
	for _, n := range b.sizesUpTo(50e6) {
		b.exactRows(n)
	}
	for _, n := range b.sizesUpTo(100e6) {
		b.countingRows(n)
		b.staticRows(n)
	}
	for _, n := range b.sizes {
		if n >= b.huge {
			b.hugeRows(n)
		}
	}
	for _, n := range b.sizes {
		b.wholeStreamRows(n)
		b.commandAddRows(n)
		b.guestRows(n)
	}
	for _, n := range b.sizesUpTo(b.huge) {
		b.dedupRow(n)
		b.maddRow(n)
	}
	b.manyRows(b.filters)
	b.followerRow(b.filters / 50)
	b.restartRow(max(b.filters/125, 1))
	b.commandRows()
	b.duckRows()
	b.passThrough("server", "resp")
	b.passThrough("redis", "redisfilter")
}

// sizesUpTo returns the sizes that are not huge, each cut down to limit, once each.
func (b *bench) sizesUpTo(limit count) (sizes []count) {
	seen := map[count]bool{}
	for _, n := range b.sizes {
		if cut := min(n, limit); n < b.huge && !seen[cut] {
			seen[cut] = true
			sizes = append(sizes, cut)
		}
	}
	return sizes
}

func (b *bench) setSizes(list string) error {
	b.sizes = nil
	for text := range strings.SplitSeq(list, ",") {
		var n count
		if err := n.Set(text); err != nil {
			return err
		}
		b.sizes = append(b.sizes, n)
	}
	return nil
}

// count is a number of keys, written as 10K, 200M or 5G.
type count uint64

func (n *count) Set(text string) error {
	value, err := humanize.ParseBytes(text)
	if err != nil || value < 100 || value > 5e9 {
		return fmt.Errorf("%q is not a number from 100 to 5G", text)
	}
	*n = count(value)
	return nil
}

func (n count) String() string {
	value, prefix := humanize.ComputeSI(float64(n))
	return humanize.Ftoa(value) + strings.ToUpper(prefix)
}
