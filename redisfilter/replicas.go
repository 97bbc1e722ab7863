package redisfilter

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// replicasOf returns a function that waits until the replicas have all that the
// primaries of keys hold by then. The primaries are chosen first, so that a
// failover in between is an error.
func (s *Store) replicasOf(ctx context.Context, keys iter.Seq[string]) (confirm func() error, err error) {
	if s.opts.Replicas <= 0 {
		return func() error { return nil }, nil
	}
	primaries := map[redis.UniversalClient]string{}
	for key := range keys {
		primary := s.client
		if cluster, ok := primary.(*redis.ClusterClient); ok {
			if primary, err = cluster.MasterForKey(ctx, key); err != nil {
				return nil, err
			}
		}
		primaries[primary] = key
	}
	return func() error {
		var group errgroup.Group
		for primary, key := range primaries {
			group.Go(func() error { return s.wait(ctx, primary, key) })
		}
		return group.Wait()
	}, nil
}

func (s *Store) replicate(ctx context.Context, keys ...string) error {
	confirm, err := s.replicasOf(ctx, slices.Values(keys))
	if err != nil {
		return err
	}
	return confirm()
}

// wait writes a marker first, because WAIT covers only what came before its own
// connection's last write. A key found present may be another client's recent add.
func (s *Store) wait(ctx context.Context, primary redis.UniversalClient, key string) error {
	pipe := primary.Pipeline()
	pipe.Do(ctx, "set", key+":wait", "", "px", 1000)
	reply := pipe.Do(ctx, "wait", s.opts.Replicas, s.opts.ReplicaTimeout.Milliseconds())
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrNotReplicated, err)
	}
	if n, _ := reply.Int(); n < s.opts.Replicas {
		return fmt.Errorf("%w: %d of %d in %v", ErrNotReplicated, n, s.opts.Replicas, s.opts.ReplicaTimeout)
	}
	return nil
}

// keysOf yields the Redis keys that the answers for values rest on, some more than once.
func (v *view) keysOf(values []uint64) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, l := range v.layers {
			for _, value := range values {
				if shard, _ := l.locate(value); !yield(l.shards[shard].key) {
					return
				}
			}
		}
		yield(v.settings)
	}
}
