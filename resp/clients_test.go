package resp

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

func (f *fixture) goRedis(opts redis.Options) *redis.Client {
	opts.Addr = f.Addr().String()
	db := redis.NewClient(&opts)
	f.t.Cleanup(func() { db.Close() })
	return db
}

func TestGoRedis(t *testing.T) {
	t.Parallel()
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			db := start(t, Options{Password: "sesame"}).goRedis(redis.Options{Protocol: protocol, Password: "sesame", ClientName: "test"})
			ctx := t.Context()
			gives := func(got any, err error) func(string) {
				return func(want string) {
					t.Helper()
					if err != nil || !matches(fmt.Sprint(got), want) {
						t.Errorf("got %v, %v; want %s", got, err, want)
					}
				}
			}
			gives(db.ClientGetName(ctx).Result())("test")
			gives(db.BFReserve(ctx, "b", 0.001, 1000).Result())("OK")
			gives(db.BFAdd(ctx, "b", "a").Result())("true")
			gives(db.BFMAdd(ctx, "b", "a", "\x00\xff").Result())("[false true]")
			gives(db.BFInsert(ctx, "b", &redis.BFInsertOptions{Capacity: 5, Error: 0.1, NoCreate: true}, "c").Result())("[true]")
			gives(db.BFExists(ctx, "b", "z").Result())("false")
			gives(db.BFMExists(ctx, "b", "\x00\xff", "z").Result())("[true false]")
			gives(db.BFCard(ctx, "b").Result())("3")
			gives(db.BFInfo(ctx, "b").Result())("{1000 … 1 3 2}")
			gives(db.BFInfoItems(ctx, "b").Result())("{0 0 0 3 0}")
			gives(db.CFReserveWithArgs(ctx, "c", &redis.CFReserveOptions{Capacity: 100, BucketSize: 4}).Result())("OK")
			gives(db.CFAdd(ctx, "c", "a").Result())("true")
			gives(db.CFAddNX(ctx, "c", "a").Result())("false")
			gives(db.CFCount(ctx, "c", "a").Result())("1")
			gives(db.CFMExists(ctx, "c", "a", "z").Result())("[true false]")
			gives(db.CFDel(ctx, "c", "a").Result())("true")
			gives(db.CFExists(ctx, "c", "a").Result())("false")
			gives(db.Type(ctx, "c").Result())("MBbloomCF")
			gives(db.InfoMap(ctx, "keyspace").Result())("map[Keyspace:map[db0:keys=2,…")
			names, _, err := db.Scan(ctx, 0, "*", 10).Result()
			gives(names, err)("[b c]")

			pipe := db.Pipeline()
			first, second := pipe.BFAdd(ctx, "b", "p"), pipe.BFAdd(ctx, "b", "p")
			_, err = pipe.Exec(ctx)
			gives([]bool{first.Val(), second.Val()}, err)("[true false]")

			pipe = db.TxPipeline()
			pipe.BFAdd(ctx, "b", "t")
			if _, err := pipe.Exec(ctx); err == nil {
				t.Error("a transaction was accepted")
			}
			gives(db.BFExists(ctx, "b", "t").Result())("false")
			gives(db.Del(ctx, "b", "c").Result())("2")
		})
	}
}

func TestRedisCLI(t *testing.T) {
	t.Parallel()
	addr := start(t, Options{Password: "sesame"}).Addr().String()
	for _, c := range []struct{ args, stdin, want string }{
		{"BF.MADD b a a", "", "1\n0\n"},
		{"-3 --no-raw BF.MEXISTS b a z", "", "1) (true)\n2) (false)\n"},
		{"", "CF.ADD c \"a b\"\nCF.COUNT c 'a b'\n", "1\n1\n"},
		{"--scan", "", "b\nc\n"},
		{"--pipe", encode("BF.ADD", "b", "p") + "BF.ADD b q\r\n", "…errors: 0, replies: 2\n"},
		{"BF.CARD b", "", "3\n"},
	} {
		cmd := tool(t, "redis-cli", addr, strings.Fields(c.args)...)
		cmd.Stdin, cmd.Env = strings.NewReader(c.stdin), append(os.Environ(), "REDISCLI_AUTH=sesame")
		if got, err := cmd.CombinedOutput(); err != nil || !matches(string(got), c.want) {
			t.Errorf("redis-cli %s: got %q, %v; want %q", c.args, got, err, c.want)
		}
	}
}
