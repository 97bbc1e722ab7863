package redisfilter

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/redistest"
)

// lossyConn breaks after Redis has run a script, before the client has the reply.
type lossyConn struct {
	net.Conn
	lose     func() bool
	breaking bool
}

func (c *lossyConn) Write(p []byte) (int, error) {
	c.breaking = c.breaking || bytes.Contains(p, []byte("\r\neval")) && c.lose()
	return c.Conn.Write(p)
}

func (c *lossyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.breaking {
		c.Close()
		return 0, io.EOF
	}
	return n, err
}

func TestResentCommands(t *testing.T) {
	s := alone(t)
	var sent atomic.Int32
	client := redis.NewClient(&redis.Options{
		Addr: s.servers[0].Addr, MaxRetryBackoff: -1, MinRetryBackoff: -1,
		Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
			conn, err := net.Dial(network, addr)
			return &lossyConn{Conn: conn, lose: func() bool { return sent.Add(1)%2 == 1 }}, err
		},
	})
	defer client.Close()
	f := must(must(New(client, nil)).CreateFilter(ctx, "f", filterstore.Config{Capacity: 10, FPRate: 1e-9}))
	keys := numbered("k", 3000)
	for at := 0; at < len(keys); at += 100 {
		if !must(f.AddIfNew(ctx, keys[at])) || countTrue(must(f.AddIfNewBatch(ctx, nil, keys[at:at+100]))) != 99 {
			t.Fatalf("a new key after %d looked old", at)
		}
	}
	if must(f.AddIfNew(ctx, keys[0])) || must(f.Stats(ctx)).Layers < 2 || sent.Load() < 120 {
		t.Fatalf("after %d scripts: %+v", sent.Load(), must(f.Stats(ctx)))
	}
	s.wantNoLitter()
}

// TestAddOvertakenByGrowth has a client add to a layer that is no longer the newest.
func TestAddOvertakenByGrowth(t *testing.T) {
	s, key := alone(t), []byte("contested")
	f := s.create("f", filterstore.Config{Capacity: 100, FPRate: 1e-6})
	slow := s.open()
	// Growing by hand leaves room in the old layer, as when another of its shards is the full one.
	must(f.place.change(ctx, "", func(ctx context.Context, c *change) error { return c.grow(ctx, 0) }))
	if !must(s.open().AddIfNew(ctx, key)) || must(slow.AddIfNew(ctx, key)) {
		t.Fatal("the key was not new exactly once")
	}
}

func TestScriptCacheFlushed(t *testing.T) {
	s := alone(t)
	f := s.create("f", filterstore.Config{})
	for _, key := range numbered("k", 2) {
		ok(t, s.servers[0].Admin.ScriptFlush(ctx).Err())
		if !must(f.AddIfNew(ctx, key)) || !must(f.Has(ctx, key)) {
			t.Fatal("the key was not added")
		}
	}
}

func TestRoundTrips(t *testing.T) {
	f := alone(t).create("f", filterstore.Config{Capacity: 1e7})
	keys := numbered("k", 5000)
	ok(t, f.Add(ctx, keys[0]))
	trips := 0
	f.place.client.AddHook(beforeEach(func([]redis.Cmder) error { trips++; return nil }))
	ok(t, f.AddBatch(ctx, keys))
	wantAll(t, f, keys)
	if must(f.AddIfNew(ctx, keys[1])); trips != 3 {
		t.Fatalf("three calls took %d round trips", trips)
	}
}

// grown returns a filter of two layers, whose handle writes without waiting for the older.
func grown(s site, old [][]byte) *Filter {
	f := s.create("f", filterstore.Config{Capacity: 20_000, FPRate: 1e-9})
	ok(s, f.AddBatch(ctx, old))
	must(f.place.change(ctx, "", func(ctx context.Context, c *change) error { return c.grow(ctx, 0) }))
	ok(s, f.AddBatch(ctx, numbered("first", 100)))
	return f
}

func TestRoundTripsAfterGrowth(t *testing.T) {
	old, trips := numbered("old", 2000), 0
	f := grown(alone(t), old)
	f.place.client.AddHook(beforeEach(func([]redis.Cmder) error { trips++; return nil }))
	ok(t, f.AddBatch(ctx, numbered("batch", 100)))
	ok(t, f.Add(ctx, []byte("single")))
	if !must(f.AddIfNew(ctx, []byte("new"))) || must(f.AddIfNew(ctx, old[0])) || trips != 4 {
		t.Fatalf("four calls took %d round trips, or one was wrong", trips)
	}
	// Where every other key is old, few take room again.
	before := must(f.Stats(ctx)).Count
	for i, key := range numbered("k", len(old)) {
		if !must(f.AddIfNew(ctx, key)) || must(f.AddIfNew(ctx, old[i])) {
			t.Fatalf("wrong at %d", i)
		}
	}
	if more := int(must(f.Stats(ctx)).Count - before); more > len(old)+len(old)/12 {
		t.Fatalf("%d new keys took the room of %d", len(old), more)
	}
}

