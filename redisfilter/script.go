package redisfilter

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore/internal/bloom"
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
	present = 'P'
	added   = 'A'
	full    = 'F' // refused: the filter must grow
	fenced  = 'W' // refused: wait for the next version of the settings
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
	for send := addScript.EvalSha; len(calls) > 0; send = addScript.Eval {
		for _, c := range calls {
			c.reply = send(ctx, pipe, c.keys, c.args...)
		}
		if execErr := v.exec(ctx, pipe); !isNoScript(execErr) {
			err = cmp.Or(err, execErr)
		}
		calls = slices.DeleteFunc(calls, func(c *scriptCall) bool {
			reply, replyErr := c.reply.Text()
			switch {
			case isNoScript(replyErr):
				return false
			case replyErr != nil:
				err = cmp.Or(err, replyErr)
			case len(reply) != len(c.indexes):
				err = cmp.Or(err, errLost(c.shard.key))
			default:
				for n, i := range c.indexes {
					outcomes[i] = reply[n]
				}
			}
			return true
		})
	}
	return err
}

func isNoScript(err error) bool { return err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") }
