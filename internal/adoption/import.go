// Package adoption makes a filter of the bits of another library's Bloom filter.
// It frames them as an export whose record has adopted layers, and imports that.
package adoption

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/filterstore/filterstore"
)

var errPastEnd = errors.New("there are bytes after the end of the filter")

// Import is a [filterstore.Store.Import] whose stream is written to it. The filter
// appears once the last byte is written. Always call Finish.
type Import struct {
	io.Writer
	pipe *io.PipeWriter
	done chan struct{} // closed once filter and err are set

	filter *filterstore.Filter
	err    error
}

// StartImport begins to import a filter under a name that must be free.
func StartImport(ctx context.Context, store *filterstore.Store, name string) *Import {
	r, w := io.Pipe()
	in := &Import{Writer: w, pipe: w, done: make(chan struct{})}
	go func() {
		defer close(in.done)
		in.filter, in.err = store.Import(ctx, name, r)
		r.CloseWithError(cmp.Or(in.err, errPastEnd))
	}()
	return in
}

// Finish ends the stream and waits for the import. It returns the filter if the
// stream was whole. Otherwise nothing is left behind, and the error is cause, unless that is nil.
func (in *Import) Finish(cause error) (*filterstore.Filter, error) {
	in.pipe.CloseWithError(cause)
	<-in.done
	if in.err != nil {
		return nil, cmp.Or(cause, in.err)
	}
	return in.filter, nil
}
