package redisfilter

import (
	"net"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/redistest"
)

func TestUnsafeClientsAreRefused(t *testing.T) {
	addr := alone(t).servers[0].Addr
	readOnly := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}, ReadOnly: true})
	defer readOnly.Close()
	random := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}, RouteRandomly: true})
	defer random.Close()
	type wrapper struct{ redis.UniversalClient }
	for _, client := range []redis.UniversalClient{
		readOnly, random, must(readOnly.AutoPipeline()), wrapper{readOnly}, new(redis.Ring), new(redis.MultiDBClient), nil,
	} {
		if _, err := New(client, nil); err == nil {
			t.Errorf("a %T was accepted", client)
		}
	}
}

// follow makes a site's server a replica of another's.
func (s site) follow(primary site) {
	host, port, _ := net.SplitHostPort(primary.servers[0].Addr)
	ok(s, s.servers[0].Admin.Do(ctx, "replicaof", host, port).Err())
	patient := must(New(primary.client(), &Options{Replicas: 1}))
	redistest.Await(s, "the replica", func() bool { return patient.replicate(ctx, "probe") == nil })
}

func TestReplicaIsRefused(t *testing.T) {
	primary, replica := alone(t), single(t)
	primary.create("f", filterstore.Config{})
	replica.follow(primary)
	for _, protocol := range []int{2, 3} {
		client := redis.NewClient(&redis.Options{Addr: replica.servers[0].Addr, Protocol: protocol})
		defer client.Close()
		wantError(t, errOf(must(New(client, nil)).Filter(ctx, "f")), errReplica)
	}

	// The two swap their roles under an open handle.
	f := primary.open()
	ok(t, replica.servers[0].Admin.Do(ctx, "replicaof", "no", "one").Err())
	primary.follow(replica)
	redistest.Await(t, "the handle to notice", func() bool { return errOf(f.Has(ctx, nil)) != nil })
	wantError(t, errOf(f.Has(ctx, nil)), errReplica)
}

func TestServerWithoutHello(t *testing.T) {
	f, keys := alone(t, "--rename-command", "hello", "").create("f", filterstore.Config{}), numbered("k", 10)
	ok(t, f.AddBatch(ctx, keys))
	wantAll(t, f, keys)
}
