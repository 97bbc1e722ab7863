package redisfilter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/guard"
)

// table is a database whose rows are their keys.
type table struct{ rows sync.Map }

func (db *table) find(_ context.Context, key string) (string, error) {
	if _, ok := db.rows.Load(key); !ok {
		return "", guard.ErrNotFound
	}
	return key, nil
}

func (db *table) scan(_ context.Context, add func(string) error) (err error) {
	db.rows.Range(func(key, _ any) bool {
		err = add(key.(string))
		return err == nil
	})
	return err
}

// TestGuardsOnManyMachines has each machine look for a row as soon as another has
// committed it, while the filter is loaded, grows and is merged into.
func TestGuardsOnManyMachines(t *testing.T) {
	s, db, cfg := alone(t), new(table), filterstore.Config{Capacity: 100, FPRate: 1e-6}
	s.create("f", cfg)
	for _, key := range numbered("old", 500) {
		db.rows.Store(string(key), nil)
	}
	var guards []*guard.Guard[string]
	for range 3 {
		guards = append(guards, guard.New(s.open(), db.find, nil))
	}
	var machines sync.WaitGroup
	for i, g := range guards {
		machines.Go(func() {
			for n := range 200 {
				key := fmt.Sprint("row ", i, n)
				err := g.Insert(ctx, func() error { db.rows.Store(key, nil); return nil }, key, key+" a", key+" b", key+" c")
				if n == 10*i {
					err = errors.Join(err, g.Load(ctx, db.scan))
				}
				other := guards[(i+1)%len(guards)]
				if err := errors.Join(err, errOf(other.Get(ctx, key)), errOf(other.Get(ctx, fmt.Sprint("old", n)))); err != nil {
					t.Errorf("%s: %v", key, err)
					return
				}
			}
		})
	}
	for range 3 {
		must(s.store().Union(ctx, "f", localFilter(t, cfg, nil, numbered("merged", 5))))
	}
	machines.Wait()

	g := guards[0]
	for _, key := range numbered("stranger", 1000) {
		wantError(t, errOf(g.Get(ctx, string(key))), guard.ErrNotFound)
	}
	if stats := g.Stats(); stats.Rejected < 990 || stats.FilterErrors > 0 || must(s.open().Stats(ctx)).Layers < 2 {
		t.Fatalf("%+v, over %+v", stats, must(s.open().Stats(ctx)))
	}
}

func TestGuardPassesThroughALostFilter(t *testing.T) {
	s, db := alone(t), new(table)
	db.rows.Store("a", nil)
	for name, lose := range map[string]func(*view){
		"a shard is evicted": func(v *view) { ok(t, v.client.Del(ctx, v.newest().shards[0].key).Err()) },
		"Redis restarts empty, and another machine creates the filter": func(*view) {
			s.flush()
			s.create("f", filterstore.Config{})
		},
	} {
		s.flush()
		f := s.create("f", filterstore.Config{})
		g := guard.New(f, db.find, nil)
		ok(t, g.Load(ctx, db.scan))
		wantError(t, errOf(g.Get(ctx, "b")), guard.ErrNotFound)
		lose(f.view.Load())
		committed := false
		err := g.Insert(ctx, func() error { committed = true; return nil }, "b")
		if must(g.Get(ctx, "a")); err == nil || committed || g.Stats() != (guard.Stats{Loaded: true, Rejected: 1, Lookups: 1, FilterErrors: 1}) {
			t.Errorf("%s: Insert gave %v, with %+v", name, err, g.Stats())
		}
	}
}
