package redisfilter

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/guard"
	"github.com/filterstore/filterstore/internal/redistest"
)

var lossConfig = filterstore.Config{Capacity: 1000, FPRate: 1e-6}

// rollBack runs lost after a snapshot, and then restarts the server from that.
func (s site) rollBack(lost func()) {
	ok(s, s.servers[0].Admin.Save(ctx).Err())
	lost()
	s.servers[0].Restart(s)
}

func (s site) as(user string, rights ...string) *Store {
	ok(s, s.servers[0].Admin.ACLSetUser(ctx, user, append([]string{"on", ">secret", "~filterstore:*"}, rights...)...).Err())
	client := redis.NewClient(&redis.Options{Addr: s.servers[0].Addr, Username: user, Password: "secret"})
	s.Cleanup(func() { client.Close() })
	return must(New(client, nil))
}

func wantLost(t testing.TB, f *Filter) {
	t.Helper()
	wantError(t, errOf(f.Has(ctx, []byte("any"))), ErrDataLost)
	wantError(t, f.Add(ctx, []byte("any")), ErrDataLost)
	wantError(t, errOf(f.Stats(ctx)), filterstore.ErrCorrupt)
	wantError(t, f.Export(ctx, io.Discard), ErrDataLost)
	wantError(t, load(f, numbered("any", 1)), ErrDataLost)
}

// TestRollbackIsNoticed has each kind of change lost, and then has a client that
// never saw it work on the filter, which must not hide the loss.
func TestRollbackIsNoticed(t *testing.T) {
	s, old, recent := alone(t), numbered("old", 100), numbered("recent", 10)
	changes := map[string]func(*Filter, [][]byte){
		"adds":    func(f *Filter, keys [][]byte) { ok(t, f.AddBatch(ctx, keys)) },
		"a load":  func(f *Filter, keys [][]byte) { ok(t, load(f, keys)) },
		"growth":  func(f *Filter, keys [][]byte) { ok(t, f.AddBatch(ctx, append(numbered("flood", 3000), keys...))) },
		"a merge": func(_ *Filter, keys [][]byte) { must(s.store().Union(ctx, "f", localFilter(t, lossConfig, keys, nil))) },
		"a large load": func(f *Filter, keys [][]byte) {
			ok(t, load(f, append(numbered("flood", mostLinesAtOnce), keys...)))
		},
	}
	for lostName, lost := range changes {
		for laterName, later := range changes {
			if lostName != "adds" && laterName != "adds" && lostName != laterName {
				continue
			}
			t.Logf("%s, then %s", lostName, laterName)
			s.flush()
			writer := s.create("f", lossConfig)
			ok(t, writer.AddBatch(ctx, old))
			reader := s.open()
			s.rollBack(func() {
				lost(writer, recent)
				wantAll(t, reader, recent)
			})
			unaware := s.open()
			later(unaware, numbered("later", 10))
			wantAll(t, unaware, old)

			wantLost(t, reader)
			wantLost(t, unaware)
			wantLost(t, s.open())
			ok(t, s.open().AcceptLoss(ctx))
			for _, f := range []*Filter{writer, reader, unaware} {
				wantAll(t, f, old)
			}
		}
	}
}

func TestEveryCallNoticesARollback(t *testing.T) {
	s := alone(t)
	for name, call := range map[string]func(*Filter) error{
		"Has":      func(f *Filter) error { return errOf(f.Has(ctx, nil)) },
		"Add":      func(f *Filter) error { return f.AddBatch(ctx, numbered("k", 50)) },
		"AddIfNew": func(f *Filter) error { return errOf(f.AddIfNew(ctx, []byte("recent"))) },
		"Stats":    func(f *Filter) error { return errOf(f.Stats(ctx)) },
		"Pull":     func(f *Filter) error { return errOf(f.Pull(ctx, localStore(t), "copy")) },
		"Loader":   func(f *Filter) error { return load(f, numbered("k", 10_000)) },
	} {
		t.Log(name)
		s.flush()
		f := s.create("f", lossConfig)
		s.rollBack(func() { ok(t, f.Add(ctx, []byte("recent"))) })
		wantError(t, call(f), ErrDataLost)
		wantLost(t, s.open())
	}
}

func TestHandleNoticesTheLossOfItsOwnChange(t *testing.T) {
	s := alone(t)
	for name, change := range map[string]func(*Filter) error{
		"a small load": func(f *Filter) error { return load(f, numbered("k", 1)) },
		"a large load": func(f *Filter) error { return load(f, numbered("k", 10_000)) },
		"a refill": func(f *Filter) error {
			return f.Refill(ctx, func(add func([][]byte) error) error { return add(numbered("k", 1)) })
		},
	} {
		t.Log(name)
		s.flush()
		f := s.create("f", lossConfig)
		s.rollBack(func() { ok(t, change(f)) })
		wantLost(t, f)
	}
}

func TestLostReplacementIsNoticed(t *testing.T) {
	s, keys := alone(t), numbered("k", 10)
	local := localFilter(t, lossConfig, keys, nil)
	s.create("f", lossConfig)
	var f, idle *Filter
	s.rollBack(func() { f, idle = must(s.store().Replace(ctx, "f", local)), s.open() })
	wantLost(t, f)
	wantError(t, errOf(s.store().Union(ctx, "f", local)), ErrDataLost)
	must(s.store().Replace(ctx, "f", local))
	wantAll(t, f, keys)
	wantAll(t, idle, keys)
	s.wantNoLitter()
}

