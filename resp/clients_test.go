package resp

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore/internal/redistest"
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
			first, second = pipe.BFAdd(ctx, "b", "t"), pipe.BFExists(ctx, "b", "t")
			_, err = pipe.Exec(ctx)
			gives([]bool{first.Val(), second.Val()}, err)("[true true]")

			gives(db.CFInsert(ctx, "c", nil, "i", "i").Result())("[true true]")
			gives(db.CFInsertNX(ctx, "c", &redis.CFInsertOptions{NoCreate: true}, "i", "j").Result())("[0 1]")
			gives(db.CFInfo(ctx, "c").Result())("{… 50 1 3 0 2 1 20}")
			gives(db.Keys(ctx, "[a-b]").Result())("[b]")
			gives(db.ConfigGet(ctx, "databases").Result())("map[databases:1]")
			described, err := db.Command(ctx).Result()
			gives(described["bf.exists"], err)("&{bf.exists 3 [readonly] [] 1 1 1 true…")
			self, err := db.ClientInfo(ctx).Result()
			ok(t, err)
			gives(self.Name, nil)("test")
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

// TestOtherLanguages runs the scripts in testdata, which use each client with its
// defaults. FILTERSTORE_PYTHON names a Python with redis-py, and NODE_PATH leads to node-redis.
func TestOtherLanguages(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		program, script string
		probe           []string
	}{
		"redis-py":   {cmp.Or(os.Getenv("FILTERSTORE_PYTHON"), "python3"), "testdata/client.py", []string{"-c", "import redis"}},
		"node-redis": {"node", "testdata/client.js", []string{"-e", "require('redis')"}},
	} {
		t.Run(name, func(t *testing.T) {
			needs(t, name, exec.CommandContext(t.Context(), c.program, c.probe...).Run())
			url := "redis://default:sesame@" + start(t, Options{Password: "sesame"}).Addr().String()
			if out, err := exec.CommandContext(t.Context(), c.program, c.script, url).CombinedOutput(); err != nil || string(out) != "done\n" {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}

func TestRedisExporter(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("redis_exporter")
	if err != nil {
		program, err = exec.LookPath("prometheus-redis-exporter") // Debian's name for it
	}
	needs(t, "redis_exporter", err)
	f := start(t, Options{})
	c := f.dial()
	c.expect("BF.ADD b a", ":1")
	c.expect("BF.MEXISTS b a y z", "*3 :1 :0 :0")

	free, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	ok(t, free.Close())
	exporter := exec.CommandContext(t.Context(), program, "-redis.addr", f.Addr().String(), "-web.listen-address", free.Addr().String())
	ok(t, exporter.Start())
	t.Cleanup(func() { _ = exporter.Wait() }) // the end of the test kills it
	var text []byte
	redistest.Await(t, "the exporter", func() bool {
		reply, err := http.Get("http://" + free.Addr().String() + "/metrics")
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		text, err = io.ReadAll(reply.Body)
		return err == nil
	})
	for _, want := range []string{
		"redis_up 1\n", `redis_exporter_last_scrape_error{err=""} 0`, `redis_db_keys{db="db0"} 1`, "redis_connected_clients 2\n",
		`redis_commands_total{cmd="bf.add"} 1`, "redis_keyspace_hits_total 1\n", "redis_keyspace_misses_total 2\n",
		"redis_memory_used_bytes ", "redis_config_maxclients 4096\n", "redis_uptime_in_seconds ",
	} {
		if !strings.Contains(string(text), "\n"+want) {
			t.Errorf("the exporter does not give %q", want)
		}
	}
	if n := f.Stats().Errors; n > 0 {
		t.Errorf("%d of the exporter's commands were refused", n)
	}
}