// afterEach is a hook that runs after each pipeline, and may change its replies.
type afterEach struct {
	beforeEach
	run func(cmds []redis.Cmder)
}

func (h afterEach) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		defer h.run(cmds)
		return next(ctx, cmds)
	}
}

// TestAddOvertakenByMerge has a whole merge pass between the script on one node and the read of an older layer on another.
func TestAddOvertakenByMerge(t *testing.T) {
	s, overtake := alone(t), false
	f := grown(s, numbered("old", 10))
	local := localFilter(t, f.Config(), nil, nil)
	f.place.client.AddHook(afterEach{func([]redis.Cmder) error { return nil }, func(cmds []redis.Cmder) {
		if read, ok := cmds[0].(*redis.StringCmd); ok && overtake {
			overtake = false
			must(s.store().Union(ctx, "f", local))
			read.SetVal("")
		}
	}})
	overtake = true
	added, err := f.AddIfNew(ctx, []byte("a"))
	if wantError(t, err, filterstore.ErrLocked); added {
		t.Fatal("the key was called new without the older layer's word")
	}
	overtake = true
	ok(t, f.Add(ctx, []byte("b")))
	wantAll(t, f, [][]byte{[]byte("a"), []byte("b")})
}

func TestOutOfMemory(t *testing.T) {
	s := alone(t, "--maxmemory", "20mb")
	admin, keys := s.servers[0].Admin, numbered("k", 100)
	f := s.create("f", filterstore.Config{Capacity: 1e6})
	ok(t, f.AddBatch(ctx, keys))
	wantOOM := func(err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), "OOM") {
			t.Fatalf("got %v; want Redis's OOM", err)
		}
		wantAll(t, f, keys)
		s.wantNoLitter()
	}
	large := filterstore.Config{Capacity: 5e7}
	wantOOM(errOf(s.store().CreateFilter(ctx, "g", large)))
	wantOOM(errOf(s.store().Replace(ctx, "f", localFilter(t, large, keys, nil))))
	ok(t, admin.ConfigSet(ctx, "maxmemory", "1").Err())
	wantOOM(f.Add(ctx, []byte("new")))
	if ok(t, s.store().DeleteFilter(ctx, "f")); len(s.keys()) > 0 {
		t.Fatalf("left %q", s.keys())
	}
}

func TestEviction(t *testing.T) {
	s := alone(t, "--maxmemory-policy", "allkeys-random")
	f, keys := s.create("f", filterstore.Config{Capacity: 3e7}), numbered("k", 300)
	ok(t, f.AddBatch(ctx, keys))
	ok(t, s.servers[0].Admin.ConfigSet(ctx, "maxmemory", "25mb").Err())
	redistest.Await(t, "an eviction", func() bool { return errOf(f.Stats(ctx)) != nil })
	for _, key := range keys {
		if found, err := f.Has(ctx, key); !found && err == nil {
			t.Fatalf("%s is absent", key)
		}
	}
}

func TestTimeout(t *testing.T) {
	server := alone(t).servers[0]
	client := redis.NewClient(&redis.Options{Addr: server.Addr, ContextTimeoutEnabled: true})
	defer client.Close()
	f := must(must(New(client, nil)).CreateFilter(ctx, "f", filterstore.Config{}))
	ok(t, server.Admin.ClientPause(ctx, time.Minute).Err())
	soon, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	if _, err := f.Has(soon, nil); err == nil {
		t.Fatal("a server that does not answer gave an answer")
	}
}

