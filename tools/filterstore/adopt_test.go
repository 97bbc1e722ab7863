package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/filterstore/filterstore/internal/adoption/dumptest"
)

// fakeRedisBloom returns the URL of a server that replays a real dump for the key "seen".
func fakeRedisBloom(t *testing.T, sample dumptest.Sample) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	t.Cleanup(func() { listener.Close() })
	answer := func(client net.Conn) {
		defer client.Close()
		for r := bufio.NewReader(client); ; {
			words, err := dumptest.ReadCommand(r)
			if err != nil {
				return
			}
			switch name := strings.ToLower(string(words[0])); {
			case name == "ping":
				fmt.Fprint(client, "+PONG\r\n")
			case name != "bf.scandump":
				fmt.Fprint(client, "-ERR unknown command\r\n")
			case string(words[1]) != "seen":
				fmt.Fprint(client, "-ERR not found\r\n")
			default:
				cursor, _ := strconv.ParseInt(string(words[2]), 10, 64)
				next, chunk, _ := sample.ScanDump(cursor)
				fmt.Fprintf(client, "*2\r\n:%d\r\n$%d\r\n%s\r\n", next, len(chunk), chunk)
			}
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go answer(client)
		}
	}()
	return "redis://" + listener.Addr().String()
}

func TestAdoptFromRedisBloom(t *testing.T) {
	t.Parallel()
	sample := dumptest.Read(t, "grown")
	url, store := fakeRedisBloom(t, sample), filepath.Join(t.TempDir(), "store")
	run(t, 2, "", "adopt", store, "f", url)
	run(t, 2, "", "adopt", store, "f", url, "--key", "misspelt")
	if _, err := os.Stat(store); err == nil {
		t.Error("a mistake left a store behind")
	}
	run(t, 0, "", "adopt", store, "f", url, "--key", "seen")
	keys := map[bool]string{}
	for i, key := range sample.Keys {
		keys[sample.Answers[i]] += string(key) + "\n"
	}
	run(t, 1, keys[true], "check", store, "f", "--absent")
	run(t, 1, keys[false], "check", store, "f")
}
