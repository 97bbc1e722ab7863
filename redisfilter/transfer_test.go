package redisfilter

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
)

func TestPiecesFitTheLink(t *testing.T) {
	for _, bytesASecond := range []int{30e3, 500e3, 1e9} {
		synctest.Test(t, func(t *testing.T) {
			var (
				p             pace
				moved, pieces int
			)
			const size = 16 << 20
			ok(t, p.inPieces(size, func(from, to int) error {
				took := time.Duration(to-from) * time.Second / time.Duration(bytesASecond)
				if from != moved || took > 3*pieceTime {
					t.Fatalf("at %d bytes a second, %d to %d took %v", bytesASecond, from, to, took)
				}
				time.Sleep(took)
				moved, pieces = to, pieces+1
				return nil
			}))
			if moved != size || bytesASecond == 1e9 && pieces > 12 {
				t.Fatalf("at %d bytes a second, %d pieces moved %d bytes", bytesASecond, pieces, moved)
			}
		})
	}
}

// TestLatePiecesDoNoHarm sends every piece of a push again, after later adds.
func TestLatePiecesDoNoHarm(t *testing.T) {
	s, pushed, later := alone(t), numbered("pushed", 1000), numbered("later", 1000)
	store := s.store()
	var pieces [][]any
	store.client.AddHook(beforeEach(func(cmds []redis.Cmder) error {
		if args := slices.Clone(cmds[0].Args()); len(args) > 1 && args[1] == pieceScript.Hash() {
			args[len(args)-1] = string(args[len(args)-1].([]byte))
			pieces = append(pieces, args)
		}
		return nil
	}))
	f := must(store.Replace(ctx, "f", localFilter(t, filterstore.Config{Capacity: 1e6}, pushed, nil)))
	ok(t, f.AddBatch(ctx, later))
	if len(pieces) < 2 {
		t.Fatalf("the shard went in %d pieces", len(pieces))
	}
	admin := s.servers[0].Admin
	for _, piece := range pieces {
		ok(t, admin.Do(ctx, piece...).Err())
	}
	wantAll(t, f, append(pushed, later...))

	ok(t, admin.Del(ctx, f.view.Load().newest().shards[0].key).Err())
	ok(t, admin.Do(ctx, pieces[0]...).Err())
	wantError(t, errOf(s.open().Has(ctx, later[0])), ErrDataLost)
}
