package resp

import (
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/filterstore/filterstore/internal/redistest"
)

// twins sends each command to this server and to redis-server, and compares the replies.
type twins struct {
	t            *testing.T
	ours, theirs *client
}

func startTwins(t *testing.T) twins {
	t.Parallel()
	socket, err := net.Dial("tcp", redistest.Start(t).Addr)
	ok(t, err)
	return twins{t, start(t, Options{}).dial(), newClient(t, socket)}
}

// do gives Redis a set where this server gets a filter, since the two answer an add alike.
func (w twins) do(command string) {
	w.t.Helper()
	got, want := w.ours.do(command), w.theirs.do(strings.Replace(command, "BF.ADD", "SADD", 1))
	if strings.HasPrefix(command, "KEYS") { // Redis lists in any order
		sorted := func(reply string) string { return strings.Join(slices.Sorted(strings.FieldsSeq(reply)), " ") }
		got, want = sorted(got), sorted(want)
	}
	if got != want {
		w.t.Errorf("%s: got %q; Redis gives %q", command, got, want)
	}
}

func TestGenericCommandsAsInRedis(t *testing.T) {
	w := startTwins(t)
	const far, farther = "4000000000", "4100000000"
	for command := range strings.SplitSeq(`
		DBSIZE; KEYS *; EXEC; DISCARD; UNWATCH; MULTI; EXEC; MULTI; MULTI; PING; EXEC; MULTI; NOPE; PING; EXEC; EXEC
		MULTI; BF.ADD a x; DISCARD; EXISTS a; MULTI; DEL; EXEC; MULTI; BF.ADD a x; SELECT x; DBSIZE; EXEC; MULTI; RESET; EXEC
		BF.ADD b y; TOUCH a b z; SCAN 0 COUNT 0; SCAN 0 COUNT x; MEMORY USAGE z; MEMORY USAGE a b
		RENAME z y; RENAME z z; RENAME a a; RENAMENX a a; RENAMENX a b; RENAMENX z b; RENAMENX a c; KEYS *
		RENAME c b; KEYS *; BF.ADD b x; BF.ADD b y; UNLINK b b z; DBSIZE

		TTL a; PTTL a; EXPIRETIME a; PERSIST a; EXPIRE a 100; EXPIRE a x; BF.ADD a x; TTL a; PEXPIRETIME a; PERSIST a
		EXPIRE a 100 XX; EXPIRE a 100 GT; EXPIRE a 100 NX XX; EXPIRE a 100 GT LT; EXPIRE a 100 SOON; EXPIRE a 1.5
		EXPIRE a 9223372036854775807; PEXPIRE a 9223372036854775807; EXPIREAT a -9223372036854775807
		EXPIREAT a `+far+` LT; EXPIRETIME a; PEXPIRETIME a; EXPIREAT a `+farther+` NX; EXPIREAT a `+farther+` LT
		EXPIREAT a `+far+` GT; EXPIREAT a `+far+` LT; EXPIREAT a `+far+`; PEXPIREAT a `+farther+`600 xx gt; PEXPIRETIME a; EXPIRETIME a
		BF.ADD a y; BF.ADD b x; RENAME a b; EXPIRETIME b; BF.ADD a x; RENAME a b; TTL b
		EXPIRE b 9999999999; PERSIST b; PEXPIREAT b 9000000000000000000; EXISTS b; PERSIST b; TTL b
		EXPIRE b -1 XX; EXPIRE b 0; EXISTS b; BF.ADD b x; EXPIREAT b 0; BF.ADD b x; PEXPIREAT b 1; DBSIZE`, "\n") {
		for command := range strings.SplitSeq(command, ";") {
			if command = strings.TrimSpace(command); command != "" {
				w.do(command)
			}
		}
	}
}

func TestPatternsAsInRedis(t *testing.T) {
	w := startTwins(t)
	for name := range strings.FieldsSeq(`a b c ab abc ba a/b - ^ ] [ \ * ? a* é`) {
		w.do("BF.ADD " + name + " x")
	}
	random := rand.New(rand.NewPCG(1, 2))
	const letters = `abc/**??[[[]]]^--\`
	for range 1500 {
		pattern := make([]byte, 1+random.IntN(6))
		for i := range pattern {
			pattern[i] = letters[random.IntN(len(letters))]
		}
		w.do("KEYS " + string(pattern))
	}
}
