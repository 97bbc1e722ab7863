package redisfilter

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/filterstore/filterstore"
)

// exporter is the Export of a filter, local or in Redis.
type exporter func(context.Context, io.Writer) error

// pipe has read consume the stream. If the export fails first, its error is the one returned.
func (export exporter) pipe(ctx context.Context, read func(io.Reader) error) error {
	r, w := io.Pipe()
	exported := make(chan error, 1)
	go func() {
		err := export(ctx, w)
		w.CloseWithError(err)
		exported <- err
	}()
	err := read(r)
	r.Close()
	if exportErr := <-exported; err != nil && exportErr != nil && !errors.Is(exportErr, io.ErrClosedPipe) {
		return exportErr
	}
	return err
}

func (export exporter) into(ctx context.Context, to *filterstore.Store, name string) (f *filterstore.Filter, err error) {
	err = export.pipe(ctx, func(r io.Reader) error {
		f, err = to.Import(ctx, name, r)
		return err
	})
	return f, err
}

// withCopy runs use on a temporary local filter, made from an export.
func (s *Store) withCopy(ctx context.Context, export exporter, use func(*filterstore.Filter) error) error {
	dir, err := os.MkdirTemp(s.opts.TempDir, "filterstore-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	local, err := filterstore.Open(dir, &filterstore.Options{Memory: s.opts.Memory})
	if err != nil {
		return err
	}
	defer local.Close()
	f, err := export.into(ctx, local, "temporary copy")
	if err != nil {
		return err
	}
	return use(f)
}
