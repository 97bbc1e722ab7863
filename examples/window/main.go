// Window mutes an alert that has already fired in the last hour, using a filter
// with a TTL. Its clock is simulated, so the hours pass at once.
//
//	go run ./examples/window
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/filterstore/filterstore"
)

var alerts = []struct {
	minute int64
	text   string
}{
	{0, "disk full"},
	{5, "queue slow"},
	{50, "disk full"},
	{100, "disk full"},  // still muted: the repeat at minute 50 renewed it
	{100, "queue slow"}, // quiet for over 1.5 x TTL, so it is new again
	{200, "disk full"},
}

func main() {
	dir, err := os.MkdirTemp("", "window")
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(dir), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

func run(dir string) (err error) {
	var minute atomic.Int64 // the store also reads its clock in the background
	start := time.Now()
	store, err := filterstore.Open(dir, &filterstore.Options{
		Clock: func() time.Time { return start.Add(time.Duration(minute.Load()) * time.Minute) },
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	// Capacity counts the keys of one window, not of all time.
	recent, err := store.CreateFilter("alerts", filterstore.Config{Capacity: 10_000, FPRate: 1e-6, TTL: time.Hour})
	if err != nil {
		return err
	}

	for _, alert := range alerts {
		minute.Store(alert.minute)
		isNew, err := recent.AddIfNew([]byte(alert.text))
		if err != nil {
			return err
		}
		action := "mute"
		if isNew {
			action = "send"
		}
		fmt.Printf("minute %d: %s %q\n", alert.minute, action, alert.text)
	}
	return nil
}
