package redisfilter

import (
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/redistest"
)

// TestEverywhere runs the scenarios on one server and on a cluster.
func TestEverywhere(t *testing.T) {
	t.Parallel()
	scenarios := map[string]func(site){
		"names": names, "order": order, "stale": staleHandles, "loss": loss, "race": addRace, "merge": mergeBesideAdds, "expiry": expiry,
		"loads": loadsAreWhole,
	}
	run := func(t *testing.T, servers []*redistest.Server) {
		for name, scenario := range scenarios {
			t.Run(name, func(t *testing.T) {
				site{t, servers}.flush()
				scenario(site{t, servers})
			})
		}
	}
	t.Run("server", func(t *testing.T) { run(t, alone(t).servers) })
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		servers := redistest.StartCluster(t)
		run(t, servers)
		t.Run("moved", func(t *testing.T) { movedSlot(site{t, servers}) })
		t.Run("large", func(t *testing.T) { largeAndThenDeadNode(site{t, servers}) })
	})
}

func names(t site) {
	s := t.store()
	all := []string{"a", "a:b", "{a}", "}{", "{}", "a}:settings", "*", "a b+c%", "ünï", strings.Repeat("n", 1024)}
	for _, name := range all {
		f := must(s.CreateFilter(ctx, name, filterstore.Config{FPRate: 1e-6}))
		if !must(f.AddIfNew(ctx, []byte(name))) || f.Name() != name {
			t.Fatalf("%q is not new", name)
		}
	}
	if slices.Sort(all); !slices.Equal(must(s.Filters(ctx)), all) {
		t.Fatalf("listed %q", must(s.Filters(ctx)))
	}
	for _, name := range all {
		f := must(s.Filter(ctx, name))
		for _, key := range all {
			if must(f.Has(ctx, []byte(key))) != (key == name) {
				t.Fatalf("%q is wrong about %q", name, key)
			}
		}
		ok(t, s.DeleteFilter(ctx, name))
	}
	for _, name := range []string{"", "a\n", "\xff", strings.Repeat("n", 1025)} {
		if _, err := s.CreateFilter(ctx, name, filterstore.Config{}); err == nil {
			t.Errorf("created %q", name)
		}
		wantError(t, errOf(s.Filter(ctx, name)), filterstore.ErrNotFound)
		wantError(t, s.DeleteFilter(ctx, name), filterstore.ErrNotFound)
	}
	if len(t.keys()) > 0 {
		t.Fatalf("left %q", t.keys())
	}
}

// order covers each number of lines, and a batch of repeats that makes the filter grow.
func order(t site) {
	for _, rate := range []float64{1e-5, 1e-8, 1e-13} {
		f := t.create("f", filterstore.Config{Capacity: 500, FPRate: rate})
		var keys [][]byte
		var want []bool
		for i, key := range numbered("k", 2000) {
			keys = append(keys, key)
			keys, want = append(keys, keys[i]), append(want, true, false)
		}
		if got := must(f.AddIfNewBatch(ctx, nil, keys)); !slices.Equal(got, want) || must(f.Stats(ctx)).Layers < 2 {
			t.Fatalf("at %g, %d keys were new, in %+v", rate, countTrue(got), must(f.Stats(ctx)))
		}
		for i := 1; i < len(keys); i += 2 {
			keys[i] = append([]byte("x"), keys[i]...)
		}
		for _, n := range []int{0, 2, len(keys)} { // by lines, and by whole shards
			if got := must(f.HasBatch(ctx, nil, keys[:n])); !slices.Equal(got, want[:n]) {
				t.Fatalf("at %g, found %d of %d", rate, countTrue(got), n)
			}
		}
		ok(t, f.place.DeleteFilter(ctx, "f"))
	}
}

