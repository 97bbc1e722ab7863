package resp

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
)

// randomCommands come in runs, which full filters, bad keys and other commands interrupt.
func randomCommands(random *rand.Rand, n int) (commands []string) {
	verbs := strings.Fields("BF.ADD BF.MADD BF.INSERT BF.EXISTS BF.MEXISTS CF.ADD CF.ADDNX CF.DEL CF.MEXISTS CF.COUNT")
	names := strings.Fields("bloom fixed counting small exact missing")
	for len(commands) < n {
		verb, name := verbs[random.IntN(len(verbs))], names[random.IntN(len(names))]
		for range 1 + random.IntN(12) {
			words, items := []string{verb, name}, 1
			if verb == "BF.INSERT" {
				words = append(words, "NOCREATE", "ITEMS")
			}
			if verb[3] == 'M' || verb[3] == 'I' {
				items = []int{0, 1, 2, 3, 5, 8, 8, 8, 600, ownWords + 1}[random.IntN(10)]
			}
			for range items {
				words = append(words, strconv.Itoa(random.IntN(100+items)))
			}
			switch random.IntN(30) {
			case 0, 1:
				words[len(words)-1] = "bad"
			case 2:
				words = []string{"PING"}
			}
			commands = append(commands, strings.Join(words, " "))
		}
		if name == "missing" && random.IntN(4) == 0 {
			commands = append(commands, "DEL missing")
		}
	}
	return commands
}

func TestPipelineEqualsOneAtATime(t *testing.T) {
	t.Parallel()
	var clients [2]*client
	for i := range clients {
		f := start(t, Options{})
		// At this rate no answer depends on when a merge ran.
		const rate = 1e-9
		f.create("bloom", filterstore.Config{FPRate: rate})
		f.create("fixed", filterstore.Config{FPRate: rate, Capacity: 60, Fixed: true})
		f.create("counting", filterstore.Config{FPRate: rate, Kind: filterstore.Counting})
		f.create("small", filterstore.Config{FPRate: rate, Kind: filterstore.Counting, Capacity: 10, Fixed: true})
		f.create("exact", filterstore.Config{Kind: filterstore.Exact})
		clients[i] = f.dial()
	}
	commands := randomCommands(rand.New(rand.NewPCG(1, 2)), 3000)
	var pipeline strings.Builder
	for _, command := range commands {
		pipeline.WriteString(encode(strings.Split(command, " ")...))
	}
	clients[0].send(pipeline.String())
	for i, command := range commands {
		if got, want := clients[0].reply(), clients[1].do(command); got != want {
			t.Fatalf("command %d, %.80q: got %.200q; alone it gives %.200q", i, command, got, want)
		}
	}
}

func TestPipelineLargerThanTheSocketsHold(t *testing.T) {
	t.Parallel()
	start(t, Options{}).dial().pipelineMoreThanTheSocketsHold()
}

func (c *client) pipelineMoreThanTheSocketsHold() {
	const commands = 2000
	text := strings.Repeat("x", 10_000)
	for i := range commands {
		c.send(encode("PING", fmt.Sprint(text, i)))
	}
	for i := range commands {
		c.receives(fmt.Sprint("$…x", i))
	}
}

func TestOneOfRacingClientsAdds(t *testing.T) {
	t.Parallel()
	db := start(t, Options{}).goRedis(redis.Options{})
	const items = 300
	for _, verb := range []string{"BF.ADD", "CF.ADDNX"} {
		var added [items]atomic.Int32
		var clients sync.WaitGroup
		for range 4 {
			clients.Go(func() {
				for i := range items {
					if isNew, err := db.Do(t.Context(), verb, verb, i).Bool(); err != nil {
						t.Error(err)
					} else if isNew {
						added[i].Add(1)
					}
				}
			})
		}
		clients.Wait()
		for i := range items {
			if n := added[i].Load(); n > 1 || !db.BFExists(t.Context(), verb, i).Val() {
				t.Errorf("%s: item %d was new %d times, or is absent", verb, i, n)
			}
		}
	}
}

func TestAddsOutliveDeletions(t *testing.T) {
	t.Parallel()
	f := start(t, Options{})
	adder, deleter := f.dial(), f.dial()
	const rounds = 150
	deleter.send(strings.Repeat(encode("DEL", "f"), rounds))
	for i := range rounds {
		adder.expect(fmt.Sprint("BF.ADD f ", i), ":1") // makes the filter again whenever it has gone
	}
	for range rounds {
		if reply := deleter.reply(); reply != ":0" && reply != ":1" {
			t.Fatalf("DEL gave %q", reply)
		}
	}
}
