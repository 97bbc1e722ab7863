// Phones loads made-up mobile numbers into a Bloom filter and an Exact filter
// in bounded memory, reopens each, and checks 100,000 numbers against it.
//
//	go run ./examples/phones                 # takes a few seconds
//	go run ./examples/phones -kind all       # a Static filter too
//	go run ./examples/phones -n 5000000000   # takes minutes
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/examples/phones/mobile"
)

const (
	memory = 512 << 20 // the store's budget, however many numbers there are
	checks = 100_000
)

func main() {
	n := flag.Uint64("n", 100_000_000, "how many numbers to load, up to 5000000000")
	kind := flag.String("kind", "both", "bloom, exact, static, both (bloom and exact) or all")
	dir := flag.String("dir", ".", "where to put the store, which is deleted afterwards")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, *dir, *kind, *n)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "phones:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, dir, choice string, n uint64) error {
	kinds := map[string][]filterstore.Kind{
		"bloom":  {filterstore.Bloom},
		"exact":  {filterstore.Exact},
		"static": {filterstore.Static},
		"all":    {filterstore.Bloom, filterstore.Exact, filterstore.Static},
		"both":   {filterstore.Bloom, filterstore.Exact},
	}[choice]
	if kinds == nil {
		return fmt.Errorf("-kind is %q; choose bloom, exact, static, both or all", choice)
	}
	if n < checks || n > 5e9 {
		return fmt.Errorf("-n is %d; choose from %d to 5000000000", n, checks)
	}
	bytesPerNumber := uint64(5) // the filter, and the load's scratch files
	if slices.Contains(kinds, filterstore.Static) {
		bytesPerNumber = 9
	}
	if err := checkDisk(dir, n*bytesPerNumber); err != nil {
		return err
	}

	var trials []*trial
	for _, kind := range kinds {
		// Five of every seven numbers are in use: the first n of the shuffle.
		t := &trial{kind: kind, n: n, numbers: mobile.NewShuffle(n * 7 / 5)}
		if err := t.run(ctx, dir); err != nil {
			return err
		}
		trials = append(trials, t)
	}
	return report(out, trials)
}

// trial is the job done with one kind of filter, and how it went.
type trial struct {
	kind    filterstore.Kind
	n       uint64
	numbers mobile.Shuffle

	loading, opening, checking time.Duration
	misses, falsePositives     int
	disk, peakMemory           uint64
}

func (t *trial) run(ctx context.Context, parent string) error {
	dir, err := os.MkdirTemp(parent, "phones-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	resetPeakMemory()
	start := time.Now()
	if err := t.load(ctx, dir); err != nil {
		return err
	}
	t.loading, t.peakMemory = time.Since(start), peakMemory()
	return t.check(dir)
}

// load creates a store with one filter, fills it, and closes it.
func (t *trial) load(ctx context.Context, dir string) (err error) {
	store, err := filterstore.Open(dir, &filterstore.Options{Memory: memory})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	filter, err := store.CreateFilter("phones", filterstore.Config{Kind: t.kind, Keys: "int", Capacity: t.n})
	if err != nil {
		return err
	}
	loader, err := filter.NewLoader()
	if err != nil {
		return err
	}
	defer loader.Close()

	if err := t.feed(ctx, loader); err != nil {
		return err
	}
	bar := newBar(t.kind, "writing", 1)
	defer bar.Close()
	return loader.CommitContext(filterstore.WithProgress(ctx, func(done, total int64) {
		bar.ChangeMax64(total + 1) // a bar that has been full is not drawn again
		_ = bar.Set64(done)
	}))
}

// feed gives the loader all the numbers, from a goroutine for each core.
func (t *trial) feed(ctx context.Context, loader *filterstore.Loader) error {
	const batchSize = 1 << 14
	bar := newBar(t.kind, "loading", int64(t.n))
	defer bar.Close()

	group, ctx := errgroup.WithContext(ctx)
	workers := uint64(runtime.GOMAXPROCS(0))
	for worker := range workers {
		group.Go(func() error {
			buffer := make([]uint64, batchSize)
			for i := worker * batchSize; i < t.n && ctx.Err() == nil; i += workers * batchSize {
				batch := buffer[:min(batchSize, t.n-i)]
				t.numbers.Fill(batch, i)
				if err := loader.AddUint64Batch(batch); err != nil {
					return err
				}
				_ = bar.Add(len(batch))
			}
			return context.Cause(ctx)
		})
	}
	return group.Wait()
}

// check reopens the store, and looks up as many loaded numbers as absent ones.
func (t *trial) check(dir string) error {
	var batch []uint64
	for i := range uint64(checks / 2) {
		loaded, absent := i*t.n/(checks/2), t.n+i*(t.numbers.Len()-t.n)/(checks/2)
		batch = append(batch, t.numbers.At(loaded), t.numbers.At(absent))
	}

	start := time.Now()
	store, err := filterstore.Open(dir, &filterstore.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer store.Close()
	filter, err := store.Filter("phones")
	if err != nil {
		return err
	}
	t.opening = time.Since(start)

	found, err := filter.HasUint64Batch(nil, batch)
	if err != nil {
		return err
	}
	t.checking = time.Since(start) - t.opening

	for i := 0; i < len(found); i += 2 {
		if !found[i] {
			t.misses++
		}
		if found[i+1] {
			t.falsePositives++
		}
	}
	stats, err := filter.Stats()
	t.disk = uint64(stats.Bytes)
	return err
}
