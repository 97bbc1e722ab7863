package cli

import (
	"context"
	"errors"
	"os"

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
	push    func(ctx context.Context, name string, from *filterstore.Filter) (*redisfilter.Filter, error)
	name    string
}

func (s redisStore) rebuild(name string, cfg filterstore.Config, isNew bool) (load, error) {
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
	push := s.store.Replace
	if isNew {
		push = s.store.Union // which creates the filter too
	}
	return pushedLoad{loader, scratch, push, name}, nil
}

func (l pushedLoad) CommitContext(ctx context.Context) error {
	if err := l.Loader.CommitContext(ctx); err != nil {
		return err
	}
	built, err := l.scratch.Filter(l.name)
	if err == nil {
		_, err = l.push(ctx, l.name, built)
	}
	return err
}

func (l pushedLoad) Close() error { return errors.Join(l.Loader.Close(), l.scratch.Close()) }

// redisLoad adds keys to a Redis filter, which cannot remove any.
type redisLoad struct{ *redisfilter.Loader }

func (f redisFilter) newLoad() (load, error) {
	loader, err := f.NewLoader()
	return redisLoad{loader}, err
}

func (redisLoad) RemoveBatch([][]byte) error { return errors.ErrUnsupported }
