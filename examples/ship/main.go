// Ship unites two regions' customer IDs into one filter, exports it to a file
// and imports that into a second store, as another machine would.
//
//	go run ./examples/ship
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/filterstore/filterstore"
)

// Filters can be united only if their settings agree.
var config = filterstore.Config{Kind: filterstore.Exact}

func main() {
	dir, err := os.MkdirTemp("", "ship")
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(dir), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

func run(dir string) error {
	file := filepath.Join(dir, "customers.export")
	if err := send(filepath.Join(dir, "origin"), file); err != nil {
		return err
	}
	return receive(filepath.Join(dir, "edge"), file)
}

// progress returns a context through which a long call logs how far it is.
func progress(step string) context.Context {
	return filterstore.WithProgress(context.Background(), func(done, total int64) {
		log.Printf("%s: %d of %d", step, done, total)
	})
}

func send(dir, file string) (err error) {
	store, err := filterstore.Open(dir, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	east, err := createRange(store, "east", 0, 60_000)
	if err != nil {
		return err
	}
	west, err := createRange(store, "west", 40_000, 100_000)
	if err != nil {
		return err
	}
	if err := east.Union(progress("union"), west); err != nil {
		return err
	}
	if err := store.RenameFilter("east", "customers"); err != nil {
		return err
	}
	customers, err := store.Filter("customers")
	if err != nil {
		return err
	}
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	return errors.Join(customers.Export(progress("export"), out), out.Close())
}

func createRange(store *filterstore.Store, name string, from, to uint64) (*filterstore.Filter, error) {
	f, err := store.CreateFilter(name, config)
	if err != nil {
		return nil, err
	}
	var ids []uint64
	for id := from; id < to; id++ {
		ids = append(ids, id)
	}
	return f, f.AddUint64Batch(ids)
}

func receive(dir, file string) (err error) {
	in, err := os.Open(file)
	if err != nil {
		return err
	}
	defer in.Close()
	store, err := filterstore.Open(dir, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	customers, err := store.Import(progress("import"), "customers", in)
	if err != nil {
		return err
	}
	stats, err := customers.Stats()
	if err != nil {
		return err
	}
	fmt.Printf("%s: %d keys, %d pending\n", customers.Name(), stats.Count, stats.PendingKeys)
	ids := []uint64{7, 99_999, 100_000}
	found, err := customers.HasUint64Batch(nil, ids)
	if err != nil {
		return err
	}
	fmt.Println(ids, found)
	return nil
}
