package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
	"github.com/filterstore/filterstore/tools/filterstore/internal/output"
)

// A job is a batch on its way through a subcommand, with space that is used again for later batches.
type job struct {
	input.Batch
	answers         []bool
	values          []uint64 // the keys, normalized
	text            []byte   // what dedup is to print
	chosen          output.Selection
	scrub           scrubJob
	present, absent uint64 // records
	ahead           int    // batches that were not finished when its work began

	err  error
	done chan struct{}
	// grown says that its buffers have held an oversize batch, and are not worth keeping.
	grown bool
}

// jobsAtOnce is the most batches that have been read and are not finished. One is being
// read and one finished; splitting cannot feed more than a few workers.
var jobsAtOnce = min(runtime.GOMAXPROCS(0), 4) + 2

// each reads batches in the background and runs work on several at a time. Then, one at a
// time and in order, it settles a batch's bad keys and calls finish. Neither function
// is running when it returns.
func (in *keyInput) each(reader *input.Reader, label string, work, finish func(*job) error) error {
	bar := in.app.newBar(label, true)
	defer bar.clear()
	if typed, err := os.Stdin.Stat(); in.toTerminal || err == nil && isTerminal(os.Stdin) && reader.Reads(typed) {
		bar.clear()
	}

	free, read, oversize := make(chan *job, jobsAtOnce), make(chan *job, jobsAtOnce), make(chan *job, 1)
	for range jobsAtOnce {
		free <- &job{}
	}
	ctx, cancel := context.WithCancel(in.app.ctx)
	defer cancel()
	go readAhead(ctx, reader, free, oversize, read) // not waited for: a read of a pipe cannot be cancelled

	var workers sync.WaitGroup
	defer workers.Wait()
	var queue []*job
	var bad allBad
	for {
		var headDone chan struct{}
		if len(queue) > 0 {
			headDone = queue[0].done
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case j := <-read:
			j.ahead, j.done, queue = len(queue), make(chan struct{}), append(queue, j)
			workers.Go(func() {
				defer close(j.done)
				if j.err == nil && in.hash != nil {
					in.hash.Apply(&j.Batch, in.strict && !in.flags.Raw)
				}
				if j.err == nil {
					j.err = work(j)
				}
			})
		case <-headDone:
			j := queue[0]
			if errors.Is(j.err, errEndOfInput) {
				// Ctrl-C also kills whatever feeds a pipe, which must not pass for the end of the input.
				if err := ctx.Err(); err != nil {
					return err
				}
				return bad.verdict(in)
			}
			if err := in.finishJob(j, &bad, finish); err != nil {
				return err
			}
			j.Done()
			bar.set(reader.Done(), reader.Size())
			queue = queue[1:]
			switch {
			case j.Oversize:
				j.grown = true
				oversize <- j
			case j.grown:
				free <- &job{}
			default:
				free <- j
			}
		}
	}
}

// errEndOfInput stands in for io.EOF, which a store on the network may also return.
var errEndOfInput = errors.New("end of input")

// readAhead waits for an oversize job to come back, and reads into it again, so that
// lines of megabytes are in memory one at a time.
func readAhead(ctx context.Context, reader *input.Reader, free, oversize <-chan *job, read chan<- *job) {
	defer reader.Close()
	for next := free; ; {
		select {
		case <-ctx.Done():
			return
		case j := <-next:
			err := reader.Read(&j.Batch)
			if j.err = err; errors.Is(err, io.EOF) {
				j.err = errEndOfInput
			}
			if next = free; j.Oversize {
				next = oversize
			}
			read <- j
			if err != nil {
				return
			}
		}
	}
}

func (in *keyInput) finishJob(j *job, bad *allBad, finish func(*job) error) error {
	if j.err != nil {
		return j.err
	}
	if err := in.settle(&j.Batch); err != nil {
		return err
	}
	bad.note(in, &j.Batch)
	in.anyKey = in.anyKey || len(j.Keys) > 0
	if err := in.compareWithKeyType(&j.Batch); err != nil {
		return err
	}
	return finish(j)
}

// feed gives every key of reader to a load's AddBatch or RemoveBatch, and counts them.
func (in *keyInput) feed(reader *input.Reader, to func(keys [][]byte) error) (count uint64, err error) {
	err = in.each(reader, "reading",
		func(j *job) error { return in.sift(&j.Batch, to) },
		func(j *job) error {
			count += uint64(len(j.Keys))
			return nil
		})
	return count, err
}

// commit applies a load of all the input, and enters the input's files in the filter's history. approve may be nil.
func (in *keyInput) commit(l load, approve func(filterstore.Outcome) error) error {
	origin := filterstore.Origin{Label: in.label(), Rejected: in.rejected}
	for _, reader := range in.readers {
		for _, digest := range reader.Digests() {
			origin.Files = append(origin.Files, filterstore.OriginFile(digest))
		}
	}
	return in.app.withProgress("writing", func(ctx context.Context) error {
		return l.CommitContext(filterstore.WithOrigin(filterstore.WithApproval(ctx, approve), origin))
	})
}
