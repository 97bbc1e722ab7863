package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// pebble returns a figure of a stream into Pebble, cut to a size that takes about a minute.
// Each such stream runs once.
func (b *bench) pebble(n count, ifNew bool, figureOf func(streamCost) result) peer {
	if !b.peers {
		return noPeer()
	}
	j := job{Task: taskPebble, Dir: filepath.Join(b.scratch, "pebble"), N: min(n, 50e6), IfNew: ifNew}
	if ifNew {
		j.N = min(n, 5e6)
	}
	if _, done := b.pebbles[j]; !done {
		defer os.RemoveAll(j.Dir)
		found, u := b.runChild(j)
		b.pebbles[j] = streamCost{keys: j.N, spent: found.Spent, written: u.written}
	}
	return figureOf(b.pebbles[j]).as(fmt.Sprintf("Pebble at %v", j.N))
}

func runPebble(j job) findings {
	// The cache is our default budget, and Pebble counts its memtables against it.
	options := &pebble.Options{MemTableSize: 64 << 20, CacheSize: 256 << 20}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // the other levels inherit it
	w, start := j.streamWorkload(), time.Now()
	db := must(pebble.Open(j.Dir, options))
	w.generate(0, j.N, nil, func(keys [][]byte) error {
		batch := db.NewBatch()
		defer batch.Close()
		for _, key := range keys {
			if !j.IfNew || !pebbleHas(db, key) {
				check(batch.Set(key, nil, nil))
			}
		}
		return batch.Commit(pebble.NoSync)
	})
	check(db.Flush())
	spent := time.Since(start)

	p := w.newProbes(batchSize)
	for i, key := range p.keys {
		p.answers[i] = pebbleHas(db, key)
	}
	p.rate()
	check(db.Close())
	return findings{Spent: spent}
}

func pebbleHas(db *pebble.DB, key []byte) bool {
	_, value, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return false
	}
	check(err)
	check(value.Close())
	return true
}
