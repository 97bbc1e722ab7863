package resp

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/redistest"
)

func TestDamageIsNeverAbsent(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(path string) error{
		"missing": os.Remove,
		"cut":     func(path string) error { return os.Truncate(path, 3) },
		"zeroed": func(path string) error {
			text, err := os.ReadFile(path)
			ok(t, err)
			clear(text[4096:])
			return os.WriteFile(path, text, 0o600)
		},
	} {
		for _, kind := range []filterstore.Kind{filterstore.Bloom, filterstore.Counting} {
			t.Run(name+"/"+string(kind), func(t *testing.T) {
				dir := t.TempDir()
				store := openStore(t, dir, nil)
				filter, err := store.CreateFilter("f", filterstore.Config{Kind: kind, Capacity: 100})
				ok(t, err)
				ok(t, filter.AddString("a"))
				ok(t, filter.Merge(t.Context()))
				ok(t, store.Close())
				segments, _ := filepath.Glob(filepath.Join(dir, "*", "*.seg"))
				ok(t, damage(segments[0]))

				var log strings.Builder
				f := startOn(t, openStore(t, dir, nil), Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
				c := f.dial()
				lookups := []string{"BF.EXISTS f a", "BF.MEXISTS f a a", "CF.EXISTS f a", "CF.MEXISTS f a", "CF.COUNT f a"}
				c.send(strings.Join(lookups, "\n") + "\n")
				for range lookups {
					c.receives("-ERR …")
				}
				c.expect("DEL f", ":1")
				c.expect("BF.ADD f a", ":1")
				c.Close()
				if ok(t, f.stop()); !strings.Contains(log.String(), filepath.Base(segments[0])) {
					t.Errorf("the log does not name the file: %q", &log)
				}
			})
		}
	}
}

func TestReadOnlyFollowsTheWriter(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writer := startOn(t, openStore(t, dir, nil), Options{}).dial()
	reader := startOn(t, openStore(t, dir, &filterstore.Options{ReadOnly: true}), Options{}).dial()
	for _, item := range []string{"a", "b"} {
		reader.expect("BF.EXISTS f "+item, ":0")
		writer.expect("BF.ADD f "+item, ":1")
		reader.expect("BF.EXISTS f "+item, ":1")
		for _, command := range []string{"BF.ADD f z", "BF.MADD f z", "CF.ADD g z", "BF.RESERVE g 0.1 5", "DEL f", "EXPIRE f 5", "PERSIST f", "RENAME f g"} {
			reader.expect(command, "-READONLY …")
		}
		writer.expect("DEL f", ":1")
	}
}

func TestLostStoreIsNeverAbsent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store := openStore(t, dir, nil)
	filter, err := store.CreateFilter("f", filterstore.Config{})
	ok(t, err)
	ok(t, filter.AddString("a"))
	ok(t, store.Close())
	c := startOn(t, openStore(t, dir, &filterstore.Options{ReadOnly: true}), Options{}).dial()
	if err := os.RemoveAll(dir); err != nil {
		t.Skipf("open files cannot be removed here: %v", err)
	}
	c.expect("BF.EXISTS f a", "-ERR …")
}

func TestStopFinishesWhatHasBegunAndSyncs(t *testing.T) {
	t.Parallel()
	f := start(t, Options{})
	filter := f.create("f", filterstore.Config{})
	idle, busy := f.dial(), f.dial()
	idle.expect("PING", "+PONG")
	busy.send("PING\r\nBF.ADD f")
	busy.receives("+PONG")
	go f.stop()     //nolint:errcheck // the second call gives its result
	idle.isClosed() // so the stop is under way
	before, err := filter.Stats()
	ok(t, err)
	busy.send(" a\r\n")
	busy.receives(":1")
	busy.isClosed()
	ok(t, f.stop())
	if after, err := filter.Stats(); err != nil || after.Count != 1 || !after.LastSync.After(before.LastSync) {
		t.Errorf("before: %+v; after: %+v, %v", before, after, err)
	}
}

func TestExpiryOutlivesARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := startOn(t, openStore(t, dir, nil), Options{})
	c := f.dial()
	for name, expire := range map[string]string{"late": "EXPIREAT late 4000000000", "soon": "PEXPIRE soon 200"} {
		c.expect("BF.ADD "+name+" a", ":1")
		c.expect(expire, ":1")
	}
	c.Close()
	ok(t, f.stop())
	ok(t, f.store.Close())

	c = startOn(t, openStore(t, dir, nil), Options{}).dial()
	c.expect("EXPIRETIME late", ":4000000000")
	redistest.Await(t, "the expiry", func() bool { return c.do("BF.EXISTS soon a") == ":0" })
	c.expect("KEYS *", "*1 $4 late")
	c.expect("BF.ADD soon a", ":1")
	c.expect("TTL soon", ":-1")
	if info := c.do("INFO keyspace"); !strings.Contains(info, "db0:keys=2,expires=1,") {
		t.Errorf("INFO gave %q", info)
	}
}
