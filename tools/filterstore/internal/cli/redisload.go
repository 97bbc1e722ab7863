package cli

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/redisfilter"
)

// scratchStore is a store in a temporary directory, which Close removes.
type scratchStore struct{ localStore }

func (a *app) newScratchStore() (scratchStore, error) {
	dir, err := os.MkdirTemp("", "filterstore-")
	if err != nil {
		return scratchStore{}, err
	}
	s, err := a.openLocal(dir, toCreate)
	if err != nil {
		os.RemoveAll(dir)
	}
	return scratchStore{s}, err
}

func (s scratchStore) Close() error { return errors.Join(s.Store.Close(), os.RemoveAll(s.dir)) }

// A pushedLoad builds a filter on disk, where loading is fastest, and pushes it whole.
type pushedLoad struct {
	*filterstore.Loader
	scratch scratchStore
	to      *redisfilter.Store
	name    string
}

func (s redisStore) rebuild(name string, cfg filterstore.Config) (load, error) {
	cfg, err := redisfilter.Resolve(cfg)
	if err != nil {
		return nil, err
	}
	scratch, err := s.app.newScratchStore()
	if err != nil {
		return nil, err
	}
	loader, err := scratch.Rebuild(name, cfg)
	if err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	return pushedLoad{loader, scratch, s.store, name}, nil
}

func (l pushedLoad) CommitContext(ctx context.Context) error {
	if err := l.Loader.CommitContext(ctx); err != nil {
		return err
	}
	built, err := l.scratch.Filter(l.name)
	if err == nil {
		_, err = l.to.Replace(ctx, l.name, built)
	}
	return err
}

func (l pushedLoad) Close() error { return errors.Join(l.Loader.Close(), l.scratch.Close()) }

// A spooledLoad keeps keys in a temporary file until the input has ended, so
// that input which cannot be read leaves a Redis filter as it was.
type spooledLoad struct {
	filter *redisfilter.Filter
	file   *os.File

	mu      sync.Mutex
	batches *gob.Encoder
}

func (f redisFilter) newLoad() (load, error) {
	file, err := os.CreateTemp("", "filterstore-")
	if err != nil {
		return nil, err
	}
	return &spooledLoad{filter: f.Filter, file: file, batches: gob.NewEncoder(file)}, nil
}

func (l *spooledLoad) AddBatch(keys [][]byte) error {
	if _, err := l.filter.Normalize(nil, keys); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.batches.Encode(keys)
}

func (l *spooledLoad) RemoveBatch([][]byte) error { return errors.ErrUnsupported }

func (l *spooledLoad) CommitContext(ctx context.Context) error {
	if _, err := l.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	for batches := gob.NewDecoder(bufio.NewReader(l.file)); ; {
		var keys [][]byte
		if err := batches.Decode(&keys); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := l.filter.AddBatch(ctx, keys); err != nil {
			return err
		}
	}
}

func (l *spooledLoad) Close() error { return errors.Join(l.file.Close(), os.Remove(l.file.Name())) }
