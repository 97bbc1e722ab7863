package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/examples/phones/mobile"
)

const loadBudget = 512 << 20

// hugeTarget returns a target, which holds at 5G keys.
func (w *workload) hugeTarget(target float64) float64 { return w.targetAt(target, 5e9) }

// hugeStore is a store too large for a peer in memory. It is kept for the next run.
type hugeStore struct {
	*fixture
	dir    string
	loaded *usage // nil if an earlier run loaded it
	cold   func() (ns float64, u usage)
}

func (b *bench) newHugeStore(n count, cfg filterstore.Config) *hugeStore {
	w := newWorkload(n, denseSpan(n), digits)
	w.exact = cfg.Kind == filterstore.Exact
	h := &hugeStore{dir: filepath.Join(b.dir, fmt.Sprintf("%s-%v", cfg.Kind, n))}
	h.fixture = &fixture{bench: b, workload: w, prefix: fmt.Sprintf("%s/%v/", cfg.Kind, n), cfg: cfg}
	h.built = sync.OnceValue(func() *subject {
		h.last = openSubject(h.path())
		return h.last
	})
	h.cold = sync.OnceValues(h.coldCheck)
	return h
}

func (b *bench) hugeRows(n count) {
	bloom := b.newHugeStore(n, bloomConfig(n, baseRate))
	bloom.loadRows(15, 3)
	bloom.row("cold/check-100K", func() result {
		return bloom.coldResult().beside(b.plainMapping(bloom.dir, coldKeys, bloom.hugeTarget(6)))
	})
	bloom.row("cold/check-100K-read", bloom.coldRead)

	bloom.row("cold/verify", bloom.coldVerify)
	bloom.row("tight/hasbatch-100K", bloom.repeatedBatches)

	exact := b.newHugeStore(n, exactConfig)
	exact.loadRows(0, 0)
	exact.row("cold/check-100K", func() result {
		return exact.coldResult().beside(b.once("bloom", func() result {
			ns, _ := bloom.cold()
			return result{value: ns}
		})().atLeast(exact.hugeTarget(1)))
	})

	static := b.newHugeStore(n, staticConfig(baseRate))
	static.loadRows(0, 0)
	static.row("cold/check-100K", static.coldResult)
	static.row("cold/check-100K-read", static.coldRead)

	// These come after the cold rows, since a mapped file cannot be evicted.
	bloom.warmRows(0)
	exact.warmRows(1000)
	static.warmRows(4.3 * (1 << 30) / 1e6)
	b.streamRows(bloom.workload)
}

// reported returns r, unless the system has not given the figure that it is made from.
func reported(figure int64, r result) result {
	if figure <= 0 {
		skip("the system does not report it")
	}
	return r
}

// path returns the store's directory, after loading the store if it is missing.
func (h *hugeStore) path() string {
	if _, err := os.Stat(h.dir); err == nil {
		return h.dir
	}
	bytesPerKey := count(5)
	if h.cfg.Kind == filterstore.Static {
		bytesPerKey = 9
	}
	if free := freeDisk(h.scratch); free > 0 && free < int64(bytesPerKey*h.n) {
		skip(fmt.Sprintf("the load needs %v bytes of free disk", bytesPerKey*h.n))
	}
	loading := filepath.Join(h.scratch, "loading")
	defer os.RemoveAll(loading)
	_, u := h.runChild(job{Task: taskLoad, Dir: loading, N: h.n, Config: h.cfg, Memory: loadBudget})
	check(os.Rename(loading, h.dir))
	h.loaded = &u
	return h.dir
}

// loadRows takes its targets as a multiple of bits-and-blooms' rate of adds, and of the filter's size.
func (h *hugeStore) loadRows(speed, scratch float64) {
	load := func() *usage {
		if h.path(); h.loaded == nil {
			skip("delete " + h.dir + " to load it again")
		}
		return h.loaded
	}
	h.row("loader", func() result {
		wall := load().wall
		r := result{value: float64(wall) / float64(h.n), unit: "ns"}
		r.note = fmt.Sprintf("%v in all; making the keys alone takes %s", wall.Round(time.Second/10), figure(h.timeGeneration()))
		if h.cfg.Kind == filterstore.Static {
			r.limit = h.hugeTarget(float64(5*time.Minute) / 5e9)
		}
		if h.cfg.Kind != filterstore.Bloom {
			return r
		}
		size := min(h.n, 200e6)
		return r.beside(h.once(fmt.Sprintf("%s at %v", classicName, size), func() result {
			return timeClassicFill(newWorkload(size, mobile.Span, digits), baseRate, classicAdd)
		})().atLeast(h.hugeTarget(speed)))
	})
	h.row("loader-peak-rss", func() result {
		peak := load().peakRSS
		return reported(peak, result{value: mebibytes(peak), unit: "MiB", limit: mebibytes(loadBudget) + 64})
	})
	h.row("loader-scratch-disk", func() result {
		peak := load().peakDisk
		size := sizeOfFiles(h.dir)
		return reported(peak, result{
			value: mebibytes(max(peak-size, 0)), unit: "MiB", limit: h.hugeTarget(scratch * mebibytes(size)),
			note: fmt.Sprintf("the peak of %.0f, less the filter's %.0f", mebibytes(peak), mebibytes(size)),
		})
	})
}

// coldCheck times the whole command from a cold cache, and checks its answers.
func (h *hugeStore) coldCheck() (ns float64, u usage) {
	dir, p := h.path(), h.newProbes(coldKeys)
	file := h.writeLines("probes.txt", "", slices.Values(p.keys))
	var printed string
	ns = median(coldKeys, func() time.Duration {
		cmd := h.command("check", dir, filterName, file)
		eachFile(dir, evict)
		printed, u = output(cmd)
		return u.wall
	})
	p.answerFrom(printed)
	return ns, u
}

