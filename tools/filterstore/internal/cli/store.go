package cli

import (
	"context"
	"errors"
	"regexp"

	"github.com/filterstore/filterstore"
)

// A store is what create, add, check, info and drop need from their STORE argument.
// Its errors are those of package filterstore.
type store interface {
	Filters() ([]string, error)
	// filter opens a filter. With a region, it reads that country's phone numbers.
	filter(name, region string) (filter, error)
	// create makes an empty filter.
	create(name string, cfg filterstore.Config) error
	// rebuild starts a load whose commit creates the filter or replaces its contents.
	// With isNew, it takes no keys from a filter that is made after this call.
	rebuild(name string, cfg filterstore.Config, isNew bool) (load, error)
	DeleteFilter(name string) error
	Close() error
}

// A filter is one filter of a store. HasBatch must be safe from several goroutines.
type filter interface {
	Config() filterstore.Config
	Stats() (filterstore.Stats, error)
	HasBatch(dst []bool, keys [][]byte) ([]bool, error)
	Normalize(dst []uint64, keys [][]byte) ([]uint64, error)
	newLoad() (load, error)
}

// A load gathers changes, from several goroutines, for CommitContext to apply.
// A batch with a bad key gives a *filterstore.KeyError and counts for nothing.
type load interface {
	AddBatch(keys [][]byte) error
	RemoveBatch(keys [][]byte) error
	CommitContext(ctx context.Context) error
	Close() error
}

// access is what a subcommand may do to a store.
type access int

const (
	toRead   access = iota
	toChange        // the store must exist
	toCreate        // the store is created if it is missing
	toStream        // is toCreate for a command that may never end, and so makes the changes of others meanwhile
	toServe         // is toStream for a command that must be the writer itself
)

// urlPattern matches the start of a URL, also one that has lost a slash on the way.
var urlPattern = regexp.MustCompile(`(?i)[a-z][a-z0-9+.-]+://|\b(?:rediss?|valkeys?):/?`)

func isURL(location string) bool {
	at := urlPattern.FindStringIndex(location)
	return at != nil && at[0] == 0
}

// withStore runs use on the store at location. It is the one place that decides what a STORE is.
func (a *app) withStore(location string, mode access, use func(store) error) error {
	if isURL(location) {
		return a.withRedis(location, func(s redisStore) error { return use(s) })
	}
	return a.withLocal(location, mode, func(s localStore) error { return use(s) })
}

// withFilter runs use on an existing filter of the store at location.
func (a *app) withFilter(location, name, region string, mode access, use func(filter) error) error {
	return a.withStore(location, mode, func(s store) error {
		f, err := s.filter(name, region)
		if err != nil {
			return err
		}
		return use(f)
	})
}

// closing reports a failed Close, which matters more than a closed pipe or a check that selected nothing.
func closing(err, closeErr error) error {
	if closeErr != nil && (err == nil || errors.Is(err, errPipeClosed) || errors.Is(err, errNoneChosen)) {
		return closeErr
	}
	return err
}
