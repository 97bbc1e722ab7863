package main

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sort"
	"time"

	"github.com/edsrzf/mmap-go"
)

// coldKeys is the number of keys in a check from a cold cache.
const coldKeys = 100_000

// coldRows measures lookups in a store that has just been opened, and of which
// nothing is in memory. It closes the fixture's own store, so it comes last.
func (x *fixture) coldRows() {
	cold := func(keys int, lookUp func(*subject, *probes)) result {
		dir, p := x.built().dir, x.newProbes(keys)
		check(x.built().store.Close())
		ns := median(keys, func() time.Duration {
			eachFile(dir, evict)
			s := openSubject(dir)
			defer s.store.Close()
			return timed(func() { lookUp(s, p) })
		})
		return result{value: ns, unit: "ns", note: describeRate(p.rate())}.beside(x.plainMapping(dir, keys, 0))
	}
	x.row("cold/has", func() result {
		return cold(1000, func(s *subject, p *probes) { s.has(p, 0, len(p.keys)) })
	})
	x.row("cold/hasbatch-100K", func() result {
		return cold(coldKeys, func(s *subject, p *probes) { s.hasBatch(p, coldKeys) })
	})
}

// eachFile opens each file under dir in turn.
func eachFile(dir string, use func(*os.File)) {
	check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			file := must(os.Open(path))
			defer file.Close()
			use(file)
		}
		return err
	}))
}

func sizeOfFiles(dir string) (size int64) {
	eachFile(dir, func(file *os.File) { size += must(file.Stat()).Size() })
	return size
}

// plainMapping times reading random bytes of the files under dir through
// mappings without advice, from a cold cache.
func (b *bench) plainMapping(dir string, reads int, target float64) peer {
	return b.once("plain mapping", func() result {
		return result{value: median(reads, func() time.Duration { return readAtRandom(dir, reads) })}
	})().atLeast(target)
}

func readAtRandom(dir string, reads int) time.Duration {
	var mappings []mmap.MMap
	var ends []int64
	var total int64
	defer func() {
		for _, mapping := range mappings {
			check(mapping.Unmap())
		}
	}()
	eachFile(dir, func(file *os.File) {
		evict(file)
		if size := must(file.Stat()).Size(); size > 0 {
			total += size
			mappings, ends = append(mappings, must(mmap.Map(file, mmap.RDONLY, 0))), append(ends, total)
		}
	})
	random, places := rand.New(rand.NewPCG(5, 6)), make([]*byte, reads)
	for i := range places {
		offset := random.Int64N(total)
		file := sort.Search(len(ends), func(j int) bool { return ends[j] > offset })
		places[i] = &mappings[file][ends[file]-1-offset]
	}
	return timed(func() {
		var sum byte
		for _, place := range places {
			sum += *place
		}
		runtime.KeepAlive(sum)
	})
}
