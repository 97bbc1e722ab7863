package redisfilter

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
)

// Options configures a [Store].
type Options struct {
	// Replicas is how many replicas of each primary must confirm a change, by
	// WAIT, before its call returns nil. It costs a round trip. The default is none.
	Replicas int
	// ReplicaTimeout limits that wait, after which the error is [ErrNotReplicated].
	// Keep it below the client's read timeout. The default is a second.
	ReplicaTimeout time.Duration
	// LockTimeout limits the wait for another client that is growing, merging or
	// replacing a filter, after which the error is filterstore.ErrLocked. Lookups
	// never wait. The default is a minute.
	LockTimeout time.Duration
	// TempDir is where [Store.Union] and [Store.Replace] may keep copies of a
	// filter while they run. The default is the system's.
	TempDir string
	// Memory is the filterstore.Options.Memory of those copies.
	Memory int64
}

// Store is the filters in one Redis database or cluster.
type Store struct {
	client    redis.UniversalClient
	opts      Options
	leaseTime time.Duration // how long a dead client holds up the others
	callers   sync.Pool

	uploads, downloads pace
	wasPrimary         atomic.Pointer[time.Time] // when the server last said so
}

// New returns the store behind client, which stays the caller's to close. It
// sends nothing yet. opts may be nil.
//
// A replica that lags would give false negatives. So the client must be a
// *redis.Client, with or without Sentinel, or a *redis.ClusterClient that reads
// from primaries, and calls fail while its server is a replica.
func New(client redis.UniversalClient, opts *Options) (*Store, error) {
	if err := checkClient(client); err != nil {
		return nil, err
	}
	s := &Store{client: client, leaseTime: 10 * time.Second}
	if opts != nil {
		s.opts = *opts
	}
	s.opts.ReplicaTimeout = max(cmp.Or(s.opts.ReplicaTimeout, time.Second), time.Millisecond)
	s.opts.LockTimeout = cmp.Or(s.opts.LockTimeout, time.Minute)
	s.callers.New = func() any { return &caller{id: idText(format.NewID())} }
	return s, nil
}

// CreateFilter makes an empty Bloom filter, or gives filterstore.ErrExists.
// Redis allocates the memory for its Capacity at once. Other kinds, and a TTL
// for each key, give errors.ErrUnsupported; but see [Filter.ExpireAt].
func (s *Store) CreateFilter(ctx context.Context, name string, cfg filterstore.Config) (*Filter, error) {
	settings, err := settingsOf(cfg)
	if err != nil {
		return nil, err
	}
	return s.put(ctx, name, func(ctx context.Context, c *change) error {
		if !errors.Is(c.oldErr, filterstore.ErrNotFound) {
			return cmp.Or(c.oldErr, filterstore.ErrExists)
		}
		if err := c.startOver(ctx, settings); err != nil {
			return err
		}
		return c.grow(ctx, 0)
	})
}

// CreateFilterIfNotExists is [Store.CreateFilter], but returns the filter of that
// name if there is one, or filterstore.ErrConfigMismatch if its settings differ.
// An FPRate or Keys left at zero matches whatever is stored.
func (s *Store) CreateFilterIfNotExists(ctx context.Context, name string, cfg filterstore.Config) (*Filter, error) {
	if _, err := settingsOf(cfg); err != nil {
		return nil, err
	}
	for {
		f, err := s.Filter(ctx, name)
		if errors.Is(err, filterstore.ErrNotFound) {
			if f, err = s.CreateFilter(ctx, name, cfg); errors.Is(err, filterstore.ErrExists) {
				continue
			}
		}
		if err == nil {
			err = f.place.wrap(bloomConfig(cfg).Matches(f.view.Load().record.Settings))
		}
		if err != nil {
			return nil, err
		}
		return f, nil
	}
}

// put publishes the draft that build makes, and returns a handle on it.
func (s *Store) put(ctx context.Context, name string, build func(context.Context, *change) error) (*Filter, error) {
	if err := format.CheckName(name); err != nil {
		return nil, err
	}
	p := s.place(name)
	v, err := p.change(ctx, "", build)
	if err != nil {
		return nil, p.wrap(err)
	}
	return newFilter(v, ""), nil
}

// Filter returns the filter of a name, or filterstore.ErrNotFound.
func (s *Store) Filter(ctx context.Context, name string) (*Filter, error) {
	p := s.place(name)
	v, err := p.load(ctx)
	if err != nil {
		return nil, p.wrap(err)
	}
	return newFilter(v, ""), nil
}

// Filters returns the names of all filters, in byte order. It scans every key of the database.
func (s *Store) Filters(ctx context.Context) ([]string, error) {
	var (
		mu    sync.Mutex
		names []string
	)
	scan := func(ctx context.Context, node redis.Cmdable) error {
		found := node.Scan(ctx, 0, keyPrefix+"*"+settingsSuffix, 4096).Iterator()
		for key := range found.Vals(ctx) {
			if name, err := url.QueryUnescape(strings.TrimSuffix(key[len(keyPrefix):], settingsSuffix)); err == nil {
				mu.Lock()
				names = append(names, name)
				mu.Unlock()
			}
		}
		return found.Err()
	}
	var err error
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return scan(ctx, node) })
	} else {
		err = scan(ctx, s.client)
	}
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

var dropScript = redis.NewScript(`
redis.call('del', KEYS[1], KEYS[3])
redis.call('hdel', KEYS[2], 'live')
return redis.call('persist', KEYS[2])`)

// DeleteFilter removes a filter, even if it is damaged or Redis is out of
// memory, and makes a push to it that is under way fail. It also removes what
// a client that died has left under the name, filter or no filter.
func (s *Store) DeleteFilter(ctx context.Context, name string) error {
	p := s.place(name)
	v, err := p.load(ctx)
	var missing error
	switch {
	case errors.Is(err, filterstore.ErrNotFound):
		missing = err
	case err != nil && !errors.Is(err, filterstore.ErrCorrupt):
		return p.wrap(err)
	}
	if err := dropScript.Run(ctx, s.client, p.headKeys()).Err(); err != nil {
		return p.wrap(err)
	}
	return p.wrap(cmp.Or(p.sweep(ctx, "", segmentsOf(v)), missing, s.replicate(ctx, p.settings)))
}