func staleHandles(t site) {
	cfg := filterstore.Config{Capacity: 100, FPRate: 1e-6}
	f := t.create("f", cfg)
	stale := func() (reader, adder, deduper *Filter) { return t.open(), t.open(), t.open() }
	follow := func(change func(), keys [][]byte) {
		t.Helper()
		reader, adder, deduper := stale()
		change()
		last := keys[len(keys)-1]
		mine := append([]byte("after "), last...)
		ok(t, adder.Add(ctx, mine))
		if !must(reader.Has(ctx, last)) || must(deduper.AddIfNew(ctx, last)) || !must(t.open().Has(ctx, mine)) {
			t.Fatal("a stale handle was wrong")
		}
		wantAll(t, reader, keys)
		t.wantNoLitter()
	}
	grown, replaced, merged := numbered("grown", 3000), numbered("replaced", 50), numbered("merged", 20)
	follow(func() { ok(t, f.AddBatch(ctx, grown)) }, grown)
	follow(func() { must(t.store().Replace(ctx, "f", localFilter(t, cfg, replaced, nil))) }, replaced)
	follow(func() { must(t.store().Union(ctx, "f", localFilter(t, cfg, merged, nil))) }, append(replaced, merged...))
	if hits(t, f, grown) > 0 {
		t.Fatal("the old contents are still there")
	}

	// The old shards outlive the filter here, as when whoever deletes it dies.
	reader, adder, deduper := stale()
	ok(t, dropScript.Run(ctx, f.place.client, f.place.headKeys()).Err())
	for range 2 {
		wantError(t, errOf(reader.Has(ctx, grown[0])), filterstore.ErrNotFound)
		wantError(t, adder.Add(ctx, grown[0]), filterstore.ErrNotFound)
		wantError(t, errOf(deduper.AddIfNew(ctx, grown[1])), filterstore.ErrNotFound)
		must(t.store().CreateFilterIfNotExists(ctx, "f", cfg))
	}
	t.wantNoLitter()
}

func loss(t site) {
	cfg := filterstore.Config{Capacity: 100}
	keys := numbered("k", 4000)
	local := localFilter(t, cfg, keys, nil)
	for lose := range 3 {
		f := t.create("f", cfg)
		ok(t, f.AddBatch(ctx, keys))
		v := f.view.Load()
		lost := []string{v.settings, v.layers[0].shards[0].key, v.newest().shards[0].key}[lose]
		ok(t, v.client.Del(ctx, lost).Err())
		before := t.keys()

		wantError(t, errOf(f.Has(ctx, keys[0])), ErrDataLost)
		wantError(t, errOf(f.HasBatch(ctx, nil, keys)), ErrDataLost)
		wantError(t, f.AddBatch(ctx, numbered("new", 10)), ErrDataLost)
		wantError(t, errOf(f.AddIfNew(ctx, []byte("new"))), ErrDataLost)
		wantError(t, errOf(f.Stats(ctx)), filterstore.ErrCorrupt)
		wantError(t, errOf(f.Pull(ctx, localStore(t), "copy")), ErrDataLost)
		wantError(t, errOf(t.store().Union(ctx, "f", local)), ErrDataLost)
		if again, err := t.store().CreateFilterIfNotExists(ctx, "f", cfg); err == nil {
			wantError(t, errOf(again.Has(ctx, keys[0])), ErrDataLost)
		} else {
			wantError(t, err, ErrDataLost)
		}
		if !slices.Equal(t.keys(), before) {
			t.Fatalf("after losing %s, Redis went from %q to %q", lost, before, t.keys())
		}
		if lose != 1 {
			must(t.store().Replace(ctx, "f", local))
			wantAll(t, f, keys)
			t.wantNoLitter()
			ok(t, v.client.Del(ctx, []string{v.settings, "", v.inventory}[lose]).Err())
		}
		if ok(t, t.store().DeleteFilter(ctx, "f")); len(t.keys()) > 0 {
			t.Fatalf("left %q", t.keys())
		}
	}
}

// addRace has clients meet on the same keys while the filter grows under them.
func addRace(t site) {
	t.create("f", filterstore.Config{Capacity: 100, FPRate: 1e-7})
	keys := numbered("k", 6000)
	wins := make([]atomic.Int32, len(keys))
	var clients sync.WaitGroup
	for client := range 8 {
		f := t.open()
		clients.Go(func() {
			for at, size := 0, 50+37*client; at < len(keys); at += size {
				for i, added := range must(f.AddIfNewBatch(ctx, nil, keys[at:min(at+size, len(keys))])) {
					if added {
						wins[at+i].Add(1)
					}
				}
			}
		})
	}
	clients.Wait()
	for i := range wins {
		if n := wins[i].Load(); n != 1 {
			t.Fatalf("key %d was new %d times", i, n)
		}
	}
	wantAll(t, t.open(), keys)
	t.wantNoLitter()
}

