package main

import (
	"math"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	cuckoo "github.com/seiflotfy/cuckoofilter"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/examples/phones/mobile"
)

// sortedTarget returns ratio at the sizes where Exact and Counting have targets.
func (w *workload) sortedTarget(ratio float64) float64 {
	return w.targetAt(ratio, 1e6, 50e6, 100e6)
}

// denseSpan is the range of which n numbers are five in seven.
func denseSpan(n count) uint64 { return uint64(n) * 7 / 5 }

var exactConfig = filterstore.Config{Kind: filterstore.Exact}

func (b *bench) exactRows(n count) {
	for _, data := range []struct {
		name                      string
		span                      uint64
		size, single, batch, load float64 // targets
	}{
		{"dense", denseSpan(n), 1 / 1.02, 2, 5, 5},
		{"random", mobile.Span, 1 / 0.6, 2.5, 7, 20},
	} {
		w := newWorkload(n, data.span, digits)
		w.exact = true
		numbers := sync.OnceValue(func() []uint64 {
			numbers := make([]uint64, n)
			w.shuffle.Fill(numbers, 0)
			return numbers
		})
		load := func(s *subject) {
			s.loadHalves(n, func(loader *filterstore.Loader, from, to count) {
				check(loader.AddUint64Batch(numbers()[from:to]))
			})
		}

		var bitmap *roaring64.Bitmap
		peerLoad := b.once("roaring", func() result {
			numbers := numbers()
			return result{value: median(len(numbers), func() time.Duration {
				bitmap = roaring64.New()
				return timed(func() { bitmap.AddMany(numbers) })
			})}
		})
		peerSize := b.once("roaring", func() result {
			peerLoad()
			return result{value: 8 * float64(bitmap.GetSerializedSizeInBytes()) / float64(n)}
		})
		peerContains := b.once("roaring", func() result {
			peerLoad()
			bitmap, p := bitmap, w.probes()
			return p.time(func() {
				answers := p.answers
				for i, number := range p.numbers {
					answers[i] = bitmap.Contains(number)
				}
			})
		})

		x := b.newFixture("exact/"+n.String()+"/"+data.name, w, exactConfig, load)
		x.row("size", func() result { return x.size().beside(peerSize().atLeast(w.sortedTarget(data.size))) })
		x.row("has", func() result { return x.timeHasUint64().beside(peerContains().atLeast(w.sortedTarget(data.single))) })
		x.row("hasbatch-1000-1core", func() result {
			return x.timeHasUint64Batch().beside(peerContains().atLeast(w.sortedTarget(data.batch)))
		})
		x.row("loader", func() result {
			numbers()
			return x.timeFill(load).beside(peerLoad().atLeast(w.sortedTarget(data.load)))
		})
		x.close()
	}
}

func (b *bench) countingRows(n count) {
	w := newWorkload(n, mobile.Span, digits)

	// A cuckoo lookup compares eight slots, each with one of 255 fingerprints,
	// so only empty slots bring its rate down.
	slots := uint(float64(n) * 8 / 255 / baseRate)
	filter := sync.OnceValue(func() *cuckoo.Filter { return cuckoo.NewFilter(slots) })
	peerLoad := b.once("cuckoo", func() result {
		f, keys := filter(), w.keys()
		return result{value: median(keys.len(), func() time.Duration {
			f.Reset()
			return timed(func() {
				for i := range keys.len() {
					f.Insert(keys.at(i))
				}
			})
		})}
	})
	peerSize := b.once("cuckoo", func() result { return result{value: 8 * float64(len(filter().Encode())) / float64(n)} })
	peerLookup := b.once("cuckoo", func() result {
		peerLoad()
		f, p := filter(), w.probes()
		return p.time(func() {
			answers := p.answers
			for i, key := range p.keys {
				answers[i] = f.Lookup(key)
			}
		})
	})

	x := b.loaded("counting/"+n.String(), w, filterstore.Config{Kind: filterstore.Counting, Capacity: uint64(n), FPRate: baseRate})
	defer x.close()
	x.row("size", func() result {
		r := x.size()
		r.limit = w.sortedTarget(math.Log2(1/baseRate) + 2.5)
		return r.beside(peerSize())
	})
	x.row("has", func() result { return x.timeHas().beside(peerLookup()) })
	x.row("hasbatch-1000-1core", func() result {
		return x.timeHasBatch(batchSize, 1).atMost(w.targetAt(20, 100e6)).beside(peerLookup().atLeast(w.sortedTarget(1)))
	})
	x.row("loader", func() result { return x.timeKeys((*subject).load).beside(peerLoad().atLeast(w.sortedTarget(6))) })
}
