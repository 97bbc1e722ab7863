package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/FastFilter/xorfilter"
	"github.com/cespare/xxhash/v2"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/examples/phones/mobile"
)

const fuseName = "binary fuse"

func staticConfig(rate float64) filterstore.Config {
	return filterstore.Config{Kind: filterstore.Static, FPRate: rate}
}

func (b *bench) staticRows(n count) {
	w := newWorkload(n, mobile.Span, digits)
	target := func(limit float64) float64 { return w.targetAt(limit, 100e6) }
	fuse8 := newFusePeers[uint8](b, w)
	for _, variant := range []struct {
		name       string
		rate, bits float64 // bits is the target
		fuse       fusePeers
	}{
		{"0.0039", 1.0 / 256, 8.3, fuse8},
		{"0.01", baseRate, 7.3, fuse8},
		{"1e-6", 1e-6, 21, newFusePeers[uint32](b, w)},
	} {
		fuse := variant.fuse
		x := b.loaded(fmt.Sprintf("static/%v/rate=%s", n, variant.name), w, staticConfig(variant.rate))
		x.row("size", func() result { return x.size().atMost(target(variant.bits)).beside(fuse.size()) })
		x.row("has", func() result { return x.timeHas().beside(fuse.contains()) })
		x.row("hasbatch-1000-1core", func() result { return x.timeHasBatch(batchSize, 1).atMost(target(20)).beside(fuse.contains()) })
		x.row("loader", func() result { return x.timeKeys((*subject).load).atMost(target(45)).beside(fuse.build()) })
		if variant.rate == baseRate {
			x.row("loader-peak-rss", func() result {
				dir := filepath.Join(b.scratch, "loading")
				defer os.RemoveAll(dir)
				_, u := b.runChild(job{Task: taskLoad, Dir: dir, N: n, Config: x.cfg})
				return reported(u.peakRSS, result{value: mebibytes(u.peakRSS), unit: "MiB", limit: target(256 + 64)}).beside(fuse.memory())
			})
			x.fileRows()
			x.coldRows()
		}
		x.close()
	}
}

// fusePeers measures a binary fuse filter, which is built once for all its figures.
type fusePeers struct{ build, memory, size, contains func() peer }

func newFusePeers[T xorfilter.Unsigned](b *bench, w *workload) fusePeers {
	var filter *xorfilter.BinaryFuse[T]
	var allocated uint64
	build := sync.OnceValue(func() result {
		keys := w.keys()
		return result{value: median(keys.len(), func() time.Duration {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			spent := timed(func() {
				hashes := make([]uint64, keys.len())
				for i := range hashes {
					hashes[i] = xxhash.Sum64(keys.at(i))
				}
				filter = must(xorfilter.NewBinaryFuse[T](hashes))
			})
			runtime.ReadMemStats(&after)
			allocated = after.TotalAlloc - before.TotalAlloc
			return spent
		})}
	})
	once := func(measure func() result) func() peer {
		return b.once(fuseName, func() result {
			build()
			return measure()
		})
	}
	return fusePeers{
		build:  once(build),
		memory: once(func() result { return result{value: mebibytes(int64(allocated)), note: "allocated"} }),
		size: once(func() result {
			return result{value: 8 * float64(binary.Size(filter.Fingerprints)) / float64(w.n)}
		}),
		contains: once(func() result {
			f, p := filter, w.probes()
			return p.time(func() {
				answers := p.answers
				for i, key := range p.keys {
					answers[i] = f.Contains(xxhash.Sum64(key))
				}
			})
		}),
	}
}
