package resp

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/adoption/dumptest"
	"github.com/filterstore/filterstore/internal/cpu"
	"github.com/filterstore/filterstore/internal/storetest"
)

func (c *client) loadChunks(family, key string, chunks []dumptest.Chunk, want string) {
	c.t.Helper()
	for _, chunk := range chunks {
		c.send(encode(family+".LOADCHUNK", key, strconv.FormatInt(chunk.Cursor, 10), string(chunk.Data)))
		c.receives(want)
	}
}

// scanChunk returns the chunk after a cursor.
func (c *client) scanChunk(family, key string, cursor int64) dumptest.Chunk {
	c.t.Helper()
	parts := strings.SplitN(c.do(fmt.Sprintf("%s.SCANDUMP %s %d", family, key, cursor)), " ", 4)
	next, err := strconv.ParseInt(parts[1][1:], 10, 64)
	if err != nil {
		c.t.Fatalf("%.80q is no chunk", parts)
	}
	return dumptest.Chunk{Cursor: next, Data: []byte(parts[3])}
}

func (c *client) scanChunks(family, key string) (chunks []dumptest.Chunk) {
	c.t.Helper()
	for chunk := c.scanChunk(family, key, 0); chunk.Cursor != 0; chunk = c.scanChunk(family, key, chunk.Cursor) {
		chunks = append(chunks, chunk)
	}
	return chunks
}

func (c *client) expectHalfLoaded(key string) {
	c.t.Helper()
	for _, command := range []string{"BF.EXISTS %s a", "CF.EXISTS %s a", "BF.ADD %s a", "BF.EXISTS %s a", "BF.CARD %s", "BF.INFO %s", "BF.SCANDUMP %s 0"} {
		if got := c.do(fmt.Sprintf(command, key)); !strings.HasPrefix(got, "-ERR") || !strings.Contains(got, "loaded in full") {
			c.t.Errorf("%s: got %q", command, got)
		}
	}
}

func (c *client) expectAnswers(key string, sample dumptest.Sample) {
	c.t.Helper()
	for i, item := range sample.Keys {
		c.send(encode("BF.EXISTS", key, string(item)))
		c.receives(map[bool]string{true: ":1", false: ":0"}[sample.Answers[i]])
	}
}

func TestLoadFromRedisBloom(t *testing.T) {
	c, other := start(t, Options{}).dial(), start(t, Options{}).dial()
	for _, name := range dumptest.Names {
		sample := dumptest.Read(t, name)
		last := len(sample.Chunks) - 1
		c.loadChunks("BF", name, sample.Chunks[:last], "+OK")
		c.expectHalfLoaded(name)
		c.loadChunks("BF", name, sample.Chunks[last:], "+OK")
		c.expectAnswers(name, sample)
		c.loadChunks("BF", name, sample.Chunks[:1], "-ERR item exists")
		c.loadChunks("BF", name, sample.Chunks[last:], "-"+string(errNoLoad))
		c.expect("BF.ADD "+name+" newcomer", ":1")

		other.loadChunks("BF", name, c.scanChunks("BF", name), "+OK")
		other.expectAnswers(name, sample)
		other.expect("BF.EXISTS "+name+" newcomer", ":1")
	}
	c.expect("DBSIZE", ":2")
}

