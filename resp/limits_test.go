package resp

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/filterstore/filterstore/internal/redistest"
)

func (f *fixture) awaitClients(n int64) {
	f.t.Helper()
	redistest.Await(f.t, fmt.Sprint(n, " clients"), func() bool { return f.Stats().Clients == n })
}

func TestRequestLimits(t *testing.T) {
	t.Parallel()
	const limit, mostWords = 1 << 20, 1 << 20 / bytesPerWord
	f := start(t, Options{MaxRequest: limit, RequestMemory: 5 * limit})
	item := strings.Repeat("x", limit-len(encode("BF.ADD", "b", ""))-len("1000000")+1)
	c := f.dial()
	if size := len(encode("BF.ADD", "b", item)); size != limit {
		t.Fatalf("the request has %d bytes", size)
	}
	c.expect("BF.ADD b "+item, ":1")
	c.expect("BF.MADD b"+strings.Repeat(" 123456789", mostWords-2), fmt.Sprintf("*%d :1 :0 …:0", mostWords-2))
	for _, request := range []string{encode("BF.ADD", "b", item+"x"), fmt.Sprintf("*%d\r\n", mostWords+1), "*1\r\n$99999999999\r\n"} {
		c := f.dial()
		c.send("BF.CARD b\r\n" + request)
		c.receives(":2")
		c.receives("-ERR Protocol error: a request has at most 1048576 bytes and 65536 arguments…")
		c.isClosed()
	}
}

func TestRequestMemoryIsShared(t *testing.T) {
	t.Parallel()
	const limit = 1 << 20
	f := start(t, Options{MaxRequest: limit, RequestMemory: 5 * limit})
	text := strings.Repeat("x", limit-100)
	request := encode("PING", text)
	// Memory for two such requests, and three that never end.
	holders := []*client{f.dial(), f.dial(), f.dial()}
	for _, c := range holders {
		c.expect("PING", "+PONG")
	}
	for _, c := range holders {
		c.send(request[:len(request)-1])
	}
	redistest.Await(t, "a refusal", func() bool { return f.Stats().Clients < 3 })
	f.dial().expect("PING", "+PONG")
	var replies []string
	for _, c := range holders {
		_, _ = io.WriteString(c, "\n") // fails for one that was refused
		replies = append(replies, c.reply()[:4])
	}
	if !slices.Contains(replies, "-OOM") {
		t.Errorf("the replies begin %q", replies)
	}
	f.dial().expect("PING "+text, "$…x")
}

func TestConnectionLimit(t *testing.T) {
	t.Parallel()
	f := start(t, Options{MaxConnections: 1})
	first, second := f.dial(), f.dial()
	second.receives("-ERR max number of clients reached")
	second.isClosed()
	first.expect("QUIT", "+OK")
	first.isClosed()
	f.awaitClients(0)
	f.dial().expect("PING", "+PONG")
}

func TestTimeouts(t *testing.T) {
	t.Parallel()
	const short = 50 * time.Millisecond
	start(t, Options{IdleTimeout: short}).dial().isClosed()
	start(t, Options{Timeout: short, Password: "sesame"}).dial().isClosed()

	f := start(t, Options{Timeout: short, MaxRequest: 1 << 20})
	idle, unfinished, deaf := f.dial(), f.dial(), f.dial()
	idle.expect("PING", "+PONG")
	unfinished.send("*1\r\n$4\r\nPI")
	unfinished.isClosed()
	for request := encode("PING", strings.Repeat("x", 10_000)); ; {
		if _, err := io.WriteString(deaf, request); err != nil {
			break
		}
	}
	f.awaitClients(1)
	idle.expect("PING", "+PONG")
}

func TestDeafClientsMakeWay(t *testing.T) {
	t.Parallel()
	const limit = 1 << 20
	f := start(t, Options{MaxRequest: limit, RequestMemory: 5 * limit})
	request := encode("PING", strings.Repeat("x", 10_000))
	for range 6 {
		deaf := f.dial()
		go func() {
			for {
				if _, err := io.WriteString(deaf, request); err != nil {
					return
				}
			}
		}()
	}
	redistest.Await(t, "the memory to run out", func() bool { return f.Stats().RequestMemory > 4*limit })
	healthy := f.dial()
	for range 3 {
		healthy.expect("PING "+strings.Repeat("y", limit-100), "$…y")
	}
	if f.Stats().Evicted == 0 {
		t.Error("no client was evicted")
	}
}

func TestEndOfInputIsNoticed(t *testing.T) {
	t.Parallel()
	f := start(t, Options{})
	var clients []*client
	for range 20 { // the end may arrive with the last command, or after it
		c := f.dial()
		clients = append(clients, c)
		c.expect("PING", "+PONG")
		c.send("PING\r\n")
		ok(t, c.Conn.(stream).CloseWrite())
	}
	for _, c := range clients {
		c.receives("+PONG")
		c.isClosed()
	}
}
