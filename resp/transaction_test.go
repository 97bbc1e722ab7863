package resp

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
)

const execAbort = "-EXECABORT Transaction discarded because of previous errors."

func TestTransactionReplies(t *testing.T) {
	script{
		{"MULTI", "+OK"},
		{"BF.ADD b a", "+QUEUED"},
		{"BF.ADD b a", "+QUEUED"},
		{"CF.ADD b a", "+QUEUED"},
		{"BF.MEXISTS b a ", "+QUEUED"},
		{"DEL b c", "+QUEUED"},
		{"BF.EXISTS b a", "+QUEUED"},
		{"EXEC", "*6 AYE NAY " + wrongType + " *2 AYE NAY :1 NAY"},

		{"MULTI", "+OK"},
		{"BF.ADD b a", "+QUEUED"},
		{"BF.ADD b", arity("bf.add")},
		{"BF.ADD b c", "+QUEUED"},
		{"EXEC", execAbort},
		{"EXISTS b", ":0"},
	}.run(t, nil)
}

func TestTransactionsAreIsolated(t *testing.T) {
	t.Parallel()
	db := start(t, Options{}).goRedis(redis.Options{})
	ctx := t.Context()
	const rounds = 200
	var clients sync.WaitGroup
	for _, names := range [][2]string{{"one", "two"}, {"two", "one"}} {
		// Between these transactions neither filter has the item.
		clients.Go(func() {
			for range rounds {
				pipe := db.TxPipeline()
				pipe.CFAdd(ctx, names[0], "item")
				pipe.CFAdd(ctx, names[1], "item")
				pipe.Keys(ctx, "*")
				count := pipe.CFCount(ctx, names[0], "item")
				pipe.CFDel(ctx, names[0], "item")
				pipe.CFDel(ctx, names[1], "item")
				if _, err := pipe.Exec(ctx); err != nil || count.Val() != 1 {
					t.Errorf("a transaction counted %d copies: %v", count.Val(), err)
					return
				}
			}
		})
		clients.Go(func() {
			for range 5 * rounds {
				if found, err := db.CFExists(ctx, names[0], "item").Result(); found || err != nil {
					t.Errorf("a lookup saw into a transaction: %v", err)
					return
				}
			}
		})
	}
	clients.Wait()
}

func TestTransactionLimit(t *testing.T) {
	t.Parallel()
	const limit = 1 << 20
	f := start(t, Options{MaxRequest: limit})
	c := f.dial()
	for _, half := range []string{strings.Repeat("x", limit/2), "x" + strings.Repeat(" x", limit/bytesPerWord/2)} {
		c.expect("MULTI", "+OK")
		c.expect("BF.MADD b "+half, "+QUEUED")
		c.expect("BF.MADD b "+half, "-ERR a transaction has at most 1048576 bytes and 65536 arguments…")
		c.expect("EXEC", execAbort)
		c.expect("EXISTS b", ":0")
	}
	// The fixture checks that a transaction which is never ended gives its memory back.
	c.expect("MULTI", "+OK")
	c.expect("BF.ADD b "+strings.Repeat("x", limit/2), "+QUEUED")
}

func TestTransactionWithTooManyReplies(t *testing.T) {
	t.Parallel()
	f := start(t, Options{MaxRequest: ownInput, RequestMemory: 5 * ownInput})
	const listings = 1000
	c := f.dial()
	c.send("MULTI\r\n" + strings.Repeat("COMMAND\r\n", listings) + "BF.ADD b a\r\nEXEC\r\n")
	for range listings + 2 {
		c.receives("+…")
	}
	c.receives("-OOM the transaction has run…")
	c.isClosed()
	f.dial().expect("BF.EXISTS b a", ":1")
}

func TestReadOnlyRefusesWholeTransactions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	startOn(t, openStore(t, dir, nil), Options{}).dial().expect("INFO replication", "$…role:master\r\nconnected_slaves:0\r\n")
	c := startOn(t, openStore(t, dir, &filterstore.Options{ReadOnly: true}), Options{}).dial()
	c.expect("INFO replication", "$…role:slave\r\nconnected_slaves:0\r\n")
	for verb, want := range map[string]string{"BF.EXISTS": "*1 :0", "BF.ADD": "-READONLY …"} {
		c.expect("MULTI", "+OK")
		c.expect(fmt.Sprint(verb, " b a"), "+QUEUED")
		c.expect("EXEC", want)
	}
}