func expiry(t site) {
	cfg := filterstore.Config{Capacity: 100}
	f := t.create("f", cfg)
	wantTTL := func(about time.Duration) {
		t.Helper()
		for _, key := range t.keys() {
			if ttl := must(f.place.client.PTTL(ctx, key).Result()); (ttl - about).Abs() > 2*time.Minute {
				t.Fatalf("%s expires in %v; want about %v", key, ttl, about)
			}
		}
	}
	for _, ttl := range []time.Duration{time.Hour, 2 * time.Hour, time.Hour} {
		ok(t, f.ExpireAt(ctx, time.Now().Add(ttl)))
		wantTTL(ttl)
	}
	must(t.store().Union(ctx, "f", localFilter(t, cfg, numbered("m", 10), nil)))
	ok(t, f.AddBatch(ctx, numbered("k", 4000)))
	wantTTL(time.Hour)
	ok(t, f.ExpireAt(ctx, time.Time{}))
	wantTTL(0)
	ok(t, f.ExpireAt(ctx, time.Now().Add(time.Hour)))
	must(t.store().Replace(ctx, "f", localFilter(t, cfg, nil, nil)))
	wantTTL(0)

	ok(t, f.ExpireAt(ctx, time.Now().Add(30*time.Millisecond)))
	redistest.Await(t, "the filter to expire", func() bool { return errOf(f.Has(ctx, nil)) != nil })
	wantError(t, f.Add(ctx, nil), filterstore.ErrNotFound)
	for _, key := range t.keys() {
		if ttl := f.place.client.PTTL(ctx, key).Val(); ttl == -1 || ttl > expiryGrace+time.Second {
			t.Fatalf("%s stays for %v", key, ttl)
		}
	}
	t.create("f", cfg)
}

// movedSlot moves a shard to another node under a client that knows the old one.
func movedSlot(t site) {
	t.flush()
	f, keys := t.create("f", filterstore.Config{Capacity: 1000, FPRate: 1e-6}), numbered("k", 300)
	ok(t, f.AddBatch(ctx, keys[:100]))
	key := f.view.Load().newest().shards[0].key
	at := slices.IndexFunc(t.servers, func(s *redistest.Server) bool { return s.Admin.Exists(ctx, key).Val() == 1 })
	from, to, third := t.servers[at].Admin, t.servers[(at+1)%3].Admin, t.servers[(at+2)%3].Admin
	slot, toID := must(from.ClusterKeySlot(ctx, key).Result()), must(to.ClusterMyID(ctx).Result())
	ok(t, to.Do(ctx, "cluster", "setslot", slot, "importing", from.ClusterMyID(ctx).Val()).Err())
	ok(t, from.Do(ctx, "cluster", "setslot", slot, "migrating", toID).Err())
	host, port, _ := net.SplitHostPort(to.Options().Addr)
	for _, key := range must(from.ClusterGetKeysInSlot(ctx, int(slot), 10).Result()) {
		ok(t, from.Migrate(ctx, host, port, key, 0, 4*time.Second).Err())
	}
	ok(t, f.AddBatch(ctx, keys[100:200]))
	wantAll(t, f, keys[:200])
	// AddIfNew needs two keys of the slot, so it is refused until the move ends.
	var refusals atomic.Int32
	f.place.client.AddHook(afterEach{func([]redis.Cmder) error { return nil }, func(cmds []redis.Cmder) {
		if err := cmds[0].Err(); err != nil && redis.HasErrorPrefix(err, "TRYAGAIN") && refusals.Add(1) == 1 {
			for _, node := range []*redis.Client{to, from, third} {
				ok(t, node.Do(ctx, "cluster", "setslot", slot, "node", toID).Err())
			}
		}
	}})
	if added := must(f.AddIfNewBatch(ctx, nil, keys)); countTrue(added) != 100 || countTrue(added[200:]) != 100 || refusals.Load() == 0 {
		t.Fatalf("%d keys were new, after %d refusals", countTrue(added), refusals.Load())
	}
}