func TestBrokenLoads(t *testing.T) {
	dir, sample := t.TempDir(), dumptest.Read(t, "grown")
	server := startOn(t, openStore(t, dir, nil), Options{})
	c := server.dial()
	c.expect("BF.LOADCHUNK f 1 nonsense", "-ERR received bad data")
	c.loadChunks("CF", "f", sample.Chunks[:1], "-"+string(errCuckooDump))
	c.loadChunks("BF", "f", sample.Chunks[1:2], "-ERR not found")
	c.expect("BF.SCANDUMP f 0", "-ERR not found")
	c.expect("DBSIZE", ":0")

	// A chunk is skipped.
	c.loadChunks("BF", "f", sample.Chunks[:1], "+OK")
	c.loadChunks("BF", "f", sample.Chunks[2:3], "-ERR a chunk of …")
	c.expectHalfLoaded("f")

	// A chunk is repeated.
	c.loadChunks("BF", "f", sample.Chunks[:2], "+OK")
	c.loadChunks("BF", "f", sample.Chunks[1:2], "-ERR a chunk of …")
	c.loadChunks("BF", "f", sample.Chunks[2:], "-"+string(errNoLoad))
	c.expectHalfLoaded("f")

	// Another filter takes the key.
	c.loadChunks("BF", "g", sample.Chunks[:1], "+OK")
	c.expect("DEL g", ":1")
	c.expect("BF.ADD g mine", ":1")
	c.loadChunks("BF", "g", sample.Chunks[1:], "-"+string(errNoLoad))
	c.expect("BF.EXISTS g mine", ":1")

	// The server stops.
	c.loadChunks("BF", "f", sample.Chunks[:2], "+OK")
	c.Close()
	ok(t, server.stop())
	ok(t, server.store.Close())
	c = startOn(t, openStore(t, dir, nil), Options{}).dial()
	c.expectHalfLoaded("f")
	c.loadChunks("BF", "f", sample.Chunks[2:], "-"+string(errNoLoad))
	c.loadChunks("BF", "f", sample.Chunks, "+OK")
	c.expectAnswers("f", sample)
	c.expect("DBSIZE", ":2")

	reader := startOn(t, openStore(t, dir, &filterstore.Options{ReadOnly: true}), Options{}).dial()
	reader.loadChunks("BF", "h", reader.scanChunks("BF", "f")[:1], "-"+string(errReadOnly))
}

func TestDumpMovesEveryKind(t *testing.T) {
	from, to := start(t, Options{}), start(t, Options{})
	source, target, keys := from.dial(), to.dial(), storetest.KeyRange(0, 5000)
	for kind, family := range map[filterstore.Kind]string{filterstore.Bloom: "BF", filterstore.Static: "BF", filterstore.Counting: "CF", filterstore.Exact: "CF"} {
		name := string(kind)
		f := from.create(name, filterstore.Config{Kind: kind})
		storetest.Load(t, f, keys[:4000])
		ok(t, f.AddBatch(keys[4000:]))
		target.loadChunks(family, name, source.scanChunks(family, name), "+OK")
		moved, err := to.store.Filter(name)
		ok(t, err)
		storetest.WantAll(t, moved, keys)
		if moved.Config() != f.Config() {
			t.Errorf("the settings %+v became %+v", f.Config(), moved.Config())
		}
	}
	source.expect("CF.SCANDUMP bloom 0", "-WRONGTYPE …")
	target.expect("DBSIZE", ":4")
}

func TestDumpOfSeveralChunks(t *testing.T) {
	server := start(t, Options{})
	c, keys := server.dial(), storetest.KeyRange(0, 400_000)
	storetest.Load(t, server.create("f", filterstore.Config{Capacity: 400_000, FPRate: 1e-9}), keys)
	chunks := c.scanChunks("BF", "f")
	if len(chunks) < 4 {
		t.Fatalf("only %d chunks", len(chunks))
	}
	c.expect(fmt.Sprint("BF.SCANDUMP f ", chunks[1].Cursor), "-"+string(errNoDump))

	// The last chunk comes too early.
	c.loadChunks("BF", "g", chunks[:2], "+OK")
	c.loadChunks("BF", "g", chunks[len(chunks)-1:], "-ERR …")
	c.expectHalfLoaded("g")

	// Chunks are swapped, or one is repeated.
	for _, order := range [][]int{{0, 2, 1}, {0, 1, 1, 2}} {
		for _, i := range order {
			c.loadChunks("BF", "g", chunks[i:i+1], "…")
		}
		c.loadChunks("BF", "g", chunks[3:], "…")
		c.expectHalfLoaded("g")
	}

	c.loadChunks("BF", "g", chunks, "+OK")
	moved, err := server.store.Filter("g")
	ok(t, err)
	storetest.WantAll(t, moved, keys)
	if names, _ := server.store.Filters(); !slices.Equal(names, []string{"f", "g"}) {
		t.Errorf("the store has %q", names)
	}

	// Dumps that are left unfinished are bounded, and do not keep the server from stopping.
	for range maxTransfers {
		c.scanChunk("BF", "f", 1)
	}
	c.expect("BF.SCANDUMP f 1", "-"+string(errTooManyTransfers))
}

