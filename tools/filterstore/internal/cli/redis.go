package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/redisfilter"
)

// redisStore is a store at a Redis URL.
type redisStore struct {
	io.Closer
	app   *app
	store *redisfilter.Store
}

type redisFilter struct {
	*redisfilter.Filter
	ctx context.Context
}

const dataLostAdvice = `Refill the filter with 'push --replace' or 'create --replace'.
If Redis went back to an earlier state, 'accept-loss' goes on without the keys that it lost.
If it evicted a key, set maxmemory-policy to noeviction.`

// withRedis runs use on the store at a URL, and closes it.
func (a *app) withRedis(location string, use func(redisStore) error) error {
	client, err := connect(a.ctx, location)
	if err != nil {
		return err
	}
	defer client.Close()
	store, err := redisfilter.New(client, &redisfilter.Options{LockTimeout: time.Duration(a.wait), Memory: int64(a.memory)})
	if err != nil {
		return err
	}
	if err = use(redisStore{client, a, store}); errors.Is(err, redisfilter.ErrDataLost) {
		return advised(err, dataLostAdvice)
	}
	return err
}

func (s redisStore) Filters() ([]string, error) { return s.store.Filters(s.app.ctx) }

func explainMissingInRedis(name string, err error) error {
	if errors.Is(err, filterstore.ErrNotFound) {
		return notFound(fmt.Sprintf("there is no filter %q in Redis; make it with 'filterstore create' or 'filterstore push'", name))
	}
	return err
}

func (s redisStore) open(name string) (*redisfilter.Filter, error) {
	f, err := s.store.Filter(s.app.ctx, name)
	return f, explainMissingInRedis(name, err)
}

func (s redisStore) filter(name, region string) (filter, error) {
	f, err := s.open(name)
	if err == nil && region != "" {
		f, err = f.InRegion(region)
	}
	return redisFilter{f, s.app.ctx}, err
}

func (s redisStore) create(name string, cfg filterstore.Config) error {
	_, err := s.store.CreateFilter(s.app.ctx, name, cfg)
	return err
}

func (s redisStore) DeleteFilter(name string) error {
	return explainMissingInRedis(name, s.store.DeleteFilter(s.app.ctx, name))
}

func (f redisFilter) Stats() (filterstore.Stats, error) { return f.Filter.Stats(f.ctx) }

func (f redisFilter) HasBatch(dst []bool, keys [][]byte) ([]bool, error) {
	return f.Filter.HasBatch(f.ctx, dst, keys)
}