func TestLease(t *testing.T) {
	s := alone(t)
	holder, waiter := s.store(), must(New(s.client(), &Options{LockTimeout: 50 * time.Millisecond}))
	holder.leaseTime = 6 * time.Second
	f, local := s.create("f", filterstore.Config{}), localFilter(t, filterstore.Config{}, nil, nil)
	_, err := holder.put(ctx, "f", func(context.Context, *change) error {
		left := holder.leaseTime
		redistest.Await(t, "the lease's renewal", func() bool {
			before := left
			left = must(holder.client.PTTL(ctx, f.place.lease).Result())
			return left > before
		})
		wantError(t, errOf(waiter.Replace(ctx, "f", local)), filterstore.ErrLocked)
		ok(t, f.Add(ctx, nil))
		return waiter.DeleteFilter(ctx, "f")
	})
	if err == nil || len(s.keys()) > 0 {
		t.Fatalf("a change to a deleted filter gave %v and left %q", err, s.keys())
	}

	ok(t, holder.client.Set(ctx, f.place.lease, "a dead client's", 50*time.Millisecond).Err())
	var creators sync.WaitGroup
	for _, key := range numbered("k", 4) {
		store := s.store()
		creators.Go(func() {
			if err := must(store.CreateFilterIfNotExists(ctx, "f", filterstore.Config{})).Add(ctx, key); err != nil {
				t.Error(err)
			}
		})
	}
	creators.Wait()
	wantAll(t, s.open(), numbered("k", 4))
}

func TestReplicas(t *testing.T) {
	s := alone(t)
	host, port, _ := net.SplitHostPort(s.servers[0].Addr)
	replica := single(t, "--replicaof", host, port)
	patient := must(New(s.client(), &Options{Replicas: 1, ReplicaTimeout: 4 * time.Second}))
	redistest.Await(t, "the replica", func() bool { return patient.replicate(ctx, "probe") == nil })
	f, keys := must(patient.CreateFilter(ctx, "f", filterstore.Config{Capacity: 100})), numbered("k", 5000)
	ok(t, f.AddBatch(ctx, keys))
	ok(t, replica.servers[0].Admin.Do(ctx, "replicaof", "no", "one").Err())
	wantAll(t, replica.open(), keys)

	replica.servers[0].Kill(t)
	ok(t, s.open().Add(ctx, []byte("unconfirmed")))
	hasty := must(must(New(s.client(), &Options{Replicas: 1, ReplicaTimeout: time.Millisecond})).Filter(ctx, "f"))
	wantError(t, hasty.Add(ctx, []byte("unconfirmed")), ErrNotReplicated)
	added, err := hasty.AddIfNew(ctx, []byte("new"))
	if wantError(t, err, ErrNotReplicated); !added {
		t.Fatal("the key was added, and the call does not say so")
	}
}

func TestClientSideCacheIsBypassed(t *testing.T) {
	s := alone(t)
	client := redis.NewClient(&redis.Options{Addr: s.servers[0].Addr, ClientSideCacheConfig: &redis.ClientSideCacheConfig{}})
	defer client.Close()
	f := must(must(New(client, nil)).CreateFilter(ctx, "f", filterstore.Config{}))
	ok(t, s.servers[0].Admin.ConfigResetStat(ctx).Err())
	for range 5 {
		must(f.Has(ctx, nil))
	}
	if stats := s.servers[0].Admin.Info(ctx, "commandstats").Val(); !strings.Contains(stats, "cmdstat_getrange:calls=10,") { // a line and a trailer each
		t.Fatalf("five lookups ran\n%s", stats)
	}
}

func TestLookupsNeedFewRights(t *testing.T) {
	s, keys := alone(t), numbered("k", 10)
	ok(t, s.create("f", filterstore.Config{}).AddBatch(ctx, keys))
	ok(t, s.servers[0].Admin.ACLSetUser(ctx, "reader", "on", ">secret", "~filterstore:*", "+hgetall", "+hexists", "+hmget", "+getrange").Err())
	client := redis.NewClient(&redis.Options{Addr: s.servers[0].Addr, Username: "reader", Password: "secret"})
	defer client.Close()
	f := must(must(New(client, nil)).Filter(ctx, "f"))
	if wantAll(t, f, keys); f.Add(ctx, []byte("new")) == nil {
		t.Fatal("an add without the right returned nil")
	}
}

// TestLeasesThatNeverLast has Redis evict each lease as soon as it is taken.
func TestLeasesThatNeverLast(t *testing.T) {
	s := alone(t)
	f, trips := s.create("f", filterstore.Config{Capacity: 10}), 0
	f.place.client.AddHook(beforeEach(func([]redis.Cmder) error {
		if trips++; trips > 1000 {
			return errors.New("the call does not end")
		}
		return s.servers[0].Admin.Del(ctx, f.place.lease).Err()
	}))
	wantError(t, f.AddBatch(ctx, numbered("k", 5000)), filterstore.ErrLocked)
	s.wantNoLitter()
}
