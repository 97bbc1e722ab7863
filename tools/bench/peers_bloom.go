package main

import (
	"math"
	"math/rand/v2"
	"sort"
	"sync"
	"time"

	classic "github.com/bits-and-blooms/bloom/v3"
	parquet "github.com/parquet-go/parquet-go/bloom"
)

const (
	classicName = "bits-and-blooms"
	parquetName = "parquet-go"

	// classicSample is the most keys that bits-and-blooms is timed adding.
	classicSample = 4_000_000
)

// bloomPeers measures the other Bloom filters, each figure once.
type bloomPeers struct {
	classicSize, classicTest, classicAdd, classicTestOrAdd func() peer
	parquetSize, parquetCheck, parquetInsertBulk           func() peer
}

// once returns a peer's figure, measured when it is first asked for.
func (b *bench) once(name string, measure func() result) func() peer {
	if !b.peers {
		return noPeer
	}
	return sync.OnceValue(func() peer { return measure().as(name) })
}

func noPeer() peer { return peer{} }

func (b *bench) newBloomPeers(w *workload, rate float64) *bloomPeers {
	peers := &bloomPeers{parquetSize: noPeer, parquetCheck: noPeer, parquetInsertBulk: noPeer}
	peers.classicSize = b.once(classicName, func() result {
		bits, _ := classic.EstimateParameters(uint(w.n), rate)
		return result{value: float64(bits) / float64(w.n)}
	})
	peers.classicTest = b.once(classicName, func() result {
		f, p := filledClassic(w, rate), w.probes()
		return p.time(func() {
			answers := p.answers
			for i, key := range p.keys {
				answers[i] = f.Test(key)
			}
		})
	})
	peers.classicAdd = b.once(classicName, func() result { return timeClassicFill(w, rate, classicAdd) })
	peers.classicTestOrAdd = b.once(classicName, func() result {
		return timeClassicFill(w, rate, func(f *classic.BloomFilter, keys keyList) {
			for i := range keys.len() {
				f.TestOrAdd(keys.at(i))
			}
		})
	})

	bits := parquetBits(rate)
	if bits*float64(w.n)/8 > 2e9 {
		return peers
	}
	var split parquet.SplitBlockFilter
	peers.parquetSize = b.once(parquetName, func() result { return result{value: bits} })
	peers.parquetInsertBulk = b.once(parquetName, func() result {
		keys := w.keys()
		split = make(parquet.SplitBlockFilter, int(math.Ceil(bits*float64(w.n)/256)))
		return result{value: median(keys.len(), func() time.Duration {
			split.Reset()
			return timed(func() { parquetInsertBulk(split, keys) })
		})}
	})
	peers.parquetCheck = b.once(parquetName, func() result {
		peers.parquetInsertBulk()
		f, p := split, w.probes()
		return p.time(func() {
			answers := p.answers
			for i, key := range p.keys {
				answers[i] = f.Check(parquet.XXH64{}.Sum64(key))
			}
		})
	})
	return peers
}

func classicAdd(f *classic.BloomFilter, keys keyList) {
	for i := range keys.len() {
		f.Add(keys.at(i))
	}
}

// timeClassicFill times a sample of the keys going into a filter of full size.
func timeClassicFill(w *workload, rate float64, fill func(*classic.BloomFilter, keyList)) result {
	f := classic.NewWithEstimates(uint(w.n), rate)
	keys := w.firstKeys(min(w.n, classicSample))
	return result{value: median(keys.len(), func() time.Duration {
		f.ClearAll() // also takes the page faults out of the timing
		return timed(func() { fill(f, keys) })
	})}
}

// filledClassic returns a full filter. In a large one, random bits stand for
// the keys that are never looked up.
func filledClassic(w *workload, rate float64) *classic.BloomFilter {
	f := classic.NewWithEstimates(uint(w.n), rate)
	if w.n <= classicSample {
		classicAdd(f, w.keys())
		return f
	}
	p, others := w.probes(), float64(w.n)
	for i, key := range p.keys {
		if p.present[i] && !f.TestOrAdd(key) {
			others--
		}
	}
	// Each binary digit of the density, lowest first, ORs or ANDs in a random word.
	const precision = 8
	density := int(math.Round(-math.Expm1(-float64(f.K())*others/float64(f.Cap())) * (1 << precision)))
	words, random := f.BitSet().Words(), rand.NewPCG(3, 4)
	for i := range words {
		var word uint64
		for digit := range precision {
			if density>>digit&1 == 1 {
				word |= random.Uint64()
			} else {
				word &= random.Uint64()
			}
		}
		words[i] |= word
	}
	return f
}

func parquetInsertBulk(f parquet.SplitBlockFilter, keys keyList) {
	buffer := make([]uint64, batchSize)
	for from, n := 0, keys.len(); from < n; from += batchSize {
		hashes := buffer[:min(batchSize, n-from)]
		for i := range hashes {
			hashes[i] = parquet.XXH64{}.Sum64(keys.at(from + i))
		}
		f.InsertBulk(hashes)
	}
}

// parquetBits returns the bits a key, to a tenth, with which a split-block
// filter has a rate. The keys in a block of 256 bits are Poisson-distributed,
// and each sets one bit in each of eight words.
func parquetBits(rate float64) float64 {
	return float64(sort.Search(1e5, func(tenths int) bool {
		mean := 2560 / float64(tenths)
		sum, chance := 0.0, math.Exp(-mean)
		for keys := 1.0; keys < 300; keys++ {
			chance *= mean / keys
			sum += chance * math.Pow(1-math.Pow(31.0/32, keys), 8)
		}
		return tenths >= 20 && sum <= rate
	})) / 10
}
