package redisfilter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// This file keeps lookups away from servers that may lack keys.

// checkClient accepts only the clients that are known to send each key to its one primary.
func checkClient(client redis.UniversalClient) error {
	switch c := client.(type) {
	case *redis.Client:
		return nil // execOnPrimary finds out whether its server is a replica
	case *redis.ClusterClient:
		if o := c.Options(); o.ReadOnly || o.RouteByLatency || o.RouteRandomly {
			return errors.New("the client reads from replicas, which would miss recent keys: turn off ReadOnly, RouteByLatency and RouteRandomly")
		}
		return nil
	}
	return fmt.Errorf("a %T may send a lookup to a server that lacks the key: pass a *redis.Client or a *redis.ClusterClient itself", client)
}

func (s *Store) inCluster() bool {
	_, ok := s.client.(*redis.ClusterClient)
	return ok
}

var errReplica = errors.New("the server is a replica, which would miss recent keys: connect to its primary")

// roleInterval is how long a server is believed to remain a primary.
const roleInterval = time.Second

// execOnPrimary runs a pipeline, and gives errReplica if a replica answered it.
// It asks for the server's role in the same round trip, unless the server was
// found to be a primary less than maxAge ago.
func (s *Store) execOnPrimary(ctx context.Context, pipe redis.Pipeliner, maxAge time.Duration) error {
	// The replicas of a cluster redirect commands by themselves.
	now := time.Now()
	if last := s.wasPrimary.Load(); s.inCluster() || last != nil && now.Sub(*last) < maxAge {
		_, err := pipe.Exec(ctx)
		return err
	}
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello") // unlike ROLE and INFO, it needs no right
	_ = pipe.Process(ctx, hello)                          // it only queues
	cmds, err := pipe.Exec(ctx)
	if hello.Val()["role"] == "replica" {
		s.wasPrimary.Store(nil)
		return errReplica
	}
	if _, refused := errors.AsType[redis.Error](err); err != nil && !refused {
		return err
	}
	// A proxy may refuse HELLO, which is no reason to fail.
	for _, cmd := range cmds[:len(cmds)-1] {
		if err := cmd.Err(); err != nil {
			return err
		}
	}
	s.wasPrimary.Store(new(now))
	return nil
}
