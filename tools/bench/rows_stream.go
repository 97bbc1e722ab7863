package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/edsrzf/mmap-go"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/examples/phones/mobile"
	"github.com/filterstore/filterstore/internal/osfs"
)

// nearlyEmpty returns a Bloom filter of capacity n that is a 100th full. It is
// quick to load, has its full size, and takes adds without growing a small new layer.
func (b *bench) nearlyEmpty(prefix string, n count) *fixture {
	return b.loaded(prefix, newWorkload(n/100, mobile.Span, digits), bloomConfig(n, baseRate))
}

// unheld returns n keys that are not in the set.
func (w *workload) unheld(n count) keyList {
	return w.form.keys(int(n), func(i int) uint64 { return w.shuffle.At(uint64(w.n) + uint64(i)) })
}

// streamRows measures a short stream of adds to a huge filter.
func (b *bench) streamRows(huge *workload) {
	x, streamed := b.nearlyEmpty("bloom/"+huge.n.String(), huge.n), huge.n/25
	defer x.close()

	x.row("add-1000-written", func() result {
		s, keys := x.built(), x.unheld(1000)
		before := bytesWritten()
		for i := range keys.len() {
			check(s.Add(keys.at(i)))
		}
		check(s.Sync())
		written := bytesWritten() - before
		return reported(written, result{value: float64(written) / 1024, unit: "KiB", limit: 1024, note: "in all, with a Sync"})
	})

	stream := sync.OnceValues(func() (time.Duration, waits) {
		s, keys, p := x.built(), x.unheld(streamed), x.probes()
		s.hasBatch(p, batchSize)
		return s.addBesideLookups(keys, p)
	})
	x.row("stream-addbatch", func() result {
		spent, _ := stream()
		stats := must(x.built().Stats())
		r := result{value: float64(spent) / float64(streamed), unit: "ns"}
		r.note = fmt.Sprintf("%v keys, %d merges, %d stalls", streamed, stats.Merges, stats.Stalls)
		return r.beside(b.once("writable mapping", func() result {
			size := must(filterstore.Plan(x.cfg)).Bytes
			return result{value: timeWritableMapping(filepath.Join(b.scratch, "mapped"), size, x.keys())}
		})().atLeast(huge.hugeTarget(10)))
	})
	x.row("stream-has-p99.9", func() result {
		_, w := stream()
		slices.Sort(w.all)
		slices.Sort(w.inMemory)
		tail := func(sorted []time.Duration) float64 { return float64(sorted[len(sorted)*999/1000]) / 1e3 }
		return result{
			value: tail(w.all), unit: "us", limit: huge.hugeTarget(50),
			note: fmt.Sprintf("of %d; median %v, longest %v; %.1f us without the %d that found their page evicted",
				len(w.all), w.all[len(w.all)/2], w.all[len(w.all)-1], tail(w.inMemory), len(w.all)-len(w.inMemory)),
		}
	})
}

// waits is the times of lookups, and of those among them during which no page fault waited for the disk.
type waits struct{ all, inMemory []time.Duration }

// addBesideLookups times the adds of keys, and each lookup that another goroutine makes meanwhile.
func (s *subject) addBesideLookups(keys keyList, p *probes) (spent time.Duration, w waits) {
	stop := inBackground(func(ctx context.Context) {
		for i := 0; len(w.inMemory) == 0 || ctx.Err() == nil; i = (i + 1) % len(p.keys) {
			var found bool
			faults := osfs.DiskFaults()
			wait := timed(func() { found = must(s.Has(p.keys[i])) })
			if w.all = append(w.all, wait); osfs.DiskFaults() == faults {
				w.inMemory = append(w.inMemory, wait)
			}
			if p.present[i] && !found {
				check(errors.New("an added key was not found during the stream"))
			}
			if i%100 == 99 {
				time.Sleep(time.Millisecond) // a steady load, not a whole core
			}
		}
	})
	defer stop()
	spent = timed(func() { s.addBatch(keys) })
	stop()
	return spent, w
}

// timeWritableMapping sets each key's bits, all in one cache line, in a shared
// mapping of a new file. It stops after a few seconds, and flushes.
func timeWritableMapping(path string, size int64, keys keyList) float64 {
	file := must(os.Create(path))
	defer os.Remove(path)
	defer file.Close()
	check(file.Truncate(size))
	mapping := must(mmap.Map(file, mmap.RDWR, 0))
	defer func() { check(mapping.Unmap()) }()

	start, added := time.Now(), 0
	for ; added < keys.len() && (added%256 != 1 || time.Since(start) < 15*patience); added++ {
		hash := xxhash.Sum64(keys.at(added))
		line := mapping[hash%uint64(size/64)*64:]
		for word := range 8 {
			bit := hash >> (16 + 6*word) & 63
			line[8*word+int(bit/8)] |= 1 << (bit % 8)
		}
	}
	check(mapping.Flush())
	return float64(time.Since(start)) / float64(added)
}