func TestRestartWithoutLossIsNoError(t *testing.T) {
	s := alone(t)
	f, keys := s.create("f", lossConfig), numbered("k", 400)
	idle, busy := s.open(), s.open()
	for at := 0; at < len(keys); at += 100 {
		if added := must(s.open().AddIfNewBatch(ctx, nil, keys[at:at+50])); countTrue(added) != 50 {
			t.Fatalf("%d keys were new", countTrue(added))
		}
		ok(t, load(f, keys[at+50:at+100]))
		wantAll(t, busy, keys[:at+100])
		if at == 0 {
			wantAll(t, idle, keys[:100])
		}
		s.rollBack(func() {})
	}
	must(s.store().Union(ctx, "f", localFilter(t, lossConfig, nil, nil)))
	for _, f := range []*Filter{f, idle, busy} {
		wantAll(t, f, keys)
	}
}

func TestPromotionOfALaggingReplica(t *testing.T) {
	s, other := alone(t), single(t)
	f := s.create("f", lossConfig)
	other.follow(s)
	ok(t, other.servers[0].Admin.Do(ctx, "replicaof", "no", "one").Err())
	ok(t, f.Add(ctx, []byte("recent")))
	// The address leads to the promoted replica's data from here on.
	s.follow(other)
	ok(t, s.servers[0].Admin.Do(ctx, "replicaof", "no", "one").Err())
	ok(t, s.open().AddBatch(ctx, numbered("later", 100)))
	wantLost(t, f)
}

func TestOneNodeGoesBack(t *testing.T) {
	t.Parallel()
	s := site{t, redistest.StartCluster(t)}
	f, keys := s.create("f", filterstore.Config{Capacity: 1e8}), numbered("k", 2000)
	s.rollBack(func() { ok(t, f.AddBatch(ctx, keys)) })
	redistest.Await(t, "the node", func() bool {
		return strings.Contains(s.servers[0].Admin.ClusterInfo(ctx).Val(), "cluster_state:ok")
	})
	ok(t, s.open().AddBatch(ctx, numbered("later", 4000)))
	wantError(t, errOf(f.HasBatch(ctx, nil, keys)), ErrDataLost)
	wantLost(t, s.open())
	ok(t, f.Refill(ctx, func(add func([][]byte) error) error { return add(keys) }))
	wantAll(t, f, keys)
}

// TestLossWithFewRights has a writer that may not run INFO, and a reader that cannot mark the filter.
func TestLossWithFewRights(t *testing.T) {
	s, keys := alone(t), numbered("k", 10)
	s.create("f", lossConfig)
	users := func() (writer, reader *Store) {
		return s.as("writer", "+@all", "-@dangerous"), s.as("reader", "+hgetall", "+hexists", "+hmget", "+getrange")
	}
	writer, reader := users()
	f := must(reader.Filter(ctx, "f"))
	s.rollBack(func() {
		ok(t, must(writer.Filter(ctx, "f")).AddBatch(ctx, keys))
		wantAll(t, f, keys)
	})
	users()
	wantError(t, errOf(f.Has(ctx, keys[0])), ErrDataLost)
	ok(t, load(must(writer.Filter(ctx, "f")), numbered("later", 100)))
	wantError(t, errOf(f.Has(ctx, keys[0])), ErrDataLost)
	ok(t, s.open().Refill(ctx, func(add func([][]byte) error) error { return add(keys) }))
	wantAll(t, f, keys)
}

func TestFailedRefillKeepsTheMark(t *testing.T) {
	s, keys := alone(t), numbered("k", 10)
	f := s.create("f", lossConfig)
	s.rollBack(func() { ok(t, f.AddBatch(ctx, keys)) })
	wantLost(t, f)
	errSource := errors.New("the source failed")
	wantError(t, f.Refill(ctx, func(func([][]byte) error) error { return errSource }), errSource)
	wantError(t, f.Refill(ctx, func(add func([][]byte) error) error {
		s.rollBack(func() { ok(t, add(keys)) })
		return nil
	}), ErrDataLost)
	wantLost(t, s.open())
}

func TestGuardPassesThroughAfterARollback(t *testing.T) {
	s, db := alone(t), new(table)
	s.create("f", lossConfig)
	mine, other := guard.New(s.open(), db.find, nil), guard.New(s.open(), db.find, nil)
	insert := func(key string) { ok(t, mine.Insert(ctx, func() error { db.rows.Store(key, nil); return nil }, key)) }
	wantRows := func() {
		t.Helper()
		for _, g := range []*guard.Guard[string]{mine, other} {
			ok(t, errors.Join(errOf(g.Get(ctx, "recent")), errOf(g.Get(ctx, "later"))))
			wantError(t, errOf(g.Get(ctx, "stranger")), guard.ErrNotFound)
		}
	}
	ok(t, errors.Join(mine.Load(ctx, db.scan), other.Load(ctx, db.scan)))
	s.rollBack(func() { insert("recent") })
	insert("later")
	wantRows()
	ok(t, other.Load(ctx, db.scan))
	wantRows()
	if stats := mine.Stats(); stats.FilterErrors != 3 || stats.Rejected != 1 {
		t.Fatalf("%+v", stats)
	}
}
