package main

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filterstore/filterstore"
)

// batchSize is the size of a batch, where a row's name gives none.
const batchSize = 1000

// subject is a filter in a store of its own.
type subject struct {
	*filterstore.Filter
	store *filterstore.Store
	dir   string
	ago   atomic.Int64 // by which a row has put the store's clock back
}

// filterName is the name of the one filter in each store.
const filterName = "keys"

func (b *bench) newSubject(cfg filterstore.Config) *subject {
	return createSubject(must(os.MkdirTemp(b.scratch, "store-")), cfg, filterstore.Options{})
}

func createSubject(dir string, cfg filterstore.Config, opts filterstore.Options) *subject {
	s := &subject{dir: dir}
	if cfg.TTL > 0 {
		s.ago.Store(int64(cfg.TTL))
		opts.Clock = func() time.Time { return time.Now().Add(-time.Duration(s.ago.Load())) }
	}
	s.store = must(filterstore.Open(s.dir, &opts))
	s.Filter = must(s.store.CreateFilter(filterName, cfg))
	return s
}

// openSubject opens the store in dir for reading.
func openSubject(dir string) *subject {
	return openSubjectWith(dir, filterstore.Options{ReadOnly: true})
}

func openSubjectWith(dir string, opts filterstore.Options) *subject {
	store := must(filterstore.Open(dir, &opts))
	return &subject{Filter: must(store.Filter(filterName)), store: store, dir: dir}
}

func (s *subject) discard() {
	if s != nil {
		check(s.store.Close())
		check(os.RemoveAll(s.dir))
	}
}

// fixture is a filter that is built once for several rows.
type fixture struct {
	*bench
	*workload
	prefix string
	cfg    filterstore.Config
	built  func() *subject
	last   *subject
}

// newFixture returns a fixture whose filter gets its keys from fill.
func (b *bench) newFixture(prefix string, w *workload, cfg filterstore.Config, fill func(*subject)) *fixture {
	x := &fixture{bench: b, workload: w, prefix: prefix + "/", cfg: cfg}
	x.built = sync.OnceValue(func() *subject {
		x.last = b.newSubject(cfg)
		fill(x.last)
		return x.last
	})
	return x
}

func (x *fixture) close() {
	if x.last != nil {
		x.last.discard()
		debug.FreeOSMemory()
	}
}

func (x *fixture) row(name string, measure func() result) { x.bench.row(x.prefix+name, measure) }

// timeFill measures a way to fill an empty filter, and checks what it leaves.
// The caller has made the keys.
func (x *fixture) timeFill(fill func(*subject)) result {
	var s *subject
	defer func() { s.discard() }()
	ns := median(int(x.n), func() time.Duration {
		s.discard()
		s = x.newSubject(x.cfg)
		return timed(func() { fill(s) })
	})
	p := x.probes()
	s.hasBatch(p, batchSize)
	note := describeRate(p.rate())
	if stats := must(s.Stats()); stats.Merges > 1 {
		note += fmt.Sprintf(", %d merges, %d stalls", stats.Merges, stats.Stalls)
	}
	return result{value: ns, unit: "ns", note: note}
}

// timeKeys is timeFill for a way that takes the workload's keys.
func (x *fixture) timeKeys(fill func(*subject, keyList)) result {
	keys := x.keys()
	return x.timeFill(func(s *subject) { fill(s, keys) })
}

func (x *fixture) size() result {
	stats := must(x.built().Stats())
	return result{value: 8 * float64(stats.Bytes) / float64(x.n), unit: "bits", note: fmt.Sprintf("layers: %d", stats.Layers)}
}

func (x *fixture) timeHas() result {
	s, p := x.built(), x.probes()
	return p.time(func() { s.has(p, 0, len(p.keys)) })
}

func (x *fixture) timeHasBatch(size, cores int) result {
	s, p := x.built(), x.probes()
	defer useCores(cores)()
	return p.time(func() { s.hasBatch(p, size) })
}

func (x *fixture) timeHasUint64() result {
	f, p := x.built().Filter, x.probes()
	return p.time(func() {
		answers := p.answers
		for i, number := range p.numbers {
			answers[i] = must(f.HasUint64(number))
		}
	})
}

func (x *fixture) timeHasUint64Batch() result {
	f, p := x.built().Filter, x.probes()
	defer useCores(1)()
	return p.time(func() {
		for from := 0; from < len(p.numbers); from += batchSize {
			must(f.HasUint64Batch(p.answers[from:], p.numbers[from:min(from+batchSize, len(p.numbers))]))
		}
	})
}

func (s *subject) has(p *probes, from, to int) {
	f, answers := s.Filter, p.answers[from:to]
	for i, key := range p.keys[from:to] {
		answers[i] = must(f.Has(key))
	}
}

func (s *subject) hasBatch(p *probes, size int) {
	for from := 0; from < len(p.keys); from += size {
		must(s.HasBatch(p.answers[from:], p.keys[from:min(from+size, len(p.keys))]))
	}
}

func (s *subject) add(keys keyList) {
	for i := range keys.len() {
		check(s.Add(keys.at(i)))
	}
	s.settle()
}

func (s *subject) addIfNew(keys keyList) {
	for i := range keys.len() {
		must(s.AddIfNew(keys.at(i)))
	}
	s.settle()
}

func (s *subject) addBatch(keys keyList) {
	s.addPending(keys)
	s.settle()
}

func (s *subject) addPending(keys keyList) {
	for batch := range keys.batches(batchSize) {
		check(s.AddBatch(batch))
	}
}

// settle does the work that adds have put off.
func (s *subject) settle() {
	check(s.Sync())
	check(s.Merge(context.Background()))
}

func (s *subject) load(keys keyList) {
	s.loadHalves(count(keys.len()), func(loader *filterstore.Loader, from, to count) {
		for batch := range keys.slice(int(from), int(to)).batches(loadBatchSize) {
			check(loader.AddBatch(batch))
		}
	})
}

const loadBatchSize = 4096

// loadHalves feeds one loader from two goroutines, and commits it.
func (s *subject) loadHalves(n count, feed func(loader *filterstore.Loader, from, to count)) {
	loader := must(s.NewLoader())
	defer loader.Close()
	inHalves(n, func(from, to count) { feed(loader, from, to) })
	check(loader.Commit())
}
