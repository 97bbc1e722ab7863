package redisfilter

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore/internal/codec/bloom"
)

// This file calls add.lua.

// A caller has one call under way at a time. Redis keeps its latest replies as
// receipts, so their number depends on the callers and not on the calls.
type caller struct {
	id    string
	calls uint64
}

// The outcomes of adding a value, as add.lua gives them.
const (
	present   = 'P'
	added     = 'A'
	full      = 'F' // refused: the filter must grow
	fenced    = 'W' // refused: wait for the next version of the settings
	restarted = 'R' // refused: the shard's last run must be ended first
	// unsure is added, without an answer from the older layers. The script never gives it.
	unsure = 'U'
)

func settled(outcome byte) bool { return outcome == present || outcome == added }

//go:embed add.lua
var addSource string

var addScript = redis.NewScript(addSource)

// scriptLines is the most lines in one call of the script, during which Redis serves nobody else.
const scriptLines = 512

// scriptCall is one call of add.lua.
type scriptCall struct {
	shard   *shard
	number  int // among the calls to its shard
	indexes []int
	keys    []string
	args    []any
	known   shardState // before the call was sent
	reply   *redis.Cmd
}

func (v *view) scriptCalls(values []uint64, outcomes []byte, from *caller) (calls []*scriptCall) {
	l := v.newest()
	latest := map[int]*scriptCall{}
	for i, value := range values {
		if settled(outcomes[i]) {
			continue
		}
		shard, _ := l.locate(value)
		c := latest[shard]
		if c == nil || len(c.indexes)*l.Lines >= scriptLines {
			next := &scriptCall{shard: &l.shards[shard]}
			if c != nil {
				next.number = c.number + 1
			}
			c, latest[shard], calls = next, next, append(calls, next)
		}
		c.indexes = append(c.indexes, i)
	}
	var number uint64
	if from != nil {
		from.calls++
		number = from.calls
	}
	for _, c := range calls {
		if c.keys = []string{c.shard.key}; from != nil {
			c.keys = append(c.keys, c.shard.key+":receipt:"+from.id+":"+strconv.Itoa(c.number))
		}
		lines := len(c.indexes) * l.Lines
		bits := make([]byte, 0, 8*lines)
		c.args = append(make([]any, 0, 7+2*lines), c.shard.size, c.shard.limit, v.version, l.Lines, v.record.Fixed, number, bits[:8*lines])
		for _, i := range c.indexes {
			_, page := l.locate(values[i])
			for n := range l.Lines {
				offset, pattern := l.Line(values[i], n)
				c.args = append(c.args, page+offset, page+offset+bloom.LineSize-1)
				for word := range len(bloom.Line{}) {
					bits = append(bits, byte(pattern.Bit(word)))
				}
			}
		}
	}
	return calls
}

// run makes the calls, after those in pipe, and notes the outcomes of all that were answered, even if it fails.
func (v *view) run(ctx context.Context, pipe redis.Pipeliner, calls []*scriptCall, outcomes []byte) (err error) {
	const mostRounds = 5 // a restart takes three: to load the script, to be refused, and to add
	send := addScript.EvalSha
	for round := 0; len(calls) > 0; round++ {
		if round == mostRounds {
			return cmp.Or(err, errors.New("the server keeps restarting"))
		}
		for _, c := range calls {
			c.known = c.shard.seen.load()
			c.reply = send(ctx, pipe, c.keys, c.args...)
		}
		if execErr := v.exec(ctx, pipe); !isNoScript(execErr) {
			err = cmp.Or(err, execErr)
		}
		var (
			again              []*scriptCall
			sightings, refused []sighting
		)
		for _, c := range calls {
			results, seen, replyErr := c.result()
			switch {
			case isNoScript(replyErr):
				again, send = append(again, c), addScript.Eval
			case replyErr != nil:
				err = cmp.Or(err, replyErr)
			case strings.IndexByte(results, restarted) >= 0:
				again, sightings, refused = append(again, c), append(sightings, seen), append(refused, seen)
			default:
				sightings = append(sightings, seen)
				for n, i := range c.indexes {
					outcomes[i] = results[n]
				}
			}
		}
		if checkErr := v.checkSightings(ctx, sightings); checkErr != nil {
			return checkErr
		}
		if len(refused) > 0 {
			if endErr := v.endRuns(ctx, refused); endErr != nil {
				return endErr
			}
		}
		calls = again
	}
	return err
}

// result takes the reply apart.
func (c *scriptCall) result() (outcomes string, seen sighting, err error) {
	reply, err := c.reply.Text()
	if err != nil {
		return "", seen, err
	}
	return c.parse(reply)
}

func (c *scriptCall) parse(reply string) (outcomes string, seen sighting, err error) {
	if len(reply) != len(c.indexes)+2*trailerSize {
		return "", seen, errLost(c.shard.key)
	}
	outcomes, trailers := reply[:len(c.indexes)], reply[len(c.indexes):]
	found, foundErr := c.shard.stateIn(trailers[:trailerSize])
	left, leftErr := c.shard.stateIn(trailers[trailerSize:])
	return outcomes, sighting{shard: c.shard, known: c.known, found: found, left: left}, cmp.Or(foundErr, leftErr)
}

func isNoScript(err error) bool { return err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") }