func largeAndThenDeadNode(t site) {
	t.flush()
	f := t.create("{big}", filterstore.Config{Capacity: 8e8})
	keys := numbered("k", 2000)
	var even [][]byte
	for i := 0; i < len(keys); i += 2 {
		even = append(even, keys[i])
	}
	ok(t, f.AddBatch(ctx, even))
	for i, found := range must(f.HasBatch(ctx, nil, keys)) {
		if found != (i%2 == 0) {
			t.Fatalf("answer %d is %v", i, found)
		}
	}
	if stats := must(f.Stats(ctx)); stats.Bytes < 1e9 || stats.Count != 1000 || stats.Capacity != 8e8 {
		t.Fatalf("%+v", stats)
	}
	for _, server := range t.servers {
		if n := server.Admin.DBSize(ctx).Val(); n < 30 {
			t.Fatalf("a node has %d keys", n)
		}
	}
	// Each primary is asked for its replicas, and has none.
	strict := must(must(New(t.client(), &Options{Replicas: 1, ReplicaTimeout: time.Millisecond})).Filter(ctx, "{big}"))
	wantError(t, strict.AddBatch(ctx, even), ErrNotReplicated)
	for _, server := range t.servers {
		if !strings.Contains(server.Admin.Info(ctx, "commandstats").Val(), "cmdstat_wait:calls=1,") {
			t.Fatal("a primary was not asked once")
		}
	}
	t.servers[1].Kill(t)
	if found, err := f.HasBatch(ctx, nil, even); err == nil || len(found) > 0 || f.AddBatch(ctx, even) == nil {
		t.Fatalf("with a dead node: %d answers, %v", len(found), err)
	}
}

func TestSettings(t *testing.T) {
	s := alone(t).store()
	cfg := filterstore.Config{Capacity: 1000, Keys: "phone:US"}
	f := must(s.CreateFilter(ctx, "f", cfg))
	ok(t, f.Add(ctx, []byte("(212) 555-0123")))
	ok(t, must(f.InRegion("GB")).Add(ctx, []byte("020 7946 0018")))
	wantError(t, errOf(s.CreateFilter(ctx, "f", cfg)), filterstore.ErrExists)
	wantError(t, errOf(s.CreateFilterIfNotExists(ctx, "f", filterstore.Config{Capacity: 1000, Keys: "bytes"})), filterstore.ErrConfigMismatch)
	strict := must(s.CreateFilter(ctx, "strict", filterstore.Config{Keys: "caseless", FPRate: 1e-6}))
	if got := must(s.CreateFilterIfNotExists(ctx, "strict", filterstore.Config{})).Config(); got != strict.Config() {
		t.Fatalf("settings left at zero gave %+v", got)
	}
	wantError(t, errOf(s.CreateFilterIfNotExists(ctx, "strict", filterstore.Config{FPRate: 0.01})), filterstore.ErrConfigMismatch)
	wantAll(t, must(s.CreateFilterIfNotExists(ctx, "f", cfg)), [][]byte{[]byte("+12125550123"), []byte("+44 20 7946 0018")})

	batch := [][]byte{[]byte("2125550199"), []byte("nonsense")}
	if bad, _ := errors.AsType[*filterstore.KeyError](f.AddBatch(ctx, batch)); bad == nil || bad.Index != 1 || hits(t, f, batch[:1]) > 0 {
		t.Fatalf("a bad key gave %v", bad)
	}
	for _, cfg := range []filterstore.Config{{Kind: filterstore.Counting}, {Kind: filterstore.Exact}, {TTL: time.Hour}} {
		wantError(t, errOf(s.CreateFilter(ctx, "g", cfg)), errors.ErrUnsupported)
		wantError(t, errOf(s.Replace(ctx, "g", localFilter(t, cfg, nil, nil))), errors.ErrUnsupported)
	}
	wantError(t, errOf(s.Replace(ctx, "f", localFilter(t, filterstore.Config{}, nil, nil))), filterstore.ErrConfigMismatch)

	for field, value := range map[string]string{"layout": "0", "record": "junk", "version": "x", "stamp": ""} {
		ok(t, s.client.HSet(ctx, must(s.CreateFilter(ctx, field, cfg)).place.settings, field, value).Err())
		wantError(t, errOf(s.Filter(ctx, field)), filterstore.ErrCorrupt)
		ok(t, s.DeleteFilter(ctx, field))
	}
}

