package main

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/filterstore/filterstore"
)

// fileRows measures lookups in the filter's export beside those in its store.
func (x *fixture) fileRows() {
	path := filepath.Join(x.scratch, "export")
	defer os.Remove(path)
	export := sync.OnceFunc(func() {
		file := must(os.Create(path))
		defer file.Close()
		check(x.built().Export(context.Background(), file))
		check(file.Sync()) // so that it is not written out during a timing
	})
	row := func(name string, measure func(*fixture) result) {
		x.row("file/"+name, func() result {
			export()
			snapshot := must(filterstore.OpenFile(path))
			defer snapshot.Close()
			inFile := *x
			inFile.built = func() *subject { return &subject{Filter: snapshot.Filter} }
			return measure(&inFile).beside(measure(x).as("the store").atLeast(x.targetAt(0.95, 1e6, 100e6, 200e6)))
		})
	}
	x.row("file/open", func() result {
		export()
		return result{unit: "ms", value: median(1e6, func() time.Duration {
			start := time.Now()
			defer must(filterstore.OpenFile(path)).Close()
			return time.Since(start)
		})}
	})
	row("has", (*fixture).timeHas)
	row("hasbatch-1000-1core", func(x *fixture) result { return x.timeHasBatch(batchSize, 1) })
}
