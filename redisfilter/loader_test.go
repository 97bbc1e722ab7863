package redisfilter

import (
	"errors"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
)

func load(f *Filter, keys [][]byte) error {
	l := must(f.NewLoader())
	defer l.Close()
	if err := l.AddBatch(keys); err != nil {
		return err
	}
	return l.CommitContext(ctx)
}

// loadsAreWhole loads into a filter of several shards, and into one that grows, beside another client's adds.
func loadsAreWhole(t site) {
	for _, capacity := range []uint64{100, 10e6} {
		t.flush()
		f, other := t.create("f", filterstore.Config{Capacity: capacity, FPRate: 1e-6}), t.open()
		all := numbered("other", 3000)
		var adder sync.WaitGroup
		adder.Go(func() {
			for batch := range slices.Chunk(all, 10) {
				if err := other.AddBatch(ctx, batch); err != nil {
					t.Error(err)
				}
			}
		})
		loads := [][][]byte{nil, numbered("a", 1), numbered("b", 3), numbered("c", 2000), numbered("d", 20_000)}
		for _, keys := range loads {
			ok(t, load(f, keys))
		}
		adder.Wait()
		wantAll(t, other, append(slices.Concat(loads...), all...))
		wantRate(t, f, 20_000)
		t.wantNoLitter()
	}
}

func TestLoadThatDoesNotFitAddsNothing(t *testing.T) {
	s := alone(t)
	for _, size := range []int{1000, 20_000} {
		s.flush()
		f, keys := s.create("f", filterstore.Config{Capacity: uint64(size), FPRate: 1e-9, Fixed: true}), numbered("k", size+1)
		wantError(t, load(f, keys), filterstore.ErrFull)
		if n := hits(t, f, keys); n > 0 {
			t.Fatalf("%d keys were added", n)
		}
		ok(t, load(f, slices.Concat(keys[:size], keys[:10])))
		wantAll(t, f, keys[:size])
		s.wantNoLitter()
	}
}

func TestSmallLoadCopiesNothing(t *testing.T) {
	s, keys := alone(t), numbered("k", 2000)
	f, trips := s.create("f", filterstore.Config{Capacity: 1e7}), 0
	f.place.client.AddHook(beforeEach(func([]redis.Cmder) error { trips++; return nil }))
	ok(t, load(f, keys))
	if trips != 2 {
		t.Fatalf("the load took %d round trips", trips)
	}
	wantAll(t, f, keys)
}

func TestLoaderTakesWholeBatchesAndLeavesNoFile(t *testing.T) {
	s, dir := alone(t), t.TempDir()
	f := must(must(New(s.client(), &Options{TempDir: dir})).CreateFilter(ctx, "f", filterstore.Config{Keys: "int"}))
	l, batch := must(f.NewLoader()), [][]byte{[]byte("1"), []byte("two")}
	wantError(t, l.AddBatch(batch), filterstore.ErrBadKey)
	ok(t, errors.Join(l.CommitContext(ctx), l.Close(), l.Close()))
	wantError(t, l.AddBatch(batch[:1]), filterstore.ErrClosed)
	wantError(t, l.CommitContext(ctx), filterstore.ErrClosed)
	if hits(t, f, batch[:1]) > 0 || len(must(os.ReadDir(dir))) > 0 {
		t.Fatal("a key was added, or a file was left")
	}
}