func TestRateWithManyClients(t *testing.T) {
	s := alone(t)
	f := s.create("f", filterstore.Config{Capacity: 100})
	keys := numbered("k", 120_000)
	for half := range slices.Chunk(keys, len(keys)/2) {
		var clients sync.WaitGroup
		for share := range slices.Chunk(half, len(half)/8) {
			mine := s.open()
			clients.Go(func() {
				for batch := range slices.Chunk(share, 2500) {
					if err := mine.AddBatch(ctx, batch); err != nil {
						t.Error(err)
					}
				}
			})
		}
		clients.Wait()
		wantRate(t, f, 100_000)
	}
	wantAll(t, f, keys)
	before := must(f.Stats(ctx))
	ok(t, f.AddBatch(ctx, keys[:30_000]))
	if after := must(f.Stats(ctx)); after != before || after.Layers > 4 || after.Count < 118_000 || after.Count > 121_000 {
		t.Fatalf("%+v, and after repeats %+v", before, after)
	}
	s.wantNoLitter()
}

func TestFixed(t *testing.T) {
	s := alone(t)
	cfg := filterstore.Config{Capacity: 1000, FPRate: 1e-6, Fixed: true}
	keys := numbered("k", 1100)
	f := must(s.store().Replace(ctx, "f", localFilter(t, cfg, keys[:300], keys[300:500])))
	added, err := f.AddIfNewBatch(ctx, nil, keys)
	if wantError(t, err, filterstore.ErrFull); countTrue(added) != 500 || countTrue(added[500:1000]) != 500 {
		t.Fatalf("accepted %d keys", countTrue(added))
	}
	ok(t, f.AddBatch(ctx, keys[:1000]))
	if stats := must(f.Stats(ctx)); hits(t, f, keys) != 1000 || stats.Count != 1000 || stats.Layers != 1 {
		t.Fatalf("%+v", stats)
	}
	wantError(t, must(f.Pull(ctx, localStore(t), "copy")).Add(keys[1050]), filterstore.ErrFull)
	wantError(t, errOf(s.store().Union(ctx, "f", localFilter(t, cfg, numbered("m", 500), nil))), filterstore.ErrFull)
	wantError(t, f.Add(ctx, keys[1050]), filterstore.ErrFull)
	wantAll(t, f, keys[:1000])
}

// TestCapacityFitsOverShards tops a filter of several shards up to just its capacity.
func TestCapacityFitsOverShards(t *testing.T) {
	s := alone(t)
	const capacity, last = 1_000_000, 3000
	for _, fixed := range []bool{false, true} {
		local := localFilter(t, filterstore.Config{Capacity: capacity, FPRate: 1e-9, Fixed: fixed}, nil, nil)
		numbers := make([]uint64, capacity-last)
		for i := range numbers {
			numbers[i] = uint64(i)
		}
		ok(t, local.AddUint64Batch(numbers))
		f := must(s.store().Replace(ctx, "f", local))
		ok(t, f.AddBatch(ctx, numbered("k", last)))
		if v := f.view.Load(); len(v.layers) != 1 || len(v.newest().shards) != 2 {
			t.Fatalf("at capacity: %+v", must(f.Stats(ctx)))
		}
		err := f.AddBatch(ctx, numbered("more", capacity/100))
		if stats := must(f.Stats(ctx)); errors.Is(err, filterstore.ErrFull) != fixed || (stats.Layers == 1) != fixed || stats.FPRate > 1e-9 {
			t.Fatalf("past capacity: %v, %+v", err, stats)
		}
	}
}
