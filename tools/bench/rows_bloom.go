package main

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/examples/phones/mobile"
)

const baseRate = 0.01

// target returns a row's target, of which there are some at 1M and at 200M keys.
func (w *workload) target(at1M, at200M float64) float64 {
	return map[count]float64{1e6: at1M, 200e6: at200M}[w.n]
}

// targetAt returns a target that holds at the given sizes, and 0 at any other.
func (w *workload) targetAt(target float64, sizes ...count) float64 {
	if slices.Contains(sizes, w.n) {
		return target
	}
	return 0
}

func bloomConfig(n count, rate float64) filterstore.Config {
	return filterstore.Config{Kind: filterstore.Bloom, Capacity: uint64(n), FPRate: rate}
}

// loaded returns a fixture that a loader fills with the workload's keys.
func (b *bench) loaded(prefix string, w *workload, cfg filterstore.Config) *fixture {
	return b.newFixture(prefix, w, cfg, func(s *subject) { s.load(w.keys()) })
}

// bloomRows measures the base case, and the filters that differ from it in one setting.
func (b *bench) bloomRows(n count) {
	w := newWorkload(n, mobile.Span, digits)
	prefix := "bloom/" + n.String()
	peers := b.newBloomPeers(w, baseRate)
	x := b.loaded(prefix, w, bloomConfig(n, baseRate))
	x.sizeRow(peers)
	x.lookupRows(peers)
	x.writeRows(peers)
	x.fileRows()
	x.boostRows()
	x.kernelRows()
	x.coldRows()
	x.close()

	for _, exponent := range []int{-4, -6, -9} {
		rate := math.Pow10(exponent)
		x, peers := b.loaded(fmt.Sprintf("%s/rate=1e%d", prefix, exponent), w, bloomConfig(n, rate)), b.newBloomPeers(w, rate)
		x.sizeRow(peers)
		x.variantRows(peers, "loader", (*subject).load)
	}

	added := func(name string, cfg filterstore.Config, fill func(*subject, keyList)) {
		x := b.newFixture(prefix+"/"+name, w, cfg, func(s *subject) { fill(s, w.keys()) })
		x.row("size", func() result { return x.size().beside(peers.classicSize()) })
		x.variantRows(peers, "addbatch", fill)
	}
	added("grown", bloomConfig(0, baseRate), (*subject).addBatch)
	windowed := bloomConfig(n, baseRate)
	windowed.TTL = 2000 * time.Hour // so that hardly any run meets the end of a half-window
	added("windowed", windowed, func(s *subject, keys keyList) {
		for third := range 3 { // one in each half-window that is kept
			s.ago.Store(int64(time.Duration(2-third) * windowed.TTL / 2))
			s.addBatch(keys.slice(third*keys.len()/3, (third+1)*keys.len()/3))
		}
		// Lookups use the system's clock, as a user's do.
		check(s.store.Close())
		s.store = must(filterstore.Open(s.dir, nil))
		s.Filter = must(s.store.Filter(filterName))
	})
}

func (x *fixture) sizeRow(peers *bloomPeers) {
	x.row("size", func() result {
		return x.size().beside(peers.classicSize().atLeast(x.target(1/1.13, 1/1.13)), peers.parquetSize())
	})
}