func (h *hugeStore) coldVerify() result {
	dir, buffer := h.path(), make([]byte, 4<<20)
	verify := h.command("verify", dir)
	eachFile(dir, evict)
	ours := execute(verify).wall
	eachFile(dir, evict)
	reading := timed(func() {
		eachFile(dir, func(file *os.File) {
			for n := 1; n > 0; {
				n, _ = file.Read(buffer)
			}
		})
	})
	return result{value: ours.Seconds(), unit: "s"}.beside(peer{name: "reading the files", value: reading.Seconds()})
}

// repeatedBatches compares later batches with the first, when most pages do not stay in memory.
func (h *hugeStore) repeatedBatches() result {
	if !h.tight {
		skip("it needs a limit on memory, and -tight")
	}
	const batches = 30
	p := h.newProbes(batches * coldKeys)
	eachFile(h.path(), evict)
	s := openSubject(h.dir)
	defer s.store.Close()
	var times []float64
	for from := 0; from < len(p.keys); from += coldKeys {
		times = append(times, float64(timed(func() { must(s.HasBatch(p.answers[from:], p.keys[from:from+coldKeys])) }))/coldKeys)
	}
	first, later := times[0], slices.Sorted(slices.Values(times[1:]))
	note := fmt.Sprintf("%s; the slowest of %d took %.0f", describeRate(p.rate()), len(later), slices.Max(later))
	return result{value: later[len(later)/2], unit: "ns", note: note}.beside(peer{name: "the first, cold", value: first, target: 1 / 1.5})
}

// answerFrom takes the lines that a command printed as the keys found, and checks them.
func (p *probes) answerFrom(printed string) (rate float64) {
	found := map[string]bool{}
	for line := range strings.FieldsSeq(printed) {
		found[line] = true
	}
	for i, key := range p.keys {
		p.answers[i] = found[string(key)]
	}
	return p.rate()
}

func (h *hugeStore) coldResult() result {
	ns, _ := h.cold()
	return result{value: ns, unit: "ns", note: fmt.Sprintf("%.0f ms in all", ns*coldKeys/1e6)}
}

func (h *hugeStore) coldRead() result {
	_, u := h.cold()
	return reported(u.read, result{value: float64(u.read) / 1024 / coldKeys, unit: "KiB", limit: h.hugeTarget(4.6)})
}

// warmRows takes the most megabytes that the target allows on disk.
func (h *hugeStore) warmRows(sizeLimit float64) {
	h.row("open", func() result {
		dir := h.path()
		return result{unit: "ms", value: median(1e6, func() time.Duration {
			start := time.Now()
			defer openSubject(dir).store.Close()
			return time.Since(start)
		})}
	})
	h.row("open-heap", func() result {
		dir := h.path()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		defer openSubject(dir).store.Close()
		runtime.ReadMemStats(&after)
		return result{value: mebibytes(int64(after.TotalAlloc - before.TotalAlloc)), unit: "MiB", limit: 32, note: "all that it allocates"}
	})
	h.row("size", func() result {
		r := h.size()
		r.limit = h.hugeTarget(sizeLimit * 8e6 / float64(h.n))
		return r
	})
	// The first lookups read the pages, and the store then has those of a busy filter moved into huge ones.
	warmUp := sync.OnceFunc(func() {
		s, p := h.built(), h.probes()
		s.hasBatch(p, coldKeys)
		span := time.Duration(must(s.Stats()).Bytes>>20) * patience / 50 // by default 4 s for each GiB
		for start := time.Now(); time.Since(start) < span; {
			s.hasBatch(p, batchSize)
		}
	})
	warmRow := func(name string, measure func() result) {
		h.row(name, func() result {
			warmUp()
			return measure()
		})
	}
	warmRow("has", h.timeHas)
	warmRow("hasbatch-1000-1core", func() result { return h.timeHasBatch(batchSize, 1).atMost(h.hugeTarget(20)) })
	warmRow("hasbatch-1M-2cores", func() result { return h.timeHasBatch(1e6, 2) })
	if h.last != nil {
		check(h.last.store.Close())
	}
}

// runLoad is the child's side of a load.
func runLoad(j job) {
	w := newWorkload(j.N, denseSpan(j.N), digits)
	w.exact = j.Config.Kind == filterstore.Exact
	s := createSubject(j.Dir, j.Config, filterstore.Options{Memory: j.Memory})
	s.loadHalves(j.N, func(loader *filterstore.Loader, from, to count) {
		w.generate(from, to, loader.AddUint64Batch, loader.AddBatch)
	})
	check(s.store.Close())
}

// generate passes on part of the set in batches without storing it: as numbers
// for an Exact filter, and else as text.
func (w *workload) generate(from, to count, addNumbers func([]uint64) error, addKeys func([][]byte) error) {
	buffer := make([]uint64, loadBatchSize)
	keys := keyList{make([]byte, loadBatchSize*len(digits)), len(digits)}.all()
	for ; from < to; from += loadBatchSize {
		numbers := buffer[:min(loadBatchSize, to-from)]
		w.shuffle.Fill(numbers, uint64(from))
		if w.exact {
			check(addNumbers(numbers))
			continue
		}
		for i, number := range numbers {
			spellDigits(keys[i], number)
		}
		check(addKeys(keys[:len(numbers)]))
	}
}

// timeGeneration returns the part of a huge load's time that is the benchmark's own.
func (w *workload) timeGeneration() float64 {
	n := min(w.n, 10e6)
	return median(int(n), func() time.Duration {
		return timed(func() {
			inHalves(n, func(from, to count) {
				w.generate(from, to, func([]uint64) error { return nil }, func([][]byte) error { return nil })
			})
		})
	})
}
