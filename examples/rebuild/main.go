// Rebuild replaces a blocklist with a newer edition, at a new size, while the
// filter goes on answering and taking adds.
//
//	go run ./examples/rebuild
package main

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/filterstore/filterstore"
)

func main() {
	dir, err := os.MkdirTemp("", "rebuild")
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(dir), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

func run(dir string) (err error) {
	store, err := filterstore.Open(dir, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	cfg := filterstore.Config{Capacity: 1000, FPRate: 1e-6, Keys: "caseless"}
	blocked, err := store.CreateFilter("blocked", cfg)
	if err != nil {
		return err
	}
	if err := blocked.AddBatch([][]byte{[]byte("pardoned.example"), []byte("spam.example")}); err != nil {
		return err
	}

	cfg.Capacity = 100_000
	next, err := store.Rebuild("blocked", cfg)
	if err != nil {
		return err
	}
	defer next.Close() // without a Commit, this leaves the filter as it was
	if err := next.AddBatch([][]byte{[]byte("spam.example"), []byte("phish.example")}); err != nil {
		return err
	}
	// An add to the live filter during the rebuild is kept.
	if err := blocked.AddString("reported.example"); err != nil {
		return err
	}

	if err := show("before commit:", blocked); err != nil {
		return err
	}
	if err := next.Commit(); err != nil {
		return err
	}
	return show("after commit:", blocked) // the same handle
}

func show(when string, blocked *filterstore.Filter) error {
	var hosts []string
	for _, host := range []string{"pardoned.example", "spam.example", "phish.example", "reported.example"} {
		found, err := blocked.HasString(host)
		if err != nil {
			return err
		}
		if found {
			hosts = append(hosts, host)
		}
	}
	fmt.Println(when, hosts)
	return nil
}