func (x *fixture) lookupRows(peers *bloomPeers) {
	has := sync.OnceValue(x.timeHas)
	x.row("has", func() result {
		return has().beside(peers.classicTest().atLeast(x.target(2.4, 2.4)), peers.parquetCheck().atLeast(x.target(1, 0.85)))
	})
	x.row("has-2goroutines", func() result {
		s, p := x.built(), x.probes()
		both := p.time(func() { inHalves(len(p.keys), func(from, to int) { s.has(p, from, to) }) })
		return both.beside(peer{name: "one goroutine", value: has().value, target: x.target(1.9, 1.9)})
	})
	x.row("has-pending", func() result {
		keys, p := x.keys(), x.probes()
		merged := keys.len() - min(keys.len()/20, 2e6)
		s := x.newSubject(x.cfg)
		defer s.discard()
		s.load(keys.slice(0, merged))
		s.addPending(keys.slice(merged, keys.len()))
		r := p.time(func() {
			s.addPending(keys.slice(0, 1)) // the store merges once adds pause
			s.has(p, 0, len(p.keys))
		})
		r.note += fmt.Sprintf(", %v still pending", count(must(s.Stats()).PendingKeys))
		atRest := peer{name: "at rest", value: has().value, target: x.target(0.95, 0)}
		return r.beside(atRest, peers.classicTest().atLeast(x.target(1.5, 1.5)), peers.parquetCheck())
	})
	for _, batch := range []struct {
		name             string
		size, cores      int
		classic, parquet float64
	}{
		{"16-1core", 16, 1, 0, 0},
		{"16-2cores", 16, 2, 0, 0},
		{"1000-1core", 1000, 1, x.target(7, 20), x.target(1.3, 8)},
		{"1000-2cores", 1000, 2, 0, 0},
		{"1M-1core", 1e6, 1, x.target(7, 20), x.target(1.3, 8)},
		{"1M-2cores", 1e6, 2, 0, x.target(0, 14)},
	} {
		x.row("hasbatch-"+batch.name, func() result {
			return x.timeHasBatch(batch.size, batch.cores).
				beside(peers.classicTest().atLeast(batch.classic), peers.parquetCheck().atLeast(batch.parquet))
		})
	}
	x.row("hasuint64", x.timeHasUint64)
	x.row("hasuint64batch-1000-1core", x.timeHasUint64Batch)
}

func (x *fixture) writeRows(peers *bloomPeers) {
	x.row("add", func() result {
		return x.timeKeys((*subject).add).beside(peers.classicAdd().atLeast(x.target(2, 2)))
	})
	x.row("addifnew", func() result {
		return x.timeKeys((*subject).addIfNew).beside(peers.classicTestOrAdd().atLeast(x.targetAt(2, 1e6, 50e6)))
	})
	x.row("addbatch", func() result {
		return x.timeKeys((*subject).addBatch).beside(peers.classicAdd().atLeast(x.target(2.5, 5)), peers.parquetInsertBulk())
	})
	x.row("loader", func() result {
		return x.timeKeys((*subject).load).
			beside(peers.classicAdd().atLeast(x.target(4, 25)), peers.parquetInsertBulk().atLeast(x.target(0, 2)))
	})
}

// variantRows measures the main calls of a filter that differs from the base case, and closes it.
func (x *fixture) variantRows(peers *bloomPeers, fillName string, fill func(*subject, keyList)) {
	defer x.close()
	x.row("has", func() result {
		classic := peers.classicTest()
		if x.cfg.TTL > 0 {
			classic = classic.atLeast(x.target(2, 0))
		}
		return x.timeHas().beside(classic, peers.parquetCheck())
	})
	x.row("hasbatch-1000-1core", func() result {
		return x.timeHasBatch(batchSize, 1).beside(peers.classicTest(), peers.parquetCheck())
	})
	x.row(fillName, func() result { return x.timeKeys(fill).beside(peers.classicAdd(), peers.parquetInsertBulk()) })
}

// keyRows measures other lengths and types of key. The peers get the same bytes, and do not normalize them.
func (b *bench) keyRows(n count) {
	for _, variant := range []struct {
		name string
		keys filterstore.KeyType
		form form
	}{
		{"bytes=8", "bytes", eightByte},
		{"bytes=36", "bytes", url(36)},
		{"bytes=200", "bytes", url(200)},
		{"keys=caseless", "caseless", "User###########@Example.com"},
		{"keys=caseless-accents", "caseless", "Zoë###########@Example.com"},
		{"keys=hex", "hex:40", "5BAA61E4C9B93F3F0682250B6CF83###########"},
		{"keys=int", "int", digits},
		{"keys=phone", "phone:CN", digits},
		{"keys=phone-spaced", "phone:CN", "+86 ### #### ####"},
	} {
		w, cfg := newWorkload(n, mobile.Span, variant.form), bloomConfig(n, baseRate)
		cfg.Keys = variant.keys
		x := b.loaded(fmt.Sprintf("bloom/%v/%s", n, variant.name), w, cfg)
		x.variantRows(b.newBloomPeers(w, baseRate), "loader", (*subject).load)
	}
}
