// Dedup consumes a log of events and delivers each event ID once, resuming
// where it left off. Killed at any point, it may deliver its last batch again,
// but it never drops an event.
//
//	printf '1 signup\n2 login\n1 signup\n' > events.log
//	go run ./examples/dedup seen.store events.log
//
// An event is a line: a decimal ID, a space and anything else. The log stands
// in for a Kafka partition, and standard output for whatever comes next.
package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/filterstore/filterstore"
)

const batchSize = 256

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: dedup STORE LOG")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(dir, logPath string) (err error) {
	events, err := os.Open(logPath)
	if err != nil {
		return err
	}
	defer events.Close()
	store, err := filterstore.Open(dir, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	// Exact, because each false positive of a Bloom filter would drop an event.
	seen, err := store.CreateFilterIfNotExists("seen", filterstore.Config{Kind: filterstore.Exact})
	if err != nil {
		return err
	}

	cursor, err := seen.Cursor()
	if err != nil {
		return err
	}
	offset, err := strconv.ParseInt(cmp.Or(string(cursor), "0"), 10, 64)
	if err != nil {
		return fmt.Errorf("cursor: %w", err)
	}
	if _, err := events.Seek(offset, io.SeekStart); err != nil {
		return err
	}
	for r := bufio.NewReader(events); ; {
		batch, size, err := poll(r)
		if err != nil || size == 0 {
			return err
		}
		if err := deliverNew(seen, batch); err != nil {
			return err
		}
		offset += size
		if err := seen.SetCursor(strconv.AppendInt(nil, offset, 10)); err != nil {
			return err
		}
	}
}

// poll reads the next events and says how many bytes they took.
func poll(r *bufio.Reader) (batch []string, size int64, err error) {
	for len(batch) < batchSize {
		line, err := r.ReadString('\n')
		if errors.Is(err, io.EOF) {
			if line != "" {
				log.Print("the last line has no line end yet; leaving it for the next run")
			}
			break
		} else if err != nil {
			return nil, 0, err
		}
		size += int64(len(line))
		if event := strings.TrimSpace(line); event != "" {
			batch = append(batch, event)
		}
	}
	return batch, size, nil
}

// deliverNew records IDs only after their events are delivered. AddIfNew would
// record them first, and a kill in between would make a lost event look like a
// repeat.
func deliverNew(seen *filterstore.Filter, batch []string) error {
	var ids []uint64
	inBatch := make(map[uint64]bool)
	for _, event := range batch {
		field, _, _ := strings.Cut(event, " ")
		id, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return fmt.Errorf("event ID: %w", err)
		}
		repeat, err := seen.HasUint64(id)
		if err != nil {
			return err
		}
		if repeat || inBatch[id] {
			continue
		}
		if _, err := fmt.Println(event); err != nil {
			return err
		}
		ids, inBatch[id] = append(ids, id), true
	}
	// A real consumer waits here until its deliveries are acknowledged.
	return seen.AddUint64Batch(ids)
}