func TestHalfLoadedFilterTakesNoKeys(t *testing.T) {
	server, chunks := start(t, Options{}), dumptest.Read(t, "fixed").Chunks
	c := server.dial()
	c.loadChunks("BF", "f", chunks[:1], "+OK")
	reserved, err := server.store.Filter("f")
	ok(t, err)
	l, err := reserved.NewLoader()
	ok(t, err)
	ok(t, l.AddStringBatch([]string{"early"}))
	if reserved.AddString("early") == nil || l.Commit() == nil {
		t.Error("it took a key that the end of the load would drop")
	}
	c.loadChunks("BF", "f", chunks[1:], "+OK")
	c.expect("DBSIZE", ":1")
}

func TestLeftoverOfLoadIsDeleted(t *testing.T) {
	for _, isStandby := range []bool{false, true} {
		dir := t.TempDir()
		crashed := openStore(t, dir, nil)
		for _, name := range []string{unfinishedPrefix + "0123456789abcdef", "mine"} {
			_, err := crashed.CreateFilter(name, filterstore.Config{})
			ok(t, err)
		}
		ok(t, crashed.Close())
		server := startOn(t, openStore(t, dir, &filterstore.Options{ReadOnly: isStandby}), Options{})
		c := server.dial()
		if isStandby {
			c.expect("DBSIZE", ":2")
			ok(t, server.store.Promote(t.Context()))
			c.loadChunks("BF", "f", dumptest.Read(t, "fixed").Chunks, "+OK")
			c.expect("DEL f", ":1")
		}
		c.expect("KEYS *", "*1 $4 mine")
	}
}

// If Close waited out the transfers' patience, the client's deadline would pass.
func TestAbandonedTransfersLetTheStoreClose(t *testing.T) {
	server := start(t, Options{Finish: func() error { return nil }})
	c := server.dial()
	storetest.Load(t, server.create("f", filterstore.Config{Capacity: 400_000, FPRate: 1e-9}), storetest.KeyRange(0, 400_000))
	chunk := c.scanChunk("BF", "f", 1)
	if chunk.Cursor == lastCursor {
		t.Fatal("the dump has only one chunk")
	}
	c.loadChunks("BF", "g", []dumptest.Chunk{c.scanChunk("BF", "f", 0), chunk}, "+OK")
	ok(t, server.store.Close())
	c.expect(fmt.Sprint("BF.SCANDUMP f ", chunk.Cursor), "-ERR the store is closed")
}

// copyKey moves a filter with SCANDUMP and LOADCHUNK, and returns the size of its dump.
func copyKey(t testing.TB, source *redis.Client, from string, target *redis.Client, to string) (size int) {
	for cursor := int64(0); ; {
		chunk, err := source.BFScanDump(t.Context(), from, cursor).Result()
		ok(t, err)
		if chunk.Iter == 0 {
			return size
		}
		ok(t, target.BFLoadChunk(t.Context(), to, chunk.Iter, chunk.Data).Err())
		cursor, size = chunk.Iter, size+len(chunk.Data)
	}
}

func TestCopyMakesLittleGarbage(t *testing.T) {
	if cpu.Race {
		t.Skip("the race detector makes pools drop buffers")
	}
	server := start(t, Options{})
	storetest.Load(t, server.create("f", filterstore.Config{Capacity: 400_000, FPRate: 1e-9}), storetest.KeyRange(0, 400_000))
	client := redis.NewClient(&redis.Options{Addr: server.Addr().String()})
	defer client.Close()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	size := 0
	for i := range 8 {
		size += copyKey(t, client, "f", client, fmt.Sprint("copy", i))
	}
	runtime.ReadMemStats(&after)
	// The client allocates each chunk once.
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4*uint64(size) {
		t.Errorf("copying %d bytes allocated %d", size, allocated)
	}
}
