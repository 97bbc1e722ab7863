package redisfilter

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/bloom"
)

// Add puts key in the filter. Once it has returned nil, every lookup on any
// machine finds the key. It takes one round trip, or two once the filter has
// grown, and waits while another client grows the filter or merges into it.
func (f *Filter) Add(ctx context.Context, key []byte) error { return f.AddBatch(ctx, [][]byte{key}) }

// AddBatch is [Filter.Add] for each key, with the round trips of one for every
// 16,384. If a key is bad it adds none. After any other error it may have added
// some, and is safe to repeat.
func (f *Filter) AddBatch(ctx context.Context, keys [][]byte) error {
	_, err := f.add(ctx, keys, nil)
	return err
}

// AddIfNew adds key and reports true, unless [Filter.Has] would find it. Of
// calls that race on one key, on any machines, at most one reports true. The
// answer stays right when the client resends the command within two minutes.
// If the call fails, the key may have been added all the same.
func (f *Filter) AddIfNew(ctx context.Context, key []byte) (added bool, err error) {
	return only(f.AddIfNewBatch(ctx, nil, [][]byte{key}))
}

// AddIfNewBatch appends to dst[:0] the result of [Filter.AddIfNew] for each key
// in turn. If a key is bad it adds none. With any other error, true still marks
// keys that this call added, and false says nothing.
func (f *Filter) AddIfNewBatch(ctx context.Context, dst []bool, keys [][]byte) ([]bool, error) {
	from := f.place.callers.Get().(*caller)
	defer f.place.callers.Put(from)
	outcomes, err := f.add(ctx, keys, from)
	dst = slices.Grow(dst[:0], len(keys))
	for _, outcome := range outcomes {
		dst = append(dst, outcome == added)
	}
	return dst, err
}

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
)

// add returns an outcome for each key. With a caller, resent commands do not change them.
func (f *Filter) add(ctx context.Context, keys [][]byte, from *caller) ([]byte, error) {
	all := make([]byte, len(keys))
	contents := ""
	return all, f.eachLot(ctx, keys, func(v *view, at int, values []uint64) error {
		outcomes := all[at : at+len(values)]
		if v.contents != contents {
			clear(outcomes) // what went into the old contents went with them
			contents = v.contents
		}
		if err := v.insert(ctx, values, outcomes, from); err != nil {
			return err
		}
		homeless := bytes.Count(outcomes, []byte{full})
		switch {
		case homeless > 0 && v.record.Fixed:
			return filterstore.ErrFull
		case homeless == 0 && !slices.Contains(outcomes, fenced):
			return nil
		}
		_, err := v.change(ctx, v.stamp, func(ctx context.Context, c *change) error {
			if homeless == 0 {
				return nil // whoever set the fence gave up or died
			}
			return c.grow(ctx, homeless)
		})
		return cmp.Or(err, errStale)
	})
}

// insert tries to add the values that are neither present nor added yet, and sets their outcomes.
func (v *view) insert(ctx context.Context, values []uint64, outcomes []byte, from *caller) error {
	confirm, err := v.replicasOf(ctx, v.keysOf(values))
	if err != nil {
		return err
	}
	// The older layers are fenced for good, so what they lack now they will always lack.
	if older := v.layers[:len(v.layers)-1]; len(older) > 0 {
		found := make([]bool, len(values))
		if err := v.find(ctx, older, values, found); err != nil {
			return err
		}
		for i := range found {
			if found[i] && outcomes[i] != added {
				outcomes[i] = present
			}
		}
	}
	err = v.run(ctx, v.scriptCalls(values, outcomes, from), outcomes)
	if err == nil || errors.Is(err, errStale) {
		return cmp.Or(confirm(), err)
	}
	return err
}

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
		if outcomes[i] == present || outcomes[i] == added {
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

// run makes the calls, and notes the outcomes of all that were answered, even if it fails.
func (v *view) run(ctx context.Context, calls []*scriptCall, outcomes []byte) (err error) {
	for send := addScript.EvalSha; len(calls) > 0; send = addScript.Eval {
		pipe := v.client.Pipeline()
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
