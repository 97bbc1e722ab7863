package redisfilter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/redistest"
)

var ctx = context.Background()

// A site is one server or a cluster.
type site struct {
	testing.TB
	servers []*redistest.Server
}

func single(t testing.TB, args ...string) site {
	return site{t, []*redistest.Server{redistest.Start(t, args...)}}
}

// alone starts a server for a test that runs beside others.
func alone(t *testing.T, args ...string) site {
	t.Parallel()
	return single(t, args...)
}

func (s site) client() (client redis.UniversalClient) {
	if len(s.servers) == 1 {
		client = redis.NewClient(&redis.Options{Addr: s.servers[0].Addr})
	} else {
		client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{s.servers[0].Addr}, DialerRetries: 1})
	}
	s.Cleanup(func() { client.Close() })
	return client
}

// store is another machine's way to the site.
func (s site) store() *Store { return must(New(s.client(), nil)) }

func (s site) create(name string, cfg filterstore.Config) *Filter {
	return must(s.store().CreateFilter(ctx, name, cfg))
}

// open is another machine's handle on the filter "f".
func (s site) open() *Filter { return must(s.store().Filter(ctx, "f")) }

// keys lists what Redis holds for good: no receipts and no markers.
func (s site) keys() (all []string) {
	for _, server := range s.servers {
		all = append(all, must(server.Admin.Keys(ctx, "*").Result())...)
	}
	slices.Sort(all)
	return slices.DeleteFunc(all, func(key string) bool { return strings.Contains(key, ":receipt:") || strings.HasSuffix(key, ":wait") })
}

func (s site) flush() {
	for _, server := range s.servers {
		ok(s, server.Admin.FlushAll(ctx).Err())
	}
}

// wantOnly checks that the site holds the filter "f" and no litter.
func (s site) wantNoLitter() {
	s.Helper()
	v := s.open().view.Load()
	want := []string{v.settings, v.inventory}
	for shard := range shardsOf(v.layers...) {
		want = append(want, shard.key)
	}
	if slices.Sort(want); !slices.Equal(s.keys(), want) {
		s.Fatalf("Redis holds %q; want %q", s.keys(), want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v; want %v", err, want)
	}
}

func numbered(prefix string, n int) [][]byte {
	keys := make([][]byte, n)
	for i := range keys {
		keys[i] = fmt.Append([]byte(prefix), i)
	}
	return keys
}

func countTrue(answers []bool) (n int) {
	for _, answer := range answers {
		if answer {
			n++
		}
	}
	return n
}

func hits(t testing.TB, f *Filter, keys [][]byte) int {
	t.Helper()
	found, err := f.HasBatch(ctx, nil, keys)
	ok(t, err)
	return countTrue(found)
}

func wantAll(t testing.TB, f *Filter, keys [][]byte) {
	t.Helper()
	if n := hits(t, f, keys); n != len(keys) {
		t.Fatalf("%d of %d keys are missing", len(keys)-n, len(keys))
	}
}

func wantRate(t testing.TB, f *Filter, strangers int) {
	t.Helper()
	target := f.Config().FPRate
	stats := must(f.Stats(ctx))
	if n := hits(t, f, numbered("stranger", strangers)); float64(n) > 2+target*float64(strangers) || stats.FPRate > target {
		t.Fatalf("%d of %d strangers were found in %+v; want a rate of at most %g", n, strangers, stats, target)
	}
}

func localStore(t testing.TB) *filterstore.Store {
	s := must(filterstore.Open(t.TempDir(), nil))
	t.Cleanup(func() { s.Close() })
	return s
}

// localFilter has some keys in its layers and some in its journal.
func localFilter(t testing.TB, cfg filterstore.Config, merged, pending [][]byte) *filterstore.Filter {
	f := must(localStore(t).CreateFilter("local", cfg))
	ok(t, f.AddBatch(merged))
	ok(t, f.Merge(ctx))
	ok(t, f.AddBatch(pending))
	return f
}

// beforeEach is a hook that runs before each round trip, and may fail it.
type beforeEach func(cmds []redis.Cmder) error

func (beforeEach) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h beforeEach) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return h.ProcessPipelineHook(func(context.Context, []redis.Cmder) error { return next(ctx, cmd) })(ctx, []redis.Cmder{cmd})
	}
}

func (h beforeEach) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if err := h(cmds); err != nil {
			for _, cmd := range cmds {
				cmd.SetErr(err)
			}
			return err
		}
		return next(ctx, cmds)
	}
}

// interrupted returns a store that calls at before its n-th round trip, and
// fails that and all later ones with what it returns.
func (s site) interrupted(n int, at func() error) *Store {
	var (
		mu  sync.Mutex
		err error
	)
	store := s.store()
	store.client.AddHook(beforeEach(func([]redis.Cmder) error {
		mu.Lock()
		defer mu.Unlock()
		if n--; n == -1 {
			err = at()
		}
		return err
	}))
	return store
}

// endLease is the lease of a filter running out.
func (s site) endLease(name string) {
	store := s.store()
	ok(s, store.client.Del(ctx, store.place(name).lease).Err())
}
